"""A tree of plain values, arrays and pandas objects as one zip file, with no pickle.

The zip holds `manifest.json` and a `.npy` file for each array. In the manifest, whatever JSON lacks
is an object with one key that starts with `$`.
"""

import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from crowdjax.errors import DataError
from crowdjax.io.cells import as_index

_MANIFEST, _FORMAT = "manifest.json", "crowdjax fit"


def write(file: BinaryIO, version: int, tree: Any) -> None:
    """Write a tree to an open file."""
    arrays: list[np.ndarray] = []
    manifest = {"format": _FORMAT, "version": version, "content": _encode(tree, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest), zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str], newest: int, build: Callable[[Any], Any]) -> Any:
    """What `build` makes of the tree in a file, whose version is at most `newest`."""
    if not os.path.isfile(path):
        raise DataError(f"Cannot read {path}: there is no such file.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != _FORMAT:
                raise ValueError(f"it is a {manifest['format']}")
            if manifest["version"] <= newest:
                if (broken := archive.testzip()) is not None:
                    raise ValueError(f"{broken} fails its checksum")
                return build(_decode(manifest["content"], archive))
    except (DataError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each have their own for damage
        fault = f"is damaged, or is not a {_FORMAT} ({error})"
        raise DataError(f"{path} {fault}. Restore or refit it.") from None
    raise DataError(
        f"{path} was saved by a newer crowdjax, in format {manifest['version']}; this one reads "
        f"formats up to {newest}. Upgrade crowdjax."
    )


def can_store(tree: Any) -> bool:
    """Whether `write` takes it."""
    with suppress(TypeError):
        return bool(json.dumps(_encode(tree, [])))
    return False


def _encode(node: Any, arrays: list[np.ndarray]) -> Any:
    again = partial(_encode, arrays=arrays)
    match node:
        case np.ndarray() | np.generic():
            arrays.append(np.asarray(node))
            return {"$array": len(arrays) - 1}
        case None | bool() | int() | float() | str():
            return node
        case list() | tuple():
            return [again(child) for child in node]
        case dict():
            return {"$dict": [[key, again(child)] for key, child in node.items()]}
        case pd.MultiIndex():
            return {"$levels": again([list(node.levels), list(node.codes)])}
        case pd.Index():
            plain = isinstance(node.dtype, np.dtype) and node.dtype != object
            values = again(node.to_numpy()) if plain else [_cell(value) for value in node]
            return {"$index": [values, node.name]}
        case pd.DataFrame():
            columns = [pd.Index(node.iloc[:, i].array) for i in range(node.shape[1])]
            return {"$frame": again([node.index, node.columns, columns])}
    raise TypeError(f"Cannot store a {type(node).__name__}.")


def _cell(value: Any) -> Any:
    """An id, a class or a consensus. One that JSON has no type for is kept by its spelling."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple):
        return [_cell(part) for part in value]
    if isinstance(value, list | np.ndarray):  # a consensus of varying length
        return {"$list": [_cell(part) for part in value]}
    return value if isinstance(value, bool | int | float | str) else str(value)


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    again = partial(_decode, archive=archive)
    match node:
        case list():
            return tuple(again(child) for child in node)
        case {"$array": number}:
            with archive.open(f"{number}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"$list": items}:
            return list(again(items))
        case {"$dict": items}:
            return {key: again(child) for key, child in items}
        case {"$levels": parts}:
            levels, codes = again(parts)
            return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
        case {"$index": [list() as values, name]}:
            return as_index(again(values)).rename(name)
        case {"$index": [values, name]}:
            return pd.Index(again(values), name=name)
        case {"$frame": parts}:
            index, titles, columns = again(parts)
            frame = pd.DataFrame({i: column.array for i, column in enumerate(columns)}, index)
            return frame.set_axis(titles, axis=1)
    return node
