"""The fast fit of the crossed model: where its sweeps start, and the posterior where they end."""

import math
from dataclasses import replace

import jax
import numpy as np

from crowdjax import pooling
from crowdjax.core.annotations import components, pair_codes
from crowdjax.core.arrays import Array, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, Posterior, Run, clipped_t_summary
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import pad
from crowdjax.engines.runtime.shards import Shards
from crowdjax.engines.tallies import middle_labels
from crowdjax.models.crossed import program as crossed
from crowdjax.models.crossed.passes import Labels
from crowdjax.models.crossed.program import Crossed
from crowdjax.models.crossed.sweep import LEAST_SD, Crowd, Inputs, State, Sweep
from crowdjax.models.hierarchical.moments import Gamma, Lines

# Standardised labels are held within this, so that no square overflows.
_FARTHEST = {"float64": 1e50, "float32": 1e12}
_SPLIT = 7.0  # sds of the usual noise; about where a label is taken for a wild one


def _bounds(data: ModelData) -> np.ndarray:
    return np.array([-np.inf, np.inf]) if data.bounds is None else np.asarray(data.bounds)


def _first_guess(
    data: ModelData, label: np.ndarray, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By task: a truth, a noise variance, and whether two workers labelled it; and a usual one."""
    kept = worth > 0
    if len(shared := np.flatnonzero(kept & (worth != 1))):
        # One label for each pair, or a repeating worker is the median.
        pairs = pair_codes(data.task[shared], data.worker[shared], data.n_workers)
        kept[shared] = False
        kept[shared[np.unique(pairs, return_index=True)[1]]] = True
    once = ModelData(data.task, data.worker, label, n_tasks=data.n_tasks)
    once = once if kept.all() else once.take(kept)
    anyone = np.zeros(data.n_tasks, data.worker.dtype)
    anyone[once.task] = once.worker
    others = np.bincount(once.task[once.worker != anyone[once.task]], minlength=data.n_tasks)
    low, high = middle_labels(once)
    # Of two middle labels, the one nearer the crowd's centre: their mean may be half a wild one.
    middle = np.asarray(np.where(np.abs(low) < np.abs(high), low, high))
    gaps = np.abs(once.label - middle[once.task])
    distance = middle_labels(replace(once, label=gaps))[1]
    usual = min(1.5 * pooling.median(gaps[gaps > 0]), 2.0) ** 2 if pooling.anywhere(gaps) else 1e-2
    return middle, usual + (1.5 * distance) ** 2, others > 0, usual


def _components(data: ModelData) -> np.ndarray:
    """By worker. Each process's components join their workers as tasks would."""
    n = data.n_workers
    each = pooling.each(components(data.task, data.worker, data.n_tasks, n))
    links = each + n * np.arange(len(each))[:, None]
    return components(
        links.ravel(), np.tile(np.arange(n, dtype=np.int32), len(each)), links.size, n
    )


def prepare(
    model: Crossed, data: ModelData, options: Options
) -> tuple[Shards, Inputs, State, float]:
    """Also gives the centre."""
    worth = np.ones(data.n_labels) if data.worth is None else data.worth
    centre = float(crossed.centre_of(data, worth, pooling.total))
    farthest, ends = _FARTHEST[options.precision], _bounds(data) - centre
    shards = Shards(data, options)

    def centred(part: ModelData) -> tuple[np.ndarray, np.ndarray]:
        """The labels and their worths. They are not kept, as they are the size of the labels."""
        label = part.label.clip(-farthest, farthest)
        label -= centre
        return label, np.ones(len(label)) if part.worth is None else part.worth

    del worth
    truth, noise, linked, usual = _first_guess(data, *centred(data))
    group = _components(data)
    task_group = np.zeros(data.n_tasks, np.int32)
    task_group[data.task] = group[data.worker]
    sizes = shards.n_tasks, shards.n_workers
    by_task = shards.pack(lambda p: (p.task, p.worker, *centred(p)), *sizes)
    by_worker = shards.pack(lambda p: (p.worker, p.task, *centred(p)), *sizes[::-1])
    resolution = 0.0 if data.resolution is None else float(data.resolution)
    inputs = Inputs(
        Labels(by_task, by_worker, resolution, ends),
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
    supports = ("mesh", "float32")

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
        consensus, spread = clipped_t_summary(*parameters, _bounds(data))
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
        """The labels are packed twice with their weights, and sorted for their medians."""
        return super().memory(job) + 60 * job.data.n_labels


def _split_scale(data: ModelData, truth: Array, crowd: Crowd, lines: Lines) -> np.ndarray:
    """By task, a least scale: 0, unless half of its labels lie far off.

    Its posterior then has a mode at each side, and variational Bayes keeps only one. The standard
    error from the labels' own distances covers the other.
    """
    kept = lines.chance[data.worker, 0] > 0.5
    if data.worth is not None:
        kept &= data.worth > 0
    task, gap = data.task[kept], data.label[kept]  # in place from here, to hold less memory
    gap -= truth[task]
    gap -= lines.b[:, 0][data.worker[kept]]
    np.minimum(np.abs(gap, out=gap), _FARTHEST["float64"], out=gap)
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
    n = np.bincount(data.task, data.worth, data.n_tasks)
    weighed = data.label if data.worth is None else data.worth * data.label
    mean = np.bincount(data.task, weighed, data.n_tasks) / n.clip(1e-300)
    least = np.where(n > 0, 3 * (1 + np.abs(mean).clip(max=_FARTHEST["float64"])), 1.0) ** -2
    share = (precision / least).clip(0, 1)
    return np.where(share < 1, mean + share * (truth - mean), truth), np.maximum(precision, least)
