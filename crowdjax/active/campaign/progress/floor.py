"""The share of tasks that a crowd gets wrong together, however many labels they are given.

Labels cannot show it. But on real crowds it goes with how often good workers disagree, and with
the mix-ups that careful workers make. That gives a guess, which stands unless the gold is against
it. The constants were set on campaigns over the public sets of the experiment `ours-targets`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from crowdjax.core.annotations import Annotations
from crowdjax.core.protocols.score import Belief
from crowdjax.models.cautious.program import usual_confusion

_OF_DISAGREEMENT, _OF_MIXUPS = 0.2, 1.0
_UNSEEN_PAIR = 0.2  # the disagreement that is assumed, with the weight of one pair of labels
_LOG_SD, _TAILS = 1.0, (0.2, 0.9)  # the prior's width, and the quantiles that bound the guess
_REDRAWN = np.linspace(0.002, 0.98, 120)


class Floor(NamedTuple):
    """The figure to go by, and the least that there is evidence for."""

    likely: float
    least: float


def of(belief: Belief, data: Annotations, gold: np.ndarray | None) -> Floor:
    """From a belief of `cautious-classes`, and the labels and gold that it has seen."""
    prevalence, careful = (np.asarray(belief.shared[name]) for name in ("prevalence", "careful"))
    care, n = np.asarray(belief.workers["care"])[data.worker], len(prevalence)
    mixups = _OF_MIXUPS * max(prevalence @ (usual_confusion(n) - careful).diagonal(), 0)
    known = np.zeros(data.n_labels, bool) if gold is None else ~np.isnan(gold)[data.task]
    guess = mixups + _OF_DISAGREEMENT * _disagreement(data.take(~known), care[~known])
    if gold is None or not known.any():
        return Floor(guess, mixups)
    # What the belief would make of each gold task, were it not told.
    tasks, at = np.unique(data.task[known], return_inverse=True)
    label, own = data.label[known], care[known, None]
    habit = np.asarray(belief.workers["habit"])[data.worker[known], label, None]
    logits = np.tile(np.log(prevalence), (len(tasks), 1))
    np.add.at(logits, at, np.log(own * careful.T[label] + (1 - own) * habit))
    right = softmax(logits, axis=1)[np.arange(len(tasks)), gold[tasks].round().astype(int)]
    # A truth that is drawn afresh, with the chance `_REDRAWN`, is wrong unless it comes up again.
    floors = _REDRAWN * (1 - 1 / n)
    logs = np.log(np.outer(1 - _REDRAWN, right) + _REDRAWN[:, None] / n).sum(axis=1)
    logs -= np.log(floors) + (np.log(floors / guess) / _LOG_SD) ** 2 / 2
    low, high = np.interp(_TAILS, softmax(logs).cumsum(), floors)
    return Floor(float(np.clip(guess, low, high)), float(low))


def _disagreement(data: Annotations, care: np.ndarray) -> float:
    """Between each task's first two labels, weighted by care. Later ones go to disputes."""
    rank = pd.Series(data.task).groupby(data.task).cumcount().to_numpy()
    first, second = np.zeros(data.n_tasks, int), np.flatnonzero(rank == 1)
    first[data.task[rank == 0]] = np.flatnonzero(rank == 0)
    first = first[data.task[second]]
    weight = (care[first] * care[second]) ** 2
    return float(
        (weight @ (data.label[first] != data.label[second]) + _UNSEEN_PAIR) / (weight.sum() + 1)
    )
