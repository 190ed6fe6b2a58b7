"""Gathers and sums over labels as they stand, for sweeps that keep a value for each label.

Packed `Rows` are faster where a sweep needs only sums, but they have two orders of the labels.
"""

from collections.abc import Iterable

import jax

from crowdjax.core.arrays import Array
from crowdjax.engines.runtime.rows import gather, settle


def sum_by(owner: Array, n_owners: int, terms: Iterable[Array]) -> list[jax.Array]:
    """Each term, (n_labels, ...), summed by its label's task or worker to (n_owners, ...)."""
    return [jax.ops.segment_sum(term, owner, n_owners, mode="promise_in_bounds") for term in terms]


def take(owner: Array, *columns: Array) -> list[jax.Array]:
    """`column[owner]` for each. Only column by column does XLA fuse gathers into their readers."""
    return [gather(settle(column), owner) for column in columns]
