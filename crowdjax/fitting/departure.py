"""The last line of defence, for every model: has a fit strayed from what its labels say?

A model may overrule a task's labels, but not wholesale. "When a fit strays" in docs/default.md has
the evidence for the limits below.
"""

from typing import NamedTuple

import numpy as np

from crowdjax.core.posterior import likeliest
from crowdjax.core.solution import Solution
from crowdjax.errors import count

_FEWEST = 5  # tasks that a warning rests on
_OVERTURNED = 0.05  # of all unanimous tasks; or else half of those of one class
_OUTSIDE = 0.5

_REMEDY = (
    "That happens when who labels a task depends on its truth, as with a sorted file, batches or "
    "specialists, or when the model does not suit the labels. Compare it with {}, or give gold."
)


class _Ends(NamedTuple):
    """By task: its lowest and highest label, and whether two workers or more gave them."""

    low: np.ndarray
    high: np.ndarray
    shared: np.ndarray


def judge(name: str, part: Solution, by_default: bool) -> str | None:
    """What is wrong, in words; or None."""
    classes = part.problem.kind == "categorical"
    if (fault := _overturned(part) if classes else _outside(part)) is None:
        return None
    others = f"model '{'majority' if classes else 'mean'}'" + " and the default" * (not by_default)
    return f"{name} {fault}. {_REMEDY.format(others)}"


def _ends(part: Solution, label: np.ndarray) -> _Ends:
    data, given = part.problem.data, ~np.isnan(label)
    found = []
    for values in (label[given], data.worker[given].astype(float)):
        for extreme, start in ((np.minimum, np.inf), (np.maximum, -np.inf)):
            found.append(np.full(data.n_tasks, start))
            extreme.at(found[-1], data.task[given], values)
    return _Ends(found[0], found[1], found[2] < found[3])


def _overturned(part: Solution) -> str | None:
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


def _outside(part: Solution) -> str | None:
    problem, faults = part.problem, []
    labels = problem.numbers(problem.data.label).reshape(problem.data.n_labels, -1).T
    columns = (
        values.reshape(problem.data.n_tasks, -1).T for values in (part.consensus, problem.is_gold)
    )
    for label, consensus, gold in zip(labels, *columns, strict=True):
        low, high, shared = _ends(part, label.astype(float))
        ranges = (high - low)[shared]
        if not ranges.any():
            continue
        # Workers' biases put a truth a little beyond a few labels, so allow half a usual range.
        margin = np.median(ranges[ranges > 0]) / 2
        beyond = np.maximum(low - consensus, consensus - high)
        if (beyond[shared & gold] > 0).sum() > (shared & gold).sum() / 2:  # gold bears it out
            continue
        outside = beyond[shared & ~gold] > margin
        if outside.sum() >= max(_FEWEST, _OUTSIDE * len(outside)):
            faults.append(
                f"puts {outside.sum():,} of {count(len(outside), 'task')} well outside the range "
                "of their own labels"
            )
    return faults[0] if faults else None
