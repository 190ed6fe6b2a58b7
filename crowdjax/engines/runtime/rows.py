"""Fast sums over labels, by task or by worker.

A scatter-add spends its time on random writes. So labels are sorted by owner once and packed into
rows of one width; an owner with many labels takes several rows. A sum is then a gather and a dense
reduction, which XLA fuses, and a short scatter over rows. Spare slots point one past the end of
the table that is read, where `take` puts a zero.

Row and owner counts are rounded up to a few sizes, so that similar data share compiled code.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, PyTree

WIDEST = 32
WIDEST_UNROLLED = 12  # for `sum_rows_of`, whose code grows with the width
_BLOCK_SLOTS = 1 << 15  # for `sums_of`: a quarter faster than all at once, on a million labels
SMALL = 4096  # below this many labels, sharing compiled code matters more than the best width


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

    def sums_of(
        self, terms: Callable[..., Sequence[Array]], of_owners: PyTree, indexed: PyTree
    ) -> tuple[jax.Array, ...]:
        """Terms that take much arithmetic, summed by owner.

        A CPU takes a block of rows at a time, so that what XLA stores on the way stays small.

        Args:
            terms: given `values` and each label's share of the two trees, gives the terms.
            of_owners: a tree of vectors by owner.
            indexed: a tree of vectors that `index` looks in.
        """
        (own, own_tree), (others, others_tree) = map(jax.tree.flatten, (of_owners, indexed))
        table = self.with_spare_row(jnp.stack(others, axis=1))  # side by side, in a line of cache
        owners = settle(jnp.stack(own, axis=1).astype(self.dtype))

        def by_row(block: PyTree) -> tuple[jax.Array, ...]:
            owner, index, values = block
            mine = jnp.split(settle(gather(owners, owner)), len(own), axis=1)
            theirs = [gather(table[:, column], index) for column in range(len(others))]
            trees = jax.tree.unflatten(own_tree, mine), jax.tree.unflatten(others_tree, theirs)
            return _row_sums(tuple(terms(values, *trees)))

        n, width = self.index.shape
        whole = jnp.arange(n) if self.owner is None else self.owner, self.index, self.values
        size = math.gcd(n, 1 << (_BLOCK_SLOTS // width).bit_length())
        if n * width <= 2 * _BLOCK_SLOTS or jax.default_backend() != "cpu":
            return tuple(map(self._by_owner, by_row(whole)))
        blocks = jax.tree.map(lambda rows: rows.reshape(-1, size, *rows.shape[1:]), whole)
        return tuple(self._by_owner(part.ravel()) for part in jax.lax.map(by_row, blocks))

    def sums(self, *terms: Array) -> tuple[jax.Array, ...]:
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


def _row_sums(terms: tuple[Array, ...]) -> tuple[jax.Array, ...]:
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


def bucket(n: int, least: int = 512) -> int:
    """Round a size up: to a power of two while that costs little, and then by at most a 16th.

    A sweep of 512 tasks or labels takes microseconds, where compiling one takes a second, so all
    small crowds have that length.
    """
    step = 1 << max((n - 1).bit_length() - (0 if n <= SMALL else 5), 0)
    return max(-(-n // step) * step, least)


def worker_bucket(n: int) -> int:
    """Workers are padded less, as each may own a table of classes by classes."""
    return bucket(n, 32)


def pad(values: np.ndarray, length: int, fill: float = 0) -> np.ndarray:
    """Lengthen the first axis."""
    spare = np.full((length - len(values), *values.shape[1:]), fill, dtype=values.dtype)
    return np.concatenate([values, spare])
