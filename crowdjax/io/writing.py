"""CSV that a spreadsheet opens without running anything, and that reads back as it was.

Text that would be run gains a leading apostrophe. So does such text that already starts with
apostrophes, which is what lets a reader take exactly one off again.

A spreadsheet that splits on semicolons or tabs heeds no quotation mark in the middle of a line. To
it a cell also starts after each of those marks and each line break, so those are guarded alike.
"""

import csv
import json
import re

import pandas as pd

from crowdjax.io.formats import runs

_RISKY = re.compile(r"[\s']*[=+\-@＝＋－＠]|'*[\t\r]")
_INSIDE = r"""(?<=[;\t\r\n]){}(?=(?:[^\S\t\r\n]|['"])*[=+\-@＝＋－＠])"""
_BARE, _GUARDED = re.compile(_INSIDE.format("")), re.compile(_INSIDE.format("'"))
_NUMBER = re.compile(r"[\s']*[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)


def as_csv(table: pd.DataFrame, *, index: bool = True, neutralise: bool = True) -> str:
    """A table as the text of a CSV file.

    With `neutralise`, cells, index values and headers that a spreadsheet would run as formulas
    gain a leading apostrophe, which `crowdjax.read` takes off. Numbers are left alone.
    """
    if index:
        names = ["" if name is None else name for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    table = pd.DataFrame(dict(enumerate(_flat(c) for _, c in table.items()))).set_axis(
        table.columns, axis=1
    )
    if neutralise:
        columns = dict(enumerate(_guarded_cells(column) for _, column in table.items()))
        table = pd.DataFrame(columns).set_axis(table.columns.map(_guarded), axis=1)
    text = table.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # older Pythons leave a lone carriage return unquoted, which ends the row
        text = table.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text


def is_formula(text: str) -> bool:
    """Whether a spreadsheet might run the text or a part of it, were it not for apostrophes."""
    return _starts_formula(text) or bool(_BARE.search(text))


def _starts_formula(text: str) -> bool:
    return bool(_RISKY.match(text)) and not _NUMBER.fullmatch(text)


def unguarded(text: str) -> str:
    """The text as it was before `as_csv` put apostrophes in."""
    bare = (text := _GUARDED.sub("", text)).lstrip(" ")
    return bare[1:] if bare.startswith("'") and _starts_formula(bare[1:]) else text


def _flat(cells: pd.Series) -> pd.Series:
    """Lists of names are joined by |. If that would not read back the same, all lists are JSON.

    So are masks, as their runs.
    """
    if cells.dtype == object and any(getattr(cell, "ndim", 0) == 2 for cell in cells):
        return cells.map(lambda mask: json.dumps(runs.of_pixels(mask)))
    lists = [cell for cell in cells if isinstance(cell, list)] if cells.dtype == object else []
    if not lists:
        return cells
    names = (name for cell in lists for name in cell)
    plain = all(isinstance(name, str) and not {*name} & {*"|>;,["} for name in names)

    def text(cell: object) -> object:
        if not isinstance(cell, list):
            return cell
        return (
            "|".join(map(str, cell)) if plain else json.dumps(cell, ensure_ascii=False, default=str)
        )

    return cells.map(text)


def _guarded(cell: object) -> object:
    return "'" * _starts_formula(cell) + _BARE.sub("'", cell) if isinstance(cell, str) else cell


def _guarded_cells(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iufcbmM":
        return cells
    return pd.Series(map(_guarded, cells.tolist()), cells.index, dtype=object)
