"""The one path from a file, or a table in memory, to cells that know where they came from."""

import io
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from crowdjax.errors import DataError, listing, quote
from crowdjax.io import cells, names

Source: TypeAlias = str | os.PathLike[str] | IO[Any] | pd.DataFrame | pa.Table | np.ndarray


@dataclass(frozen=True)
class Table:
    """Cells as they were given. A file's index is its row number, counted from 1 at its top."""

    frame: pd.DataFrame
    name: str
    typed: bool = True  # False for a file, whose numbers may be text too
    expected: str | None = None  # the kind of the model that the labels are read for
    separator: str | None = None  # of a text file, which says what a comma in a cell may mean
    stacked: str | None = None  # a column made of many; the index is then (row, column)
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def column(self, name: Hashable, remedy: str = "") -> pd.Series:
        """The one column of that name, in any letter case. `remedy` ends the error if none."""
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
        if isinstance(cell, np.ndarray):
            shown = f"the array of shape {cell.shape}"
        else:
            shown = "the cell" if pd.isna(cell) is True or cell == "" else quote(cell)
        others = int(np.count_nonzero(faulty)) - 1
        return (
            f"{self.name}, row {row}, column {quote(header)}"
            f"{f' (and {others:,} more)' if others else ''}: {shown}"
        )

    def keep(self, wanted: np.ndarray) -> "Table":
        """The rows that a boolean mask picks."""
        return self if wanted.all() else replace(self, frame=self.frame[wanted])

    def having(self, name: Hashable, values: object) -> "Table":
        """The table with a column added or replaced. The user's own frame is left alone."""
        frame = self.frame.copy(deep=False)
        frame[name] = values
        return replace(self, frame=frame)


def open_table(
    source: Source,
    name: str = "the DataFrame",
    *,
    hints: Sequence[Hashable] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    needed: Callable[[list[str]], list[str] | None] | None = None,
) -> Table:
    """Read a file of any format that we know, or wrap a table in memory.

    Args:
        source: a path, `-` for standard input, an open file, a DataFrame or an Arrow table.
        name: what messages call a table in memory. A file goes by its own name.
        hints: column names that the user gave, which help to tell the header from a title.
        sheet: the sheet of a workbook.
        encoding: the encoding of a text file. By default it is detected.
        needed: given a file's column names, those worth reading, or None for all. It is asked
            by formats that can skip columns.
    """
    from crowdjax.io.formats import FORMATS, columnar, streams  # they import `Table`

    is_arrow = hasattr(type(source), "__arrow_c_stream__") and not isinstance(source, pd.Series)
    if is_arrow or isinstance(source, pd.DataFrame | io.TextIOBase):
        refuse_encoding(encoding, "A table in memory, or a file that is open as text,")
    if isinstance(source, pd.DataFrame):
        return Table(source, name)
    if is_arrow:
        return Table(columnar.from_stream(source), name.replace("DataFrame", "table"))
    share = source if isinstance(source, streams.Share) else None
    file = streams.File(*streams.load(source), hints, sheet, encoding, needed, share)
    found = next(one for one in FORMATS if one.recognises(file))
    if sheet is not None and "sheet" not in found.OPTIONS:
        raise DataError(f"{file.name} is not an xlsx workbook, so it has no sheet {quote(sheet)}.")
    if "encoding" not in found.OPTIONS:
        refuse_encoding(encoding, f"{file.name} is not a text file, so it")
    return replace(found.read(file), typed=False)


def refuse_encoding(encoding: str | None, subject: str) -> None:
    """Raise if an encoding was given for a source, the message's `subject`, that has none."""
    if encoding is not None:
        raise DataError(f"{subject} has no encoding to choose. Leave out encoding (--encoding).")
