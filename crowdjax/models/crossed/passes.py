"""The three passes that a sweep of the crossed model makes over its packed labels.

Each works out afresh what a label counts for, which is quicker than storing that, and takes no
memory. Truths and labels are measured from the centre.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp

from crowdjax.core.arrays import Array, Scalar
from crowdjax.engines.runtime.rows import Rows
from crowdjax.engines.runtime.shards import total
from crowdjax.models.crossed import program as crossed
from crowdjax.models.hierarchical.moments import Moments


class Labels(NamedTuple):
    """The labels packed both ways, each carrying its value and its weight."""

    by_task: Rows
    by_worker: Rows
    resolution: Scalar
    bounds: Array


class Tasks(NamedTuple):
    """By task. The variance is the truth's at an ease of 1, and `root` is exp(E[log ease] / 2)."""

    truth: Array
    variance: Array
    ease: Array
    root: Array


class Workers(NamedTuple):
    """By worker. `root` is exp(E[log precision] / 2)."""

    line: Moments
    precision: Array
    root: Array


class WorkerSums(NamedTuple):
    """Sums over each worker's labels.

    Attributes:
        n, x, xx, r, rx, rr: of 1, the truth x and the residual r, weighed by pull × ease. The last
            includes the rounding.
        doubt: of pull × the truth's variance.
        worth: of what each label counts for.
        scaled, plain: of the label's weight over each of its task's two sums in Jeffreys' prior.
    """

    n: Array
    x: Array
    xx: Array
    r: Array
    rx: Array
    rr: Array
    doubt: Array
    worth: Array
    scaled: Array
    plain: Array


class _Judged(NamedTuple):
    """By label. `worth` is its weight as one that is not wild, and `pull` that under the t."""

    residual: Array
    rounding: Array
    density: Array
    worth: Array
    pull: Array


def _line_variance(line: Moments, x: Array) -> Array:
    """The variance of a worker's line at x."""
    return jnp.maximum(line.bb + (line.ww * x + 2 * line.bw) * x, 0)


def _judge(nu: float, labels: Labels, values: Any, task: Tasks, worker: Workers) -> _Judged:
    (label, weight), line, x = values, worker.line, task.truth
    scale: Any = (jnp.asarray(own, label.dtype) for own in (labels.resolution, labels.bounds))
    rounding, residual = crossed.rounding(label, *scale), label - line.b - line.w * x
    squares = task.ease * (residual**2 + rounding + _line_variance(line, x))
    squares = worker.precision * (squares + (line.w**2 + line.ww) * task.variance)
    fall = 1 / (1 + squares * (1 / nu))
    # A whole power is a few multiplications, where any other is a log and an exp.
    power = fall ** int(nu / 2) * jnp.sqrt(fall) if nu % 2 == 0 else fall ** ((nu + 1) / 2)
    tame = math.exp(crossed.log_tame_peak(nu)) * task.root * worker.root * power
    density = tame + crossed.wild_density(label)
    count = weight * (tame / density)
    return _Judged(residual, rounding, density, count, count * fall * ((nu + 1) / nu))


def densities(nu: float, labels: Labels, tasks: Tasks, workers: Workers) -> tuple[Array, ...]:
    """By task: its labels' part of the bound, and Σ λ E[w²] and Σ λ, for Jeffreys' prior."""

    def terms(values: Any, task: Tasks, worker: Workers) -> tuple[Array, ...]:
        density, plain = (
            _judge(nu, labels, values, task, worker).density,
            values[1] * worker.precision,
        )
        return values[1] * jnp.log(density), plain * (worker.line.w**2 + worker.line.ww), plain

    return labels.by_task.sums_of(terms, tasks, workers)


def worker_sums(
    nu: float, labels: Labels, tasks: Tasks, workers: Workers, scaled: Array, plain: Array
) -> WorkerSums:
    """`scaled` and `plain` are by task: one over each of its sums in Jeffreys' prior."""

    def terms(values: Any, worker: Workers, of_task: Any) -> tuple[Array, ...]:
        (task, scaled, plain), weight = of_task, values[1]
        r, rounding, _, count, pull = _judge(nu, labels, values, task, worker)
        n, x = pull * task.ease, task.truth
        moments = n, n * x, n * x * x, n * r, n * r * x, n * r * r + n * rounding
        return *moments, pull * task.variance, count, weight * scaled, weight * plain

    return WorkerSums(*total(labels.by_worker.sums_of(terms, workers, (tasks, scaled, plain))))


def task_sums(
    nu: float, labels: Labels, tasks: Tasks, old: Workers, line: Moments, precision: Array
) -> tuple[Array, ...]:
    """By task, under the workers' new lines and precisions, with labels judged by the `old`.

    Returns:
        The slope and the curvature in the truth, the squared errors, the count, and Fisher's
        information, each at an ease of 1.
    """

    def terms(values: Any, task: Tasks, of_worker: Any) -> tuple[Array, ...]:
        old, line, precision = of_worker
        _, rounding, _, count, pull = _judge(nu, labels, values, task, old)
        x, pull = task.truth, pull * precision
        gap, doubt = values[0] - line.b - line.w * x, _line_variance(line, x)
        fisher = pull * ((nu + 1) / (nu + 3))
        return (
            pull * (line.w * gap - line.bw - line.ww * x),
            pull * (line.w**2 + line.ww),
            pull * (gap**2 + rounding + doubt),
            count,
            fisher * line.w**2 / (1 + fisher * task.ease * doubt),
        )

    return labels.by_task.sums_of(terms, tasks, (old, line, precision))
