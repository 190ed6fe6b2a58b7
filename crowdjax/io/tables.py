"""The one path from a file, or a table in memory, to cells that know where they came from."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from crowdjax.core.annotations import Kind
from crowdjax.errors import DataError, listing, quote
from crowdjax.io import cells, names
from crowdjax.io.formats import columnar, delimited, limits, records, sheets, streams

Source: TypeAlias = str | os.PathLike[str] | IO[Any] | pd.DataFrame | pa.Table | np.ndarray

_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Table:
    """Cells as they were given. A file's index is its row number, counted from 1 at its top."""

    frame: pd.DataFrame
    name: str
    typed: bool = True  # False for a file, whose numbers may be text too
    expected: Kind | None = None  # the kind of the model that the labels are read for
    separator: str | None = None  # of a text file, which says what a comma in a cell may mean
    stacked: Any = None  # a column made of many; the index is then (row, column) in the source
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def column(self, name: Any, remedy: str) -> pd.Series:
        """The one column of that name, in any letter case."""
        matches = names.matching(self.frame.columns, name)
        if not matches:
            raise DataError(
                f"{self.name} has no column {quote(name)}; its columns are "
                f"{listing(self.frame.columns, 20)}. {remedy}"
            )
        if len(matches) > 1:
            raise DataError(f"{self.name} has {len(matches)} columns {quote(name)}. Rename one.")
        return self.frame[matches[0]]

    def numbers(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """`cells.to_numbers` of one of the table's columns, worked out once."""
        if (key := ("numbers", column.name, len(column))) not in self._known:
            self._known[key] = cells.to_numbers(column, self.factors)
        return self._known[key]

    def factors(self, column: pd.Series) -> cells.Factors:
        """Likewise `cells.factorize`."""
        if (key := ("factors", column.name, len(column))) not in self._known:
            self._known[key] = cells.factorize(column)
        return self._known[key]

    def locate(self, column: pd.Series, faulty: np.ndarray) -> str:
        """Name the first faulty cell of a column, as the start of an error message."""
        first = int(np.argmax(faulty))
        cell, row, header = column.iloc[first], column.index[first], column.name
        if self.stacked is not None:
            row, header = row[0], row[1] if header == self.stacked else header
        shown = "the cell" if pd.isna(cell) is True or cell == "" else quote(cell)
        others = int(np.count_nonzero(faulty)) - 1
        return (
            f"{self.name}, row {row}, column {quote(header)}"
            f"{f' (and {others:,} more)' if others else ''}: {shown}"
        )

    def keep(self, wanted: np.ndarray) -> "Table":
        return self if wanted.all() else replace(self, frame=self.frame[wanted])

    def having(self, name: Any, values: Any) -> "Table":
        """The table with a column added or replaced. The user's own frame is left alone."""
        frame = self.frame.copy(deep=False)
        frame[name] = values
        return replace(self, frame=frame)


def open_table(
    source: Source,
    name: str = "the DataFrame",
    *,
    hints: Sequence[Any] = (),
    sheet: str | None = None,
    needed: columnar.Needed | None = None,
) -> Table:
    """Read a file of any format that we know, or wrap a table in memory under `name`.

    Args:
        source: a path, `-` for standard input, an open file, a DataFrame or an Arrow table.
        hints: column names that the user gave, which help to tell the header from a title.
        sheet: the sheet of a workbook.
        needed: picks the columns to read, in a format that can skip the others.
    """
    if isinstance(source, pd.DataFrame):
        return Table(source, name)
    if hasattr(type(source), "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return Table(_from_arrow(source), name.replace("DataFrame", "table"))
    name = _name_of(source)
    try:
        content = _content(source, name)
    except (OSError, ValueError) as error:
        if isinstance(error, DataError):
            raise
        raise DataError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}.") from None
    if isinstance(content, bytes) and content.startswith(_ZIP):
        return Table(sheets.read(content, name, hints, sheet), name, typed=False)
    if sheet is not None:
        raise DataError(f"{name} is not an xlsx workbook, so it has no sheet {quote(sheet)}.")
    if isinstance(content, Path) or content.startswith(_PARQUET):
        return Table(columnar.read_parquet(content, name, needed), name, typed=False)
    if content.startswith(_OLD_EXCEL):
        raise DataError(f"Cannot read {name}: it is xls or has a password. Save it as plain xlsx.")
    content = streams.as_utf8(content, name)
    if records.is_json(content, name):
        return Table(records.read(content, name), name, typed=False)
    frame, separator = delimited.read(content, name, hints)
    return Table(frame, name, typed=False, separator=separator)


def _from_arrow(source: Any) -> pd.DataFrame:
    try:
        return columnar.from_arrow(source if isinstance(source, pa.Table) else pa.table(source))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"Cannot take {type(source).__name__} as a table: {error}") from None


def _name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else os.fspath(source)
    if not hasattr(source, "read"):
        raise DataError(
            "Expected a path, an open file, a pandas DataFrame or an Arrow table, not "
            f"{type(source).__name__}."
        )
    return name if isinstance(name := getattr(source, "name", None), str) else "the stream"


def _content(source: Any, name: str) -> bytes | Path:
    """The unpacked bytes, or the path of Parquet data, which is read a part at a time."""
    if not isinstance(source, str | os.PathLike):
        return streams.unpacked(streams.read_all(source, name), name)
    if os.fspath(source) == "-":
        return _content(getattr(sys.stdin, "buffer", sys.stdin), name)
    path = Path(os.path.expanduser(source))
    if os.fspath(source) and path.is_dir():
        return path
    with path.open("rb", buffering=0) as file:
        if not path.is_file():  # a pipe
            return _content(file, name)
        if file.read(len(_PARQUET)) == _PARQUET:
            return path
        limits.check_bytes(name, path.stat().st_size, limits.TEXT_BYTES)
        file.seek(0)
        return streams.unpacked(file.read(), name)
