"""Excel workbooks. Cells become the text that a CSV file of the sheet would hold."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import pandas as pd

from crowdjax.errors import DataError, listing, quote
from crowdjax.io import names
from crowdjax.io.formats import grids, limits
from crowdjax.io.formats.grids import Row
from crowdjax.io.notes import note

_EXCEL_ROWS = 1 << 20
_MOST_CELLS = 50_000_000  # each is a Python object on its way in


def read(content: bytes, name: str, hints: Sequence[Any], sheet: str | None) -> pd.DataFrame:
    import openpyxl

    try:
        _check_archive(content, name)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it cannot keep
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with closing(book):
                rows = list(_rows(_choose(book.worksheets, name, hints, sheet), name))
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise DataError(
            f"Cannot read {name} as an xlsx workbook ({quote(error)}). Save it again, or as CSV."
        ) from None
    position = grids.find_header(rows[: grids.SAMPLE], hints)
    header = grids.header_of(rows, position, name)
    width = max(map(len, rows[position:]))
    _check_cells(name, len(rows) * width)
    even = (row + [""] * (width - len(row)) for row in rows[position + 1 :])
    return grids.as_frame(grids.batches(even, width, name), header, position + 2, name, True)


def _check_archive(content: bytes, name: str) -> None:
    """Check the sizes that the archive declares, which `zipfile` will not read beyond."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise DataError(
            f"Cannot read {name}: it is a zip archive but not an xlsx workbook. Unpack it, or save "
            "it as xlsx or CSV."
        )
    for part in parts:
        limits.check_unpacking(name, part.compress_size, part.file_size)
    total = sum(part.file_size for part in parts)
    limits.check_unpacking(name, len(content), total)
    limits.check_bytes(name, total, limits.WORKBOOK_BYTES)


def _check_cells(name: str, n_cells: int) -> None:
    if n_cells > _MOST_CELLS:
        raise DataError(
            f"{name} is too large: its sheet spans more than the limit of {_MOST_CELLS:,} cells. "
            "Delete what stands far from the table, or save it as CSV."
        )


def _choose(sheets: list[Any], name: str, hints: Sequence[Any], wanted: str | None) -> Any:
    by_title = {sheet.title: sheet for sheet in sheets}
    if wanted is not None:
        if not (found := names.matching(by_title, wanted)):
            raise DataError(f"{name} has no sheet {quote(wanted)}; it has {listing(by_title)}.")
        return by_title[found[0]]
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    starts = {sheet.title: list(islice(_rows(sheet, name), grids.SAMPLE)) for sheet in shown}
    used = [title for title, rows in starts.items() if any(rows)] or [shown[0].title]
    tables = [t for t in used if any(names.reads_as_header(row, hints) for row in starts[t])]
    if len(used) > 1 and len(tables) != 1:
        raise DataError(
            f"{name} has the sheets {listing(tables or used)}. Name the labels' sheet with sheet= "
            "(--sheet); any other table needs a file of its own."
        )
    title = (tables or used)[0]
    if len(used) > 1:
        note(f"Read the sheet {quote(title)} of {name}, the only one with the columns needed.")
    return by_title[title]


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # programs declare sizes that are wrong either way
    n_cells = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _EXCEL_ROWS:
            raise DataError(f"{name} has rows beyond a sheet's limit of {_EXCEL_ROWS:,}.")
        _check_cells(name, n_cells := n_cells + len(values))
        row = ["" if value is None else _text(value) for value in values]
        yield row[: grids.extent(row)]


def _text(value: Any) -> str:
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value) if "_x00" in value else value  # a control character, as _x000D_
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
