"""From a path or a stream to its content: unpacked and, if it is text, as UTF-8."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from crowdjax.errors import DataError
from crowdjax.io.formats import limits
from crowdjax.io.formats.encodings import as_utf8

PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b"
_CHUNK = 16 * limits.MIB  # limits are checked after each chunk, so none is passed by more


@dataclass(frozen=True)
class Share:
    """A folder of Parquet parts, of which one process reads a run."""

    folder: Path
    rank: int
    n_processes: int

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


@dataclass(frozen=True)
class File:
    """What a format is given to read.

    Attributes:
        name: what messages call the file.
        content: the unpacked bytes. They are empty where `path` is set.
        path: a Parquet file or a folder, which is read a part at a time.
        hints, sheet, encoding, needed: as `open_table` takes them.
        share: which of a folder's parts to read, if not all.
    """

    name: str
    content: bytes
    path: Path | None
    hints: Sequence[Hashable]
    sheet: str | None
    encoding: str | None
    needed: Callable[[list[str]], list[str] | None] | None
    share: Share | None = None

    @cached_property
    def utf8(self) -> bytes:
        """The content of a text file, as UTF-8."""
        return as_utf8(self.content, self.name, self.encoding)


def load(source: Any) -> tuple[str, bytes, Path | None]:
    """The `name`, `content` and `path` of a `File`, from a path, `-` or an open file."""
    if isinstance(source, str | os.PathLike):
        name = "standard input" if os.fspath(source) == "-" else os.fspath(source)
    elif not hasattr(source, "read"):
        raise DataError(
            "Expected a path, an open file, a pandas DataFrame or an Arrow table, not "
            f"{type(source).__name__}."
        )
    elif not isinstance(name := getattr(source, "name", None), str):
        name = "the stream"
    try:
        return name, *_load(source, name)
    except DataError:
        raise
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}.") from None


def _load(source: str | os.PathLike[str] | IO[Any], name: str) -> tuple[bytes, Path | None]:
    if not isinstance(source, str | os.PathLike):
        return _unpacked(_read_all(source, name), name), None
    if os.fspath(source) == "-":
        return _load(getattr(sys.stdin, "buffer", sys.stdin), name)
    path = Path(os.path.expanduser(source))
    if os.fspath(source) and path.is_dir():
        return b"", path
    with path.open("rb", buffering=0) as file:
        if not path.is_file():  # a pipe
            return _load(file, name)
        if file.read(len(PARQUET)) == PARQUET:
            return b"", path
        limits.check_bytes(name, path.stat().st_size, limits.TEXT_BYTES)
        file.seek(0)
        return _unpacked(file.read(), name), None


def _read_all(stream: IO[Any] | gzip.GzipFile, name: str, packed: IO[bytes] | None = None) -> bytes:
    """All of a stream whose length is not known. `packed` is the stream that it unpacks."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk.encode() if isinstance(chunk, str) else chunk)
        limits.check_unpacking(name, (packed or content).tell(), content.tell())
        limits.check_bytes(name, content.tell(), limits.TEXT_BYTES)
    return content.getvalue()


def _unpacked(content: bytes, name: str) -> bytes:
    if not content.startswith(_GZIP):
        return content
    try:
        return _read_all(gzip.GzipFile(fileobj=(packed := io.BytesIO(content))), name, packed)
    except (OSError, EOFError, zlib.error):
        raise DataError(f"Cannot read {name}: the gzip data is damaged or cut short.") from None
