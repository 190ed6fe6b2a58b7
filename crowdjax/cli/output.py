"""Results to standard output or to a folder, and all else to standard error."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crowdjax.errors import DataError, printable
from crowdjax.results.files import replace_together, replacing

if TYPE_CHECKING:
    import pandas as pd


def say(message: object) -> None:
    """Print a line to standard error, with any control character spelled out."""
    print(printable(message, keep="\n"), file=sys.stderr)


def print_table(table: "pd.DataFrame", *, index: bool = True, neutralise: bool = True) -> None:
    """A pipe or a file gets every id exactly, as UTF-8. A terminal gets no control characters."""
    from crowdjax.io.writing import as_csv

    text, is_terminal = as_csv(table, index=index, neutralise=neutralise), sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if is_terminal else "utf-8"  # a terminal keeps its own
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    print(printable(text, keep="\n") if is_terminal else text, end="", flush=True)


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output folder that cannot be used or would lose an input."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir():
        raise DataError(f"--out must be a folder, but {nearest} is a file.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise DataError(f"Cannot write in {nearest}: permission denied. Choose another --out.")
    given = []
    for path in filter(None, inputs):
        with suppress(OSError, ValueError):  # standard input may be redirected from a file
            given.append(os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat())
    for target in (folder / name for name in names if (folder / name).exists()):
        if not target.is_file():
            raise DataError(f"Cannot write {target}: it is a folder or a device.")
        if any(os.path.samestat(target.stat(), known) for known in given):
            raise DataError(f"{target} is an input and would be overwritten. Choose another --out.")


def write_tables(
    folder: Path,
    tables: Mapping[str, "pd.DataFrame"],
    *,
    neutralise: bool = True,
    others: Mapping[str, Callable[[Path], None]] | None = None,
) -> None:
    """Replace every file or none. A table's unnamed index is left out.

    Args:
        others: by name, a function that writes another file to the path that it is given.
    """
    from crowdjax.io.writing import as_csv

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot create {folder}: {error.strerror}.") from error
    writers: dict[Path, Callable[[Path], None]] = {}
    for name, table in tables.items():
        text = as_csv(table, index=any(table.index.names), neutralise=neutralise)
        writers[folder / name] = partial(write_text, text)
    replace_together(writers | {folder / name: write for name, write in (others or {}).items()})


def write_text(text: str, path: Path) -> None:
    """Write a file as UTF-8."""
    with replacing(path) as file:
        file.write(text.encode())
