"""CSV and its relatives. Arrow parses a regular file, and Python's `csv` whatever is not."""

import csv
import io
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from crowdjax.errors import DataError, count, notice, quote
from crowdjax.io import names
from crowdjax.io.cells import pc
from crowdjax.io.formats import grids, limits
from crowdjax.io.formats.grids import Row
from crowdjax.io.formats.streams import File
from crowdjax.io.tables import Table

OPTIONS = ("encoding",)
_SEPARATORS = "\t;,|"  # where two fit equally well, the earlier is less likely to be in a cell
_EXCEL_HINT = re.compile(rb'"?sep=([\t;,|])"?[\t;,]*(?=[\r\n])', re.IGNORECASE)
_LINE_END = re.compile(rb"\r\n?|\n")
_SAMPLE_BYTES = 2 * limits.CELL_BYTES  # room for a header with the longest cell allowed


def recognises(file: File) -> bool:
    """Any text is a table, if only of one column."""
    return True


def read(file: File) -> Table:
    """The cells under the header, as text."""
    content, name, separators = file.utf8, file.name, _SEPARATORS
    if hint := _EXCEL_HINT.match(content):
        separators, content = hint[1].decode(), content[hint.end() :]
    content = content.removesuffix(b"\x1a")  # the end-of-file mark of old Windows programs
    usual_limit = csv.field_size_limit(limits.CELL_BYTES)
    try:
        separator, sample, position = _sniff(content, name, separators, file.hints)
        header = grids.header_of(sample, position, name)
        cells = _regular(content, name, separator, sample, position)
        if cells is None:
            rows = islice(_rows(content, name, separator), position + 1, None)
            cells = grids.batches(_evened(rows, name, header, position + 2), len(header), name)
    finally:
        csv.field_size_limit(usual_limit)
    table = grids.as_table(cells, header, position + 2, name, b"'" in content)
    return replace(table, separator=separator)


def _sniff(
    content: bytes, name: str, separators: str, hints: Sequence[Hashable]
) -> tuple[str, list[Row], int]:
    """The separator, the first rows, and the position of the header among them."""
    start = content[:_SAMPLE_BYTES]
    if len(content) > len(start):
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
    tried = []
    for separator in separators:
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(islice(_reader(_lines(start), separator), grids.SAMPLE))
        position = grids.find_header(rows, hints)
        tried.append((_fit(rows[position:], hints), (separator, rows, position)))
    (named, n_fitting), best = max(tried, key=lambda attempt: attempt[0])
    if not best[1] and content:
        raise limits.long_cell(f"{name}, row 1")
    above = next(filter(grids.filled, best[1][: best[2]]), [])
    under_ids = len(above) == 1 and names.role_of(above[0]) in ("task", "worker")
    if not named and (not n_fitting or under_ids):  # a single column
        rows = tried[separators.index(",")][1][1] if "," in separators else best[1]
        return ",", rows, next((i for i, row in enumerate(rows) if grids.filled(row)), 0)
    return best


def _fit(rows: list[Row], hints: Sequence[Hashable]) -> tuple[bool, int]:
    """How well rows that start with a header make a table of several columns."""
    if not rows or len(rows[0]) < 2:
        return False, 0
    fitting = sum(len(row) > 1 and grids.extent(row) <= len(rows[0]) for row in rows)
    return names.reads_as_header(rows[0], hints), fitting


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular(
    content: bytes, name: str, separator: str, sample: list[Row], position: int
) -> pa.Table | None:
    """The cells under the header, if each row is one line and has as many cells as the header."""
    if any("\n" in cell or "\r" in cell for row in sample[: position + 1] for cell in row):
        return None
    ends = list(islice(_LINE_END.finditer(content), position + 1))
    start = ends[-1].end() if len(ends) > position else len(content)
    width, quoted = len(sample[position]), content.find(b'"', start) >= 0
    if quoted or len(content) > min(limits.ROWS, limits.CELLS // width):
        limits.check_shape(name, n_lines := _count_lines(content, start), width)
    columns = [str(i) for i in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            pyarrow.csv.ReadOptions(column_names=columns, block_size=limits.CELL_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(columns, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and (cells.num_rows != n_lines or any(map(_has_padded_quote, cells.columns))):
        return None
    return cells


def _count_lines(content: bytes, start: int) -> int:
    ending = b"\n" if content.find(b"\n", start) >= 0 else b"\r"
    return content.count(ending, start) + (not content.endswith(ending))


def _has_padded_quote(column: pa.ChunkedArray) -> bool:
    """Arrow takes a quotation mark that follows a space for part of the cell."""
    padded = column.filter(pc.starts_with(column, " "))
    return bool(pc.any(pc.starts_with(pc.utf8_ltrim(padded, " "), '"')).as_py())


def _rows(content: bytes, name: str, separator: str) -> Iterator[Row]:
    """Every row, refusing a stray quotation mark that would swallow the rows after it."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in _lines(content):
            taken.append(line)
            yield line

    number = 1
    try:
        for row in _reader(lines(), separator):
            if len(taken) > 1:
                _check_quotes(taken, f"{name}, row {number}", separator)
            taken.clear()
            yield row
            number += 1
    except csv.Error:
        raise limits.long_cell(f"{name}, row {number}") from None


def _check_quotes(lines: list[str], where: str, separator: str) -> None:
    padding = re.compile(rf'" +(?=[{re.escape(separator)}\r\n]|$)')
    try:
        next(_reader((padding.sub('"', line) for line in lines), separator, strict=True))
    except csv.Error:
        raise DataError(
            f"{where} opens a quotation mark that it does not close: {quote(lines[0].strip())}. "
            'Remove the mark, or put the cell in quotation marks and double the one inside ("").'
        ) from None


def _evened(rows: Iterator[Row], name: str, header: Row, first: int) -> Iterator[Row]:
    """Rows as long as the header. Only empty cells may stand beyond it."""
    width, needed = len(header), grids.extent(header)
    n_short = first_short = 0
    for number, row in enumerate(rows, first):
        if len(row) != width:
            if grids.extent(row) > width:
                raise DataError(
                    f"{name}, row {number} has {grids.extent(row)} cells but the header has "
                    f"{width}. Put a cell that holds the separator, such as a number with a "
                    "decimal comma, in quotation marks."
                )
            if len(row) < needed and grids.extent(row):
                n_short, first_short = n_short + 1, first_short or number
            row = (row + [""] * width)[:width]
        yield row
    if n_short:
        notice(
            f"Took the last cells as empty in {count(n_short, 'row')} of {name} shorter than the "
            f"header, from row {first_short}."
        )
