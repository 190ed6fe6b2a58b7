"""Tasks dealt to the devices of a mesh, each with all its labels.

A sweep is written for one shard. What belongs to tasks and labels stays on its device; what belongs
to workers is the same everywhere, and `total` adds the shards' sums. Without a mesh there is one
shard, and `total` does nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from crowdjax.core.arrays import PyTree, Scalar
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import AXIS, Options
from crowdjax.engines.runtime import packing, processes, rows
from crowdjax.engines.runtime.rows import Rows, bucket, pad

_SORTED_ON_DEVICE = 5_000_000  # the host packs fewer labels than this in the time to compile a sort


def _is_sharded() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes


def total(sums: PyTree) -> PyTree:
    """Within a step: a tree of sums, added over the shards."""
    return jax.lax.psum(sums, AXIS) if _is_sharded() else sums


def shard_count() -> int:
    """Within a step: how many shards there are."""
    return int(jax.lax.axis_size(AXIS)) if _is_sharded() else 1


def pmax(value: Scalar) -> Any:
    """Within a step: the largest over the shards."""
    return jax.lax.pmax(value, AXIS) if _is_sharded() else value


def mesh_of(tree: PyTree) -> Mesh | None:
    layouts = (getattr(leaf, "sharding", None) for leaf in jax.tree.leaves(tree))
    meshes = (layout.mesh for layout in layouts if isinstance(layout, NamedSharding))
    return next((mesh for mesh in meshes if isinstance(mesh, Mesh)), None)


def spec_of(leaf: PyTree) -> PartitionSpec:
    layout = getattr(leaf, "sharding", None)
    split = isinstance(layout, NamedSharding) and AXIS in layout.spec[:1]
    return PartitionSpec(AXIS) if split else PartitionSpec()


def local_pieces(array: jax.Array) -> list[np.ndarray]:
    """This process's pieces in order; just one if the array is the same on every device."""
    pieces = {shard.index[:1] and shard.index[0].start: shard for shard in array.addressable_shards}
    return [np.asarray(pieces[start].data) for start in sorted(pieces)]


def place(mesh: Mesh, spec: PartitionSpec, pieces: Sequence[np.ndarray]) -> jax.Array:
    """The inverse of `local_pieces`."""
    devices, shape = mesh.local_devices, pieces[0].shape
    if spec:
        shape = (mesh.size * shape[0], *shape[1:])
    each = pieces if spec else [pieces[0]] * len(devices)
    arrays = [jax.device_put(piece, device) for piece, device in zip(each, devices, strict=True)]
    return jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, spec), arrays)


class Shards:
    """This process's labels, cut into a run of tasks for each of its devices.

    Attributes:
        parts: each shard's labels, with its tasks numbered from 0.
        n_tasks, n_workers: the padded numbers that a step sees.
    """

    def __init__(self, data: ModelData, options: Options | None = None) -> None:
        options = options or Options()
        self.mesh, self.dtype = options.mesh, np.dtype(options.precision)
        self.edges = _balanced(data, len(self.mesh.local_devices) if self.mesh else 1)
        self.parts = [_part(data, *ends) for ends in pairwise(self.edges)]
        self.n_tasks = bucket(self._largest([part.n_tasks for part in self.parts]))
        self.n_workers = rows.worker_bucket(data.n_workers)

    def _largest(self, sizes: Sequence[int]) -> int:
        return int(processes.gather(self.mesh, max(sizes)).max())

    def _put(self, pieces: Sequence[np.ndarray]) -> jax.Array:
        if self.mesh is None:
            return jax.device_put(pieces[0])
        return place(self.mesh, PartitionSpec(AXIS), pieces)

    def total(self, sums: PyTree) -> np.ndarray:
        """On the host: this process's sums, added to the other processes'."""
        return np.asarray(processes.gather(self.mesh, sums).sum(axis=0))

    def by_task(self, values: np.ndarray, fill: float = 0) -> jax.Array:
        return self._put([pad(values[a:b], self.n_tasks, fill) for a, b in pairwise(self.edges)])

    def by_label(self, column: Callable[[ModelData], np.ndarray]) -> jax.Array:
        """A value for each label, padded with zeros."""
        return self.by_shard([column(part) for part in self.parts])

    def by_shard(self, pieces: Sequence[np.ndarray]) -> jax.Array:
        """An array for each shard, padded with zeros to one length."""
        length = self.length_of(pieces)
        return self._put([pad(piece, length) for piece in pieces])

    def length_of(self, pieces: Sequence[np.ndarray]) -> int:
        """The length to which `by_shard` pads them."""
        return bucket(self._largest([len(piece) for piece in pieces]))

    def collect(self, by_task: jax.Array) -> np.ndarray:
        """This process's tasks in their order, without padding."""
        pieces = zip(local_pieces(by_task), self.parts, strict=True)
        return np.concatenate([piece[: part.n_tasks] for piece, part in pieces])

    def pack(
        self,
        columns: Callable[[ModelData], Sequence[np.ndarray]],
        n_owners: int,
        table_length: int,
        widest: int = rows.WIDEST,
    ) -> Rows:
        """Each shard's `owner, index, *values`, packed by owner and all to one shape."""
        given = [columns(part) for part in self.parts]
        return self.pack_each(given, n_owners, table_length, widest)

    def pack_each(
        self, given: Sequence[Sequence[np.ndarray]], n_owners: int, table_length: int, widest: int
    ) -> Rows:
        """`pack`, given each shard's columns."""
        counts = [np.bincount(owner, minlength=n_owners) for owner, *_ in given]
        width = self._largest([packing.best_width(own, widest) for own in counts])
        n_rows = self._largest([packing.rows_needed(own, width) for own in counts])
        one_each = not self._largest([not packing.suits_one_each(own, width) for own in counts])
        shape = packing.Shape(n_owners, width, None if one_each else n_rows, table_length)
        devices = self.mesh.local_devices if self.mesh else [*jax.device_put(0).devices()]
        packed = [
            packing.arrange(shape, own, columns, self.dtype, _sorter(device, len(columns[0])))
            for own, columns, device in zip(counts, given, devices, strict=True)
        ]
        joined: Rows = jax.tree.map(lambda *pieces: self._put(pieces), *packed)
        return joined


def _sorter(device: Any, n_labels: int) -> Any:
    """The device, if it should pack its own labels. On a CPU, XLA sorts slower than SciPy."""
    return device if device.platform != "cpu" and n_labels >= _SORTED_ON_DEVICE else None


def _balanced(data: ModelData, n: int) -> list[int]:
    """Where to cut the tasks, so that each run has about as many labels."""
    if n == 1:
        return [0, data.n_tasks]
    so_far = np.cumsum(np.bincount(data.task, minlength=data.n_tasks))
    return [0, *np.searchsorted(so_far, data.n_labels * np.arange(1, n) / n).tolist(), data.n_tasks]


def _part(data: ModelData, first: int, last: int) -> ModelData:
    if last - first == data.n_tasks:
        return data
    part = data.take((data.task >= first) & (data.task < last))
    return replace(part, task=part.task - first, n_tasks=last - first)
