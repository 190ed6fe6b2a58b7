"""What is judged in one way for numbers and classes: habits, drift, and the range of labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crowdjax.core.annotations import Annotations, pair_codes
from crowdjax.core.solution import Solution
from crowdjax.core.standing import SURE

FEWEST_STRAYS = 5
"""How many tasks a warning that a fit has strayed must rest on."""

_NEARLY_ALWAYS = 0.9  # of a worker's labels
_SURPRISE = 0.02  # at most this share of steady workers is flagged
_FEWEST_LABELS = 10  # a judgement: the Brownian bridge is a limit, and poor for very few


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


def habits(data: Annotations) -> np.ndarray:
    """Who keeps to one answer, on tasks where the others do not."""
    values, code = np.unique(data.label, return_inverse=True)
    width, worker, task = len(values), data.worker, data.task.astype(np.int64)
    cells, times = np.unique(worker.astype(np.int64) * width + code, return_counts=True)
    favourite, order = np.zeros(data.n_workers, int), np.argsort(times, kind="stable")
    favourite[cells[order] // width] = cells[order] % width  # the commonest is written last
    kept = code == favourite[worker]
    given, wanted = np.sort(task * width + code), task * width + favourite[worker]
    alike = np.searchsorted(given, wanted, "right") - np.searchsorted(given, wanted) - kept
    overall = (np.bincount(code) / len(code))[favourite[worker]]
    chance = (alike + overall) / np.bincount(task)[task]  # that another worker would say the same

    def total(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(worker, weights, data.n_workers)

    n, own, expected = total(None), total(kept), total(chance)
    always = (own == n) & (total(np.log(chance)) < np.log(1e-3))
    excess = np.maximum(0.2 * n, SURE * np.sqrt(total(chance * (1 - chance))))
    nearly = (own >= _NEARLY_ALWAYS * n) & (own < n) & (own - expected > excess)
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(always | nearly):
        answer = data.label_kind.spell(data, values[favourite[i]])
        words[i] = f"{'' if always[i] else 'nearly '}always {answer}"
    return words


def label_range(part: Solution, label: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By task: its lowest and highest label, and whether two workers or more gave them."""
    data, missing, found = part.problem.data, np.isnan(label), []
    given = ~missing if missing.any() else slice(None)
    for values, far in (
        (label[given].astype(float, copy=False), np.inf),
        (data.worker[given], data.n_workers),
    ):
        for extreme, start in ((np.minimum, far), (np.maximum, -far)):
            found.append(np.full(data.n_tasks, start, values.dtype))
            extreme.at(found[-1], data.task[given], values)
    return found[0], found[1], found[2] < found[3]


def drift(data: Annotations, agreement: np.ndarray) -> dict[str, Any]:
    """`drift_p`: how often a steady worker would seem to fall as far; `drifted`: that is rare.

    Each label is scored by its agreement with the consensus, less that of the task's other labels,
    so that a run of hard tasks blames nobody. For a steady worker, the running sum of those scores
    in time order is a Brownian bridge, and its highest point has a known distribution.
    """
    assert data.time is not None
    others = np.bincount(data.task)[data.task] - 1
    theirs = (np.bincount(data.task, agreement)[data.task] - agreement) / others.clip(1)
    kept = np.flatnonzero((others > 0) & np.isfinite(theirs))
    kept = kept[np.lexsort((data.time[kept], data.worker[kept]))]
    worker, time, score = data.worker[kept], data.time[kept], (agreement - theirs)[kept]
    n = np.bincount(worker, minlength=data.n_workers)
    score -= (np.bincount(worker, score, data.n_workers) / n.clip(1))[worker]
    # Each worker's scores sum to 0, so one running sum serves all. Equal times have no order.
    ends = np.append(np.diff(time) > 0, False)[: len(time)]
    peak = np.zeros(data.n_workers)
    np.maximum.at(peak, worker[ends], np.cumsum(score)[ends])
    squares = np.bincount(worker, score**2, data.n_workers)
    p = np.exp(-2 * peak**2 / squares.clip(1e-6))
    return {"drift_p": p, "drifted": (p < _SURPRISE) & (n >= _FEWEST_LABELS)}
