"""Judging numbers: each worker's competence and faults, and whether a fit strays from the labels.

Fitted parameters mislead here: a worker who never varies looks precise. So each worker's labels are
set against the consensus of the *other* workers on the same tasks, in the same way for every model.

Labels become normal scores, so that no wild value dominates, and follow one factor: a worker's
score correlates ρ with the truth and carries -log2(1 - ρ²) / 2 bits. The correlation with the
others' consensus understates ρ, as that consensus is noisy too, and is corrected by its
reliability. ρ² is then shrunk toward the crowd's.

The limits on faults are judgements, which trade missed faults against false flags.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from crowdjax.core.annotations import Annotations
from crowdjax.core.skill import GRID, Skill
from crowdjax.core.solution import Result, Solution
from crowdjax.core.standing import POOR, PRIOR_LABELS, SURE, Standing, toward_crowd, usual_agreement
from crowdjax.errors import count
from crowdjax.kinds import recoding
from crowdjax.kinds.judging.shared import FEWEST_STRAYS, habits, label_range, others_summer
from crowdjax.wording import number

_ROUNDS = 5  # a judgement: each is a few passes over the labels, and moves halfway in logs
_MOST_EXPLAINED = 0.9999  # which caps a worker at 6.6 bits
_GRID = 4096  # quantiles between which normal scores are interpolated, to spare a full ranking
_NOTABLE_BIAS = 0.4  # standard deviations of the labels
_CLOSEST = 0.999  # a correlation of 1 would be infinitely sure
# "When a fit strays" in docs/default.md has the evidence for the limits on departure.
_OUTSIDE = 0.5  # of the tasks that several workers labelled


class Panel:
    """Figures by worker, over the labels that gold or another worker's label can check.

    Attributes:
        gold: for each label, whether its task is gold.
        n: how many of each worker's labels can be checked.
        own: how much of a worker's figure should be their own, and not the crowd's.
    """

    def __init__(self, data: Annotations, is_gold: np.ndarray) -> None:
        self.others, self.gold = others_summer(data), is_gold[data.task]
        self._data, self._judged = data, self.gold | (self.others(np.ones(data.n_labels)) > 0)
        self.n = np.bincount(data.worker, self._judged, data.n_workers)
        self.own = self.n / (self.n + PRIOR_LABELS)

    def mean(self, values: np.ndarray) -> np.ndarray:
        total = np.bincount(self._data.worker, values * self._judged, self._data.n_workers)
        return np.asarray(total / self.n.clip(1))

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance."""
        mean = self.mean(values)
        return mean, (self.mean(values * values) - mean**2).clip(0)

    def correlator(self, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function that correlates other values with `y`. It gives 0 where either is constant."""
        y_mean, y_variance = self.moments(y)

        def correlation(values: np.ndarray) -> np.ndarray:
            mean, variance = self.moments(values)
            covariance, spread = self.mean(y * values) - y_mean * mean, y_variance * variance
            return np.where(spread > 1e-10, covariance / np.sqrt(spread.clip(1e-10)), 0.0)

        return correlation


def competence(data: Annotations, consensus: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
    """Bits for each worker. The model's consensus gives the first signs, and stands for gold."""
    panel, worker = Panel(data, is_gold), data.worker
    if not panel.n.any():
        return np.zeros(data.n_workers)
    y, start = normal_scores(data.label), normal_scores(consensus)[data.task]
    (y_mean, y_variance), correlation, own = panel.moments(y), panel.correlator(y), panel.own
    z = (y - (own * y_mean)[worker]) / np.sqrt(own * y_variance + 1 - own)[worker]
    r = correlation(start)
    explained = np.full(data.n_workers, 0.5)
    for _ in range(_ROUNDS):
        # A sign is believed once the worker's own labels outweigh the crowd's presumed honesty.
        loading = np.where(own * r + (1 - own) * 0.5 < 0, -1, 1) * np.sqrt(explained)
        precision = panel.others((explained / (1 - explained))[worker]).clip(0)
        reference = panel.others((loading / (1 - explained))[worker] * z) / (1 + precision)
        r = correlation(np.where(panel.gold, start, reference))
        reliability = panel.mean(np.where(panel.gold, 1.0, precision / (1 + precision)))
        # Halfway, in logs: two workers who are each other's only check would swing for ever.
        latest = _shrunk(r, panel.n, reliability)
        explained, reported = np.sqrt(explained * latest), latest
    return np.asarray(-np.log2(1 - np.sqrt(explained * reported)) / 2)


def _shrunk(r: np.ndarray, n: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """ρ² from the observed correlations, free of small-sample bias and drawn toward the crowd's."""
    freedom = (n - 2).clip(0)
    unbiased = (1 - (1 - r**2) * (n - 1) / freedom.clip(1)) / reliability.clip(1e-3)
    return toward_crowd(unbiased.clip(0, _MOST_EXPLAINED), freedom / (freedom + PRIOR_LABELS))


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Standard normal values in the same order; equal values stay equal."""
    ordered = np.sort(values)
    picks = np.linspace(0, len(values) - 1, min(len(values), _GRID)).round().astype(int)
    edges = np.unique(ordered[picks])
    ranks = np.searchsorted(ordered, edges, "left") + np.searchsorted(ordered, edges, "right")
    scores = np.interp(values, edges, ndtri(ranks / (2 * len(values))))
    scores -= scores.mean()
    return np.asarray(scores / (scores.std() or 1))


def flags(result: Result) -> list[str]:
    """Each worker's fault in words, for numbers or levels of one attribute."""
    standing, usual, biases = _standing(result)
    reverse = (standing.above_chance < -SURE) & (standing.agreement < -usual * POOR)
    lean = np.where(standing.noisy, "", biases)
    return standing.reasons(result.data, habits(result.data), reverse, lean=lean)


def skill(results: list[Result]) -> Skill:
    """A worker's rank correlation with the others, in Fisher's Normal form, over all attributes."""
    each = [_standing(result)[:2] for result in results]
    mean, likelihood = np.mean([usual for _, usual in each]), 0.0
    for standing, _ in each:
        expected = (np.reshape(standing.usual, (-1, 1)) * GRID / mean).clip(-_CLOSEST, _CLOSEST)
        gaps = np.arctanh(standing.agreement)[:, None] - np.arctanh(expected)
        # Attributes share a worker's lapses, so together they count as one.
        likelihood -= gaps**2 * (standing.n - 3).clip(0)[:, None] / 2 / len(each)
    n = np.max([standing.n for standing, _ in each], axis=0)
    return Skill(np.asarray(likelihood), n, GRID, "correlation")


def _standing(result: Result) -> tuple[Standing, float, np.ndarray]:
    """Also the usual worker's agreement, and words for those who are biased."""
    data = replace(result.data, label=result.problem.numbers(result.data.label))
    panel = Panel(data, result.is_gold)
    consensus = result.kind.numeric(result)["consensus"].to_numpy(float)[data.task]
    consensus = np.where(np.isfinite(consensus), consensus, np.median(data.label))
    # The consensus says whom to believe, but is not the yardstick: a worker's own label is in it.
    y, start = normal_scores(data.label), normal_scores(consensus)
    correlation, others, own, n = panel.correlator(y), panel.others, panel.own, panel.n
    belief = (own * correlation(start).clip(-_CLOSEST, _CLOSEST) + (1 - own) * 0.5)[data.worker]
    centred = y - (own * panel.mean(y))[data.worker]
    reference = others(belief * np.abs(belief) * centred) / (others(belief**2).clip(0) + 0.1)
    r = correlation(np.where(panel.gold, start, reference)).clip(-_CLOSEST, _CLOSEST)
    usual, root = usual_agreement(np.abs(r), n), np.sqrt((n - 3).clip(0))
    # Tasks that are much alike leave little to correlate with (Thorndike's range restriction).
    width = (panel.moments(start)[1] * n / (n - 1).clip(1)).clip(0, 1)
    hoped = usual * np.sqrt(width / (1 - usual**2 * (1 - width)))
    above, below = np.arctanh(r) * root, (np.arctanh(hoped) - np.arctanh(r)) * root
    return Standing(n, r, hoped, above, below), usual, _biases(data, consensus, panel)


def _biases(data: Annotations, consensus: np.ndarray, panel: Panel) -> np.ndarray:
    """Who rates well above, or well below, the consensus, and stands out from the others for it."""
    low, high = np.quantile(data.label, [0.05, 0.95])
    gap = (data.label - consensus).clip(low - high, high - low)  # so that no wild label dominates
    (offset, variance), n = panel.moments(gap), panel.n
    bias = offset - (np.median(offset[n > 0]) if n.any() else 0.0)
    error = np.sqrt(variance / (n - 3).clip(1))
    least = np.maximum(_NOTABLE_BIAS * data.label.clip(low, high).std(), SURE * error)
    least = np.maximum(least, SURE * np.median(np.abs(bias[n > 0])) if n.any() else 0.0)
    unit = " levels" * (data.classes is not None and recoding.own_numbers(data.classes) is None)
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(np.minimum(np.abs(bias), offset * np.sign(bias)) > least):
        side = "higher" if bias[i] > 0 else "lower"
        words[i] = f"rates about {number(abs(bias[i]), 2)}{unit} {side} than most"
    return words


def outside(part: Solution) -> str | None:
    """Words, if a fit of numbers lands outside most tasks' labels."""
    problem = part.problem
    tasks = problem.data.n_tasks
    columns = (values.reshape(tasks, -1).T for values in (part.consensus, problem.is_gold))
    for label, consensus, gold in zip(problem.data.by_attribute.values(), *columns, strict=True):
        low, high, shared = label_range(part, problem.numbers(label))
        ranges = (high - low)[shared]
        if not ranges.any():
            continue
        # Workers' biases put a truth a little beyond a few labels, so allow half a usual range.
        margin = np.median(ranges[ranges > 0]) / 2
        beyond = np.maximum(low - consensus, consensus - high)
        if (beyond[shared & gold] > 0).sum() > (shared & gold).sum() / 2:  # gold bears it out
            continue
        far = beyond[shared & ~gold] > margin
        if far.sum() >= max(FEWEST_STRAYS, _OUTSIDE * len(far)):
            some = f"{far.sum():,} of {count(len(far), 'task')}"
            return f"puts {some} well outside the range of their own labels"
    return None
