"""Pinned files, from the cache or else from a mirror. Nothing unchecked is kept or returned."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from crowdjax.datasets.sets import Pin
from crowdjax.errors import DataError, notice, quote
from crowdjax.installation import cache_folder

Folder = str | os.PathLike[str]

_ORIGIN = "https://raw.githubusercontent.com"
_TIMEOUT = 30  # seconds of silence, which is also pooch's default
# Plain words for what pooch and the libraries under it say.
_CAUSES = {
    "hash of downloaded file": "what came does not match its checksum, so it was not kept",
    "IncompleteRead": "it was cut short, so it was not kept",
    "timed out": f"the server was silent for {_TIMEOUT} seconds",
    "No such file": "the mirror has no such file",
}


def contents(
    pins: Sequence[Pin], cache: Folder | None, mirror: Folder | None, download: bool
) -> list[bytes]:
    """The bytes of each file. The other arguments are those of `fetch`."""
    cache = cache_folder("datasets") if cache is None else cache
    if not isinstance(cache, str | os.PathLike):
        raise DataError(f"cache must be the path of a folder, not {quote(cache)}.")
    found: list[bytes] = []
    with TemporaryDirectory() as scratch:  # stands in for a cache that is turned off
        root = Path(os.path.expanduser(cache or scratch))
        try:
            for pin in pins:
                found.append(_retrieve(pin, root / pin.place, mirror, download))
        except DataError as error:
            remedy = _by_hand(pins[len(found) :], root if cache else None)
            raise DataError(f"{error} {remedy}") from error.__cause__
        except OSError as error:
            raise DataError(
                f"Cannot use the cache {root}: {error.strerror or error}. Pass another folder as "
                "cache, or set CROWDJAX_CACHE."
            ) from error
    return found


def _retrieve(pin: Pin, path: Path, mirror: Folder | None, download: bool) -> bytes:
    import pooch

    was_there = path.exists()
    if was_there and pooch.file_hash(str(path)) == pin.sha256:
        return path.read_bytes()
    if not download:
        state = "in the cache does not match its checksum" if was_there else "is not in the cache"
        raise DataError(f"{pin.path} {state}. Pass download=True to fetch it.")
    source = _mirror(mirror)
    address = f"{source}/{pin.place}"
    downloader: Any = _copy if isinstance(source, Path) else pooch.HTTPDownloader(timeout=_TIMEOUT)
    try:
        pooch.retrieve(address, pin.sha256, path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno and error.filename != address:
            raise  # from the cache's disk, as the errors of HTTP have no number
        raise DataError(
            f"Cannot download {address}: {_cause(error)}. Try again, or name another server with "
            "mirror or CROWDJAX_MIRROR."
        ) from error
    if was_there:
        notice(f"{path} did not match its checksum, so it was fetched again.")
    return path.read_bytes()


def _mirror(mirror: Folder | None) -> str | Path:
    address = str(mirror or os.environ.get("CROWDJAX_MIRROR") or _ORIGIN)
    if address.lower().startswith(("http://", "https://")):
        if "@" in address.split("/")[2]:  # and the message must not show the password
            raise DataError("A mirror's address cannot hold a user or a password. Leave them out.")
        return address.rstrip("/")
    if os.path.isdir(folder := os.path.expanduser(address)):
        return Path(folder)
    raise DataError(
        f"The mirror {quote(address)} is neither a folder nor an address that starts with http:// "
        "or https://. Correct mirror or CROWDJAX_MIRROR."
    )


def _copy(origin: str, target: str, _: None) -> None:
    """A downloader for pooch, from a mirror that is a folder."""
    shutil.copyfile(origin, target)


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    known = (cause for sign, cause in _CAUSES.items() if sign in str(error))
    return next(known, f"the connection failed ({error})")


def _by_hand(pins: Sequence[Pin], folder: Path | None) -> str:
    start, root = ("Or", folder) if folder else ("Or pass a folder as cache, and", Path("CACHE"))
    steps = [f"  {_ORIGIN}/{pin.place}\n    as {root / pin.place}" for pin in pins]
    return "\n".join([f"{start} save by hand, unchanged:", *steps])
