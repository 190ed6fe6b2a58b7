"""The fast fit of the crossed model: where its sweeps start, and the posterior where they end."""

import math
from dataclasses import replace

import jax
import numpy as np

from crowdjax.core.annotations import components
from crowdjax.core.arrays import Array, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, Posterior, Run, clipped_t_summary
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime import processes
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import pad
from crowdjax.engines.runtime.shards import Shards
from crowdjax.engines.tallies import middle_labels
from crowdjax.models.crossed import program as crossed
from crowdjax.models.crossed.program import Crossed
from crowdjax.models.crossed.sweep import LEAST_SD, Crowd, Inputs, State, Sweep
from crowdjax.models.hierarchical.moments import Gamma, Lines

_FARTHEST = 1e50  # standardised labels are held within this, so that no square overflows
_SPLIT = 7.0  # sds of the usual noise; about where a label is taken for a wild one


def _middles(data: ModelData) -> tuple[np.ndarray, np.ndarray]:
    """Each task's median label, and the median distance of its labels from that."""
    low, high = middle_labels(data)
    # Of two middle labels, the one nearer the crowd's centre: their mean may be half a wild one.
    middle = np.asarray(np.where(np.abs(low) < np.abs(high), low, high))
    return middle, middle_labels(replace(data, label=np.abs(data.label - middle[data.task])))[1]


def _first_guess(
    data: ModelData, shards: Shards
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By task: a truth, a noise variance, and whether two workers labelled it; and a usual one."""
    kept = np.flatnonzero(data.worth > 0)
    if (data.worth != 1).any():  # one label for each pair, or a repeating worker is the median
        pairs = data.task[kept].astype(np.int64) * data.n_workers + data.worker[kept]
        kept = kept[np.unique(pairs, return_index=True)[1]]
    once = replace(data, task=data.task[kept], label=data.label[kept])
    ends = middle_labels(replace(once, label=data.worker[kept].astype(float)))
    others = np.bincount(data.task, data.worth * (data.worker != ends[0][data.task]), data.n_tasks)
    middle, distance = _middles(once)
    gaps = np.abs(once.label - middle[once.task])
    usual = (1.5 * np.median(gaps[gaps > 0])) ** 2 if gaps.any() else 1e-2
    usual = float(processes.gather(shards.mesh, min(usual, 4.0)).mean())
    return middle, usual + (1.5 * distance) ** 2, others > 0, usual


def prepare(
    model: Crossed, data: ModelData, options: Options
) -> tuple[Shards, Inputs, State, float]:
    """Also gives the centre."""
    worth = np.ones(data.n_labels) if data.worth is None else data.worth
    shards = Shards(replace(data, worth=worth), options)
    centre = float(crossed.centre_of(data, worth, shards.total))

    def centred(part: ModelData) -> np.ndarray:
        return np.asarray(part.label.clip(-_FARTHEST, _FARTHEST) - centre)

    truth, noise, linked, usual = _first_guess(
        replace(data, label=centred(data), worth=worth), shards
    )
    group = np.zeros(data.n_workers, np.int32)
    if not processes.several(shards.mesh):
        group = components(data.task, data.worker, data.n_tasks, data.n_workers)
    task_group = np.zeros(data.n_tasks, np.int32)
    task_group[data.task] = group[data.worker]
    inputs = Inputs(
        shards.by_label(lambda part: part.task),
        shards.by_label(lambda part: part.worker),
        shards.by_label(centred),
        shards.by_label(lambda part: part.worth),
        shards.by_label(crossed.rounding_of),
        shards.by_label(lambda part: np.asarray(crossed.log_wild(centred(part)))),
        shards.by_task(1.0 * linked),
        shards.by_task(task_group),
        pad(group, shards.n_workers),
        pad(np.ones(data.n_workers), shards.n_workers),
    )
    crowd, one = Crowd(usual, math.sqrt(usual) / 2), np.ones((shards.n_workers, 3))
    tiny, k = LEAST_SD**2 * one, np.full(shards.n_workers, float(model.likeness))
    state = State(
        shards.by_task(truth),
        shards.by_task(np.full(data.n_tasks, 0.01), 0.01),
        Gamma(shards.by_task(np.full(data.n_tasks, 2.0), 2.0), shards.by_task(2 * noise, 2.0)),
        Lines(one * [1, 0, 0], 0 * one, one, tiny, tiny, 0 * one),
        Gamma(k, k),
        Gamma(2 * k, 2 * k),
        crowd,
        shards.by_task(np.zeros(data.n_tasks)),
    )
    return shards, inputs, state, centre


@register
class VB(Sweep):
    """Variational Bayes, from each task's median."""

    name = "vb"
    models = (Crossed,)
    supports = ("mesh",)

    @classmethod
    def build(cls, job: Job) -> "VB":
        """The log changes no update, so it stays out of the compiled code."""
        return cls(replace(job.model, log=False))

    def init(self, job: Job) -> Start:
        shards, inputs, state, centre = prepare(self.model, job.data, job.options)
        return Start(inputs, [state], 5000, 1e-3, (shards, centre))

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        data, inputs, (shards, centre) = job.data, start.inputs, start.context
        crowd, ease = to_host(state.crowd), Gamma(*map(shards.collect, state.ease))
        lines, precision, rate = jax.tree.map(
            lambda part: np.array(part)[: data.n_workers],
            (state.lines, state.precision, state.rate),
        )
        truth = shards.collect(state.truth)
        freedom = 2 * np.maximum(ease.shape, crossed.LEAST_EASE_LIKENESS)
        # The average bias and scale of workers who share tasks are never seen, and move all alike.
        sizes = np.bincount(inputs.worker_component[: data.n_workers], lines.chance[:, 0]).clip(1)
        unseen = crowd.bias_sd**2 + (crowd.scale_sd * truth) ** 2
        sharp = shards.collect(state.information) * ease.mean
        sharp /= 1 + sharp * unseen / sizes[shards.collect(inputs.task_component)]
        truth, sharp = _at_least_the_mean(data, truth + centre, sharp)
        scale = np.maximum(sharp**-0.5, _split_scale(data, truth, crowd, lines))
        parameters = truth, scale, freedom
        bounds = np.array([-np.inf, np.inf]) if data.bounds is None else data.bounds
        consensus, spread = clipped_t_summary(*parameters, bounds)
        ease = Gamma(ease.shape, ease.rate / crowd.noise_variance)
        gammas = {"precision": precision, "precision_rate": rate, "ease": ease}
        values: Values = crowd._asdict() | {name: gamma.mean for name, gamma in gammas.items()}
        values |= {"truth": truth, "consensus": consensus, "kind": lines.chance @ np.arange(3)}
        values |= {"bias": lines.expect(lines.b), "scale": lines.expect(lines.s)}
        values |= {"adverse": lines.chance[:, 1], "spammer": lines.chance[:, 2]}
        factors = (
            Factor(("truth",), "clipped-t", (*parameters, np.array([-np.inf, np.inf]))),
            *(Factor((name,), "gamma", tuple(gamma)) for name, gamma in gammas.items()),
            Factor(("kind", "bias", "scale"), "typed-line", (np.arange(3)[:, None], *lines)),
        )
        return Posterior("posterior", run, values, spread, factors=factors)

    @classmethod
    def memory(cls, job: Job) -> float:
        """About 21 arrays by label are alive at once."""
        return super().memory(job) + 170 * job.data.n_labels


def _split_scale(data: ModelData, truth: Array, crowd: Crowd, lines: Lines) -> np.ndarray:
    """By task, a least scale: 0, unless half of its labels lie far off.

    Its posterior then has a mode at each side, and variational Bayes keeps only one. The standard
    error from the labels' own distances covers the other.
    """
    kept = lines.chance[data.worker, 0] > 0.5
    if data.worth is not None:
        kept &= data.worth > 0
    task, worker = data.task[kept], data.worker[kept]
    gap = np.abs(data.label[kept] - truth[task] - lines.b[worker, 0]).clip(max=_FARTHEST)
    distance = middle_labels(ModelData(task, None, gap, n_tasks=data.n_tasks))[1]
    n = np.bincount(task, minlength=data.n_tasks)
    usual = crowd.noise_variance**0.5 + crowd.scale_sd * np.abs(truth)
    split = (n > 1) & (distance > _SPLIT * usual)
    return np.where(split, distance / np.sqrt((n - 1).clip(1)), 0.0)


def _at_least_the_mean(
    data: ModelData, truth: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A truth of which the labels say next to nothing, as when all are spam, stays near them.

    A flat prior would leave it anywhere. This tops its precision up to that of the labels' own
    spread, about their mean, and changes no other task.
    """
    worth = np.ones(data.n_labels) if data.worth is None else data.worth
    n = np.bincount(data.task, worth, data.n_tasks)
    mean = np.bincount(data.task, worth * data.label, data.n_tasks) / n.clip(1e-300)
    least = np.where(n > 0, 3 * (1 + np.abs(mean).clip(max=_FARTHEST)), 1.0) ** -2
    share = (precision / least).clip(0, 1)
    return np.where(share < 1, mean + share * (truth - mean), truth), np.maximum(precision, least)
