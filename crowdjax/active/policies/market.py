"""The candidate pairs, and the one place where they are scored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from crowdjax.core.arrays import Array, PyTree, Scalar
from crowdjax.core.options import AXIS
from crowdjax.core.protocols.score import Belief, Score
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import pad

_NUMBERS_A_CHUNK = 1 << 21  # 16 MB of float64
_TIE = 1e-9  # values this close, relatively, differ by rounding alone


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Market:
    """Pairs sorted by task, so that a task's are one slice. It holds no label.

    Attributes:
        task, worker, cost: by pair.
        first, length: by task, its slice.
        acceptance: by worker, the chance that a request is taken up.
        cap: the most labels that one worker may give.
        width: a length that no slice exceeds.
    """

    task: Array
    worker: Array
    cost: Array
    first: Array
    length: Array
    acceptance: Array
    cap: Scalar
    width: int = field(metadata={"static": True})


def market(
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_tasks: int,
    acceptance: np.ndarray,
    cap: int | None,
    rounded: Callable[[int, int], int] = max,
    fewest: int = 1,
) -> Market:
    """From each pair's task, worker and cost, sorted by task.

    `rounded(size, least)` gives the lengths of arrays, which hold at least `fewest` pairs.
    """
    task, worker, cost = pairs
    length, size = np.bincount(task, minlength=n_tasks), rounded(len(task), fewest)
    return Market(
        pad(task.astype(np.int32), size),
        pad(worker.astype(np.int32), size),
        pad(cost.astype(float), size, 1.0),
        np.cumsum(length) - length,
        length,
        acceptance,
        np.float64(np.inf if cap is None else cap),
        rounded(int(length.max()), 1),
    )


class Tally(NamedTuple):
    """What has been bought and asked for. `open` is by pair, and `money` is what is left."""

    open: jax.Array
    task_labels: jax.Array
    task_pending: jax.Array
    worker_labels: jax.Array
    worker_pending: jax.Array
    money: jax.Array

    @property
    def task_load(self) -> jax.Array:
        return self.task_labels + self.task_pending

    @property
    def worker_load(self) -> jax.Array:
        return self.worker_labels + self.worker_pending


def gains(score: Score, belief: Belief, task: Array, worker: Array) -> jax.Array:
    """Each pair's gain. Under `jax.set_mesh`, the pairs are dealt to the mesh's devices."""
    mesh = jax.sharding.get_abstract_mesh()
    if AXIS not in mesh.axis_names:
        return _gains(score, belief, task, worker)
    pairs = (jnp.pad(index, (0, -len(index) % mesh.size)) for index in (task, worker))
    split = PartitionSpec(AXIS)
    scored = jax.shard_map(
        partial(_gains, score),
        in_specs=(PartitionSpec(), split, split),
        out_specs=split,
        check_vma=False,
    )(belief, *pairs)
    return jnp.asarray(jax.lax.with_sharding_constraint(scored, PartitionSpec()))[: len(task)]


def _gains(score: Score, belief: Belief, task: Array, worker: Array) -> jax.Array:
    """By `vmap` over one chunk at a time, so that memory stays bounded."""

    def gain(pair: PyTree) -> jax.Array:
        return score.gain(belief, *pair)

    cost = max(score.cost, belief.consensus.shape[1] ** 2)
    chunk = 1 << max(_NUMBERS_A_CHUNK // cost, 1).bit_length() - 1
    if len(task) <= chunk:
        return jax.vmap(gain)((task, worker))
    return jnp.asarray(jax.lax.map(gain, (task, worker), batch_size=chunk))


def qualities(score: Score, belief: Belief, pending: jax.Array) -> jax.Array:
    """Each task's quality, once its pending labels have come in."""
    return jax.vmap(score.quality, (None, 0, 0))(belief, jnp.arange(len(pending)), pending)


def best(values: Array, allowed: jax.Array, prng: SplitMix) -> jax.Array:
    """The position of the highest allowed value, with ties broken at random."""
    values = jnp.where(allowed, jnp.nan_to_num(values * 1.0, nan=-1e300).clip(-1e300), -jnp.inf)
    top = values.max()
    tied = allowed & (values >= top - _TIE * jnp.abs(top))
    return jnp.where(tied, prng.uniform(jnp.arange(len(allowed))), -1).argmax()
