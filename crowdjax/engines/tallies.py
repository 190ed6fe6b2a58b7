"""Each task's mean, median and vote, in NumPy: the baselines, and where other fits start."""

import numpy as np

from crowdjax.core.model_data import ModelData
from crowdjax.engines.runtime.packing import is_sorted, stable_order
from crowdjax.metrics import likeliest

_BLOCK = 1 << 16


def task_means(data: ModelData) -> np.ndarray:
    """The mean of each task's labels, attribute by attribute; 0 where there is none."""
    labels = data.label.reshape(data.n_labels, -1).T
    given = np.ones_like(labels) if data.observed is None else data.observed.T
    means = [
        np.bincount(data.task, y, data.n_tasks) / np.bincount(data.task, n, data.n_tasks).clip(1)
        for y, n in zip(labels, given, strict=True)
    ]
    return np.stack(means, axis=-1).reshape(data.n_tasks, *data.label.shape[1:])


def middle_labels(data: ModelData) -> np.ndarray:
    """Each task's lower and upper median; 0 where there is no label."""
    label, n = data.label, np.bincount(data.task, minlength=data.n_tasks)
    if not is_sorted(data.task):
        label = label[stable_order(data.task, data.n_tasks)]
    middles, first, tasks = np.zeros((2, len(n))), np.cumsum(n) - n, np.argsort(n, stable=True)
    sizes, starts = np.unique(n[tasks], return_index=True)
    for size, start, end in zip(sizes, starts, [*starts[1:], len(n)], strict=False):
        step = 1 + _BLOCK // max(size, 1)
        for at in range(start, end if size else start, step):
            own = tasks[at : min(at + step, end)]  # tasks of one size are sorted as a matrix
            ordered = np.sort(label[first[own, None] + np.arange(size)], axis=1)
            middles[:, own] = ordered[:, [(size - 1) // 2, size // 2]].T
    return middles


def tally(
    data: ModelData, weight: np.ndarray | None = None, each: np.ndarray | None = None
) -> np.ndarray:
    """Votes by task and class, each counting for its worker's `weight` or for its own."""
    cell = data.task.astype(np.int64) * data.n_classes + data.label
    each = each if weight is None else weight[data.worker]
    votes = np.bincount(cell, each, data.n_tasks * data.n_classes).reshape(data.n_tasks, -1)
    if weight is None or weight.all():
        return votes
    # Workers who count for nothing still decide a task that nobody else labelled.
    return np.where(votes.any(axis=1, keepdims=True), votes, tally(data))


def shares(data: ModelData, votes: np.ndarray) -> np.ndarray:
    """Votes as probabilities: even where there are none, and certain where there is gold."""
    total = votes.sum(axis=1, keepdims=True)
    share = np.where(total > 0, votes / np.where(total > 0, total, 1), 1 / data.n_classes)
    if data.gold is not None:
        known = ~np.isnan(data.gold)
        share[known] = data.gold[known, None] == np.arange(data.n_classes)
    return share


def winners(data: ModelData, weight: np.ndarray | None = None) -> np.ndarray:
    """Probabilities split evenly among each task's leading classes."""
    return shares(data, likeliest(shares(data, tally(data, weight))))
