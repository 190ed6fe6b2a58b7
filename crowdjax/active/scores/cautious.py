"""The scores behind `auto`.

A worker is judged only against what the other labels say of a task, and is shrunk toward the
crowd. So labelling many tasks alone earns no trust, which is what misleads greedy selection.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.active.scores.base import (
    Belief,
    Evidence,
    Score,
    Sizes,
    gaussian_gain,
    information,
    reinforced,
)
from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.settings import Constraint

_CARE = np.array([0.0, 0.2, 0.4, 0.6, 0.75, 0.88, 0.98])
_CARE_PRIOR = np.array([0.1, 0.08, 0.12, 0.18, 0.2, 0.2, 0.12])
_LINKS = np.array([-0.9, -0.5, 0.0, 0.35, 0.6, 0.75, 0.86, 0.93, 0.98])
_LINK_PRIOR = np.array([0.01, 0.01, 0.08, 0.1, 0.17, 0.21, 0.2, 0.14, 0.08])
_CROWD_STRENGTH = 10.0  # in workers or tasks: the weight of each prior on what the crowd shares
_CONFUSION_STRENGTH = 30.0  # in labels
_WORKER_STRENGTH = 4.0  # in labels: how far a worker's habits are shrunk toward the crowd's
_CHECKING = 0.15  # the weight of learning about a worker, beside learning about a task
_MOST_AT_STAKE = 100  # labels
_TAILS = 5.0  # the degrees of freedom of a numeric label
_FARTHEST = 6.0  # labels are clipped this many of their worker's spreads from that worker's mean


@dataclass(frozen=True)
class Cautious(Score):
    """Expected information under a light hierarchical model, for any kind of label.

    Args:
        half_life: where labels have times, a label counts half as much toward the choice of its
            worker once that worker has given this many more.
    """

    half_life: float = 20.0

    _kind: ClassVar[Kind | None] = None
    _sweeps = 2
    _several_attributes = True

    def __post_init__(self) -> None:
        Constraint(lambda labels: labels > 0, "above 0").check(self, "half_life")

    def bind(self, kind: Kind, model: Model | None) -> Score:
        return (CautiousClasses if kind == "categorical" else CautiousNumbers)(self.half_life)

    def _grids(self, crowd: jax.Array, evidence: Evidence, fits: jax.Array) -> tuple[Any, Any]:
        """Each worker's posterior, from each label's log likelihoods: over all time, and lately."""
        grid = jax.nn.softmax(jnp.log(crowd) + evidence.by_worker(fits))
        if evidence.time is None:
            return grid, grid
        lately = (evidence.recency(self.half_life) * fits.T).T
        return grid, jax.nn.softmax(jnp.log(crowd) + evidence.by_worker(lately))


@dataclass(frozen=True)
class CautiousClasses(Cautious):
    """A worker takes care with some probability, and otherwise answers from habit.

    Careful answers follow one confusion matrix for the whole crowd. That probability has a
    posterior on a grid for each worker, found by belief propagation.
    """

    _kind = "categorical"

    def _start(self, sizes: Sizes) -> Belief:
        even, care = np.full(sizes.width, 1 / sizes.width), _CARE @ _CARE_PRIOR
        workers = {"care": np.full(sizes.n_workers, care), "score": np.zeros(sizes.n_workers)}
        workers |= {"habit": np.tile(even, (sizes.n_workers, 1)), "stake": workers["score"]}
        shared = {"prevalence": even, "confusion": _usual_confusion(sizes.width)}
        shared |= {"crowd": _CARE_PRIOR, "typical": np.ones(())}
        labels = {"care": np.full(sizes.n_labels, care)}
        return Belief({"consensus": np.tile(even, (sizes.n_tasks, 1))}, workers, shared, labels)

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        shared, care = belief.shared, belief.labels["care"][:, None]
        habit, by_habit = _habits(evidence, len(shared["prevalence"]))
        careful = shared["confusion"].T[evidence.label]
        message = care * careful + (1 - care) * by_habit
        logits = jnp.log(shared["prevalence"]) + evidence.by_task(jnp.log(message))
        consensus = jax.nn.softmax(logits)
        others = consensus[evidence.task] / message  # what all the other labels say
        by_care = (others * careful).sum(axis=1, keepdims=True) / others.sum(axis=1, keepdims=True)
        likelihood = _CARE * by_care + (1 - _CARE) * by_habit
        grid, recent = self._grids(shared["crowd"], evidence, jnp.log(likelihood))
        elsewhere = grid[evidence.worker] / likelihood
        workers = {"care": recent @ _CARE, "habit": habit}
        return Belief(
            {"consensus": consensus},
            belief.workers | workers | {"stake": _stake(evidence, grid, _CARE)},
            shared | _shared_by_classes(evidence, consensus, grid, others * care * careful),
            {"care": (elsewhere * _CARE).sum(axis=1) / elsewhere.sum(axis=1)},
        )

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        prevalence, care = belief.shared["prevalence"], belief.workers["care"]
        bits = jax.vmap(lambda worker: information(prevalence, _channel(belief, worker)))
        typical = evidence.per_label(care, _CARE @ _CARE_PRIOR)
        log_odds = jnp.log1p(len(prevalence) * typical / (1 - typical))
        return belief._replace(
            workers=belief.workers | {"score": bits(jnp.arange(len(care)))},
            shared=belief.shared | {"typical": log_odds},
        )

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        return reinforced(belief.tasks["consensus"][task], pending * belief.shared["typical"])

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        consensus, channel = belief.tasks["consensus"][task], _channel(belief, worker)
        careful = (consensus[:, None] * belief.shared["confusion"]).sum(axis=0)
        answers = (consensus[:, None] * channel).sum(axis=0)
        test = ((careful - belief.workers["habit"][worker]) ** 2 / answers).sum()
        return information(consensus, channel) + belief.workers["stake"][worker] * test


def _stake(evidence: Evidence, grid: jax.Array, points: np.ndarray) -> jax.Array:
    """What a unit of Fisher information about a worker is worth, in bits about tasks.

    It grows with the labels that rest on the worker, so a busy one gets checked against others.
    """
    mean = grid @ points
    doubt = ((grid @ points**2 - mean**2) * jnp.abs(mean)).T
    return _CHECKING * (evidence.worker_labels.clip(max=_MOST_AT_STAKE) * doubt).T


def _usual_confusion(n_classes: int) -> np.ndarray:
    return 0.94 * np.eye(n_classes) + 0.06 / n_classes


def _channel(belief: Belief, worker: Any) -> jax.Array:
    care, habit = (belief.workers[name][worker] for name in ("care", "habit"))
    return care * belief.shared["confusion"] + (1 - care) * habit


def _habits(evidence: Evidence, n_classes: int) -> tuple[jax.Array, jax.Array]:
    """How often each worker gives each class; and each label's chance, with itself left out."""
    counts = jnp.zeros((len(evidence.worker_labels), n_classes))
    counts = counts.at[evidence.worker, evidence.label].add(evidence.weight)
    counts += _WORKER_STRENGTH * (counts.sum(axis=0) + 1) / (counts.sum() + n_classes)
    totals = evidence.worker_labels + _WORKER_STRENGTH
    own = counts[evidence.worker, evidence.label] - evidence.weight
    return counts / totals[:, None], (own / (totals[evidence.worker] - evidence.weight))[:, None]


def _shared_by_classes(
    evidence: Evidence, consensus: jax.Array, grid: jax.Array, careful: jax.Array
) -> Values:
    """`careful` is each label's chance, by truth, of having been given with care."""
    n_classes = consensus.shape[1]
    answers = jax.ops.segment_sum(careful * evidence.weight[:, None], evidence.label, n_classes)
    counts = {
        "prevalence": (evidence.task_labels > 0) @ consensus + _CROWD_STRENGTH,
        "crowd": (evidence.worker_labels > 0) @ grid + _CROWD_STRENGTH * _CARE_PRIOR,
        "confusion": answers.T + _CONFUSION_STRENGTH * _usual_confusion(n_classes),
    }
    return {name: n / n.sum(axis=-1, keepdims=True) for name, n in counts.items()}


@dataclass(frozen=True)
class CautiousNumbers(Cautious):
    """For each attribute, a worker's labels have a mean, a spread and a correlation with the truth.

    Only overlap can show a correlation, so one who always answers near the middle does not pass
    for precise. It has a posterior on a grid, and noise is heavy-tailed. Truths have unit variance
    and are correlated across attributes. A task's quality is the determinant of its precision, to
    the power of one over the attributes.
    """

    _kind = "continuous"

    def _start(self, sizes: Sizes) -> Belief:
        one, eye, usual = np.ones(sizes.width), np.eye(sizes.width), _LINKS @ _LINK_PRIOR
        tasks = {"consensus": np.zeros((sizes.n_tasks, sizes.width))}
        tasks["covariance"] = np.tile(eye, (sizes.n_tasks, 1, 1))
        each = np.ones((sizes.n_workers, sizes.width))
        workers = {"mean": 0 * each, "spread": each, "doubt": 0.1 * each, "stake": 0 * each}
        workers |= {"correlation": usual * each, "score": np.zeros(sizes.n_workers)}
        shared = {"mean": 0 * one, "spread": one, "biases": 0.1 * one, "typical": one}
        shared |= {"covariance": eye, "crowd": np.outer(one, _LINK_PRIOR)}
        by_label = np.ones((sizes.n_labels, sizes.width))
        return Belief(tasks, workers, shared, {"link": usual * by_label, "trust": by_label})

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        seen = ~jnp.isnan(evidence.label) * evidence.weight[:, None]
        mean, spread, doubt = (
            belief.workers[name][evidence.worker] for name in ("mean", "spread", "doubt")
        )
        z = seen * ((jnp.nan_to_num(evidence.label) - mean) / spread).clip(-_FARTHEST, _FARTHEST)
        link = belief.labels["link"]
        weight = seen * link / ((1 - link**2) / belief.labels["trust"] + doubt)
        truth, covariance = _truths(belief.shared, evidence, weight * link, weight * z)
        # The mean and variance of each label's truth, by all the other labels.
        own = jnp.diagonal(covariance, axis1=1, axis2=2)[evidence.task]
        variance = 1 / (1 / own - weight * link)
        others = variance * (truth[evidence.task] / own - weight * z)
        noise = 1 + _LINKS**2 * (variance[..., None] - 1) + doubt[..., None]
        squares = (z[..., None] - _LINKS * others[..., None]) ** 2 / noise
        fits = seen[..., None] * -(jnp.log(noise) + (_TAILS + 1) * jnp.log1p(squares / _TAILS)) / 2
        grid, recent = self._grids(belief.shared["crowd"], evidence, fits)
        elsewhere = grid[evidence.worker] * jnp.exp(-fits)
        elsewhere /= elsewhere.sum(axis=-1, keepdims=True)
        trust = ((_TAILS + 1) / (_TAILS + (elsewhere * squares).sum(axis=-1))).clip(max=1)
        workers = _habits_in_numbers(belief, evidence, seen * trust, z, (others, variance))
        shared = _shared_by_numbers(evidence, truth, covariance, workers, grid)
        workers["stake"] = _stake(evidence, grid, _LINKS)
        consensus = shared["mean"] + shared.pop("slope") * truth
        return Belief(
            {"consensus": consensus, "covariance": covariance},
            belief.workers | workers | {"correlation": recent @ _LINKS},
            belief.shared | shared,
            {"link": elsewhere @ _LINKS, "trust": trust},
        )

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        precision = _precision(belief.workers["correlation"])
        return belief._replace(
            workers=belief.workers | {"score": gaussian_gain(precision).sum(axis=1)},
            shared=belief.shared | {"typical": evidence.per_label(precision, 1.0)},
        )

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        covariance = belief.tasks["covariance"][task]
        growth = _log_growth(covariance, pending * belief.shared["typical"])
        return jnp.exp((growth - _log_det(covariance)) / len(covariance))

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        link, covariance = belief.workers["correlation"][worker], belief.tasks["covariance"][task]
        known = 1 - jnp.diag(covariance)
        test = belief.workers["stake"][worker] * known / (1 - link**2 * known)
        return _log_growth(covariance, _precision(link)) / (2 * math.log(2)) + test.sum()


def _precision(correlation: jax.Array) -> jax.Array:
    return correlation**2 / (1 - correlation**2)


def _inverse(matrices: jax.Array) -> jax.Array:
    return 1 / matrices if matrices.shape[-1] == 1 else jnp.linalg.inv(matrices)


def _log_det(matrix: jax.Array) -> jax.Array:
    """By elimination, unrolled, which fuses over many small matrices where LAPACK would not."""
    if len(matrix) == 1:
        return jnp.log(matrix[0, 0])
    rest = matrix[1:, 1:] - matrix[1:, :1] * matrix[:1, 1:] / matrix[0, 0]
    return jnp.log(matrix[0, 0]) + _log_det(rest)


def _log_growth(covariance: jax.Array, precision: jax.Array) -> jax.Array:
    """How far a label of this precision by attribute raises the log determinant of a task's."""
    return _log_det(covariance * precision + np.eye(len(covariance)))


def _truths(
    shared: Values, evidence: Evidence, precision: jax.Array, pull: jax.Array
) -> tuple[jax.Array, jax.Array]:
    prior = _inverse(shared["covariance"])
    covariance = _inverse(prior + evidence.by_task(precision)[:, None] * np.eye(len(prior)))
    return (covariance * evidence.by_task(pull)[:, None]).sum(axis=2), covariance


def _habits_in_numbers(
    belief: Belief, evidence: Evidence, trust: jax.Array, z: jax.Array, others: tuple[Any, Any]
) -> Values:
    """Each worker's mean and spread, allowing for what others say of the tasks that they had.

    `doubt` is the variance that not knowing those two adds to a label. Half steps keep two workers
    from see-sawing.
    """
    link, shared, old = belief.labels["link"], belief.shared, belief.workers
    expected, noise = link * others[0], 1 + link**2 * (others[1] - 1)
    prior, weight = old["spread"] ** 2 / shared["biases"], trust / noise
    doubt = 1 / (prior + evidence.by_worker(weight))
    gap = prior * (shared["mean"] - old["mean"]) / old["spread"]
    move = doubt * (gap + evidence.by_worker(weight * (z - expected)))
    squares = old["spread"] ** 2 * evidence.by_worker((z**2).clip(max=9))
    n = _WORKER_STRENGTH + evidence.by_worker((trust > 0) * (expected**2 + noise))
    spread = jnp.sqrt((_WORKER_STRENGTH * shared["spread"] ** 2 + squares) / n)
    return {
        "mean": old["mean"] + old["spread"] * move / 2,
        "spread": jnp.sqrt(old["spread"] * spread).clip(1e-6),
        "doubt": doubt + 1 / (2 * n),
    }


def _shared_by_numbers(
    evidence: Evidence, truth: jax.Array, covariance: jax.Array, workers: Values, grid: jax.Array
) -> Values:
    """The truths take the mean of the whole crowd, and the slope of those who follow them."""

    def pooled(weights: jax.Array, values: jax.Array, prior: Any) -> jax.Array:
        return ((weights * values).sum(axis=0) + prior / 10) / (weights.sum(axis=0) + 1 / 10)

    n, link = evidence.worker_labels[:, None], grid @ _LINKS
    known = n / (n + _WORKER_STRENGTH)
    followed = known * link.clip(0) ** 2
    mean = pooled(known, workers["mean"], 0.0)
    spread = jnp.exp(pooled(known, jnp.log(workers["spread"]), 0.0))
    biases = (workers["mean"] - mean) ** 2 + workers["doubt"] * workers["spread"] ** 2
    moments = jnp.tensordot(1.0 * (evidence.task_labels > 0), covariance, 1) + truth.T @ truth
    moments += _CROWD_STRENGTH * np.eye(len(mean))
    crowd = ((n[..., None] > 0) * grid).sum(axis=0) + _CROWD_STRENGTH * _LINK_PRIOR
    return {
        "mean": mean,
        "spread": spread,
        "slope": pooled(followed, link * workers["spread"], spread),
        "biases": pooled(known, biases, spread**2),
        "covariance": moments / jnp.sqrt(jnp.outer(jnp.diag(moments), jnp.diag(moments))),
        "crowd": crowd / crowd.sum(axis=-1, keepdims=True),
    }
