"""What warm starts share: their label buffer, their step, and a fit that is made of sweeps."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.protocols.algorithm import Capability, Job, Start, Stepped
from crowdjax.core.protocols.score import Belief, Evidence, Sizes, WarmStart
from crowdjax.engines.runtime.loop import largest_change
from crowdjax.engines.runtime.rows import Rows, bucket, pad, worker_bucket


def counts(owner: ArrayLike, n: int) -> np.ndarray:
    """How often each of `n` tasks or workers occurs in `owner`, as floats of shape (n,)."""
    return 1.0 * np.bincount(np.asarray(owner, int), minlength=n)


def buffered(
    data: Annotations | ModelData, label: np.ndarray, sizes: Sizes, gold: np.ndarray | None = None
) -> Evidence:
    """The labels in a buffer of `sizes.n_labels` slots, on the device."""
    columns = data.task, data.worker, label, np.ones(len(label)), data.time
    by_task, by_worker = counts(data.task, sizes.n_tasks), counts(data.worker, sizes.n_workers)
    padded = jax.tree.map(lambda column: pad(column, sizes.n_labels), columns)
    known = None if gold is None else pad(gold, sizes.n_tasks, np.nan)
    return Evidence(*jax.device_put((*padded, by_task, by_worker, known)))


def as_rows(evidence: Evidence, cell: jax.Array, n_cells: int, *values: jax.Array) -> list[Rows]:
    """The buffer as `Rows` of one slot each, so that a model's own sweep can read it.

    Args:
        evidence: the labels.
        cell: each label's place in a table by task, or by task and class; shape (n_labels,).
        n_cells: the length of that table.
        *values: to be carried along, each of shape (n_labels,) and 0 in spare slots.

    Returns:
        The labels by cell, which look up workers; and by worker, which look up cells.
    """
    sides = (cell, n_cells), (evidence.worker, len(evidence.worker_labels))
    carried = tuple(value[:, None] for value in values)
    return [
        Rows(owner, jnp.where(evidence.weight > 0, index, spare)[:, None], carried, n_owners)
        for (owner, n_owners), (index, spare) in (sides, sides[::-1])
    ]


@dataclass(frozen=True)
class Refresh:
    """One sweep as a step of the loop, which stops once tasks and workers stand still."""

    algorithm: WarmStart

    def __call__(self, evidence: Evidence, old: Belief) -> Stepped:
        new = self.algorithm.summarise(self.algorithm.sweep(old, evidence), evidence)
        return Stepped(new, 0.0, largest_change((old.tasks, old.workers), (new.tasks, new.workers)))


class FixedPoint(WarmStart):
    """A warm start whose whole fit is its sweeps from the prior belief. It has no objective."""

    supports: ClassVar[tuple[Capability, ...]] = ("warm_start",)

    def init(self, job: Job) -> Start:
        data = job.data
        lengths = bucket(data.n_tasks), worker_bucket(data.n_workers), bucket(data.n_labels)
        sizes = Sizes._make((*lengths, data.n_classes or 1))
        label = data.label if data.n_classes else data.label[:, None]
        evidence = buffered(data, label, sizes, data.gold)._replace(
            time=None
        )  # a fit discounts no label
        return Start(evidence, [self.prior_belief(sizes)], tolerance=1e-6)

    def step(self, evidence: Evidence, belief: Belief, /) -> Stepped:
        return Refresh(self)(evidence, belief)

    @classmethod
    def memory(cls, job: Job) -> float:
        """Eight float64 copies of a row for each label, over the classes or a grid of under 50."""
        return 64.0 * job.data.n_labels * max(job.data.n_classes, 50)


def trimmed(belief: Belief, data: ModelData) -> Belief:
    """The belief on the host, without spare tasks and workers."""
    tasks = {name: np.array(rows)[: data.n_tasks] for name, rows in belief.tasks.items()}
    workers = {name: np.array(rows)[: data.n_workers] for name, rows in belief.workers.items()}
    return Belief(tasks, workers, jax.tree.map(np.array, belief.shared), {})


def verdicts(workers: Values, good: float, bad: float) -> Values:
    """Judge workers by Beta(`right`, `wrong`).

    Returns:
        `score`, its mean; and `verdict`, which is 1 where that is an sd above `good`, and -1 where
        it is an sd below `bad`. Each has shape (n_workers,).
    """
    total = workers["right"] + workers["wrong"]
    mean = workers["right"] / total
    sd = jnp.sqrt(mean * (1 - mean) / (total + 1))
    return {"score": mean, "verdict": 1.0 * (mean - sd > good) - (mean + sd < bad)}


def pinned(gold: np.ndarray | None, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each numeric truth's mean and sd, made exact where there is gold."""
    if gold is None:
        return mean, sd
    return np.where(np.isnan(gold), mean, gold), sd * np.isnan(gold)
