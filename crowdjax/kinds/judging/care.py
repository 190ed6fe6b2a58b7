"""The skill of workers who give classes, by belief propagation.

A worker of skill s gives the true class with probability s, and otherwise answers from habit, so s
is about their Cohen's kappa with the truth. One of skill -s gives a wrong class that often instead.
A label is judged against the other workers' labels, each counted as its own worker's other labels
warrant. So two labels a task are enough, and nobody is blamed for a partner who guesses.
"""

import numpy as np
from scipy.special import softmax

from crowdjax.core.skill import GRID, Skill
from crowdjax.core.solution import Result
from crowdjax.core.standing import PRIOR_LABELS
from crowdjax.kinds.judging.classes import fold, log_caseload
from crowdjax.kinds.judging.shared import others_summer
from crowdjax.metrics import likeliest

_ROUNDS = 4
_SLIPS = (
    0.02  # of the others' consensus, however sure, so that no one label settles a worker's skill
)


def skill(result: Result) -> Skill:
    """The fit's consensus gives the first skills, and so says which side is right."""
    data, leading = result.data, likeliest(result.probabilities)
    label, start = fold(data.label, leading / leading.sum(axis=1, keepdims=True))
    task, worker, others, width = data.task, data.worker, others_summer(data), start.shape[1]
    gold, rows = result.is_gold[task], np.arange(data.n_labels)
    checked = gold | (others(np.ones(data.n_labels)) > 0)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(worker, values * checked, data.n_workers)

    given = np.bincount(worker * width + label, minlength=data.n_workers * width).reshape(-1, width)
    given = given + PRIOR_LABELS * (given.sum(axis=0) + 1) / (data.n_labels + width)
    habit = (given[worker, label] - 1) / (given.sum(axis=1)[worker] - 1)  # without the label itself
    prior = np.column_stack([log_caseload(data, share) for share in start.T])[task]
    truth, n, own = start[task], total(np.ones(1)), None
    for _ in range(_ROUNDS + 1):
        right = (1 - _SLIPS) * truth[rows, label] + _SLIPS * habit
        gain = right / habit - 1
        loss = (1 - right) / max(width - 1, 1) / habit - 1
        logs = (np.log1p(s * gain if s >= 0 else -s * loss) for s in GRID)
        found = Skill(np.column_stack([total(own) for own in logs]), n, GRID, "")
        mean = found.posterior @ GRID.clip(0)
        variance = found.posterior @ GRID.clip(0) ** 2 - mean**2
        # To first order, the mean without this label's own pull on it.
        latest = mean[worker] - variance[worker] * gain / (1 + mean[worker] * gain)
        # Halfway, or two who are each other's only check would swing between high and low.
        own = (latest if own is None else (own + latest) / 2).clip(0, GRID[-1])
        odds = np.log1p(own / (1 - own) / habit)
        logits = prior + np.column_stack([others(odds * (label == k)) for k in range(width)])
        truth = np.where(gold[:, None], start[task], softmax(logits, axis=1))
    habits = given / given.sum(axis=1, keepdims=True)
    chance = (total((habits[worker] * truth).sum(axis=1)) + 1 / width)[:, None] / (n + 1)[:, None]
    accuracy = chance + GRID * np.where(GRID > 0, 1 - chance, chance)
    return Skill(found.likelihood, n, accuracy, "accuracy")
