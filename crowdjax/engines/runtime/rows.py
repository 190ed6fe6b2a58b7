"""Fast sums over labels, by task or by worker.

A scatter-add spends its time on random writes. So labels are sorted by owner once and packed into
rows of one width; an owner with many labels takes several rows. A sum is then a gather and a dense
reduction, which XLA fuses, and a short scatter over rows. Spare slots point one past the end of
the table that is read, where `take` puts a zero.

Row and owner counts are rounded up to a few sizes, so that similar data share compiled code.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import coo_array

from crowdjax.core.arrays import Array

_WIDTHS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
WIDEST = max(_WIDTHS)
WIDEST_UNROLLED = 12  # for `sum_rows_of`, whose code grows with the width
_ALIGNMENT, _BLOCK = 64, 1 << 15
_SLOTS_PER_ROW = 5.0  # a row's share of the scatter, in units of one slot's cost
_SMALL = 4096  # below this many labels, sharing compiled code matters more than the best width


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Labels packed by owner.

    Attributes:
        owner: [rows], or None if each owner has just the row of its own number.
        index: [rows, width], where each label looks in a table; the table's length if spare.
        values: each [rows, width], carried along with the labels; 0 if spare.
        dtype: of the work on labels and within rows. Sums over rows are always float64.
    """

    owner: Array | None
    index: Array
    values: tuple[Array, ...]
    n_owners: int = field(metadata={"static": True})
    dtype: str = field(default="float64", metadata={"static": True})

    def with_spare_row(self, table: Array) -> jax.Array:
        """The table that `index` looks in, whose last row is zeros."""
        table = table.astype(self.dtype)
        return settle(jnp.concatenate([table, jnp.zeros_like(table[:1])]))

    def take(self, table: Array) -> jax.Array:
        """`table[index]` for a vector, and 0 in spare slots."""
        return gather(self.with_spare_row(table), self.index)

    def take_columns(self, table: Array) -> list[jax.Array]:
        """`take` for each column of a matrix."""
        padded = self.with_spare_row(table)
        return [gather(padded[:, column], self.index) for column in range(table.shape[1])]

    def sums(self, *terms: jax.Array) -> tuple[jax.Array, ...]:
        """Each [rows, width] term, summed by owner."""
        return tuple(self._by_owner(total) for total in _row_sums(terms))

    def stacked_sums(self, terms: Sequence[jax.Array]) -> jax.Array:
        """Likewise, as a matrix of owner by term."""
        return self._by_owner(jnp.stack(_row_sums(tuple(terms)), axis=1))

    def sum_rows_of(self, table: Array) -> jax.Array:
        """The rows `table[index]` of a matrix, summed by owner. The code grows with the width.

        If the labels carry a value, it weighs them.
        """
        padded = self.with_spare_row(table)
        terms = [gather(padded, slot) for slot in self.index.T]
        for weight in self.values:
            terms = [term * slot[:, None] for term, slot in zip(terms, weight.T, strict=True)]
        return self._by_owner(sum(terms[1:], terms[0]))

    def _by_owner(self, by_row: jax.Array) -> jax.Array:
        by_row = by_row.astype(float)
        if self.owner is None:
            return by_row
        return jax.ops.segment_sum(by_row, self.owner, self.n_owners, mode="promise_in_bounds")


def _row_sums(terms: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    """One reduction of several operands fuses with the gathers; separate ones do not."""
    zeros = tuple(jnp.zeros((), term.dtype) for term in terms)
    return tuple(jax.lax.reduce(terms, zeros, lambda a, b: tuple(map(jnp.add, a, b)), (1,)))


@jax.jit
def settle(values: Array) -> jax.Array:
    """Identity that stops XLA fusing `values` into each consumer.

    XLA would fuse their computation into each reader, and so repeat it for every label. On a CPU
    it fuses through `optimization_barrier`, but not through a branch that the barrier keeps alive.
    On a GPU the barrier is enough, and a branch would wait for the host.
    """

    def branch(values: jax.Array) -> jax.Array:
        always = jax.lax.optimization_barrier(jnp.ones((), bool))
        return jnp.asarray(jax.lax.cond(always, jnp.asarray, jnp.negative, values))

    barrier = jax.lax.optimization_barrier
    return jnp.asarray(jax.lax.platform_dependent(values, cpu=branch, default=barrier))


def gather(table: Array, index: Array) -> jax.Array:
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
    return bool(counts.sum() >= _SMALL and counts.max() <= width and full)


def arrange(
    shape: Shape,
    counts: np.ndarray,
    owner: np.ndarray,
    index: np.ndarray,
    values: Sequence[np.ndarray],
    dtype: np.dtype,
) -> Rows:
    """Pack labels on the host, given how many each owner has."""
    n_owners, width, n_rows, table_length = shape
    rows_each = np.ones_like(counts) if n_rows is None else -(-counts // width)
    owners = pad(np.repeat(np.arange(n_owners, dtype=np.int32), rows_each), n_rows or n_owners)
    filled = np.full(len(owners), width)
    filled[rows_each.sum() :] = 0
    filled[np.cumsum(rows_each)[rows_each > 0] - 1] -= (rows_each * width - counts)[rows_each > 0]
    used = np.arange(width) < filled[:, None]
    source = np.zeros(used.shape, np.int32)  # which label each slot holds
    source[used] = stable_order(owner, n_owners)
    if n_rows is not None and table_length > n_owners and len(owner):
        # Rows that read the same stretch of a long table go together, while it is in the cache.
        order = np.argsort(index[source[:, 0]])
        owners, used, source = owners[order], used[order], source[order]

    def packed(column: np.ndarray, fill: float, dtype: DTypeLike) -> np.ndarray:
        slots = _aligned(source.shape, dtype)
        for at in range(0, len(slots) if len(column) else 0, _BLOCK):
            slots[at : at + _BLOCK] = column[source[at : at + _BLOCK]]
        slots[~used] = fill
        return slots

    return Rows(
        None if n_rows is None else owners,
        packed(index, table_length, np.int32),
        tuple(packed(column, 0.0, dtype) for column in values),
        n_owners,
        dtype.name,
    )


def _aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that JAX can use on a CPU without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    skip = -room.ctypes.data % _ALIGNMENT
    return room[skip : skip + size].view(dtype).reshape(shape)


def stable_order(keys: np.ndarray, n_keys: int) -> np.ndarray:
    """A stable argsort of small integers in linear time, by way of SciPy's counting sort."""
    positions = np.arange(len(keys), dtype=np.int32)
    if (keys[1:] >= keys[:-1]).all():
        return positions
    entries = (np.ones(len(keys), dtype=bool), (keys, positions))
    return np.asarray(coo_array(entries, shape=(n_keys, len(keys))).tocsr().indices)


def best_width(counts: np.ndarray, widest: int) -> int:
    if counts.sum() < _SMALL:
        return 4
    owners = np.bincount(counts)
    sizes = np.flatnonzero(owners)

    def cost(width: int) -> float:
        return float(owners[sizes] @ -(-sizes // width)) * (width + _SLOTS_PER_ROW)

    return min((width for width in _WIDTHS if width <= widest), key=cost)


def bucket(n: int, least: int = 512) -> int:
    """Round a size up: to a power of two while that costs little, and then by at most a 16th.

    A sweep of 512 tasks or labels takes microseconds, where compiling one takes a second, so all
    small crowds have that length.
    """
    step = 1 << max((n - 1).bit_length() - (0 if n <= _SMALL else 5), 0)
    return max(-(-n // step) * step, least)


def worker_bucket(n: int) -> int:
    """Workers are padded less, as each may own a table of classes by classes."""
    return bucket(n, 32)


def pad(values: np.ndarray, length: int, fill: float = 0) -> np.ndarray:
    """Lengthen the first axis."""
    spare = np.full((length - len(values), *values.shape[1:]), fill, dtype=values.dtype)
    return np.concatenate([values, spare])
