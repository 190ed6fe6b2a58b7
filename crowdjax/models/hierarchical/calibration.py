"""From the hierarchical models' posterior to a consensus in the user's units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from crowdjax import pooling
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import TAILS, Posterior
from crowdjax.core.protocols.calibrator import Calibrated, Calibrator
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Estimates, Solution
from crowdjax.engines.tallies import middle_labels
from crowdjax.errors import count
from crowdjax.kinds.inputs import model_data
from crowdjax.models.hierarchical import gold_line
from crowdjax.models.hierarchical.program import TRUTH_FREEDOM, Hierarchical
from crowdjax.models.hierarchical.updates import FARTHEST

_WILD = 6.0  # noise sds from the truth


@register
@dataclass(frozen=True)
class CrowdOpinion(Calibrator):
    """Reports the label that the average worker would give, corrected by any gold."""

    name = "crowd-opinion"
    models = (Hierarchical,)
    withholds_gold = True

    model: Hierarchical

    def calibrate(self, part: Solution, subject: str, /) -> Calibrated:
        model, data, notes = self.model, model_data(part.problem), []
        bounds = np.array([-np.inf, np.inf]) if data.bounds is None else data.bounds
        consensus, sd, lower, upper = _opinion(model, data, part.posterior, bounds)
        if (known := part.problem.is_gold).any():
            line = gold_line.correct(consensus, sd, data.gold, known)
            consensus, sd, lower, upper = line[:4]
            notes, bounds = [gold_note(part, line, subject)], bounds_with_gold(part, data)
        low, high = _split_tasks(model, data, part.posterior.values)
        ends = np.fmin.reduce([lower, consensus, low]), np.fmax.reduce([upper, consensus, high])
        sd = part.sd_in_units(consensus.clip(*bounds), sd)
        consensus, lower, upper = (part.in_units(x.clip(*bounds)) for x in (consensus, *ends))
        return Calibrated(
            replace(part, estimates=Estimates(consensus, sd, lower, upper)), (*notes,)
        )


def _opinion(
    model: Hierarchical, data: ModelData, posterior: Posterior, bounds: np.ndarray
) -> Estimates:
    """The label that the average worker would give, on the standardised scale."""
    assert posterior.spread is not None
    values, n = posterior.values, np.bincount(data.task, minlength=data.n_tasks)
    gain = _unshrinking(model, data, values)
    truth = values["centre"] + gain * (values["truth"] - values["centre"])
    # Where no task has two labels, nothing shows how workers err, and labels stand as they are.
    if (as_given := (n > 0) & ((np.abs(values["truth"]) > FARTHEST / 10) | (n.max() == 1))).any():
        truth[as_given] = middle_labels(data).mean(axis=0)[as_given]
    # The crowd's noise is itself only estimated, from the labels beyond each task's first.
    reach = stdtrit(max(pooling.total(data.n_labels - np.count_nonzero(n)), 3), TAILS[1])
    sd = posterior.spread.sd * np.sqrt(gain)
    noise = np.sqrt(1 / values["usual_precision"] + 1 / values["bias_precision"])
    low, high = truth - reach * sd, truth + reach * sd
    consensus, lower, upper = (_clipped_mean(x, noise, bounds) for x in (truth, low, high))
    return Estimates(
        np.where(as_given, truth, consensus),
        sd if data.bounds is None else (upper - lower) / (2 * reach),
        np.minimum(lower, low),
        np.maximum(upper, high),
    )


def _slopes(model: Hierarchical, values: Values) -> np.ndarray:
    return np.asarray(values["scale"] * model.sign(values))


def _unshrinking(model: Hierarchical, data: ModelData, values: Values) -> np.ndarray:
    """What undoes all but `shrinkage` of the prior's pull on each truth."""
    information = (values["precision"] * _slopes(model, values) ** 2)[data.worker]
    information = np.bincount(
        data.task, information if data.weight is None else information * data.weight, data.n_tasks
    )
    squares = values["truth_precision"] * (values["truth"] - values["centre"]) ** 2
    prior = values["truth_precision"] * (TRUTH_FREEDOM + 1) / (TRUTH_FREEDOM + squares)
    information = information * values.get("ease", 1.0)
    return np.where(
        information > 0, (information + prior) / (information + model.shrinkage * prior), 1.0
    )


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


def bounds_with_gold(part: Solution, data: ModelData) -> np.ndarray:
    """The floor and the ceiling. A pile of labels is no bound if gold lies beyond it."""
    bounds = np.array([-np.inf, np.inf]) if data.bounds is None else data.bounds
    if part.problem.data.scale is not None or not pooling.anywhere(part.problem.is_gold):
        return bounds
    low, high = pooling.ends(data.gold)
    beyond = [low < bounds[0], high > bounds[1]]
    return np.where(beyond, [-np.inf, np.inf], bounds)


def gold_note(part: Solution, line: gold_line.Correction, subject: str) -> str:
    """What the gold did, in a sentence."""
    n = int(pooling.total(part.problem.is_gold.sum()))
    before, after = part.in_units(np.array([line.middle, line.middle + line.offset]))
    return (
        f"{count(n, 'gold task')} moved the consensus{subject} by {after - before:+.3g} at its "
        f"middle, scaled it by {line.scale:.2f}, and set the width of the intervals."
    )
