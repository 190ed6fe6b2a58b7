"""JSON and JSON Lines. Each record is a row, and a nested key is a column with a dotted name."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from crowdjax.errors import DataError, quote
from crowdjax.io.formats import columnar, label_studio, limits

Numbered = tuple[int, Any]

_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')
_SUFFIX = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_MOST_CELLS = 200_000_000  # each is a Python object on its way in


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise _RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


# Numbers keep their spelling, as in a CSV file, so that no long id is rounded.
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str, strict=False)


def is_json(content: bytes, name: str) -> bool:
    return bool(_START.match(content) or (_SUFFIX.search(name) and content.strip()))


def read(content: bytes, name: str) -> pd.DataFrame:
    """A frame whose index is the line of a JSON Lines file, or the position in a JSON list."""
    limits.check_bytes(name, len(content), limits.JSON_BYTES)
    records = _records(content, name)
    if (first := next(records, None)) is None:
        raise DataError(f"{name} is an empty list. It needs a record for each label.")
    records = chain([first], records)
    if label_studio.is_task(first[1]):
        records = label_studio.annotations(records, name)
    try:
        return _frame(records, name)
    except UnicodeEncodeError as error:
        raise DataError(f"{name} has {quote(error.object)}, which is not valid Unicode.") from None


def _records(content: bytes, name: str) -> Iterator[Numbered]:
    numbered = enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8"), 1)
    lines = ((number, line) for number, line in numbered if not line.isspace())
    head = list(islice(lines, 2))
    if len(head) == 2 and (first := head[0][1].strip())[0] == "{" and first[-1] == "}":
        return ((number, _parse(line, name, number)) for number, line in chain(head, lines))
    return enumerate(_listed(_parse(content.decode(), name, 1)), 1)


def _listed(document: Any) -> list[Any]:
    """The records of a whole document: a list, one in a wrapper, or a single record."""
    if isinstance(document, dict) and not label_studio.is_task(document):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        return lists[0] if len(lists) == 1 else [document]
    return document if isinstance(document, list) else [document]


def _parse(text: str, name: str, line: int) -> Any:
    try:
        value = _DECODER.decode(text.rstrip())
    except RecursionError:
        raise limits.too_deep(f"{name}, from line {line},") from None
    except _RepeatedKeyError as error:
        raise DataError(
            f"{name}, from line {line}, has the key {quote(error)} twice in one record. Keep one."
        ) from None
    except json.JSONDecodeError as error:
        raise DataError(
            f"{name}, line {line + error.lineno - 1}, character {error.colno} is not valid JSON "
            f"({error.msg}). Correct it, or export the file again."
        ) from None
    if text.count("[") + text.count("{") > limits.NESTING and _too_deep(value):
        raise limits.too_deep(f"{name}, from line {line},")
    return value


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        inside = (v for outer in level for v in (outer.values() if type(outer) is dict else outer))
        level = [v for v in inside if isinstance(v, dict | list)]
    return bool(level)


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if type(value) is dict:
            yield from _cells(value, f"{prefix}{key}.")
        elif type(value) is str or type(value) is list:
            yield prefix + key, value
        else:
            yield prefix + key, None if value is None else str(value)


def _frame(records: Iterable[Numbered], name: str) -> pd.DataFrame:
    numbers: list[int] = []
    columns: dict[str, list[Any]] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise DataError(
                f"{name}, row {number} is {quote(record)}, not a record such as "
                '{"task": "a", "worker": "x", "label": 1}.'
            )
        for key, value in _cells(record):
            if (column := columns.get(key)) is None:
                column = columns[key] = []
                limits.check_shape(name, 1, len(columns))
            if gap := len(numbers) - len(column):
                column.extend([None] * gap)
            column[len(numbers) :] = [value]
        numbers.append(number)
        if len(numbers) * len(columns) > _MOST_CELLS:
            raise DataError(
                f"{name} is too large: its records and keys span more than the limit of "
                f"{_MOST_CELLS:,} cells. Save it as CSV or Parquet, with a row for each label."
            )
    arrays = [_array(cells, numbers, name) for cells in columns.values()]
    frame = columnar.to_frame([key.strip() for key in columns], arrays, 1)
    return frame.set_axis(pd.Index(numbers)) if columns else frame


def _array(cells: list[Any], numbers: list[int], name: str) -> Any:
    cells.extend([None] * (len(numbers) - len(cells)))
    for number, cell in zip(numbers, cells, strict=True):
        if cell and len(cell) > limits.CELL_BYTES:
            raise limits.long_cell(f"{name}, row {number}")
    if list in set(map(type, cells)):
        return np.fromiter(cells, dtype=object, count=len(cells))
    return pa.chunked_array([pa.array(cells, pa.large_string())])
