"""Results to standard output or to a folder, and all else to standard error."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crowdjax.errors import DataError
from crowdjax.results.files import replace_together, replacing
from crowdjax.wording import printable

if TYPE_CHECKING:
    import pandas as pd


def say(message: Any) -> None:
    print(printable(message, keep="\n"), file=sys.stderr)


@contextmanager
def plain_notices() -> Iterator[None]:
    """Spell out any control character in a notice, as `say` does."""

    def spell_out(record: logging.LogRecord) -> bool:
        record.msg, record.args = printable(record.getMessage(), keep="\n"), ()
        return True

    logging.getLogger("crowdjax").addFilter(spell_out)
    try:
        yield
    finally:
        logging.getLogger("crowdjax").removeFilter(spell_out)


def print_table(table: "pd.DataFrame", *, index: bool = True, neutralise: bool = True) -> None:
    """A pipe or a file gets every id exactly, as UTF-8. A terminal gets no control characters."""
    from crowdjax.io.writing import write_csv

    if not sys.stdout.isatty():
        sys.stdout.flush()
        stream = sys.stdout.buffer if isinstance(sys.stdout, io.TextIOWrapper) else sys.stdout
        write_csv(table, stream, index=index, neutralise=neutralise)
        stream.flush()
        return
    write_csv(table, text := io.StringIO(), index=index, neutralise=neutralise)
    encoding = sys.stdout.encoding or "utf-8"
    shown = printable(text.getvalue(), keep="\n").encode(encoding, "backslashreplace")
    sys.stdout.write(shown.decode(encoding))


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
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot create {folder}: {error.strerror}.") from error
    writers: dict[str, Callable[[Path], None]] = {
        name: partial(_write_table, table, neutralise) for name, table in tables.items()
    }
    replace_together(
        {folder / name: write for name, write in {**writers, **(others or {})}.items()}
    )


def write_text(text: str, path: Path) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _write_table(table: "pd.DataFrame", neutralise: bool, path: Path) -> None:
    from crowdjax.io.writing import write_csv

    with replacing(path) as file:
        write_csv(table, file, index=any(table.index.names), neutralise=neutralise)
