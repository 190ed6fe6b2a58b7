"""How much a file may hold. Each limit is far above real use, and is checked before the work."""

from crowdjax.errors import DataError

MIB = 1 << 20

TEXT_BYTES = 4096 * MIB
JSON_BYTES = 1024 * MIB
WORKBOOK_BYTES = 1024 * MIB
PARQUET_BYTES = 32768 * MIB
CELL_BYTES = 4 * MIB
ROWS = 250_000_000
COLUMNS = 50_000
CELLS = 1_000_000_000
NESTING = 64

# Real tables pack 3 to 50 times smaller. Up to the allowance, any ratio passes.
RATIO = 100
ALLOWANCE = 128 * MIB


def size(n_bytes: int) -> str:
    return f"{n_bytes / (1024 * MIB):g} GiB" if n_bytes >= 1024 * MIB else f"{n_bytes / MIB:g} MiB"


def check_bytes(name: str, n_bytes: int, most: int) -> None:
    if n_bytes > most:
        raise DataError(
            f"{name} is too large: it holds more than the limit of {size(most)}. Leave out the "
            "columns that are not needed, or save it as Parquet."
        )


def check_unpacking(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(ALLOWANCE, RATIO * packed):
        raise DataError(
            f"{name} is too large: it unpacks to over {size(ALLOWANCE)} and over {RATIO} times its "
            "size, which is the limit. If it is a real table, save it as plain CSV."
        )


def check_shape(name: str, n_rows: int, n_columns: int) -> None:
    shape = {"rows": (n_rows, ROWS), "columns": (n_columns, COLUMNS)}
    for what, (n, most) in (shape | {"cells": (n_rows * n_columns, CELLS)}).items():
        if n > most:
            raise DataError(
                f"{name} is too large: it has more than the limit of {most:,} {what}. Keep only "
                "the task, worker and label, with a row for each label."
            )


def long_cell(where: str) -> DataError:
    return DataError(
        f"{where} has a cell longer than the limit of {size(CELL_BYTES)}. Shorten it, or close "
        "the quotation mark that opens it."
    )


def too_deep(where: str) -> DataError:
    return DataError(f"{where} is nested deeper than the limit of {NESTING} levels. Flatten it.")
