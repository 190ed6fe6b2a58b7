"""Variational Bayes for the multivariate model.

The factors are q(x, missing attributes) for each task and q(pattern, Φ, Λ) for each worker. The
thesis also splits the pattern from Φ and Λ. Keeping them together is still in closed form, gives a
tighter bound, and cannot get stuck: under a tight V₀ a split Φ follows whichever pattern leads.

With v = (y, x, 1), a label's expected log density is -v'Qv / 2 plus a constant, and a worker's
update needs only the sum of E[vv']. Labels of one worker with the same attributes missing form a
*cell*, and the missing ones are integrated out cell by cell, so they cost nothing per label.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import multigammaln

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import Factor, Posterior, Run, normal_spread
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.loop import to_device, to_host
from crowdjax.engines.runtime.rows import Rows, bucket, pad, worker_bucket
from crowdjax.engines.runtime.shards import Shards
from crowdjax.models.kara.updates import starting_signs
from crowdjax.models.multivariate.program import (
    Multivariate,
    MultivariatePublished,
    MultivariateSpammer,
)

_LOG_2_PI_E = np.log(2 * np.pi) + 1


class Inputs(NamedTuple):
    by_task: Rows
    by_cell: Rows
    constant: Array  # each cell's sum of vv', but for the parts with x
    worker: Any  # of each cell; None if no attribute is missing, when a cell is a worker
    missing: Any  # cell by attribute, or None
    gold: Array | None
    n_tasks: Scalar


class State(NamedTuple):
    quadratic: Array  # each worker's Q
    mean: Array  # of each task's truth


class Workers(NamedTuple):
    """q(pattern, Φ, Λ) by worker and pattern, and each worker's part of the bound."""

    chance: Array
    mapping: Array  # M
    spread: Array  # V
    scale: Array  # W
    freedom: Array
    evidence: Array


def prepare(data: ModelData) -> Inputs:
    d, cell, worker, missing = data.n_attributes, data.worker, None, None
    whole = Shards(data)
    n_tasks, n_cells = whole.n_tasks, whole.n_workers
    if not data.observed.all():
        code = data.worker.astype(np.int64) << d | ~data.observed @ (1 << np.arange(d))
        cells, cell = np.unique(code, return_inverse=True)
        n_cells = worker_bucket(len(cells))
        worker, missing = pad(cells >> d, n_cells), pad(cells[:, None] >> np.arange(d) & 1, n_cells)
    known = dict(enumerate(data.label.T)) | {2 * d: np.ones(data.n_labels)}
    constant = np.zeros((n_cells, 2 * d + 1, 2 * d + 1))
    for a, first in known.items():
        for b, second in known.items():
            constant[:, a, b] = np.bincount(cell, first * second, n_cells)
    return Inputs(
        whole.pack(lambda _: (data.task, cell, *data.label.T), n_tasks, n_cells),
        whole.pack(lambda _: (cell, data.task, *data.label.T), n_cells, n_tasks),
        constant,
        worker,
        missing,
        None if data.gold is None else pad(data.gold, n_tasks, np.nan),
        data.n_tasks,
    )


def start(data: ModelData, signs: Scalar = 1.0) -> State:
    """The Q under which each truth is the mean of its labels, times their workers' signs."""
    d, n_workers = data.n_attributes, worker_bucket(data.n_workers)
    slopes = np.broadcast_to(signs, (n_workers, d))[..., None] * np.eye(d, d + 1)
    residual = np.concatenate([np.broadcast_to(np.eye(d), (n_workers, d, d)), -slopes], axis=-1)
    return State(residual.mT @ residual, np.zeros((bucket(data.n_tasks), d)))


@register
class Sweep(Algorithm):
    """Every truth, and then every worker."""

    name = "vb"
    models = (Multivariate, MultivariatePublished, MultivariateSpammer)

    model: Multivariate

    def init(self, job: Job) -> Start:
        data, signs = job.data, starting_signs(job.data, worker_bucket(job.data.n_workers))
        return Start(to_device(prepare(data)), (start(data, own) for own in signs), 5000, 1e-6)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        model, data, inputs = self.model, job.data, start.inputs

        def factors(quadratic: Array) -> tuple[np.ndarray, np.ndarray, Workers]:
            mean, covariance, workers, _ = to_host(_update(self, inputs, to_device(quadratic)))
            workers = Workers(*(part[: data.n_workers] for part in workers))
            return mean[: data.n_tasks], covariance[: data.n_tasks], workers

        mean, covariance, workers = factors(state.quadratic)
        free = True if data.gold is None else np.isnan(data.gold).all(axis=0)
        if (flips := model.flips(_posterior_means(model, workers)) & free).any():
            turn = np.concatenate([np.ones(len(flips)), 1 - 2 * flips, [1]])
            mean, covariance, workers = factors(np.array(state.quadratic) * np.outer(turn, turn))
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        values = {"truth": mean} | _posterior_means(model, workers)
        by_worker = to_host(workers[:-1])
        both = (
            Factor(("truth",), "multivariate-normal", (mean, covariance)),
            Factor(("pattern", "mapping", "precision"), "mixed-normal-wishart", by_worker),
        )
        spread = normal_spread(mean, sd, covariance)
        return Posterior("posterior", run, values, spread, factors=both)

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        mean, _, workers, bound = self.update(inputs, state.quadratic)
        new = _quadratic(self.model, workers)
        by_worker = jnp.abs(new - state.quadratic).max(axis=(1, 2)) / jnp.abs(new).max(axis=(1, 2))
        change = jnp.maximum(jnp.abs(mean - state.mean).max(), by_worker.max())
        return Stepped(State(new, mean), bound, change)

    def update(self, inputs: Inputs, quadratic: Array) -> tuple[Array, Array, Workers, Any]:
        """The truths' means and covariances, then the workers, and the bound that they reach."""
        cells = None if inputs.missing is None else _integrate_missing(inputs, quadratic)
        mean, covariance, bound = _update_truths(
            self.model, inputs, quadratic if cells is None else cells.quadratic
        )
        sums = _cell_sums(inputs, mean, covariance)
        if cells is not None:
            n = inputs.constant[:, -1, -1]
            sums = cells.fill @ sums @ cells.fill.mT + n[:, None, None] * cells.covariance
            sums = jax.ops.segment_sum(sums, inputs.worker, len(quadratic))
            bound += n @ cells.entropy
        workers = _update_workers(self.model, sums)
        return mean, covariance, workers, bound + workers.evidence.sum()


def _invert(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Inverses and log determinants of many small positive definite matrices.

    Gauss-Jordan sweeps over the whole batch; LAPACK's cost for each call dwarfs a 2 by 2 matrix.
    """

    def sweep(k: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        a, log_det = carry
        at = jnp.arange(a.shape[-1]) == k
        row, pivot = a[..., k, :], a[..., k, k]
        row = jnp.where(at, -1.0, row)
        rest = jnp.where(at[:, None] | at, 0.0, a)
        return rest - _outer(row, row) / pivot[..., None, None], log_det + jnp.log(pivot)

    swept, log_det = jax.lax.fori_loop(0, matrix.shape[-1], sweep, (matrix, 0 * matrix[..., 0, 0]))
    return -swept, log_det


def _outer(a: jax.Array, b: jax.Array) -> jax.Array:
    return a[..., :, None] * b[..., None, :]


def _times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return jnp.asarray(sum(matrix[..., k] * vector[..., k, None] for k in range(vector.shape[-1])))


def _conditional(precision: jax.Array, free: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The covariance and entropy of the `free` coordinates of a Gaussian, given the others."""
    both = _outer(free, free) > 0
    covariance, log_det = _invert(jnp.where(both, precision, jnp.eye(precision.shape[-1])))
    return covariance * both, (free.sum(axis=-1) * _LOG_2_PI_E - log_det) / 2


class _Cells(NamedTuple):
    """With the missing attributes integrated out: Q, and v = fill @ (the rest) + noise."""

    quadratic: Array
    fill: Array
    covariance: Array
    entropy: Array


def _integrate_missing(inputs: Inputs, by_worker: Array) -> _Cells:
    quadratic, d = by_worker[inputs.worker], inputs.missing.shape[-1]
    covariance, entropy = _conditional(quadratic[:, :d, :d], inputs.missing)
    covariance = jnp.pad(covariance, ((0, 0), (0, d + 1), (0, d + 1)))
    fill = jnp.eye(2 * d + 1) - covariance @ quadratic
    return _Cells(quadratic @ fill, fill, covariance, entropy)


def _update_truths(model: Multivariate, inputs: Inputs, quadratic: Array) -> tuple[Any, ...]:
    """The truths' means (n_tasks, d) and covariances (n_tasks, d, d), and their part of the bound.

    A truth's precision is I / truth_sd² + Σ Q[x, x] over its labels, and its mean times that is
    -Σ Q[x, (y, 1)] (y, 1). Gold attributes are conditioned on.
    """
    rows, d = inputs.by_task, len(inputs.by_task.values)
    pulls = [
        -sum((q * y for q, y in zip(row[:d], rows.values, strict=True)), row[d])
        for row in (rows.take_columns(quadratic[:, d + a, [*range(d), 2 * d]]) for a in range(d))
    ]
    sums = rows.stacked_sums([*pulls, *rows.take_columns(_upper(quadratic[:, d:-1, d:-1]))])
    pull, precision = sums[:, :d], _symmetric(sums[:, d:], d) + jnp.eye(d) / model.truth_sd**2
    if inputs.gold is None:
        covariance, entropy = _conditional(precision, jnp.ones(d))
        mean = _times(covariance, pull)
    else:
        gold = jnp.nan_to_num(inputs.gold)
        covariance, entropy = _conditional(precision, jnp.isnan(inputs.gold))
        mean = gold + _times(covariance, pull - _times(precision, gold))
    squares = sum(mean[:, a] ** 2 + covariance[:, a, a] for a in range(d))
    prior = -(squares / model.truth_sd**2 + d * np.log(2 * np.pi * model.truth_sd**2)) / 2
    return mean, covariance, jnp.sum(prior + entropy, where=jnp.arange(len(mean)) < inputs.n_tasks)


def _upper(matrix: Array) -> jax.Array:
    return jnp.stack(
        [matrix[:, a, b] for a, b in np.transpose(np.triu_indices(matrix.shape[-1]))], 1
    )


def _symmetric(upper: jax.Array, d: int) -> jax.Array:
    position = np.zeros((d, d), dtype=int)
    position[np.triu_indices(d)] = np.arange(upper.shape[-1])
    return upper[:, np.maximum(position, position.T)]


def _cell_sums(inputs: Inputs, mean: jax.Array, covariance: jax.Array) -> jax.Array:
    """Σ E[vv'] over each cell's labels, (n_cells, 2d + 1, 2d + 1)."""
    rows, d = inputs.by_cell, mean.shape[-1]
    moments = rows.take_columns(jnp.hstack([mean, _upper(covariance + _outer(mean, mean))]))
    sums = rows.stacked_sums([x * y for y in rows.values for x in moments[:d]] + moments)
    yx, x, xx = jnp.split(sums, [d * d, d * d + d], axis=1)
    cross = jnp.zeros_like(inputs.constant).at[:, :d, d:-1].set(yx.reshape(-1, d, d))
    cross = cross.at[:, -1, d:-1].set(x)
    return (inputs.constant + cross + cross.mT).at[:, d:-1, d:-1].set(_symmetric(xx, d))


def _update_workers(model: Multivariate, sums: jax.Array) -> Workers:
    """The conjugate matrix-normal Wishart update for each pattern, weighed by its evidence.

    With k = 1 / mapping_variance, V = (kI + Σ χχ')⁻¹, M = (k M₀ + Σ yχ') V and
    W⁻¹ = W₀⁻¹ + Σ yy' + k M₀M₀' - M V⁻¹ M'. `sums` is Σ E[vv'], (n_workers, 2d + 1, 2d + 1).
    """
    d, k = sums.shape[-1] // 2, 1 / model.mapping_variance
    signs, chances = model.patterns(d)
    yy, y_chi, n = sums[:, None, :d, :d], sums[:, None, :d, d:], sums[:, -1, -1, None]
    spread, log_det = _invert(k * jnp.eye(d + 1) + sums[:, None, d:, d:])
    # A spammer's labels say nothing of Φ, which keeps its prior.
    honest = np.abs(signs[:, 0])
    each = honest[:, None, None]
    target = each * (k * signs[..., None] * np.eye(d, d + 1) + y_chi)
    mapping = target @ spread
    squares = jnp.eye(d) / model.precision_scale + yy + each * k * np.eye(d) - mapping @ target.mT
    scale, log_squares = _invert((squares + squares.mT) / 2)
    before = d + model.extra_freedom
    logs = (
        np.log(chances)
        + honest * d / 2 * ((d + 1) * np.log(k) - log_det)
        + (multigammaln((before + n) / 2, d) - multigammaln(before / 2, d))
        - (before * d * np.log(model.precision_scale) + (before + n) * log_squares) / 2
        - n * d / 2 * np.log(np.pi)
    )
    evidence = jax.nn.logsumexp(logs, axis=1)
    spread = jnp.where(each > 0, spread, jnp.eye(d + 1) / k)
    return Workers(
        jnp.exp(logs - evidence[:, None]), mapping, spread, scale, before + n[:, 0], evidence
    )


def _quadratic(model: Multivariate, workers: Workers) -> jax.Array:
    """Q = E[(I, -Φ)' Λ (I, -Φ)] for each worker, (n_workers, 2d + 1, 2d + 1)."""
    chance, mapping, spread, scale, freedom, _ = workers
    d = scale.shape[-1]
    honest = np.abs(model.patterns(d)[0][:, 0])
    residual = jnp.concatenate([jnp.broadcast_to(jnp.eye(d), scale.shape), -mapping], axis=-1)
    weighted = (chance * freedom[:, None])[..., None, None] * scale @ residual
    flat = (len(chance), -1, 2 * d + 1)
    quadratic = residual.reshape(flat).mT @ weighted.reshape(flat)
    return quadratic.at[:, d:, d:].add(d * (chance @ honest)[:, None, None] * spread[:, 0])


def _posterior_means(model: Multivariate, workers: Workers) -> Values:
    chance, mapping, _, scale, freedom, _ = workers
    signs = model.patterns(scale.shape[-1])[0]
    values = {
        "adverse": chance @ (signs < 0),
        "mapping": np.einsum("wc,wcab->wab", chance, mapping),
        "precision": np.einsum("w,wc,wcab->wab", freedom, chance, scale),
    }
    return values | ({"spammer": chance[:, -1]} if model.spammer_prior else {})


_update = jax.jit(Sweep.update, static_argnums=0)
