"""The candidate pairs, and the one place where they are scored."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from crowdjax.core.arrays import Array, Scalar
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
    pairs: tuple[np.ndarray, ...], n_tasks: int, acceptance: np.ndarray, cap: float, size: int = 0
) -> Market:
    """Lay pairs out for compiled code.

    Args:
        pairs: each pair's task, worker and cost, sorted by task; shape (n_pairs,) each.
        n_tasks: how many tasks there are, with or without pairs.
        acceptance: shape (n_workers,).
        cap: the most labels that one worker may give, which may be infinite.
        size: pad the arrays by pair to this length, if they are shorter.
    """
    task, worker, cost = (pad(column, max(size, len(column))) for column in pairs)
    length = np.bincount(pairs[0], minlength=n_tasks)
    by_pair, first = (task.astype(np.int32), worker.astype(np.int32)), length.cumsum() - length
    return Market(*by_pair, 1.0 * cost, first, length, acceptance, float(cap), int(length.max()))


class Tally(NamedTuple):
    """What has been bought and asked for. `open` is by pair, and `money` is what is left.

    `tests` is None without gold. Otherwise it is -1 for an ordinary task, and for a gold task the
    number of labels that it must get, whatever they are worth.
    """

    open: jax.Array
    task_labels: jax.Array
    task_pending: jax.Array
    worker_labels: jax.Array
    worker_pending: jax.Array
    money: jax.Array
    tests: jax.Array | None = None

    @property
    def task_load(self) -> jax.Array:
        """Each task's labels, with those on their way; shape (n_tasks,)."""
        return self.task_labels + self.task_pending

    @property
    def worker_load(self) -> jax.Array:
        """Each worker's labels, with those on their way; shape (n_workers,)."""
        return self.worker_labels + self.worker_pending


def gains(score: Score, belief: Belief, task: Array, worker: Array) -> jax.Array:
    """Each pair's gain, shape (n_pairs,). Under `jax.set_mesh`, its devices share the pairs."""
    mesh = jax.sharding.get_abstract_mesh()
    if AXIS not in mesh.axis_names:
        return _gains(score, belief, task, worker)
    pairs = (jnp.pad(index, (0, -len(index) % mesh.size)) for index in (task, worker))
    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    scorer = jax.shard_map(in_specs=(whole, split, split), out_specs=split, check_vma=False)
    scored = scorer(partial(_gains, score))(belief, *pairs)
    return jnp.asarray(jax.lax.with_sharding_constraint(scored, whole))[: len(task)]


def _gains(score: Score, belief: Belief, task: Array, worker: Array) -> jax.Array:
    """By `vmap` over one chunk at a time, so that memory stays bounded."""
    cost = max(score.cost, belief.consensus.shape[1] ** 2)
    chunk = 1 << max(_NUMBERS_A_CHUNK // cost, 1).bit_length() - 1
    return jax.lax.map(lambda pair: score.gain(belief, *pair), (task, worker), batch_size=chunk)


def best(values: Array, allowed: jax.Array, prng: SplitMix) -> jax.Array:
    """The position of the highest allowed value, with ties broken at random."""
    values = jnp.where(allowed, jnp.nan_to_num(values * 1.0, nan=-1e300).clip(-1e300), -jnp.inf)
    top = values.max()
    tied = allowed & (values >= top - _TIE * jnp.abs(top))
    return jnp.where(tied, prng.uniform(jnp.arange(len(allowed))), -1).argmax()
