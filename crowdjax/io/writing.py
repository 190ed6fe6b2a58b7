"""CSV that a spreadsheet opens without running anything, and that reads back as it was.

Text that would be run gains a leading apostrophe. So does such text that already starts with
apostrophes, which is what lets a reader take exactly one off again.
"""

import csv
import io
import re
from typing import IO, Any

import numpy as np
import pandas as pd

_RISKY = re.compile(r"[\s']*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"[\s']*[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)


def write_csv(
    table: pd.DataFrame, file: IO[Any], *, index: bool = True, neutralise: bool = True
) -> None:
    """Write a table to a text stream, or as UTF-8 to a binary one.

    With `neutralise`, cells, index values and headers that a spreadsheet would run as formulas
    gain a leading apostrophe, which `crowdjax.read` takes off. Numbers are left alone.
    """
    if neutralise:
        table = _neutralised(table)
    text = table.to_csv(index=index, lineterminator="\n")
    if "\r" in text:  # older Pythons leave a lone carriage return unquoted, which ends the row
        text = table.to_csv(index=index, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    binary = isinstance(file, io.RawIOBase | io.BufferedIOBase) or "b" in getattr(file, "mode", "")
    file.write(text.encode() if binary else text)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet might run the text, were it not for any apostrophes in front."""
    return bool(_RISKY.match(text)) and not _NUMBER.fullmatch(text)


def guarded(cell: Any) -> Any:
    """The cell as it is safe to write."""
    return "'" + cell if isinstance(cell, str) and is_formula(cell) else cell


def unguarded(text: str) -> str:
    """The text that `guarded` was given."""
    bare = text.lstrip(" ")
    return bare[1:] if bare.startswith("'") and is_formula(bare[1:]) else text


def _neutralised(table: pd.DataFrame) -> pd.DataFrame:
    columns = {i: _guarded_cells(table.iloc[:, i]) for i in range(table.shape[1])}
    safe = pd.DataFrame(columns, index=pd.RangeIndex(len(table)))
    return safe.set_axis(_guarded_axis(table.index)).set_axis(_guarded_axis(table.columns), axis=1)


def _guarded_axis(axis: pd.Index) -> pd.Index:
    levels = [_guarded_cells(axis.get_level_values(i)) for i in range(axis.nlevels)]
    names = [guarded(name) for name in axis.names]
    if isinstance(axis, pd.MultiIndex):
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], name=names[0], dtype=levels[0].dtype, tupleize_cols=False)


def _guarded_cells(cells: pd.Series | pd.Index) -> Any:
    if cells.dtype.kind in "iufcbmM":
        return cells.array
    return np.fromiter(map(guarded, cells.tolist()), dtype=object, count=len(cells))
