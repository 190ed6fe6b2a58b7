"""From a path or a stream to its content: unpacked and, if it is text, as UTF-8."""

import codecs
import gzip
import io
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from crowdjax.errors import DataError, notice, quote
from crowdjax.io.formats import limits

PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b"
_CHUNK = 16 * limits.MIB  # limits are checked after each chunk, so none is passed by more

# The first of these that fits is taken. charset-normalizer's own ranking is made for prose: it
# prefers UTF-16 for a short Windows-1252 table, and by default rejects UTF-8 dense in accents.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "utf_16_le", "utf_16_be"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
# These are 8% of random bytes, and half of UTF-16 read as UTF-8. A table has a stray one at most.
_MOST_CONTROL = 0.03
_UTF8_LETTER = re.compile(rb"[\xc3-\xc5\xd0\xd1][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")


@dataclass(frozen=True)
class File:
    """What a format is given to read.

    Attributes:
        name: what messages call the file.
        content: the unpacked bytes. They are empty where `path` is set.
        path: a Parquet file or a folder, which is read a part at a time.
        hints, sheet, encoding, needed: as `open_table` takes them.
    """

    name: str
    content: bytes
    path: Path | None
    hints: Sequence[Hashable]
    sheet: str | None
    encoding: str | None
    needed: Callable[[list[str]], list[str] | None] | None

    @cached_property
    def utf8(self) -> bytes:
        """The content of a text file, as UTF-8."""
        return _as_utf8(self.content, self.name, self.encoding)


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


def _as_utf8(content: bytes, name: str, encoding: str | None) -> bytes:
    """Text as UTF-8 without a byte-order mark.

    Args:
        content: a file's bytes.
        name: what messages call the file.
        encoding: the name of any of Python's text encodings, or None to detect it.

    Raises:
        DataError: if the encoding is unknown or does not fit, or the content is not text.
    """
    content = content.removeprefix(codecs.BOM_UTF8).removeprefix(codecs.BOM_UTF8)  # some add two
    if encoding is None and content.isascii() and _is_text(content, "ascii"):
        return content  # as it stands, which spares a large file a copy
    detected = _detect(content)
    chosen = detected or "utf_8" if encoding is None else encoding
    try:
        if not _is_text(content, chosen):
            known = "CSV, TSV, JSON, Parquet or xlsx, nor the gzip of one. Save it as one of those"
            wanted = f"text in the encoding {encoding}" if encoding else known
            raise DataError(f"Cannot read {name}: it is not {wanted}.")
        utf8 = content.decode(chosen).encode()
    except (LookupError, TypeError):
        raise DataError(f"{quote(encoding)} is not an encoding, such as utf-8 or cp1252.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        tried = encoding or "of the rest, or the file is in none of UTF-8, UTF-16 and Windows-1252"
        raise DataError(
            f"Cannot read {name}: line {line} is not in the encoding {tried}. Name the right one "
            "with encoding= (--encoding), or save the file as UTF-8."
        ) from None
    if encoding is None and detected == "cp1252":
        notice(f"{name} is not UTF-8, so it was read as Windows-1252.")
    if detected == "utf_8" and utf8 != content and not content.isascii():
        raise DataError(f"{name} is UTF-8, which {encoding} would garble. Leave out encoding.")
    return utf8.removeprefix(codecs.BOM_UTF8)


def _detect(content: bytes) -> str | None:
    from charset_normalizer import from_bytes

    fitting = {m.encoding for m in from_bytes(content, threshold=math.inf, cp_isolation=_ENCODINGS)}
    found = next((one for one in _ENCODINGS if one in fitting and _is_text(content, one)), None)
    # In a mixture of the two, either reading would garble some ids.
    return None if found == "cp1252" and _UTF8_LETTER.search(content) else found


def _is_text(content: bytes, encoding: str) -> bool:
    """Whether the file starts as text does. Most bytes are valid UTF-16, but make no table."""
    start = content[:1024].decode(encoding, "replace")
    is_wide = codecs.lookup(encoding).name.startswith("utf-16")
    if is_wide and start and not re.search(r"[\n\r\t,;|]", start):
        return False
    return len(_CONTROL.findall(start)) <= _MOST_CONTROL * len(start)
