"""Weighted sums by owner that JAX can differentiate: a sparse matrix times a dense one.

`Scattered` compiles quickly and takes any labels, traced ones too. `Packed` runs several times
faster on many labels, since both the sum and its gradient are gathers from packed `Rows`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array
from crowdjax.engines.runtime.rows import WIDEST_UNROLLED, Rows, gather, settle
from crowdjax.engines.runtime.shards import Shards


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scattered:
    """Row i of a table belongs to `owner[i]`, and counts for `weight[i]`."""

    owner: Array
    weight: Array
    n_owners: int = field(metadata={"static": True})

    def sum(self, table: Array) -> jax.Array:
        """From (n_rows, n_columns) to (n_owners, n_columns)."""
        terms = self.weight[:, None] * table.astype(self.weight.dtype)
        return jax.ops.segment_sum(terms, self.owner, self.n_owners)

    def peak(self, table: Array) -> jax.Array:
        """Each owner's largest entry in each column, unweighted and at least 0."""
        return jax.ops.segment_max(table, self.owner, self.n_owners).clip(0)

    def squared(self) -> "Scattered":
        """The same sums, with each weight squared."""
        return replace(self, weight=self.weight**2)


class Packed(NamedTuple):
    """Any rows of a table belong to each owner. The methods are those of `Scattered`."""

    rows: Rows
    transposed: Rows

    def sum(self, table: Array) -> jax.Array:
        return jnp.asarray(_product(self, table.astype(float)))

    def peak(self, table: Array) -> jax.Array:
        rows, padded = self.rows, self.rows.with_spare_row(table)
        found = reduce(jnp.maximum, [gather(padded, slot) for slot in rows.index.T]).clip(0)
        if rows.owner is None:
            return settle(found)
        return jnp.zeros((rows.n_owners, table.shape[1]), found.dtype).at[rows.owner].max(found)

    def squared(self) -> "Packed":
        return Packed(*(replace(rows, values=tuple(v**2 for v in rows.values)) for rows in self))


Sums = Scattered | Packed


@jax.custom_vjp
def _product(matrix: Packed, table: Array) -> jax.Array:
    return settle(matrix.rows.sum_rows_of(table))


_product.defvjp(
    lambda matrix, table: (_product(matrix, table), matrix),
    lambda matrix, slope: (None, matrix.transposed.sum_rows_of(slope)),
)


def pack(
    shards: Shards, entries: Sequence[Sequence[np.ndarray]], n_owners: int, n_rows: int
) -> Packed:
    """From each shard's entries: their owners, their rows of the table, and any weights."""
    flipped = [(row, owner, *weight) for owner, row, *weight in entries]
    return Packed(
        shards.pack_each(entries, n_owners, n_rows, WIDEST_UNROLLED),
        shards.pack_each(flipped, n_rows, n_owners, WIDEST_UNROLLED),
    )
