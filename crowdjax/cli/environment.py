"""What the command line sets up for itself, and a library must leave alone."""

import os
import warnings
from contextlib import suppress

from crowdjax.installation import cache_folder


def configure() -> None:
    """Show warnings as one line, and keep compiled code between runs."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    folder = cache_folder("compiled")
    if not folder or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):  # a home that cannot be written only makes each run compile anew
        os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.access(folder, os.W_OK):  # JAX reads these when it is imported
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", "-1")
