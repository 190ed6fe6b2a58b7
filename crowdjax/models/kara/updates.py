"""MAP for Kara's models by coordinate ascent: x, then b, w, a and λ.

The mode is that of the density over the constrained values, with no Jacobian. A sweep reads the
labels twice, for two sums by task and three by worker; all else works on those sums.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, Scalar
from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import Posterior, Run, Spread, normal_spread, normal_truth
from crowdjax.core.protocols.algorithm import Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes, WarmStart
from crowdjax.core.units import HALF_RANGE
from crowdjax.engines.runtime.loop import largest_change, to_host
from crowdjax.engines.runtime.rows import Rows, settle
from crowdjax.engines.runtime.shards import Shards, total
from crowdjax.models.kara import program
from crowdjax.models.kara.program import MABS, MAH, MSH, SMALLEST_SCALE, KaraModel, Line, Worker
from crowdjax.models.kara.realigning import realign
from crowdjax.models.warm import as_rows

_FRESH = {"precision": 1.0, "sign": 1.0, "scale": 1.0, "bias": 0.0}
_REALIGNED_FROM = 2_000_000  # labels; with fewer, the sweeps it saves are not worth compiling it
_ROUNDING = 1e-9  # evidence on a sign that is weaker than this is rounding error


class Inputs(NamedTuple):
    """The packed labels, the sums by worker that never change, and what is not padding."""

    by_task: Rows
    by_worker: Rows
    n: Array
    y: Array
    yy: Array
    gold: Array | None
    n_tasks: Scalar
    n_workers: Scalar
    realigns: Array | None = None  # anything, if each sweep is to `realign`

    @property
    def real_workers(self) -> jax.Array:
        return jnp.arange(len(self.n)) < self.n_workers

    def pinned(self, truth: jax.Array) -> jax.Array:
        """The truths, with gold in place wherever there is some."""
        return truth if self.gold is None else jnp.where(jnp.isnan(self.gold), truth, self.gold)


class State(NamedTuple):
    """The truths and their precisions S_S, each of shape (n_tasks,); and the workers."""

    truth: Array
    task_score: Array
    worker: Worker


class Sums(NamedTuple):
    """Sums over each worker's labels y and their truths x."""

    n: Array
    y: Array
    yy: Array
    x: Array
    xx: Array
    xy: Array

    def squared_error(self, line: Line) -> Array:
        """Σ (y - slope x - intercept)² over each worker's labels, shape (n_workers,)."""
        slope, intercept, _ = line
        explained = slope**2 * self.xx + 2 * slope * intercept * self.x + intercept**2 * self.n
        return jnp.maximum(self.yy - 2 * (slope * self.xy + intercept * self.y) + explained, 0)


def prepare(data: ModelData, shards: Shards) -> Inputs:
    """Pack the labels by task and by worker."""
    n_tasks, n_workers = shards.n_tasks, shards.n_workers
    powers = None, data.label, data.label**2
    n, y, yy = (1.0 * shards.total(np.bincount(data.worker, own, n_workers)) for own in powers)
    del powers
    by_task = shards.pack(lambda part: (part.task, part.worker, part.label), n_tasks, n_workers)
    by_worker = shards.pack(lambda part: (part.worker, part.task, part.label), n_workers, n_tasks)
    gold = None if data.gold is None else shards.by_task(data.gold, np.nan)
    return Inputs(by_task, by_worker, n, y, yy, gold, shards.total(data.n_tasks), data.n_workers)


def start(data: ModelData, shards: Shards, sign: Scalar = 1.0) -> State:
    """Every truth at 0, and every worker with λ = w = 1, b = 0 and this sign."""
    one, truth = np.ones(shards.n_workers), shards.by_task(np.zeros(data.n_tasks))
    return State(truth, truth, Worker(one, sign * one, one, 0 * one))


def label_sums(inputs: Inputs, truth: jax.Array) -> Sums:
    """The sums by worker at these truths, which have shape (n_tasks,)."""
    x, (y,) = inputs.by_worker.take(truth), inputs.by_worker.values
    return Sums(inputs.n, inputs.y, inputs.yy, *total(inputs.by_worker.sums(x, x * x, x * y)))


@register
class Sweep(WarmStart):
    """Coordinate ascent: every truth, and then each of every worker's parameters.

    As a warm start, its belief has `precision`, `sign`, `scale` and `bias` by worker. A task's
    `precision` is S_S, and a worker's `score` is S_A.
    """

    name = "map"
    models = (program.Raykar, MAH, MSH, MABS, program.MCBS)
    supports = ("mesh", "float32", "acceleration", "warm_start")
    sweeps = 10  # more than most, as `restart` sends a worker with a new label back to the start

    model: KaraModel

    def init(self, job: Job) -> Start:
        data, shards = job.data, Shards(job.data, job.options)
        signs = starting_signs(data, shards.n_workers, shards.total)
        signs = signs if isinstance(self.model, MAH) else [1.0]
        states = [start(data, shards, sign) for sign in signs]
        worker = Worker(*map(job.options.old, Worker._fields, states[0].worker))
        states[0] = states[0]._replace(
            worker=worker._replace(sign=np.where(worker.sign < 0, -1.0, 1))
        )
        inputs, large = prepare(data, shards), shards.total(data.n_labels) >= _REALIGNED_FROM
        if large and job.options.accelerate and data.gold is None and isinstance(self.model, MSH):
            inputs = inputs._replace(realigns=np.ones(()))
        return Start(inputs, states, 20_000, 1e-8, shards)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        model, data, shards = self.model, job.data, start.context
        worker = Worker(*(part[: data.n_workers] for part in to_host(state.worker)))
        values = {"truth": shards.collect(state.truth)}
        values |= {name: getattr(worker, name) for name in program.worker_sites(model)}
        values |= {"adverse": np.less(worker.sign, 0).astype(int)} if "sign" in values else {}
        score = shards.collect(state.task_score)
        sd = np.where(score > 0, score, 3 / HALF_RANGE**2) ** -0.5  # with no label, the prior's
        if data.gold is None:
            values = model.orient(values)
        else:
            sd[~np.isnan(data.gold)] = 0
        _, lower, upper, _ = normal_spread(values["truth"], sd)
        spread = Spread(sd, lower.clip(min=-HALF_RANGE), upper.clip(max=HALF_RANGE))
        factors = normal_truth(values["truth"], sd)
        return Posterior("conditional", run, values, spread, factors=factors)

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        """Each truth's weighted least squares within the range, and then `update_workers`."""
        weighted, task_score = task_sums(inputs, self.model.line(state.worker))
        truth = weighted / jnp.where(task_score > 0, task_score, 1)
        worker = state.worker
        if inputs.realigns is not None and isinstance(self.model, MSH):
            worker, truth, task_score = realign(self.model, worker, inputs.n > 0, truth, task_score)
        truth = inputs.pinned(truth.clip(-HALF_RANGE, HALF_RANGE))
        sums = label_sums(inputs, truth)
        worker = self.update_workers(worker, sums)
        change = largest_change(state.worker, worker)  # the truths follow from the workers
        return Stepped(State(truth, task_score, worker), self.density(inputs, worker, sums), change)

    def position(self, state: State) -> jax.Array:
        precision, _, scale, bias = state.worker
        return jnp.concatenate([jnp.log(precision), jnp.log(scale), bias])

    def moved(self, state: State, position: jax.Array) -> State:
        precision, scale, bias = position.reshape(3, -1)
        worker = Worker(jnp.exp(precision), state.worker.sign, jnp.exp(scale), bias)
        return state._replace(worker=worker)

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        tasks = {"consensus": np.zeros((sizes.n_tasks, 1)), "precision": np.zeros(sizes.n_tasks)}
        workers = {name: np.full(sizes.n_workers, v) for name, v in _FRESH.items()}
        return Belief(
            tasks, workers | {"score": np.zeros(sizes.n_workers)}, {"typical": np.ones(())}, {}
        )

    def restart(self, belief: Belief, workers: Array, /) -> Belief:
        """Only the workers with new labels start afresh. `kara-warm-starts` tries other ways."""
        reset = {name: jnp.where(workers, v, belief.workers[name]) for name, v in _FRESH.items()}
        return belief.updated(workers=reset)

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        y, n, n_tasks = evidence.label[:, 0], evidence.worker_labels, len(evidence.task_labels)
        by_task, by_worker = as_rows(evidence, evidence.task, n_tasks, y)
        totals = evidence.by_worker(jnp.stack([y, y * y], axis=1))
        inputs = Inputs(
            by_task, by_worker, n, totals[:, 0], totals[:, 1], evidence.gold, n_tasks, len(n)
        )
        truth, precision, worker = self.step(inputs, State(y, y, _workers(belief))).state
        tasks = {"consensus": truth[:, None], "precision": precision}
        return belief.updated(tasks=tasks, workers=worker._asdict())

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """Of the two mirror images, take that in which most are honest, unless gold has chosen."""
        worker, seen = _workers(belief), evidence.worker_labels > 0
        flip = jnp.where((worker.sign @ seen < 0) & ~_has_labelled_gold(evidence), -1.0, 1.0)
        sign, bias = jnp.where(seen, flip * worker.sign, 1.0), flip * worker.bias
        worker = worker._replace(sign=sign, bias=bias)
        return belief.updated(
            tasks={"consensus": flip * belief.consensus},
            workers=worker._asdict() | {"score": self.model.worker_score(worker)},
            shared={"typical": evidence.typical(self.model.line(worker).information, 1.0)},
        )

    def update_workers(self, worker: Worker, sums: Sums) -> Worker:
        """The mode of b, w, a and λ in turn, given the truths. Each has shape (n_workers,)."""
        model = self.model
        if isinstance(model, MABS):
            worker = worker._replace(bias=_best_bias(model, worker, sums))
        if isinstance(model, MSH):
            best_scale = _best_opinion_scale if model.scales_noise else _best_mean_scale
            worker = worker._replace(scale=best_scale(model.scale_strength, worker, sums))
        if isinstance(model, MAH):
            honest = model.line(worker._replace(sign=1.0))
            agreement = (honest.slope * sums.xy + honest.intercept * sums.y) / worker.scale
            worker = worker._replace(sign=jnp.where(agreement < -_ROUNDING, -1.0, jnp.ones(())))
        unit = model.line(worker._replace(precision=jnp.ones_like(sums.n)))
        squares = unit.precision * sums.squared_error(unit)
        precision = best_precision(model.precision_shape, model.precision_rate, sums.n, squares)
        return worker._replace(precision=precision)

    def density(self, inputs: Inputs, worker: Worker, sums: Sums) -> jax.Array:
        """The program's log density, from the sums."""
        model, line = self.model, self.model.line(worker)
        terms = sums.n * jnp.log(line.precision / (2 * jnp.pi)) / 2
        terms -= line.precision * sums.squared_error(line) / 2
        terms += model.precision_prior().log_prob(worker.precision)
        if isinstance(model, MAH):
            terms += np.log(0.5)
        if isinstance(model, MSH):
            terms += model.scale_prior().log_prob(worker.scale)
        if isinstance(model, MABS):
            terms += model.bias_prior().log_prob(worker.bias)
        return jnp.sum(terms, where=inputs.real_workers) - inputs.n_tasks * np.log(2 * HALF_RANGE)


def _workers(belief: Belief) -> Worker:
    return Worker(*(belief.workers[name] for name in Worker._fields))


def task_sums(inputs: Inputs, line: Line) -> tuple[jax.Array, ...]:
    """Sum each task's labels, as evidence on its truth.

    Args:
        inputs: the packed labels.
        line: each worker's slope s, intercept c and precision p.

    Returns:
        Σ p s (y - c), and the precision S_S = Σ p s²; each of shape (n_tasks,).
    """
    rows, weight = inputs.by_task, line.precision * line.slope
    corrected = rows.take(weight) * rows.values[0] - rows.take(weight * line.intercept)
    return rows.sums(corrected, rows.take(weight * line.slope))


def best_precision(shape: float, rate: float, n: Array, squares: Array) -> jax.Array:
    """The mode of λ under a Gamma prior: (2 (shape - 1) + n) / (2 rate + squares).

    A shape under 1 can leave few labels no mode above 0, so the numerator has a floor.

    Args:
        shape, rate: the prior's.
        n: each worker's number of labels, shape (n_workers,).
        squares: the sum of their squared errors at λ = 1, shape (n_workers,).
    """
    return jnp.maximum(2 * (shape - 1) + n, 1e-9) / (2 * rate + squares)


def _best_bias(model: MABS, worker: Worker, sums: Sums) -> Array:
    """The mean residual, shrunk toward the prior's mean by 1 / (λ sd²) labels."""
    precision, sign, scale, _ = worker
    gap = (sign * sums.y - scale * sums.x) / (scale if model.scales_noise else 1)
    prior = 1 / (precision * model.bias_sd**2)
    return (gap + prior * model.bias_mean) / (sums.n + prior)


def _best_mean_scale(strength: float, worker: Worker, sums: Sums) -> jax.Array:
    """The positive root of λ Σx² w² + t w - β, in whichever form does not cancel."""
    square = worker.precision * sums.xx
    t = strength - worker.precision * (worker.sign * sums.xy - worker.bias * sums.x)
    root = jnp.sqrt(t**2 + 4 * square * strength)
    scale = jnp.where(t > 0, 2 * strength / (t + root), (root - t) / (2 * square))
    return jnp.maximum(scale, SMALLEST_SCALE)


def _best_opinion_scale(strength: float, worker: Worker, sums: Sums) -> jax.Array:
    """The density in w has up to two peaks, at the outer roots of a cubic. Take the higher."""
    cross = worker.precision * worker.sign * (sums.xy + worker.bias * sums.y)
    square = worker.precision * sums.yy
    roots = _outer_roots(sums.n / strength - 1, cross / strength, -square / strength)
    w = settle(jnp.maximum(roots, SMALLEST_SCALE))
    density = (strength - sums.n) * jnp.log(w) - strength * w + cross / w - square / (2 * w**2)
    return jnp.where(density[0] > density[1], w[0], w[1])


def _outer_roots(b: Array, c: Array, d: Array) -> jax.Array:
    """The smallest and the largest real root of w³ + b w² + c w + d."""
    q, r = (b**2 - 3 * c) / 9, (2 * b**3 - 9 * b * c + 27 * d) / 54
    angle = jnp.arccos(jnp.clip(r / (q * jnp.sqrt(q)), -1, 1))
    three = -2 * jnp.sqrt(q) * jnp.cos(jnp.stack([angle, angle + 2 * jnp.pi]) / 3)
    s = -jnp.sign(r + (r == 0)) * jnp.cbrt(jnp.abs(r) + jnp.sqrt(jnp.maximum(r**2 - q**3, 0)))
    w = jnp.where(r**2 < q**3, three, s + jnp.where(s == 0, 0, q / s)) - b / 3
    for _ in range(2):  # the formulas lose digits when a worker has very many labels
        slope = (3 * w + 2 * b) * w + c
        w -= jnp.where(slope > 1e-9, (((w + b) * w + c) * w + d) / slope, 0)
    return w


def starting_signs(
    data: ModelData, n_workers: int, add: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> list[Scalar]:
    """Everyone honest; with gold, also what it suggests, as most of the crowd may be adverse."""
    if data.gold is None:
        return [1.0]
    agreement = np.zeros((n_workers, *data.label.shape[1:]))
    np.add.at(agreement, data.worker, np.nan_to_num(data.gold)[data.task] * data.label)
    agreement = add(agreement)
    return [1.0, *(np.where(agreement == 0, unknown, np.sign(agreement)) for unknown in (1, -1))]


def _has_labelled_gold(evidence: Evidence) -> jax.Array:
    known = False if evidence.gold is None else ~jnp.isnan(evidence.gold)
    return jnp.any(known & (evidence.task_labels > 0))
