"""What every score is given and what it keeps.

A score is a set of pure functions of padded arrays, so the same code runs inside a replay's
compiled loop and behind a live campaign.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy

from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.settings import Configured


class Sizes(NamedTuple):
    """Array lengths, padding included. `width` counts the classes or the attributes."""

    n_tasks: int
    n_workers: int
    n_labels: int
    width: int


class Evidence(NamedTuple):
    """The labels bought so far, which is all that a score ever sees.

    Attributes:
        label: class indices, or standardised numbers by attribute with NaN where one is missing.
        weight: 1 for a label, and 0 for a spare slot.
        time: each label's time, or None.
    """

    task: Any
    worker: Any
    label: Any
    weight: Any
    time: Any
    task_labels: Any
    worker_labels: Any

    def by_task(self, terms: jax.Array) -> jax.Array:
        return self._sum(terms, self.task, len(self.task_labels))

    def by_worker(self, terms: jax.Array) -> jax.Array:
        return self._sum(terms, self.worker, len(self.worker_labels))

    def _sum(self, terms: jax.Array, owner: jax.Array, n: int) -> jax.Array:
        weighted = terms * self.weight.reshape(-1, *[1] * (terms.ndim - 1))
        return jax.ops.segment_sum(weighted, owner, n, mode="promise_in_bounds")

    def per_label(self, of_workers: jax.Array, otherwise: Any) -> jax.Array:
        """The mean over labels of a value by worker, with one more label of `otherwise`."""
        return (self.worker_labels @ of_workers + otherwise) / (self.worker_labels.sum() + 1)

    def recency(self, half_life: float) -> jax.Array:
        """A weight for each label that halves with every `half_life` later ones by its worker."""
        worker = jnp.where(self.weight > 0, self.worker, len(self.worker_labels))
        order = jnp.lexsort((self.time, worker))
        rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))
        later = jnp.cumsum(self.worker_labels)[self.worker] - 1 - rank
        return jnp.exp2(-later.clip(0) / half_life)


class Belief(NamedTuple):
    """Arrays by what their first axis counts.

    `tasks` has `consensus`, by attribute or class. `workers` has `score`, and may have `verdict`:
    1 if shown to be good, -1 if shown to be bad, and else 0.
    """

    tasks: Values
    workers: Values
    shared: Values
    labels: Values


@dataclass(frozen=True)
class Part(Configured):
    """A score, a choice rule or a stopping rule. Equal parts share compiled code."""

    # Settings that a replay passes to its compiled step as values, unless they are 0 or None.
    _dials: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class Score(Part):
    """The first part of a policy."""

    _kind: ClassVar[Kind | None] = "continuous"
    # How many sweeps follow each purchase in a replay.
    _sweeps: ClassVar[int] = 3
    # Whether numbers without a declared scale are standardised by their range.
    observed_range: ClassVar[bool] = False
    _several_attributes: ClassVar[bool] = False

    def bind(self, kind: Kind, model: Model | None) -> "Score":
        """The score to use on labels of this kind, in a campaign with this model."""
        return self

    def _start(self, sizes: Sizes) -> Belief:
        """NumPy arrays for a crowd of which nothing is known."""
        raise NotImplementedError

    def _forget(self, belief: Belief, workers: jax.Array) -> Belief:
        """Before a warm refit: reset whatever is due for the workers who have new labels."""
        return belief

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        raise NotImplementedError

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        """After the sweeps: work out what only the choice needs."""
        return belief

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        """How well a task would be known if `pending` typical labels agreed with its consensus.

        It is a precision for numbers, and a negative entropy in bits for classes.
        """
        raise NotImplementedError

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        """The bits that a worker's label is expected to give about a task."""
        raise NotImplementedError

    def _cost_of_a_pair(self, belief: Belief) -> int:
        """About how many numbers `_gain` holds at once."""
        return int(belief.tasks["consensus"].shape[1] ** 2)


def negative_entropy(probabilities: jax.Array) -> jax.Array:
    """In bits, over the last axis."""
    return xlogy(probabilities, probabilities).sum(axis=-1) / math.log(2)


def information(prior: jax.Array, channel: jax.Array) -> jax.Array:
    """The mutual information in bits of a truth and a label; `channel` is truth by label."""
    answers = (prior[:, None] * channel).sum(axis=0)
    return ((prior * negative_entropy(channel)).sum() - negative_entropy(answers)).clip(0)


def reinforced(probabilities: jax.Array, log_odds: jax.Array) -> jax.Array:
    """The negative entropy once the likeliest class has gained `log_odds`."""
    top = jnp.arange(len(probabilities)) == probabilities.argmax()
    mass = probabilities * jnp.where(top, 1, jnp.exp(-log_odds))
    return negative_entropy(mass / mass.sum())


def gaussian_gain(variance_ratio: jax.Array) -> jax.Array:
    """The bits in a Normal label, given the truth's variance over the label's."""
    return jnp.log1p(variance_ratio) / (2 * math.log(2))
