"""Answers as exports hold them: JSON in a cell, a list of ticks, or ticks joined by a mark."""

import ast
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.io import cells, lists
from crowdjax.io.tables import Table


class Numeral(str):
    """A number in JSON. It keeps its spelling, as in a CSV file, so that no long id is rounded."""

    __slots__ = ()


_RUNS = {"size", "counts"}
_DECODER = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, strict=False)


def filled(column: pd.Series) -> list[Any]:
    """The cells, with None for each that is empty."""
    return [
        None if lists.is_null(cell) or (isinstance(cell, str) and not cell.strip()) else cell
        for cell in column.tolist()
    ]


def parsed(cell: Any) -> Any:
    """The list or dict that a cell holds or spells, in JSON or as pandas writes it; or the cell."""
    if isinstance(cell, np.ndarray | tuple):
        return list(cell)
    if isinstance(cell, str) and (text := cell.strip())[:1] + text[-1:] in ("[]", "{}"):
        for parse in (_DECODER.decode, ast.literal_eval):
            try:
                if isinstance(found := parse(text), list | dict):
                    return found
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


def dotted(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested record, under its keys joined by dots. A mask's runs are one value."""
    for key, value in record.items():
        if type(value) is dict and value.keys() != _RUNS:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value) if isinstance(value, bool | float) else value


def is_nested(answer: Any) -> bool:
    """Whether a parsed answer is more than a value or a list of values, as a drawn region is."""
    inner = answer if isinstance(answer, list) else [answer]
    return any(isinstance(one, dict | list | np.ndarray) for one in inner)


def ticks(names: Iterable[Any]) -> tuple[str, ...]:
    """Ticked boxes. The order of ticking means nothing."""
    return tuple(sorted({cells.id_key(name) for name in names if name is not None} - {""}))


def settled(given: Sequence[Any], several: bool = False) -> tuple[list[Any], bool]:
    """One question's answers, each a value, some `ticks` or None; and whether they are ticks.

    They are if the question allows `several`, or any answer has several. Otherwise each answer
    becomes its one value.
    """
    if several or any(isinstance(one, tuple) and len(one) > 1 for one in given):
        return [one if isinstance(one, tuple | None) else ticks([one]) for one in given], True
    return [next(iter(one), None) if isinstance(one, tuple) else one for one in given], False


def joining_mark(given: Iterable[Any], marks: str) -> str | None:
    """The first mark that joins an answer which stands alone to others that occur elsewhere."""
    text = {cell.strip() for cell in given if isinstance(cell, str)}
    for mark in marks:
        joined = (cell for cell in text if mark in cell and not re.fullmatch(r"\d+,\d+", cell))
        split = [own for cell in joined if len(own := ticks(cell.split(mark))) > 1]
        uses = Counter(name for own in split for name in own)
        for own in split:
            if text.intersection(own) and all(name in text or uses[name] > 1 for name in own):
                return mark
    return None


def split_at(given: Sequence[Any], mark: str) -> list[tuple[str, ...] | None]:
    """Each filled cell as the ticks that the mark joins."""
    return [None if cell is None else ticks(cells.id_key(cell).split(mark)) for cell in given]


def with_columns(table: Table, columns: Mapping[Any, Sequence[Any]]) -> Table:
    """The table with columns of decoded answers, each in place of any column of its name."""
    if not columns:
        return table
    frame, added = table.frame.copy(deep=False), dict[Hashable, pd.Series]()
    for name, values in columns.items():
        column = pd.Series(np.fromiter(values, object, len(values)), frame.index, object)
        if name in frame.columns:
            frame[table.column(name).name] = column
        else:
            added[name] = column
    if added:
        frame = pd.concat([frame, pd.DataFrame(added, frame.index)], axis=1)
    return replace(table, frame=frame, typed=False)
