"""From a long table's ids and encoded labels to `Annotations`."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import ITEMS, Annotations, pair_codes
from crowdjax.core.protocols.kind import Encoded, Outside, find_kind
from crowdjax.errors import DataError, count, listing, notice
from crowdjax.io import cells
from crowdjax.io.cells import Factors
from crowdjax.io.layouts import missing
from crowdjax.io.layouts.columns import Long
from crowdjax.io.times import read_times

_MOST_COMPARED_IDS = 100_000  # ids are compared in Python, which would slow the reading of more


def id_columns(long: Long) -> list[pd.Series]:
    """The columns of tasks and of workers."""
    return [long.table.frame[long.task], long.table.frame[long.worker]]


def usable_rows(long: Long, labels: Encoded, ids: list[Factors]) -> np.ndarray:
    """Which rows have a label. Each of them needs both its ids."""
    usable = labels.usable.copy()
    if find_kind(labels.fields["kind"]).blank is not None:  # an empty row is not an empty answer
        nameless = np.flatnonzero((ids[0][0] < 0) & (ids[1][0] < 0))
        rows = long.table.frame[long.labels].iloc[nameless]
        usable[nameless] &= ~np.all([cells.is_blank(rows[name]) for name in long.labels], axis=0)
    if not usable.any():
        raise DataError(f"{long.table.name} has no usable label in {listing(long.labels)}.")
    for role, column, (codes, _) in zip(("task", "worker"), id_columns(long), ids, strict=True):
        if codes.min() < 0 and (empty := (codes < 0) & usable).any():
            where = long.table.locate(column, empty)
            raise DataError(f"{where} is empty. Give every label a {role}, or remove the row.")
    return usable


def repeated(
    long: Long, ids: list[Factors], rows: np.ndarray, time: str | None, keep: Any
) -> np.ndarray:
    """Which of the rows repeat a task and worker, but for the `first` or `last` to `keep`."""
    (task, _), (worker, workers) = ids
    pairs = pd.Series(pair_codes(task[rows], worker[rows], len(workers)))
    if time is not None:
        times = read_times(long.table.keep(rows), time, long.dates)
        pairs = pairs.iloc[np.argsort(times, kind="stable")]
    return pairs.duplicated(keep).sort_index().to_numpy()


def assembled(long: Long, ids: list[Factors], labels: Encoded, kept: np.ndarray) -> Annotations:
    """The rows that are kept, with their ids renumbered."""
    label, extra = labels.label, dict(labels.extra)
    fields = {**labels.fields, "task_column": str(long.task) if labels.items is None else "item"}
    fields["n_outside"] = int(np.sum(labels.outside))
    if not kept.all():
        outside = np.greater(labels.outside, 0)
        named = (ids[0][0] >= 0) | (ids[1][0] >= 0)  # a blank row is no label at all
        fields["n_empty"] = int(np.count_nonzero(~labels.usable & ~outside & named))
        if labels.items is None:
            missing.tell_of_lost(*ids[0], kept)
        label, ids = label[kept], [cells.compact(codes[kept], found) for codes, found in ids]
        extra = {name: values[kept] for name, values in extra.items()}
    (task, tasks), (worker, workers) = ids
    if labels.items is not None:
        codes, tasks = cells.encode(pd.Series(labels.items[kept].ravel()), cells.id_key)
        extra[ITEMS] = codes.reshape(len(label), -1)
        if ((task := extra[ITEMS][:, 0]) < 0).any():
            where = long.table.locate(long.table.frame[long.labels[0]][kept], task < 0)
            raise DataError(f"{where} is about no item. Name its items, or remove the row.")
    tasks, workers = tasks.rename("task"), workers.rename("worker")
    data = Annotations(task, worker, label, tasks, workers, extra=extra, **fields)
    if data.attributes and (unused := np.isnan(label).all(axis=0)).any():
        unusable = listing(np.array(data.attributes)[unused])
        raise DataError(f"{long.table.name} has no usable label in {unusable}. Leave that out.")
    return data


def at_odds(long: Long, data: Annotations, kept: np.ndarray, outside: Outside) -> np.ndarray:
    """The positions of the rows to drop, because their kind finds them at odds with their task."""
    rows, words = data.label_kind.faulty(data)
    if not rows.any():
        return np.zeros(0, int)
    if outside != "drop" or rows.all():
        where = long.table.locate(long.table.frame[long.labels[0]][kept], rows)
        raise DataError(f"{where} {words}. Correct it, or remove the row.")
    return np.flatnonzero(kept)[rows]


def give_notices(data: Annotations, outside: Outside, repeats: str, n_dropped: int) -> None:
    """Say what was dropped or clipped, and what was kept though it may be a slip."""
    if data.n_empty:
        notice(f"Dropped {count(data.n_empty, 'empty label')}.")
    if data.n_outside:
        verb = "Dropped" if outside == "drop" else "Clipped"
        ranged = data.label_kind.by_task and data.answers is None
        why = "outside the scale or classes" if ranged else "in faulty rows"
        notice(f"{verb} {count(data.n_outside, 'label')} {why}.")
    if n_dropped:
        notice(f"Dropped {count(n_dropped, 'repeated label')}, keeping each {repeats} one.")
    if data.n_repeated:
        notice(
            f"Kept {count(data.n_repeated, 'label')} from a worker who had already labelled the "
            "task. Set repeats (--repeats) to 'first' or 'last' to keep one for each pair."
        )
    for role, ids in (("tasks", data.tasks), ("workers", data.workers)):
        if alike := _alike(ids, any_case=role == "workers"):
            notice(
                f"Kept the {role} {listing(alike)} apart, though their ids differ only in letter "
                "case or in how a character is coded."
            )
    for remark in data.label_kind.remarks(data):
        notice(remark)


def _alike(ids: pd.Index, any_case: bool) -> list[Any]:
    """Ids that a person would take for the same."""
    if len(ids) > _MOST_COMPARED_IDS or ids.inferred_type != "string":
        return []
    looks = pd.Index([unicodedata.normalize("NFKC", one) for one in ids.tolist()], dtype=object)
    return list(ids[(looks.str.casefold() if any_case else looks).duplicated(keep=False)])
