"""From a stream to its bytes, unpacked, and from bytes to UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from typing import IO, Any

from crowdjax.errors import DataError
from crowdjax.io.formats import limits
from crowdjax.io.notes import note

_CHUNK = 16 * limits.MIB
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UTF8_LETTER = re.compile(rb"[\xc3-\xc5\xd0\xd1][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")


def read_all(stream: IO[Any], name: str) -> bytes:
    """All of a stream whose length is not known."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk.encode() if isinstance(chunk, str) else chunk)
        limits.check_bytes(name, content.tell(), limits.TEXT_BYTES)
    return content.getvalue()


def unpacked(content: bytes, name: str) -> bytes:
    """The content, or what it holds if it is gzip."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    packed, out = io.BytesIO(content), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            while chunk := file.read(_CHUNK):
                out.write(chunk)
                limits.check_unpacking(name, packed.tell(), out.tell())
                limits.check_bytes(name, out.tell(), limits.TEXT_BYTES)
    except (OSError, EOFError, zlib.error):
        raise DataError(f"Cannot read {name}: the gzip data is damaged or cut short.") from None
    return out.getvalue()


def as_utf8(content: bytes, name: str) -> bytes:
    """Text in any encoding that spreadsheets save, as UTF-8 without a byte-order mark."""
    try:
        if encoding := _wide_encoding(content[:256]):
            content = content.decode(encoding).encode()
        content = content.removeprefix(codecs.BOM_UTF8).removeprefix(codecs.BOM_UTF8)
        if len(_CONTROL.findall(content, 0, 1024)) > 0.03 * min(len(content), 1024):
            raise DataError(
                f"Cannot read {name}: it is not CSV, TSV, JSON, Parquet or xlsx, nor the gzip of "
                "one. Save it as one of those."
            )
        return content if content.isascii() else _narrow_as_utf8(content, name)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"Cannot read {name}: line {line} is not in the encoding of the rest, or the file is "
            "in none of UTF-8, UTF-16 and Windows-1252. Save it as UTF-8."
        ) from None


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 > 8 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _narrow_as_utf8(content: bytes, name: str) -> bytes:
    try:
        content.decode()
    except UnicodeDecodeError:
        if _UTF8_LETTER.search(content):  # a mixture: either reading would garble some ids
            raise
        note(f"{name} is not UTF-8, so it was read as Windows-1252.")
        return content.decode("cp1252").encode()
    return content
