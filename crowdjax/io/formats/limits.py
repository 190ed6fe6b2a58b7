"""How much a file may hold. Each limit is far above real use, and is checked before the work."""

from crowdjax.errors import DataError

MIB = 1 << 20

# These are judgements. A higher limit admits larger real files, and lets a damaged or hostile one
# take more memory before it is refused.
TEXT_BYTES = 4096 * MIB
JSON_BYTES = 1024 * MIB
WORKBOOK_BYTES = 1024 * MIB
PARQUET_BYTES = 32768 * MIB
CELL_BYTES = 4 * MIB
ROWS = 250_000_000
COLUMNS = 50_000
FILES = 200_000
CELLS = 1_000_000_000
# In JSON and xlsx each cell is a Python object on its way in, so fewer are allowed.
JSON_CELLS = 200_000_000
WORKBOOK_CELLS = 50_000_000
WORKBOOK_ROWS = 1 << 20  # all that a sheet of Excel has
NESTING = 64
PIXELS = 1 << 26  # in a mask: 8,192 by 8,192

# Real tables pack 3 to 50 times smaller. Up to the allowance, any ratio passes.
RATIO = 100
ALLOWANCE = 128 * MIB


def _size(n_bytes: int) -> str:
    return f"{n_bytes / (1024 * MIB):g} GiB" if n_bytes >= 1024 * MIB else f"{n_bytes / MIB:g} MiB"


def check_bytes(name: str, n_bytes: int, most: int) -> None:
    """Refuse a file of more than `most` bytes."""
    if n_bytes > most:
        raise DataError(
            f"{name} is too large: it holds more than the limit of {_size(most)}. Leave out the "
            "columns that are not needed, or save it as Parquet."
        )


def check_unpacking(name: str, packed: int, unpacked: int) -> None:
    """Refuse a file that grows from `packed` bytes to `unpacked` as no real table does."""
    if unpacked > max(ALLOWANCE, RATIO * packed):
        raise DataError(
            f"{name} is too large: it unpacks to over {_size(ALLOWANCE)} and over {RATIO} times "
            "its size, which is the limit. If it is a real table, save it as plain CSV."
        )


def check_count(name: str, n: int, most: int, what: str) -> None:
    """Refuse a file with more than `most` rows, columns or cells, as `what` says."""
    if n > most:
        raise DataError(
            f"{name} is too large: it spans more than the limit of {most:,} {what}. Keep only "
            "the task, worker and label, with a row for each label, in CSV or Parquet."
        )


def check_shape(name: str, n_rows: int, n_columns: int) -> None:
    """Refuse a table that is too large in any format."""
    check_count(name, n_rows, ROWS, "rows")
    check_count(name, n_columns, COLUMNS, "columns")
    check_count(name, n_rows * n_columns, CELLS, "cells")


def long_cell(where: str) -> DataError:
    """The error for a cell of more than `CELL_BYTES`."""
    return DataError(
        f"{where} has a cell longer than the limit of {_size(CELL_BYTES)}. Shorten it, or close "
        "the quotation mark that opens it."
    )
