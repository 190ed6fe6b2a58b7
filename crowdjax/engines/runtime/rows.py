"""Fast sums over labels, by task or by worker.

A scatter-add spends its time on random writes. So labels are sorted by owner once and packed into
rows of one width; an owner with many labels takes several rows. A sum is then a gather and a dense
reduction, which XLA fuses, and a short scatter over rows. Spare slots point one past the end of
the table that is read, where `take` puts a zero.

Row and owner counts are rounded up to a few sizes, so that similar data share compiled code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, PyTree

WIDEST = 32
WIDEST_UNROLLED = 12  # for `sum_rows_of`, whose code grows with the width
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

    def take_each(self, tables: PyTree) -> PyTree:
        """`take` for a tree of vectors. They are laid side by side, to share lines of the cache."""
        vectors, structure = jax.tree.flatten(tables)
        return jax.tree.unflatten(structure, self.take_columns(jnp.stack(vectors, axis=1)))

    def owners_of(self, tables: PyTree) -> PyTree:
        """For a tree of vectors by owner: each row's value, shape (rows, 1)."""
        vectors, structure = jax.tree.flatten(tables)
        table = jnp.stack(vectors, axis=1).astype(self.dtype)
        table = settle(table if self.owner is None else gather(table, self.owner))
        return jax.tree.unflatten(structure, jnp.split(table, len(vectors), axis=1))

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
