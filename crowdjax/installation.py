"""This copy of crowdjax: its version, and where it keeps files between runs."""

import os

VERSION = "0.1.0"


def cache_folder(name: str) -> str:
    """A folder in the cache, or "" if `CROWDJAX_CACHE` is empty, which turns the cache off."""
    if (root := os.environ.get("CROWDJAX_CACHE")) is None:
        from platformdirs import user_cache_dir

        root = user_cache_dir("crowdjax", appauthor=False)
    return root and os.path.join(os.path.expanduser(root), name)
