"""Labels into `Rows`: the choice of a shape, and the sort."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from crowdjax.core.arrays import Array
from crowdjax.engines.runtime.rows import SMALL, WIDEST, Rows, bucket, pad

_WIDTHS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, WIDEST)
_ALIGNMENT, _BLOCK = 64, 1 << 15
_SLOTS_PER_ROW = 5.0  # a row's share of the scatter, in units of one slot's cost


class Shape(NamedTuple):
    """`n_rows` is None where each owner has just the row of its own number."""

    n_owners: int
    width: int
    n_rows: int | None
    table_length: int


def rows_needed(counts: np.ndarray, width: int) -> int:
    return bucket(int((-(-counts // width)).sum()))


def suits_one_each(counts: np.ndarray, width: int) -> bool:
    full = len(counts) < 1.5 * np.count_nonzero(counts)
    return bool(counts.sum() >= SMALL and counts.max() <= width and full)


def arrange(
    shape: Shape,
    counts: np.ndarray,
    columns: Sequence[np.ndarray],
    dtype: np.dtype,
    device: Any = None,
) -> Rows:
    """Pack labels on the host, or else on this device.

    Args:
        shape: of the result.
        counts: how many labels each owner has.
        columns: by label, `owner, index, *values`.
        dtype: of the values.
        device: one that sorts faster than the host does.
    """
    (n_owners, width, n_rows, table_length), (owner, index, *values) = shape, columns
    owners, first, filled = _rows_of(shape, counts)
    wanted = [(index, table_length, np.dtype(np.int32)), *((own, 0.0, dtype) for own in values)]
    if device is not None and len(owner):
        order = jnp.argsort(jax.device_put(owner, device), stable=True).astype(np.int32)
        slots = [
            _fill_on_device(order, first, filled, own.astype(kind, copy=False), fill, width)
            for own, fill, kind in wanted
        ]
    else:
        rank = None if is_sorted(owner) else stable_order(owner, n_owners)
        if n_rows is not None and table_length > n_owners and len(owner):
            # Rows that read the same stretch of a long table go together, while it is in the cache.
            reads = index.take(
                first if rank is None else rank.take(first, mode="clip"), mode="clip"
            )
            by_stretch = np.argsort(
                (reads * (65_535 / table_length)).astype(np.uint16), stable=True
            )
            owners, first, filled = owners[by_stretch], first[by_stretch], filled[by_stretch]
        slots = _fill_on_host(rank, first, filled, wanted, width)
    return Rows(None if n_rows is None else owners, slots[0], (*slots[1:],), n_owners, dtype.name)


def _rows_of(shape: Shape, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """By row: its owner, where it starts among the labels sorted by owner, and how many it has."""
    n_owners, width, n_rows, _ = shape
    rows_each = np.ones_like(counts) if n_rows is None else -(-counts // width)
    owners = np.repeat(np.arange(n_owners, dtype=np.int32), rows_each)
    filled = np.full(len(owners), width, np.int32)
    filled[np.cumsum(rows_each)[rows_each > 0] - 1] -= (rows_each * width - counts)[rows_each > 0]
    first = np.cumsum(filled, dtype=np.int32) - filled
    return tuple(pad(own, n_rows or n_owners) for own in (owners, first, filled))


def _fill_on_host(
    order: np.ndarray | None,
    first: np.ndarray,
    filled: np.ndarray,
    wanted: Sequence[tuple[np.ndarray, float, np.dtype]],
    width: int,
) -> list[Any]:
    """Block by block, so that nothing but the result is as large as the labels."""
    packed = [_aligned((len(first), width), kind) for _, _, kind in wanted]
    for start in range(0, len(first), _BLOCK // width):
        block = slice(start, start + _BLOCK // width)
        if (
            order is None
            and (filled[block] == width).all()
            and (np.diff(first[block]) == width).all()
        ):
            run = slice(first[start], first[start] + width * len(first[block]))
            for slots, (column, *_) in zip(packed, wanted, strict=True):
                slots[block] = column[run].reshape(-1, width)  # a sorted file, evenly labelled
            continue
        source = first[block, None] + np.arange(width)
        if order is not None:
            source = order.take(source, mode="clip").astype(np.intp)
        short = np.flatnonzero(filled[block] < width)
        row, slot = np.nonzero(np.arange(width) >= filled[block][short, None])
        for slots, (column, fill, _) in zip(packed, wanted, strict=True):
            slots[block] = column.take(source, mode="clip") if len(column) else fill
            slots[block][short[row], slot] = fill
    return packed


@partial(jax.jit, static_argnums=(4, 5))
def _fill_on_device(
    order: Array, first: Array, filled: Array, column: Array, fill: float, width: int
) -> jax.Array:
    slot = jnp.arange(width, dtype=np.int32)
    source = jnp.take(order, first[:, None] + slot, mode="clip")
    return jnp.where(slot < filled[:, None], column[source], fill)


def _aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that JAX can use on a CPU without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    skip = -room.ctypes.data % _ALIGNMENT
    return room[skip : skip + size].view(dtype).reshape(shape)


def is_sorted(keys: np.ndarray) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def stable_order(keys: np.ndarray, n_keys: int) -> np.ndarray:
    """A stable argsort of small integers in linear time: the transpose of a sparse matrix."""
    starts = np.arange(len(keys) + 1, dtype=np.int32)
    if is_sorted(keys):
        return starts[:-1]
    matrix = csr_array((np.ones(len(keys), dtype=bool), keys, starts), shape=(len(keys), n_keys))
    return np.asarray(matrix.tocsc().indices)


def best_width(counts: np.ndarray, widest: int) -> int:
    if counts.sum() < SMALL:
        return 4
    owners = np.bincount(counts)
    sizes = np.flatnonzero(owners)

    def cost(width: int) -> float:
        return float(owners[sizes] @ -(-sizes // width)) * (width + _SLOTS_PER_ROW)

    return min((width for width in _WIDTHS if width <= widest), key=cost)
