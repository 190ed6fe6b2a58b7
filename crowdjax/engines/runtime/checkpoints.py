"""A loop's state on disk, so that a fit that was cut short goes on from there.

Files are named by a digest of the compiled step, its inputs and its first state, so a checkpoint is
never taken up by another fit. Each process writes its own, and keeps the one before: a process may
die between two processes' writes.
"""

import hashlib
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from crowdjax import pooling
from crowdjax.core.arrays import PyTree
from crowdjax.engines.runtime import shards
from crowdjax.errors import DataError, count, notice


class Progress(NamedTuple):
    """A loop's state, its objectives so far, and its last change."""

    state: PyTree
    trace: np.ndarray
    change: float


class Checkpoints:
    def __init__(self, folder: Path, code: str, start: PyTree, mesh: Mesh | None) -> None:
        digest = hashlib.blake2b(code.encode(), digest_size=10)
        for leaf in jax.tree.leaves(start):
            for piece in _pieces(leaf):
                digest.update(piece.tobytes())
        everyone = "".join(pooling.plain(digest.hexdigest()))
        key = hashlib.blake2b(everyone.encode(), digest_size=10).hexdigest()
        self.folder, self.mesh, self.stem = folder, mesh, f"{key}-{jax.process_index()}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DataError(f"Cannot keep checkpoints in {folder}: {error.strerror}.") from None

    def _path(self, done: int) -> Path:
        return self.folder / f"{self.stem}-{done}.npz"

    def _saved(self) -> list[int]:
        return sorted(int(p.stem.split("-")[-1]) for p in self.folder.glob(f"{self.stem}-*.npz"))

    def save(self, progress: Progress) -> None:
        leaves = [np.stack(_pieces(leaf)) for leaf in jax.tree.leaves(progress.state)]
        done = len(progress.trace)
        try:  # a file that is cut short fails its checksums, and is passed over
            np.savez(self._path(done), *leaves, trace=progress.trace, change=progress.change)
        except OSError as error:
            notice(f"Could not write a checkpoint in {self.folder}: {error.strerror}.")
            return
        for old in [n for n in self._saved() if n < done][:-1]:
            self._path(old).unlink()

    def resume(self, state: PyTree, cap: int) -> Progress | None:
        """The latest progress, up to `cap` iterations, that every process has whole."""
        own = [done for done in self._saved() if done <= cap and _is_whole(self._path(done))]
        if not (common := set(own).intersection(*pooling.plain(own))):
            return None
        notice(f"Resuming from the checkpoint after {count(max(common), 'iteration')}.")
        leaves, structure = jax.tree.flatten(state)
        with np.load(self._path(max(common))) as saved:
            restored = [self._like(leaf, saved[f"arr_{i}"]) for i, leaf in enumerate(leaves)]
            state = jax.tree.unflatten(structure, restored)
            return Progress(state, saved["trace"], float(saved["change"]))

    def _like(self, leaf: jax.Array, pieces: np.ndarray) -> jax.Array:
        if _is_key(leaf):
            return jax.random.wrap_key_data(pieces[0])
        if self.mesh is None:
            return jax.device_put(pieces[0])
        return shards.place(self.mesh, shards.spec_of(leaf), list(pieces))


def _is_key(leaf: jax.Array) -> bool:
    return bool(jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _pieces(leaf: jax.Array) -> list[np.ndarray]:
    return shards.local_pieces(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
