"""Text in any of the encodings that spreadsheets save, as UTF-8."""

import codecs
import math
import re

from crowdjax.errors import DataError, notice, quote

# The first of these that fits is taken. charset-normalizer's own ranking is made for prose: it
# prefers UTF-16 for a short Windows-1252 table, and by default rejects UTF-8 dense in accents.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "utf_16_le", "utf_16_be"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
# These are 8% of random bytes, and half of UTF-16 read as UTF-8. A table has a stray one at most.
_MOST_CONTROL = 0.03
_UTF8_LETTER = re.compile(rb"[\xc3-\xc5\xd0\xd1][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")


def as_utf8(content: bytes, name: str, encoding: str | None) -> bytes:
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
