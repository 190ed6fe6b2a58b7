"""Cells that hold several names: a list, a JSON list, or text with a separator."""

import ast
import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from crowdjax.errors import DataError, count, notice
from crowdjax.io.tables import Table

Parsed = TypeVar("Parsed")

_LISTS = list, tuple, set, frozenset, np.ndarray


def is_list(cell: object) -> bool:
    """Whether a cell is a list or the like, or is text that opens and closes as one does."""
    if isinstance(cell, str):
        return (text := cell.strip())[:1] + text[-1:] == "[]" and _listed(text) is not None
    return isinstance(cell, _LISTS)


def is_null(cell: object) -> bool:
    """Whether a cell is None or NaN. Empty text and an empty list are not."""
    return not isinstance(cell, _LISTS) and pd.isna(cell) is True


def _listed(text: str) -> list[Any] | None:
    """JSON, or else a list as pandas writes one to a CSV file."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return found if isinstance(found := parse(text), list) else None
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def names_in(cell: Any, separator: str | None) -> list[Any]:
    """The names in a cell, in order and trimmed. Raises `ValueError` if one is no plain value."""
    if is_null(cell):
        return []
    if not is_list(cell):
        parts = cell.split(separator) if isinstance(cell, str) and separator else [cell]
    elif isinstance(cell, str):
        parts = _listed(cell.strip()) or []
    else:
        parts = cell.tolist() if isinstance(cell, np.ndarray) else list(cell)
    if any(isinstance(part, (*_LISTS, dict)) or is_null(part) for part in parts):
        hint = ". For spans, boxes or a mask, set kind (--kind) to that" * is_list(parts[0])
        raise ValueError(f"holds a list or a null where a name should be{hint}")
    trimmed = (part.strip() if isinstance(part, str) else part for part in parts)
    return [part for part in trimmed if not isinstance(part, str) or part]


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct cells, which may be lists or null; and those."""
    values = column.tolist()
    keys = [cell if isinstance(cell, str) else (repr(_plain(cell)),) for cell in values]
    codes = pd.factorize(np.fromiter(keys, object, len(keys)))[0]
    return codes, [values[row] for row in np.unique(codes, return_index=True)[1]]


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def separator_of(cells: list[Any], choices: str) -> str | None:
    """The first of the `choices` that any cell of text has."""
    text = [cell for cell in cells if isinstance(cell, str) and not is_list(cell)]
    return next((mark for mark in choices if any(mark in cell for cell in text)), None)


def unanswered(
    table: Table, found: tuple[np.ndarray, list[Any]], has_lists: bool, meaning: str
) -> np.ndarray:
    """Which of a column's `distinct_cells` are no answer, as against an answer of nothing.

    A null is no answer where the column has another way to say "none": lists, or empty text. A
    file's empty cell is "none", unless it is in a grid of tasks by workers.
    """
    codes, cells = found
    blank = np.array([isinstance(cell, str) and not cell.strip() for cell in cells], bool)
    null = np.array([is_null(cell) for cell in cells], bool)
    if table.stacked is not None or has_lists:
        absent = null | blank & (table.stacked is not None)
    else:
        absent = null & (table.typed and blank.any())
    if n := int((null & ~absent)[codes].sum()) * table.typed:
        notice(
            f"Took {count(n, 'missing value')} in {table.name} to mean that {meaning}, as "
            "pandas reads an empty cell so. Remove any rows that were not answered."
        )
    return absent


def parse_each(
    table: Table,
    column: pd.Series,
    found: tuple[np.ndarray, list[Any]],
    parse: Callable[[Any], Parsed],
) -> list[Parsed]:
    """Parse each of a column's `distinct_cells`, and name the row of any that raises."""
    parsed = []
    for code, cell in enumerate(found[1]):
        try:
            parsed.append(parse(cell))
        except ValueError as error:
            raise DataError(f"{table.locate(column, found[0] == code)} {error}.") from None
    return parsed
