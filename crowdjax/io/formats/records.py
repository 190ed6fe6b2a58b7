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
from crowdjax.io.formats import columnar, limits
from crowdjax.io.formats.streams import File
from crowdjax.io.platforms.answers import Numeral, dotted
from crowdjax.io.platforms.base import Numbered, owner_of
from crowdjax.io.tables import Table

OPTIONS = ("encoding",)
_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')
_SUFFIX = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise LookupError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=Numeral, parse_float=Numeral, strict=False
)


def recognises(file: File) -> bool:
    """Whether the text starts as JSON does, or the file is named as JSON."""
    return bool(_START.match(file.utf8) or (_SUFFIX.search(file.name) and file.utf8.strip()))


def read(file: File) -> Table:
    """A table whose index is the line of a JSON Lines file, or the position in a JSON list."""
    name = file.name
    limits.check_bytes(name, len(file.utf8), limits.JSON_BYTES)
    records = _records(file.utf8, name)
    if (first := next(records, None)) is None:
        raise DataError(f"{name} is an empty list. It needs a record for each label.")
    records = chain([first], records)
    if platform := owner_of(first[1]):
        records = platform.flatten(records, name)
    try:
        return Table(_frame(records, name), name)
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
    if isinstance(document, dict) and not owner_of(document):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        return lists[0] if len(lists) == 1 else [document]
    return document if isinstance(document, list) else [document]


def _parse(text: str, name: str, line: int) -> Any:
    try:
        value = _DECODER.decode(text.rstrip())
        if text.count("[") + text.count("{") <= limits.NESTING or not _too_deep(value):
            return value
    except RecursionError:
        pass
    except LookupError as error:
        raise DataError(
            f"{name}, from line {line}, has the key {quote(error)} twice in one record. Keep one."
        ) from None
    except json.JSONDecodeError as error:
        raise DataError(
            f"{name}, line {line + error.lineno - 1}, character {error.colno} is not valid JSON "
            f"({error.msg}). Correct it, or export the file again."
        ) from None
    raise DataError(
        f"{name}, from line {line}, is nested deeper than the limit of {limits.NESTING} levels. "
        "Flatten it."
    )


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        inside = (v for outer in level for v in (outer.values() if type(outer) is dict else outer))
        level = [v for v in inside if isinstance(v, dict | list)]
    return bool(level)


def _frame(records: Iterable[Numbered], name: str) -> pd.DataFrame:
    numbers: list[int] = []
    columns: dict[str, list[Any]] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise DataError(
                f"{name}, row {number} is {quote(record)}, not a record such as "
                '{"task": "a", "worker": "x", "label": 1}.'
            )
        for key, value in dotted(record):
            if (column := columns.get(key)) is None:
                column = columns[key] = []
                limits.check_shape(name, 1, len(columns))
            column[len(numbers) :] = [*[None] * (len(numbers) - len(column)), value]
        numbers.append(number)
        limits.check_count(name, len(numbers) * len(columns), limits.JSON_CELLS, "cells")
    arrays = [_array(cells, numbers, name) for cells in columns.values()]
    frame = columnar.to_frame([key.strip() for key in columns], arrays, 1)
    return frame.set_axis(pd.Index(numbers)) if columns else frame


def _array(cells: list[Any], numbers: list[int], name: str) -> np.ndarray | pa.ChunkedArray:
    cells.extend([None] * (len(numbers) - len(cells)))
    for number, cell in zip(numbers, cells, strict=True):
        if cell and len(cell) > limits.CELL_BYTES:
            raise limits.long_cell(f"{name}, row {number}")
    if {list, dict} & set(map(type, cells)):
        return np.fromiter(cells, dtype=object, count=len(cells))
    return pa.chunked_array([pa.array(cells, pa.large_string())])
