"""How many bits one of a worker's numbers gives about a task's truth.

Fitted parameters mislead here: a worker who never varies looks precise. So each worker's labels are
set against the consensus of the *other* workers on the same tasks, in the same way for every model.

Labels become normal scores, so that no wild value dominates, and follow one factor: a worker's
score correlates ρ with the truth and carries -log2(1 - ρ²) / 2 bits. The correlation with the
others' consensus understates ρ, as that consensus is noisy too, and is corrected by its
reliability. ρ² is then shrunk toward the crowd's.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from crowdjax.core.annotations import Annotations, pair_codes
from crowdjax.core.standing import PRIOR_LABELS, toward_crowd

_ROUNDS = 5  # a judgement: each is a few passes over the labels, and moves halfway in logs
_MOST_EXPLAINED = 0.9999  # which caps a worker at 6.6 bits
_GRID = 4096  # quantiles between which normal scores are interpolated, to spare a full ranking


def others_summer(data: Annotations) -> Callable[[np.ndarray], np.ndarray]:
    """A function that sums a value over the labels that other workers gave each label's task."""
    pairs = None
    if data.n_repeated:
        codes = pair_codes(data.task, data.worker, data.n_workers)
        pairs = np.unique(codes, return_inverse=True)[1]

    def others(values: np.ndarray) -> np.ndarray:
        total = np.bincount(data.task, values, data.n_tasks)[data.task]
        total -= values if pairs is None else np.bincount(pairs, values)[pairs]
        return total

    return others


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


def numeric_competence(data: Annotations, consensus: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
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
