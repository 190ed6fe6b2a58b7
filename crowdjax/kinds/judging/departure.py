"""Whether a fit of numbers or classes has strayed from what its labels say.

A model may overrule a task's labels, but not wholesale. "When a fit strays" in docs/default.md has
the evidence for the limits below.
"""

import numpy as np

from crowdjax.core.posterior import likeliest
from crowdjax.core.solution import Solution
from crowdjax.errors import count

_FEWEST = 5  # tasks that a warning rests on
_OVERTURNED = 0.05  # of all unanimous tasks; or else half of those of one class
_OUTSIDE = 0.5  # of the tasks that several workers labelled


def _ends(part: Solution, label: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By task: its lowest and highest label, and whether two workers or more gave them."""
    data, given = part.problem.data, ~np.isnan(label)
    found = []
    for values in (label[given], data.worker[given].astype(float)):
        for extreme, start in ((np.minimum, np.inf), (np.maximum, -np.inf)):
            found.append(np.full(data.n_tasks, start))
            extreme.at(found[-1], data.task[given], values)
    return found[0], found[1], found[2] < found[3]


def overturned(part: Solution) -> str | None:
    """Words, if a fit of classes overturns unanimous tasks wholesale."""
    problem, probabilities = part.problem, part.posterior.probabilities
    assert probabilities is not None
    low, high, shared = _ends(part, problem.data.label.astype(float))
    tasks = np.flatnonzero(shared & (low == high))
    said, gold = low[tasks].astype(int), problem.is_gold[tasks]
    lost = ~likeliest(probabilities[tasks])[np.arange(len(tasks)), said]
    if lost[gold].sum() > gold.sum() / 2:  # gold bears it out
        return None
    said, lost = said[~gold], lost[~gold]
    by_class = np.bincount(said, lost)
    whole_class = ((by_class >= _FEWEST) & (by_class > np.bincount(said) / 2)).any()
    if lost.sum() < _FEWEST or not (whole_class or lost.mean() > _OVERTURNED):
        return None
    return f"overturns {lost.sum():,} of the {count(len(lost), 'task')} on which all workers agree"


def outside(part: Solution) -> str | None:
    """Words, if a fit of numbers lands outside most tasks' labels."""
    problem = part.problem
    tasks = problem.data.n_tasks
    columns = (values.reshape(tasks, -1).T for values in (part.consensus, problem.is_gold))
    for label, consensus, gold in zip(problem.data.by_attribute.values(), *columns, strict=True):
        low, high, shared = _ends(part, problem.numbers(label))
        ranges = (high - low)[shared]
        if not ranges.any():
            continue
        # Workers' biases put a truth a little beyond a few labels, so allow half a usual range.
        margin = np.median(ranges[ranges > 0]) / 2
        beyond = np.maximum(low - consensus, consensus - high)
        if (beyond[shared & gold] > 0).sum() > (shared & gold).sum() / 2:  # gold bears it out
            continue
        far = beyond[shared & ~gold] > margin
        if far.sum() >= max(_FEWEST, _OUTSIDE * len(far)):
            some = f"{far.sum():,} of {count(len(far), 'task')}"
            return f"puts {some} well outside the range of their own labels"
    return None
