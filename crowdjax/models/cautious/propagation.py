"""Loopy belief propagation between truths and workers' levels: what classes and numbers share.

A worker is judged only against what the other labels say of a task, and a label counts only as its
worker's other labels warrant. So labelling many tasks alone earns no trust, which is what misleads
greedy selection under a mode or a mean-field posterior.
"""

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array
from crowdjax.core.protocols.score import Evidence
from crowdjax.models.cautious.program import CautiousModel
from crowdjax.models.warm import FixedPoint

# Judgements, set with the program's priors. More of either buys more labels that check a worker,
# and so fewer that settle a task.
_CHECKING = 0.15  # the weight of learning about a worker, beside learning about a task
_MOST_AT_STAKE = 100  # labels


class Propagation(FixedPoint):
    """The updates of a worker's level."""

    name = "bp"
    sweeps = 2  # one carries a new label to its worker, and the next to that worker's other tasks
    several_attributes = True

    model: CautiousModel

    def levels(self, crowd: Array, evidence: Evidence, logs: jax.Array) -> tuple[jax.Array, ...]:
        """Each worker's posterior over the levels.

        Args:
            crowd: the crowd's shares of the levels, shape (..., n_levels).
            evidence: the labels.
            logs: each label's log likelihood at each level, shape (n_labels, ..., n_levels).

        Returns:
            The posterior from all labels, and that with older labels discounted by `half_life`.
            Each has shape (n_workers, ..., n_levels).
        """
        posterior = jax.nn.softmax(jnp.log(crowd) + evidence.by_worker(logs))
        if evidence.time is None:
            return posterior, posterior
        worker = jnp.where(evidence.weight > 0, evidence.worker, len(evidence.worker_labels))
        order = jnp.lexsort((evidence.time, worker))
        rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))
        later = jnp.cumsum(evidence.worker_labels)[evidence.worker] - 1 - rank
        recent = (jnp.exp2(-later.clip(0) / self.model.half_life) * logs.T).T
        return posterior, jax.nn.softmax(jnp.log(crowd) + evidence.by_worker(recent))


def stake(evidence: Evidence, posterior: jax.Array, levels: np.ndarray) -> jax.Array:
    """What a unit of Fisher information about a worker's level is worth, in bits about tasks.

    It grows with the labels that rest on the worker, so a busy one gets checked against others.
    The shape is that of `posterior` without its last axis, which is over `levels`.
    """
    mean = posterior @ levels
    variance = ((posterior @ levels**2 - mean**2) * jnp.abs(mean)).T
    return _CHECKING * (evidence.worker_labels.clip(max=_MOST_AT_STAKE) * variance).T
