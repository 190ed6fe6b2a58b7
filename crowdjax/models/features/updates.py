"""EM for the regressor: the mode of its weights and precisions, with the truths integrated out."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from crowdjax.core.arrays import Array, Scalar
from crowdjax.core.posterior import Posterior, Run, normal_spread, normal_truth
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.loop import largest_change, to_host
from crowdjax.engines.runtime.rows import pad
from crowdjax.engines.runtime.shards import Shards
from crowdjax.models.features.program import INTERCEPT_SD, Regressor
from crowdjax.models.kara import updates as kara


class Inputs(NamedTuple):
    labels: kara.Inputs
    design: Array  # a column of ones, then the features; all zero in padded rows
    gram: Array
    prior_sd: Array


class Parameters(NamedTuple):
    coefficients: Array
    truth_precision: Scalar
    precision: Array


class State(NamedTuple):
    """The truths' means and variances given `fitted`, and the parameters to try next."""

    mean: Array
    variance: Array
    fitted: Parameters
    next: Parameters


@register
class Sweep(Algorithm):
    """The truths' conditional moments, and then the weights and precisions at their modes."""

    name = "map"
    models = (Regressor,)

    model: Regressor

    def init(self, job: Job) -> Start:
        data = job.data
        labels = kara.prepare(data, Shards(data))
        features = np.zeros((data.n_tasks, 0)) if data.features is None else data.features
        design = pad(np.column_stack([np.ones(data.n_tasks), features]), labels.by_task.n_owners)
        prior_sd = np.array(
            [INTERCEPT_SD] + [self.model.weight_sd] * features.shape[1], dtype=float
        )
        first = Parameters(0 * prior_sd, 1.0, np.ones(len(labels.n)))
        inputs = Inputs(labels, design, design.T @ design, prior_sd)
        return Start(inputs, [State(design[:, 0], design[:, 0], first, first)], 20_000)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        data = job.data
        mean, variance, fitted, _ = to_host(state)
        mean, sd = mean[: data.n_tasks], np.sqrt(variance[: data.n_tasks])
        values = {
            "truth": mean,
            "intercept": fitted.coefficients[0],
            "truth_precision": fitted.truth_precision,
            "precision": fitted.precision[: data.n_workers],
        }
        if data.features is not None:
            values["weights"] = fitted.coefficients[1:]
        return Posterior(
            "conditional", run, values, normal_spread(mean, sd), None, normal_truth(mean, sd)
        )

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        """E step: a truth's precision is τ + Σ λ, and its mean (τ × expected + Σ λ y) over that.

        M step: the coefficients by ridge regression on those means, and each precision at the mode
        of its Gamma posterior, given the expected squared errors.
        """
        labels, (coefficients, tau, precision) = inputs.labels, state.next
        real, expected = inputs.design[:, 0] > 0, inputs.design @ coefficients
        weight = labels.by_task.take(precision)
        total, score = labels.by_task.sums(weight * labels.by_task.values[0], weight)
        mean, variance = (tau * expected + total) / (tau + score), 1 / (tau + score)
        if labels.gold is not None:
            free = jnp.isnan(labels.gold)
            mean, variance = jnp.where(free, mean, labels.gold), variance * free
        x, (y,) = labels.by_worker.take(mean), labels.by_worker.values
        squares, variances = labels.by_worker.sums((y - x) ** 2, labels.by_worker.take(variance))

        # For a Gaussian, the integral over a truth is the density at its mean times a width.
        width = jnp.where(variance > 0, jnp.log(2 * jnp.pi * variance) / 2, 0)
        prior = self.model.precision_prior()
        by_worker = (labels.n * jnp.log(precision / (2 * jnp.pi)) - precision * squares) / 2
        objective = (
            jnp.sum(norm.logpdf(mean, expected, tau**-0.5) + width, where=real)
            + jnp.sum(by_worker + prior.log_prob(precision), where=labels.real_workers)
            + prior.log_prob(tau)
            + norm.logpdf(coefficients, 0, inputs.prior_sd).sum()
        )

        curvature = tau * inputs.gram + jnp.diag(inputs.prior_sd**-2)
        coefficients = jnp.linalg.solve(curvature, tau * mean @ inputs.design)
        astray = jnp.sum((mean - inputs.design @ coefficients) ** 2 + variance, where=real)
        new = Parameters(
            coefficients,
            self._best_precision(labels.n_tasks, astray),
            self._best_precision(labels.n, squares + variances),
        )
        change = largest_change(state.next, new)
        return Stepped(State(mean, variance, state.next, new), objective, change)

    def _best_precision(self, n: Scalar, squares: Array) -> Array:
        shape, rate = self.model.precision_shape, self.model.precision_rate
        return kara.best_precision(shape, rate, jnp.asarray(n), squares)
