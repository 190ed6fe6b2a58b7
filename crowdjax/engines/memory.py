"""How much memory there is, so that a fit that needs more is refused before it starts."""

import math
import os
from pathlib import Path

from crowdjax.errors import DataError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> float:
    """Bytes: `CROWDJAX_MEMORY_GB` if it is set, or else what the machine or its container has."""
    if stated := os.environ.get("CROWDJAX_MEMORY_GB"):
        try:
            return float(stated) * 1e9
        except ValueError:
            raise DataError(f"CROWDJAX_MEMORY_GB must be a number, not {stated!r}.") from None
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)
