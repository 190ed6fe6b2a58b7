"""Pinned files, from the cache or else from a mirror. Nothing unchecked is kept or returned."""

import hashlib
import os
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import quote as escape
from urllib.request import urlopen

from crowdjax.datasets.sets import Pin
from crowdjax.errors import DataError, notice, quote
from crowdjax.installation import cache_folder
from crowdjax.results.files import replacing

Folder = str | os.PathLike[str]

_ORIGIN = "https://raw.githubusercontent.com"
_TIMEOUT = 30  # seconds of silence
_MOST_BYTES = 1 << 24  # the largest pinned file is far smaller
_OTHER_CACHE = "Pass another folder as cache, or set CROWDJAX_CACHE."
_TRY_AGAIN = "Try again, or name another server with mirror or CROWDJAX_MIRROR."


def contents(
    pins: Sequence[Pin], cache: Folder | None, mirror: Folder | None, download: bool
) -> list[bytes]:
    """The bytes of each file. They are the very bytes that were checked, so no lock is needed."""
    folder = _folder(cache)
    found = {pin: _cached(pin, folder) for pin in pins}
    missing = [pin for pin in pins if not _matches(pin, found[pin])]
    for position, pin in enumerate(missing):
        damaged = found[pin] is not None
        state = "in the cache does not match its checksum" if damaged else "is not in the cache"
        try:
            if not download:
                raise DataError(f"{pin.path} {state}. Pass download=True to fetch it.")
            found[pin] = content = _downloaded(pin, _mirror_address(mirror))
        except DataError as error:
            raise DataError(f"{error} {_by_hand(missing[position:], folder)}") from error.__cause__
        if folder is not None:
            _keep(content, folder / pin.place)
            if damaged:
                notice(f"{folder / pin.place} did not match its checksum, so it was fetched again.")
    return [found[pin] or b"" for pin in pins]


def _folder(cache: Folder | None) -> Path | None:
    """None where the cache is turned off, which is done as it is for compiled code."""
    cache = cache_folder("datasets") if cache is None else cache
    if not isinstance(cache, str | os.PathLike):
        raise DataError(f"cache must be the path of a folder, not {quote(cache)}.")
    return Path(os.path.expanduser(cache)) if cache else None


def _mirror_address(mirror: Folder | None) -> str:
    address = str(mirror or os.environ.get("CROWDJAX_MIRROR") or _ORIGIN)
    if address.lower().startswith(("http://", "https://")):
        if "@" in address.split("/")[2]:  # and the message must not show the password
            raise DataError("A mirror's address cannot hold a user or a password. Leave them out.")
        return address.rstrip("/")
    if os.path.isdir(folder := os.path.expanduser(address)):
        return Path(folder).resolve().as_uri()
    raise DataError(
        f"The mirror {quote(address)} is neither a folder nor an address that starts with http:// "
        "or https://. Correct mirror or CROWDJAX_MIRROR."
    )


def _matches(pin: Pin, content: bytes | None) -> bool:
    return content is not None and hashlib.sha256(content).hexdigest() == pin.sha256


def _cached(pin: Pin, folder: Path | None) -> bytes | None:
    if folder is None:
        return None
    try:
        with (folder / pin.place).open("rb") as file:
            return file.read(_MOST_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        path = folder / pin.place
        raise DataError(f"Cannot read {path}: {error.strerror}. {_OTHER_CACHE}") from error


def _downloaded(pin: Pin, mirror: str) -> bytes:
    address = f"{mirror}/{escape(pin.place)}"
    try:
        with urlopen(address, timeout=_TIMEOUT) as response:
            content = response.read(_MOST_BYTES)
            promised = response.headers.get("Content-Length", "")
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(f"Cannot download {address}: {_cause(error)}. {_TRY_AGAIN}") from error
    if _matches(pin, content):
        return content
    if promised.isdecimal() and len(content) < min(int(promised), _MOST_BYTES):
        cause = f"it was cut short, at {len(content):,} of {int(promised):,} bytes"
    else:
        cause = "what came does not match its checksum, so it was altered or cut short"
    raise DataError(f"Cannot download {address}: {cause}. It was not kept. {_TRY_AGAIN}")


def _cause(error: Exception) -> str:
    if isinstance(error, HTTPError):
        error.close()
        return f"the server answered {error.code} {error.reason}"
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, TimeoutError):
        return f"the server was silent for {_TIMEOUT} seconds"
    if isinstance(reason, FileNotFoundError):
        return "the mirror has no such file"
    return f"the connection failed ({getattr(reason, 'strerror', None) or reason})"


def _keep(content: bytes, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}. {_OTHER_CACHE}") from error
    except DataError as error:
        raise DataError(f"{error} {_OTHER_CACHE}") from error


def _by_hand(pins: Sequence[Pin], folder: Path | None) -> str:
    start, root = ("Or", folder) if folder else ("Or pass a folder as cache, and", Path("CACHE"))
    steps = [f"  {_ORIGIN}/{escape(pin.place)}\n    as {root / pin.place}" for pin in pins]
    return "\n".join([f"{start} save by hand, unchanged:", *steps])
