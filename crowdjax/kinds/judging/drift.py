"""Which workers got worse over time, judged in one way for every model.

Each label is scored by its agreement with the consensus, less that of the task's other labels, so
that a run of hard tasks blames nobody. For a steady worker, the running sum of those scores in time
order is a Brownian bridge, and its highest point has a known distribution.
"""

from typing import Any

import numpy as np

from crowdjax.core.annotations import Annotations

_SURPRISE = 0.02  # at most this share of steady workers is flagged
_FEWEST_LABELS = 10  # a judgement: the Brownian bridge is a limit, and poor for very few


def judge(data: Annotations, agreement: np.ndarray) -> dict[str, Any]:
    """`drift_p`: how often a steady worker would seem to fall as far; `drifted`: that is rare."""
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
