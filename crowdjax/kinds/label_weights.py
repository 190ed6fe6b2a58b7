"""What a label counts for, when its worker's group, or its worker's repeats, share its errors.

n labels whose errors correlate ρ hold as much as n / (1 + (n - 1) ρ) independent ones. Each group's
ρ is read off the labels: how far its members lie from each other, against how far they would if
each erred alone. That misses whatever they share with outsiders too, so it sets only where ρ lies
between a floor and 1. A worker's repeats are judged in the same way, with no floor.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from crowdjax import pooling
from crowdjax.core.annotations import pair_codes
from crowdjax.core.model_data import ModelData
from crowdjax.core.protocols.kind import LabelKind

# Judgements: higher ones discount an independent team, and lower ones trust a colluding one.
_LEAST_CORRELATION, _USUAL_CORRELATION = 0.4, 0.5
_PRIOR_TASKS = 2.0  # how many of a group's tasks the usual correlation counts for


def label_worths(data: ModelData, kind: LabelKind, repeats: np.ndarray) -> np.ndarray:
    """By label: its weight among its worker's repeats, times that worker's in their group.

    `repeats` is by task: whether any worker labelled it twice.
    """
    worth, repeated = np.ones(data.n_labels), repeats[data.task]
    if pooling.anywhere(repeated):
        alone = replace(data, group=np.arange(data.n_workers), n_groups=data.n_workers)
        worth[repeated] = label_weights(alone.take(repeated), kind, floor=0.0)
    if data.weight is None:
        return worth
    pairs = np.unique_all(pair_codes(data.task, data.worker, data.n_workers))
    return np.asarray(worth * label_weights(data.take(pairs.indices), kind)[pairs.inverse_indices])


def label_weights(
    data: ModelData, kind: LabelKind, floor: float = _LEAST_CORRELATION
) -> np.ndarray:
    """By label: its weight among its group's labels of the task."""
    codes = data.task.astype(np.int64) * data.n_groups + data.group[data.worker]
    cells, cell, size = np.unique(codes, return_inverse=True, return_counts=True)
    task, group = np.divmod(cells, data.n_groups)
    correlation = np.full(data.n_groups, _USUAL_CORRELATION)
    if (points := kind.points(data)) is not None:
        correlation = _correlations(csr_array(points), cell, task, group, data.n_groups)
    correlation = floor + (1 - floor) * correlation
    return np.asarray(1 / (1 + (size - 1) * correlation[group]))[cell]


def _summer(owner: np.ndarray) -> csr_array:
    n = len(owner)
    return csr_array((np.ones(n), (owner, np.arange(n))), (owner.max(initial=-1) + 1, n))


def _correlations(
    points: csr_array, cell: np.ndarray, task: np.ndarray, group: np.ndarray, n_groups: int
) -> np.ndarray:
    """A cell is one group's labels of one task. Sums of squared distances come with their count."""

    def dot(a: csr_array, b: csr_array) -> np.ndarray:
        return np.asarray(a.multiply(b).sum(axis=1))

    def over_task(values: np.ndarray) -> np.ndarray:
        return np.bincount(task, values)[task]

    def over_group(values: np.ndarray) -> np.ndarray:
        return np.asarray(pooling.total(1.0 * np.bincount(group, values, n_groups)))

    def mean(pairs: np.ndarray) -> np.ndarray:
        distance, count = map(over_group, pairs)
        return np.asarray(distance / np.where(count > 0.5, count, np.nan))

    n, square = np.bincount(cell), np.bincount(cell, dot(points, points))
    own = _summer(cell) @ points
    rest = (_summer(task) @ own)[task] - own
    n_rest, square_rest = over_task(n) - n, over_task(square) - square
    within = np.stack([n * square - dot(own, own), n * (n - 1) / 2])
    across = np.stack([n * square_rest + n_rest * square - 2 * dot(own, rest), n * n_rest])
    among_others = np.stack([over_task(part) / 2 - part for part in across])
    # Two outsiders' distance is twice an outsider's error; without two, share the distance evenly.
    others = mean(among_others)
    error = mean(across) - np.where(np.isnan(others), mean(across), others) / 2
    found = (1 - mean(within) / 2 / error.clip(1e-12)).clip(0, 1)
    evidence = np.where(np.isnan(found), 0, over_group(n > 1))
    weighted = evidence * np.nan_to_num(found) + _PRIOR_TASKS * _USUAL_CORRELATION
    return np.asarray(weighted / (evidence + _PRIOR_TASKS))
