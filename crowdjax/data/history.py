"""An earlier fit as the prior: its labels join the new ones, under task ids of their own.

That is exact for every model and method, and the evidence is never forgotten or counted twice as
fits are chained. The price is that each fit sweeps all the labels so far.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax.data import cells, kinds
from crowdjax.data.annotations import Annotations
from crowdjax.errors import DataError, count, listing, notice

Known = tuple[Annotations, np.ndarray | None]
"""Labels and their gold."""

_EARLIER = "earlier/"  # a task gains one of these for each fit that it is handed on to
_SURELY_REPEATED = 20  # fewer labels than this could be the same by chance


def pool(new: Known, earlier: Known) -> Known:
    """The new tasks, workers and labels first, and then the earlier ones."""
    _check_alike(new[0], earlier[0])
    (data, gold), (old, old_gold) = _same_classes(new, earlier)
    worker = cells.positions_in(data.workers, old.workers, cells.id_key).astype(np.int32)
    if (gone := worker < 0).all():
        notice("No worker of the earlier fit has returned, so it informs only what all share.")
    worker[gone] = data.n_workers + np.arange(gone.sum())
    workers = cells.as_index([*data.workers, *old.workers[gone]]).rename("worker")
    _check_new(data, replace(old, worker=worker[old.worker]))
    tasks = cells.as_index([*data.tasks, *(_EARLIER + cells.id_key(task) for task in old.tasks)])
    features = [own for own in (data.features, old.features) if own is not None]
    pooled = replace(
        data,
        task=np.concatenate([data.task, old.task + data.n_tasks]),
        worker=np.concatenate([data.worker, worker[old.worker]]),
        label=np.concatenate([data.label, old.label]),
        tasks=tasks.rename("task"),
        workers=workers,
        time=None if data.time is None or old.time is None else np.append(data.time, old.time),
        groups=_groups(data, old, workers, worker),
        features=pd.concat(features).set_axis(tasks) if features else None,
    )
    if gold is None and old_gold is None:
        return pooled, None
    return pooled, np.concatenate([_or_unknown(gold, data), _or_unknown(old_gold, old)])


def _check_alike(data: Annotations, old: Annotations) -> None:
    def shown(labels: Annotations) -> dict[str, object]:
        return {
            "kind": labels.kind,
            "attributes": labels.attributes,
            "scale": None if labels.scale is None else labels.scale.tolist(),
            "features": None if labels.features is None else sorted(labels.features.columns),
        }

    for (name, now), before in zip(shown(data).items(), shown(old).values(), strict=True):
        if now != before:
            raise DataError(
                f"The earlier fit has the {name} {before}, but these labels have {now}. Read both "
                "with the same kind, label columns, scale and features."
            )


def _same_classes(new: Known, earlier: Known) -> tuple[Known, Known]:
    data, old = new[0], earlier[0]
    if data.classes is None or old.classes is None:
        return new, earlier
    real = old.classes.drop(kinds.OTHER, errors="ignore")
    if old._classes_declared and not data._classes_declared:
        classes = kinds.classes_with(replace(old, classes=real), data.classes, "The new labels")
        new = replace(data, _classes_declared=True), new[1]
    else:
        classes = kinds.classes_with(data, real, "The earlier fit")

    def recoded(known: Known) -> Known:
        labels, gold = known
        position = cells.class_positions(classes, labels.classes)
        if gold is not None:
            gold = np.append(position, np.nan)[np.nan_to_num(gold, nan=-1).astype(int)]
        return kinds.recode(labels, classes), gold

    return recoded(new), recoded(earlier)


def _check_new(data: Annotations, old: Annotations) -> None:
    """Refuse labels that an earlier fit already holds, and mention task ids that are reused."""
    names = pd.Series([cells.id_key(task) for task in old.tasks], dtype=object)
    plain = names.str.replace(f"^(?:{_EARLIER})+", "", regex=True)
    task = cells.positions_in(data.tasks, plain, cells.id_key)
    if (task < 0).all():
        return
    now = pd.DataFrame(np.column_stack([data.task, data.worker, data.label])).drop_duplicates()
    before = pd.DataFrame(np.column_stack([task[old.task], old.worker, old.label]))
    batch = (names.str.len() - plain.str.len()).to_numpy()[old.task]
    shared = task[old.task] >= 0
    for _, rows in before[shared].groupby(batch[shared]):
        if len(rows) >= _SURELY_REPEATED and len(rows.merge(now)) == len(rows):
            again = data.tasks[rows[0].unique().astype(int)]
            raise DataError(
                f"These labels include the earlier fit's own, on tasks such as {listing(again, 3)}"
                ", which would count twice. Pass only the new labels, or leave out the prior."
            )
    notice(
        f"The earlier fit shares {count(len(np.unique(task[task >= 0])), 'task id')} with these "
        "labels. They are taken as different tasks; to add labels to a task, fit them all together."
    )


def _groups(
    data: Annotations, old: Annotations, workers: pd.Index, worker: np.ndarray
) -> pd.Series | None:
    if data.groups is None:
        return None
    groups = np.array([f"earlier worker {i} alone" for i in range(len(workers))], dtype=object)
    if old.groups is not None:
        groups[worker] = old.groups
    groups[: data.n_workers] = data.groups
    return pd.Series(groups, workers, name="group")


def _or_unknown(gold: np.ndarray | None, data: Annotations) -> np.ndarray:
    return np.full((data.n_tasks, *data.label.shape[1:]), np.nan) if gold is None else gold
