"""Belief propagation for `CautiousNumbers`.

It works on z, a truth scaled to unit variance, and on labels scaled by their worker's own mean and
spread. Arrays by task, worker or label have a second axis for the attributes.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.information import gaussian_information
from crowdjax.core.posterior import Factor, Posterior, Run, normal_spread, normal_truth
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes
from crowdjax.models.cautious import program
from crowdjax.models.cautious.program import CORRELATIONS, CROWD_STRENGTH, TAILS, WORKER_STRENGTH
from crowdjax.models.cautious.propagation import Propagation, stake
from crowdjax.models.warm import pinned, trimmed

_FARTHEST = 6.0  # labels are clipped this many spreads out, so that a typo cannot rule a sum
_GOLD_PRECISION = 1e6  # against at most 25 for a label


@register
@dataclass(frozen=True)
class NumberPropagation(Propagation):
    """Gaussian messages to each truth, and sum-product messages to each worker's correlation.

    It approximates in three ways. A label's message takes its worker's correlation at the mean
    that their other labels give. Its t noise is a Normal whose precision is scaled down if the
    label is an outlier. And the other sites are moment estimates, shrunk toward the crowd's.

    The belief has `covariance` of z by task, in place of `precision`; and `mean`, `spread`,
    `correlation`, `variance` and `stake` by worker.

    Attributes:
        anchored: whether z is held to unit variance over all labels. Without that, hundreds of
            sweeps can let every spread and correlation creep up together while z shrinks. A fit
            sweeps to convergence, so it is anchored.
    """

    anchored: bool = False

    models = (program.CautiousNumbers,)

    @classmethod
    def build(cls, job: Job) -> "NumberPropagation":
        return cls(job.model, anchored=True)

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        one, eye = np.ones(sizes.width), np.eye(sizes.width)
        usual = CORRELATIONS @ program.CORRELATION_PRIOR
        each = np.ones((sizes.n_workers, sizes.width))
        tasks = {"consensus": np.zeros((sizes.n_tasks, sizes.width))}
        tasks["covariance"] = np.tile(eye, (sizes.n_tasks, 1, 1))
        workers = {"mean": 0 * each, "spread": each, "variance": 0.1 * each, "stake": 0 * each}
        workers |= {"correlation": usual * each, "score": np.zeros(sizes.n_workers)}
        shared = {"centre": 0 * one, "slope": one, "usual_spread": one, "mean_variance": 0.1 * one}
        shared |= {"covariance": eye, "crowd": np.outer(one, program.CORRELATION_PRIOR)}
        shared |= {"typical": one, "levels": each[..., None] * program.CORRELATION_PRIOR}
        by_label = np.ones((sizes.n_labels, sizes.width))
        return Belief(tasks, workers, shared, {"correlation": usual * by_label, "weight": by_label})

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """Update the truths, the correlations, each worker's mean and spread, and the crowd's.

        A scaled label y with the correlation r adds r² / v to the precision of its z, and r y / v
        to the precision times the mean. Here v is 1 - r² over the label's weight, plus the
        `variance` that comes of not knowing its worker's mean and spread.
        """
        seen = ~jnp.isnan(evidence.label) * evidence.weight[:, None]
        by_worker = (belief.workers[name] for name in ("mean", "spread", "variance"))
        mean, spread, extra = (rows[evidence.worker] for rows in by_worker)
        y = seen * ((jnp.nan_to_num(evidence.label) - mean) / spread).clip(-_FARTHEST, _FARTHEST)
        r = belief.labels["correlation"]
        gain = seen * r / ((1 - r**2) / belief.labels["weight"] + extra)
        z, covariance = _truths(belief.shared, evidence, gain * r, gain * y)
        # The cavity: the mean and variance of each label's z, by all the other labels.
        own = jnp.diagonal(covariance, axis1=1, axis2=2)[evidence.task]
        variance = 1 / (1 / own - gain * r)
        cavity = variance * (z[evidence.task] / own - gain * y)
        noise = 1 + CORRELATIONS**2 * (variance[..., None] - 1) + extra[..., None]
        squares = (y[..., None] - CORRELATIONS * cavity[..., None]) ** 2 / noise
        logs = seen[..., None] * -(jnp.log(noise) + (TAILS + 1) * jnp.log1p(squares / TAILS)) / 2
        levels, recent = self.levels(belief.shared["crowd"], evidence, logs)
        elsewhere = levels[evidence.worker] * jnp.exp(-logs)
        elsewhere /= elsewhere.sum(axis=-1, keepdims=True)
        weight = ((TAILS + 1) / (TAILS + (elsewhere * squares).sum(axis=-1))).clip(max=1)
        power = 1 + r**2 * (cavity**2 + variance - 1)  # E[y²] by the other labels
        power /= jnp.average(power, axis=0, weights=seen) if self.anchored else 1
        workers = _moments(belief, evidence, seen * weight, y, (cavity, variance), power)
        shared = _shared(evidence, z, covariance, workers, levels)
        workers["stake"] = stake(evidence, levels, CORRELATIONS)
        return belief.updated(
            tasks={"consensus": shared["centre"] + shared["slope"] * z, "covariance": covariance},
            workers=workers | {"correlation": recent @ CORRELATIONS},
            shared=shared | {"levels": levels},
            labels={"correlation": elsewhere @ CORRELATIONS, "weight": weight},
        )

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        precision = label_precision(belief.workers["correlation"])
        return belief.updated(
            workers={"score": gaussian_information(precision).sum(axis=1)},
            shared={"typical": evidence.typical(precision, 1.0)},
        )

    def absorb(
        self, belief: Belief, task: np.ndarray, worker: np.ndarray, label: np.ndarray, /
    ) -> Belief:
        """Each label updates its task, and its worker's correlation, by Bayes' rule."""
        shared, workers = belief.shared, belief.workers
        tasks = {name: np.array(rows) for name, rows in belief.tasks.items()}
        levels, correlation = np.array(shared["levels"]), np.array(workers["correlation"])
        for i, j, given in zip(task, worker, label, strict=True):
            seen, covariance = ~np.isnan(given), tasks["covariance"][i]
            y = np.nan_to_num((given - workers["mean"][j]) / workers["spread"][j]).clip(
                -_FARTHEST, _FARTHEST
            )
            z, r = (tasks["consensus"][i] - shared["centre"]) / shared["slope"], correlation[j]
            noise = (
                1
                + CORRELATIONS**2 * (covariance.diagonal()[:, None] - 1)
                + workers["variance"][j][:, None]
            )
            squares = (y[:, None] - CORRELATIONS * z[:, None]) ** 2 / noise
            levels[j] *= (noise * (1 + squares / TAILS) ** (TAILS + 1)) ** (-0.5 * seen[:, None])
            levels[j] /= levels[j].sum(axis=-1, keepdims=True)
            gain = seen * r / (1 - r**2 + workers["variance"][j])
            covariance[:] = np.linalg.inv(np.linalg.inv(covariance) + np.diag(gain * r))
            tasks["consensus"][i] += shared["slope"] * (covariance @ (gain * (y - r * z)))
            correlation[j] = levels[j] @ CORRELATIONS
        return belief.updated(
            tasks=tasks, workers={"correlation": correlation}, shared={"levels": levels}
        )

    def finish(self, job: Job, start: Start, state: Belief, run: Run) -> Posterior:
        tasks, workers, shared, _ = trimmed(state, job.data)
        sd = np.abs(shared["slope"]) * np.sqrt(tasks["covariance"][:, 0, 0])
        truth, sd = pinned(job.data.gold, tasks["consensus"][:, 0], sd)
        levels = shared["levels"][: job.data.n_workers, 0]
        values = {name: shared[name][0, ...] for name in (*self.model.typical_sites, "crowd")}
        values |= {name: workers[name][:, 0] for name in ("mean", "spread", "correlation")}
        values |= {"truth": truth, "level": levels.argmax(axis=1)}
        factors = (*normal_truth(truth, sd), Factor(("level",), "categorical", (levels,)))
        return Posterior("conditional", run, values, normal_spread(truth, sd), factors=factors)


def label_precision(correlation: jax.Array) -> jax.Array:
    """The precision that a label with this correlation adds to z."""
    return correlation**2 / (1 - correlation**2)


def _inverse(matrices: jax.Array) -> jax.Array:
    return 1 / matrices if matrices.shape[-1] == 1 else jnp.linalg.inv(matrices)


def _truths(
    shared: Values, evidence: Evidence, precision: jax.Array, shift: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The mean and covariance of each z, from each label's message in natural parameters."""
    precision, shift, prior = *map(evidence.by_task, (precision, shift)), shared["covariance"]
    if evidence.gold is not None:
        known = (evidence.gold.reshape(len(shift), -1) - shared["centre"]) / shared["slope"]
        precision += _GOLD_PRECISION * ~jnp.isnan(known)
        shift += _GOLD_PRECISION * jnp.nan_to_num(known)
    covariance = _inverse(_inverse(prior) + precision[:, None] * np.eye(len(prior)))
    return (covariance * shift[:, None]).sum(axis=2), covariance


def _moments(
    belief: Belief,
    evidence: Evidence,
    weight: jax.Array,
    y: jax.Array,
    cavity: tuple[jax.Array, jax.Array],
    expected_squares: jax.Array,
) -> Values:
    """Each worker's mean and spread, allowing for what others say of the tasks that they had.

    Half steps keep two workers from see-sawing. A label counts as at most 3 spreads out.
    """
    r, shared, old = belief.labels["correlation"], belief.shared, belief.workers
    expected, noise = r * cavity[0], 1 + r**2 * (cavity[1] - 1)
    prior, precision = old["spread"] ** 2 / shared["mean_variance"], weight / noise
    variance = 1 / (prior + evidence.by_worker(precision))
    gap = prior * (shared["centre"] - old["mean"]) / old["spread"]
    move = variance * (gap + evidence.by_worker(precision * (y - expected)))
    squares = old["spread"] ** 2 * evidence.by_worker((y**2).clip(max=9))
    n = WORKER_STRENGTH + evidence.by_worker((weight > 0) * expected_squares)
    spread = jnp.sqrt((WORKER_STRENGTH * shared["usual_spread"] ** 2 + squares) / n)
    return {
        "mean": old["mean"] + old["spread"] * move / 2,
        "spread": jnp.sqrt(old["spread"] * spread).clip(1e-6),
        "variance": variance + 1 / (2 * n),
    }


def _shared(
    evidence: Evidence, z: jax.Array, covariance: jax.Array, workers: Values, levels: jax.Array
) -> Values:
    """The truths take the mean of the whole crowd, and the slope of those who follow them."""

    def pooled(weights: jax.Array, values: jax.Array, prior: Scalar) -> jax.Array:
        """A weighted mean over workers. The prior counts as a tenth of one, to define it."""
        return ((weights * values).sum(axis=0) + prior / 10) / (weights.sum(axis=0) + 1 / 10)

    n, r = evidence.worker_labels[:, None], levels @ CORRELATIONS
    known = n / (n + WORKER_STRENGTH)
    centre = pooled(known, workers["mean"], 0.0)
    spread = jnp.exp(pooled(known, jnp.log(workers["spread"]), 0.0))
    biases = (workers["mean"] - centre) ** 2 + workers["variance"] * workers["spread"] ** 2
    moments = jnp.tensordot(1.0 * (evidence.task_labels > 0), covariance, 1) + z.T @ z
    moments += CROWD_STRENGTH * np.eye(len(centre))
    crowd = ((n[..., None] > 0) * levels).sum(axis=0) + CROWD_STRENGTH * program.CORRELATION_PRIOR
    return {
        "centre": centre,
        "usual_spread": spread,
        "slope": pooled(known * r.clip(0) ** 2, r * workers["spread"], spread),
        "mean_variance": pooled(known, biases, spread**2),
        "covariance": moments / jnp.sqrt(jnp.outer(jnp.diag(moments), jnp.diag(moments))),
        "crowd": crowd / crowd.sum(axis=-1, keepdims=True),
    }
