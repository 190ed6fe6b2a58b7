"""From what the crowd thinks to what is reported, for the models that `auto` uses.

A posterior believes its model, and no model of a crowd can see what the whole crowd gets wrong.
The steps here allow for that, by a usual amount or by what gold shows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, ndtr, softmax, stdtrit, xlogy

from crowdjax.data.problem import Problem
from crowdjax.errors import count
from crowdjax.fitting import gold_line
from crowdjax.inference.closed.baselines import middle_labels
from crowdjax.inference.closed.hierarchical import FARTHEST
from crowdjax.inference.inputs import model_data
from crowdjax.inference.posterior import TAILS, Posterior
from crowdjax.models.contract import Model, ModelData, Values
from crowdjax.models.hierarchical import TRUTH_FREEDOM, Hierarchical
from crowdjax.models.pooled import Pooled
from crowdjax.results.part import Estimates, Part

_WILD = 6.0  # noise sds from the truth
_CORRELATIONS = np.linspace(0, 1, 21)
_CORRELATION_SD = 0.2  # of the prior about the model's own setting
_OPINION = (
    "Without gold, intervals describe the crowd's opinion: an error that the whole crowd shares "
    "cannot be seen, and may put the truth outside them."
)


def calibrate(
    model: Model, problem: Problem, parts: tuple[Part, ...]
) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """The parts as they are reported, and notes on what was done."""
    notes = []
    if model._uses_groups and isinstance(model, Hierarchical | Pooled):
        notes += _group_notes(parts[0].problem)
    if isinstance(model, Pooled):
        part, note = _temper(model, parts[0])
        return (part,), (*notes, *note)
    if isinstance(model, Hierarchical):
        parts, found = zip(*(_estimate(model, part) for part in parts), strict=True)
        names = [f" of {name}" for name in problem.data.attributes or ()] or [""]
        notes += [note.format(name) for note, name in zip(found, names, strict=True) if note]
    if problem.kind != "categorical" and problem.gold is None:
        notes.append(_OPINION)
    return parts, tuple(notes)


def _group_notes(problem: Problem) -> list[str]:
    if problem.data.groups is None or (weight := model_data(problem).weight) is None:
        return []
    return [
        f"Workers in a group share errors, so the {count(len(weight), 'label')} count as "
        f"{weight.sum():,.0f} independent ones."
    ]


def _temper(model: Pooled, part: Part) -> tuple[Part, list[str]]:
    """Count a task's labels for less, as far as their errors are correlated."""
    data, posterior = model_data(part.problem), part.posterior
    assert posterior.probabilities is not None
    prior = np.log(posterior.values.get("prevalence", np.ones(data.n_classes)))
    discount = _discount(data, posterior.values["confusion"])
    correlation, known, source = model.shared_error, part.problem.is_gold, "as is usual"
    if not correlation:
        return part, []
    if known.any():
        correlation = _correlation_from_gold(data, posterior, prior, discount, correlation)
        source = f"judging from {count(int(known.sum()), 'gold task')}"
    evidence = np.log(posterior.probabilities.clip(np.finfo(float).tiny)) - prior
    tempered = softmax(prior + evidence * discount.at(correlation), axis=1)
    tempered[known] = posterior.probabilities[known]
    note = (
        f"Probabilities allow that workers' errors on a task correlate {correlation:.2f}, {source}."
    )
    return replace(part, posterior=replace(posterior, probabilities=tempered)), [note]


class _Discount(NamedTuple):
    """By task: its labels beyond the first, and the least that their evidence may count for."""

    rivals: np.ndarray
    least: np.ndarray

    def at(self, correlation: float) -> np.ndarray:
        return np.asarray(np.maximum(1 / (1 + correlation * self.rivals), self.least))[:, None]


def _discount(data: ModelData, confusion: np.ndarray) -> _Discount:
    """An expert among guessers has nobody to share errors with, so keeps most of their weight."""
    answers = confusion.mean(axis=1, keepdims=True)
    told = xlogy(confusion, confusion / answers).sum(axis=2).mean(axis=1)[data.worker]
    weight = np.ones(data.n_labels) if data.weight is None else data.weight
    n, total = (np.bincount(data.task, each, data.n_tasks) for each in (weight, weight * told))
    best = np.zeros(data.n_tasks)
    np.maximum.at(best, data.task, told)
    return _Discount((n - 1).clip(0), (best / total.clip(1e-300)).clip(0, 1) ** 2)


def _correlation_from_gold(
    data: ModelData, posterior: Posterior, prior: np.ndarray, discount: _Discount, usual: float
) -> float:
    known = ~np.isnan(data.gold)
    rows = known[data.task]
    terms = np.log(posterior.values["confusion"][data.worker[rows], :, data.label[rows]])
    evidence = np.zeros((data.n_tasks, data.n_classes))
    np.add.at(
        evidence, data.task[rows], terms * (1 if data.weight is None else data.weight[rows, None])
    )
    evidence, truth = evidence[known], data.gold[known].astype(int)
    heights = [
        log_softmax(prior + evidence * discount.at(r)[known], axis=1)[
            np.arange(len(truth)), truth
        ].sum()
        - ((r - usual) / _CORRELATION_SD) ** 2 / 2
        for r in _CORRELATIONS
    ]
    return float(softmax(heights) @ _CORRELATIONS)


def _estimate(model: Hierarchical, part: Part) -> tuple[Part, str | None]:
    """The label that the average worker would give; with gold, corrected by it."""
    data, values, spread = model_data(part.problem), part.posterior.values, part.posterior.spread
    assert spread is not None
    gain = _unshrinking(model, data, values)
    truth = values["centre"] + gain * (values["truth"] - values["centre"])
    n = np.bincount(data.task, minlength=data.n_tasks)
    # Where no task has two labels, nothing shows how workers err, and labels stand as they are.
    if (as_given := (n > 0) & ((np.abs(values["truth"]) > FARTHEST / 10) | (n.max() == 1))).any():
        truth[as_given] = middle_labels(data).mean(axis=0)[as_given]
    sd, noise = (
        spread.sd * np.sqrt(gain),
        1 / values["usual_precision"] + 1 / values["bias_precision"],
    )
    # The crowd's noise is itself only estimated, from the labels beyond each task's first.
    freedom = max(data.n_labels - np.count_nonzero(n), 3)
    ends = truth + stdtrit(freedom, TAILS)[:, None] * sd
    bounds = np.array([-np.inf, np.inf]) if data.bounds is None else data.bounds
    consensus, seen = (_clipped_mean(x, noise**0.5, bounds) for x in (truth, ends))
    consensus[as_given] = truth[as_given]
    sd = sd * (seen[1] - seen[0]) / (ends[1] - ends[0])
    lower, upper = np.minimum(seen[0], ends[0]), np.maximum(seen[1], ends[1])
    note = None
    if (known := part.problem.is_gold).any():
        line = gold_line.correct(consensus, sd, data.gold, known)
        consensus, sd, lower, upper = line.consensus, line.sd, line.lower, line.upper
        note = _gold_note(part, line, int(known.sum()))
    low, high = _split_tasks(model, data, values)
    lower, upper = np.fmin(np.fmin(lower, consensus), low), np.fmax(np.fmax(upper, consensus), high)
    limits = (
        bounds if note is None or part.problem.data.scale is not None else _with_gold(bounds, data)
    )
    consensus, lower, upper = (x.clip(*limits) for x in (consensus, lower, upper))
    estimates = Estimates(
        part.in_units(consensus),
        part.sd_in_units(consensus, sd),
        *map(part.in_units, (lower, upper)),
    )
    return replace(part, estimates=estimates), note


def _with_gold(bounds: np.ndarray, data: ModelData) -> tuple[float, float]:
    """A pile of labels is no bound on the truth if gold lies beyond it."""
    low, high = np.nanmin(data.gold) < bounds[0], np.nanmax(data.gold) > bounds[1]
    return -np.inf if low else bounds[0], np.inf if high else bounds[1]


def _slopes(model: Hierarchical, values: Values) -> np.ndarray:
    return np.asarray(values["scale"] * model._sign(values))


def _unshrinking(model: Hierarchical, data: ModelData, values: Values) -> np.ndarray:
    """What undoes all but `shrinkage` of the prior's pull on each truth."""
    told = (values["precision"] * _slopes(model, values) ** 2)[data.worker]
    told = np.bincount(data.task, told if data.weight is None else told * data.weight, data.n_tasks)
    squares = values["truth_precision"] * (values["truth"] - values["centre"]) ** 2
    prior = values["truth_precision"] * (TRUTH_FREEDOM + 1) / (TRUTH_FREEDOM + squares)
    told = told * values.get("ease", 1.0)
    return np.where(told > 0, (told + prior) / (told + model.shrinkage * prior), 1.0)


def _clipped_mean(mean: np.ndarray, sd: float, bounds: np.ndarray) -> np.ndarray:
    """Of a Normal that is clipped to the bounds."""
    clipped = mean.clip(*bounds)
    for side, bound in zip((1, -1), bounds, strict=True):
        if np.isfinite(bound):
            z = np.abs(mean - bound) / sd
            clipped = clipped + side * sd * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    return clipped


def _split_tasks(model: Hierarchical, data: ModelData, values: Values) -> np.ndarray:
    """Where half a task's labels were set aside as wild, their range: they may be right."""
    expected = _slopes(model, values)[data.worker] * values["truth"][data.task]
    expected += values["bias"][data.worker]
    if data.bounds is not None:
        expected = expected.clip(*data.bounds)
    wild = (data.label - expected) ** 2 * values["precision"][data.worker] > _WILD**2
    wild &= (2 * np.bincount(data.task, wild) >= np.bincount(data.task))[data.task]
    ends = np.full((2, data.n_tasks), np.nan)
    np.fmin.at(ends[0], data.task[wild], data.label[wild])
    np.fmax.at(ends[1], data.task[wild], data.label[wild])
    return ends


def _gold_note(part: Part, line: gold_line.Correction, n: int) -> str:
    before, after = part.in_units(np.array([line.middle, line.middle + line.offset]))
    return (
        f"{count(n, 'gold task')} moved the consensus{{}} by {after - before:+.3g} at its middle, "
        f"scaled it by {line.scale:.2f}, and set the width of the intervals."
    )
