"""The labels as the caseload models read them: for the program, and for the fast fit."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.ops import segment_sum

from crowdjax.core.arrays import Array
from crowdjax.core.model_data import ModelData
from crowdjax.engines import sparse
from crowdjax.engines.runtime.shards import Shards
from crowdjax.engines.sparse import Scattered, Sums

# Fewer labels than this are not packed, as crowds of similar size would no longer share compiled
# code, and compiling takes longer than all their sweeps.
PACKED_FROM = 30_000


class Labels(NamedTuple):
    """Labels, by their answers and their cells.

    An answer is a worker and a class that they named. All that a label says of its task depends on
    its answer alone, so it is worked out once for all the labels that share one. A cell is one
    task's labels of one class; it may be empty.

    Attributes:
        worker, label: by answer.
        by_task, by_cell: sums of a table by answer, over labels and with their weights.
        over_cells: sums of a table by cell, over each task's cells.
        cell_task, cell_label: by cell.
        votes: task by class, the total weight.
        n, unnamed: by task, the total weight, and how many classes have no cell.
    """

    worker: Array
    label: Array
    by_task: Sums
    by_cell: Sums
    over_cells: Sums
    cell_task: Array
    cell_label: Array
    votes: Array
    n: Array
    unnamed: Array


def weight_of(data: ModelData) -> Array:
    return np.ones(data.n_labels) if data.worth is None else data.worth


def with_every_cell(data: ModelData) -> Labels:
    """Shapes must not depend on the labels' values, so a program has a cell for every class."""
    n_tasks, n_cells = data.n_tasks, data.n_tasks * data.n_classes
    label = 0 * data.task if data.label is None else data.label
    weight, cell = jnp.asarray(weight_of(data)), data.task * data.n_classes + label
    cell_task, cell_label = jnp.divmod(jnp.arange(n_cells), data.n_classes)
    votes = segment_sum(weight, cell, n_cells).reshape(n_tasks, -1)
    sums = (
        Scattered(data.task, weight, n_tasks),
        Scattered(cell, weight, n_cells),
        Scattered(cell_task, jnp.ones(n_cells), n_tasks),
    )
    cells, n = (cell_task, cell_label), votes.sum(axis=1)
    return Labels(data.worker, label, *sums, *cells, votes, n, jnp.zeros(n_tasks))


def lay_out(data: ModelData, shards: Shards, votes: np.ndarray) -> Labels:
    """Only the cells that hold labels. Spare labels and cells weigh nothing."""
    n, n_tasks, parts = data.n_classes, shards.n_tasks, shards.parts
    cells, cell = zip(*(_distinct(p.task, p.label, p.n_tasks, n) for p in parts), strict=True)
    cell_task, cell_label = (shards.by_shard(list(own)) for own in zip(*cells, strict=True))
    n_cells = shards.length_of([task for task, _ in cells])
    sums: tuple[Sums, Sums, Sums]
    if shards.total(data.n_labels) < PACKED_FROM:
        worker, label = shards.by_label(lambda p: p.worker), shards.by_label(lambda p: p.label)
        weight = shards.by_label(lambda part: np.asarray(weight_of(part), shards.dtype))
        real = shards.by_shard([np.ones(len(task), shards.dtype) for task, _ in cells])
        sums = (
            Scattered(shards.by_label(lambda part: part.task), weight, n_tasks),
            Scattered(shards.by_shard(cell), weight, n_cells),
            Scattered(cell_task, real, n_tasks),
        )
    else:
        found = (_distinct(p.worker, p.label, p.n_workers, n) for p in parts)
        answers, answer = zip(*found, strict=True)
        worker, label = (shards.by_shard(list(own)) for own in zip(*answers, strict=True))
        n_answers = shards.length_of([worker for worker, _ in answers])
        weights = [() if part.worth is None else (part.worth,) for part in parts]
        by_task, by_cell = (
            [(own, row, *w) for own, row, w in zip(owners, answer, weights, strict=True)]
            for owners in ([part.task for part in parts], cell)
        )
        over_cells = [(task, np.arange(len(task), dtype=np.int32)) for task, _ in cells]
        sums = (
            sparse.pack(shards, by_task, n_tasks, n_answers),
            sparse.pack(shards, by_cell, n_cells, n_answers),
            sparse.pack(shards, over_cells, n_tasks, n_cells),
        )
    named = [
        np.bincount(task, minlength=p.n_tasks) for (task, _), p in zip(cells, parts, strict=True)
    ]
    by_task_rows = votes, votes.sum(axis=1), n - 1.0 * np.concatenate(named)
    tally, size, unnamed = map(shards.by_task, by_task_rows, (0, 0, n))
    return Labels(
        worker, label, sums[0], sums[1], sums[2], cell_task, cell_label, tally, size, unnamed
    )


def _distinct(
    owner: np.ndarray, label: np.ndarray, n_owners: int, n_classes: int
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The pairs of an owner and a class that occur, and each label's place among them."""
    codes = owner.astype(np.int64) * n_classes + label
    occurs = np.zeros(n_owners * n_classes, bool)
    occurs[codes] = True
    owners, labels = np.divmod(np.flatnonzero(occurs), n_classes)
    place = np.cumsum(occurs, dtype=np.int32)[codes] - 1
    return (owners.astype(np.int32), labels.astype(np.int32)), place
