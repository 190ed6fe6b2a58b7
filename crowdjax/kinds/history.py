"""An earlier fit as the prior: its labels join the new ones.

That is exact for every model and method, and the evidence is never forgotten or counted twice as
fits are chained. The price is that each fit sweeps all the labels so far.

A task id in both batches may be one task with more labels, or a row number used again. Unless the
user says which, the labels do: one task's agree across the batches, and two tasks' do not.
"""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax import pooling
from crowdjax.core.annotations import ITEMS, Annotations
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.kind import padded
from crowdjax.core.standing import SURE
from crowdjax.errors import DataError, count, listing, notice
from crowdjax.io import cells
from crowdjax.kinds import recoding
from crowdjax.kinds.structured.base import with_answers

Known = tuple[Annotations, np.ndarray | None]
"""Labels and their gold."""

Ids = tuple[np.ndarray, pd.Index]
"""Where the tasks or workers of a second batch stand among those of both; and the ids of both."""

_ONE_TIMED = "Only one of the two batches has times, so no worker is judged for drift."
_EARLIER = "earlier/"  # a task gains one of these for each fit that it is handed on to
_SURELY_REPEATED = 20  # fewer labels than this could be the same by chance


def pool(new: Known, earlier: Known, same_tasks: bool | None = None) -> tuple[Known, list[str]]:
    """The new tasks, workers and labels first, and then the earlier ones; and notes."""
    _check_alike(new[0], earlier[0])
    (data, gold), (old, old_gold) = _same_classes(new, earlier)
    worker, workers = _united(data.workers, old.workers)
    notes = ["No worker of the earlier fit has returned, so it informs only what all share."]
    notes = notes if (worker >= data.n_workers).all() else []
    task, told = _match_tasks(data, replace(old, worker=worker[old.worker]), same_tasks)
    if pooling.several():
        (old, old_gold), task = _own_share((old, old_gold), task)
    apart = task < 0
    task[apart] = data.n_tasks + np.arange(apart.sum())
    tasks = cells.as_index([*data.tasks, *(_EARLIER + cells.id_key(t) for t in old.tasks[apart])])
    if (data.time is None) != (old.time is None):
        notes.append(_ONE_TIMED)
    pooled = _merged(data, old, (task, tasks.rename("task")), (worker, workers))
    pooled = replace(pooled, covariates=_covariates(data.covariates, old.covariates, lead=1))
    known = None if old_gold is None else _placed(old_gold, task, pooled.n_tasks)
    if gold is not None:
        _, known = overruled(known, (pooled, _placed(gold, np.arange(data.n_tasks), len(tasks))))
    return (pooled, known), notes + told


def _own_share(earlier: Known, task: np.ndarray) -> tuple[Known, np.ndarray]:
    """Where every process was given the same earlier fit, its tasks are dealt among them.

    Each goes to the process that has its new labels, and the rest are dealt in runs.
    """
    old, gold = earlier
    if not is_shared(old):
        return earlier, task
    apart, kept = np.flatnonzero(pooling.total(1 * (task >= 0)) == 0), task >= 0
    kept[np.array_split(apart, len(pooling.each(0)))[pooling.rank()]] = True
    old, features = old.take(kept[old.task]), None if old.features is None else old.features[kept]
    position = (np.cumsum(kept) - 1).astype(old.task.dtype)
    old = replace(old, task=position[old.task], tasks=old.tasks[kept], features=features)
    return (old, None if gold is None else gold[kept]), task[kept]


def is_shared(data: Annotations) -> bool:
    """Whether every process has these same tasks and labels."""
    ids = np.frombuffer("\n".join(data.tasks.map(cells.id_key)).encode(), np.uint8)
    digests = [zlib.crc32(own.tobytes()) for own in (ids, data.task, data.worker, data.label)]
    return bool((pooling.each(digests) == digests).all())


def extended(earlier: Known, more: Annotations) -> Known:
    """The labels as if both batches had been read from one file. An id always means one task."""
    old = earlier[0]
    for name, role in (("features", "tasks"), ("worker_features", "workers")):
        if getattr(more, name) is None and (table := getattr(old, name)) is not None:
            at = cells.positions_in(getattr(old, role), ids := getattr(more, role), cells.id_key)
            if (at < 0).any():
                raise DataError(
                    f"The new {role} {listing(ids[at < 0], 3)} have no {name}. Read the new labels "
                    f"with cj.read(..., {name}=...), and pass that."
                )
            more = replace(more, **{name: table.iloc[at].set_axis(ids)})
    _check_alike(more, old)
    (more, _), (old, gold) = _same_classes((more, None), earlier)
    tasks, workers = _united(old.tasks, more.tasks), _united(old.workers, more.workers)
    data = _merged(old, more, tasks, workers)
    before, new = map(data.take, np.split(np.arange(data.n_labels), [old.n_labels]))
    _check_new(new, before, np.arange(data.n_tasks), np.zeros(old.n_labels))
    if (more.time is None) != (old.time is None):
        notice(_ONE_TIMED)
    data = replace(data, covariates=_covariates(old.covariates, more.covariates, lead=0))
    data = replace(
        data, n_empty=old.n_empty + more.n_empty, n_outside=old.n_outside + more.n_outside
    )
    return data, None if gold is None else _placed(gold, np.arange(old.n_tasks), data.n_tasks)


def overruled(gold: np.ndarray | None, new: Known) -> Known:
    """Gold for the same tasks. A new value replaces an old one: a task's, or one attribute's."""
    if gold is None or new[1] is None:
        return new[0], gold if new[1] is None else new[1]
    (data, _), (truths, given) = new, padded([gold, new[1]])
    where = Problem(data, data.kind, None, new[1], 0, 0, 0).is_gold
    truths[where] = given[where]
    return data, truths


def _united(first: pd.Index, second: pd.Index) -> Ids:
    at = cells.positions_in(first, second, cells.id_key).astype(np.int32)
    new = at < 0
    at[new] = len(first) + np.arange(new.sum())
    return at, cells.as_index([*first, *second[new]]).rename(first.name)


def _placed(gold: np.ndarray, at: np.ndarray, n_tasks: int) -> np.ndarray:
    truths = np.full((n_tasks, *gold.shape[1:]), np.nan)
    truths[at] = gold
    return truths


def _merged(first: Annotations, second: Annotations, tasks: Ids, workers: Ids) -> Annotations:
    """The labels of both, without their covariates."""
    (task, _), (worker, _), described = tasks, workers, {}
    for name, (at, ids) in (("features", tasks), ("worker_features", workers)):
        if (table := getattr(first, name)) is not None:
            described[name] = pd.concat([table, getattr(second, name)[at >= len(table)]]).set_axis(
                ids
            )
    moved = {k: np.append(task, -1)[v] if k == ITEMS else v for k, v in second.extra.items()}
    times = [time for time in (first.time, second.time) if time is not None]
    return replace(
        first,
        task=np.concatenate([first.task, task[second.task]]),
        worker=np.concatenate([first.worker, worker[second.worker]]),
        label=_joined(first.label, second.label),
        extra={name: _joined(first.extra[name], values) for name, values in moved.items()},
        tasks=tasks[1],
        workers=workers[1],
        time=np.concatenate(times) if times[1:] else None,
        groups=_groups(first, second, workers[1], worker),
        covariates=None,
        **described,
    )


def _joined(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Rows of both. If their lengths vary, floats are padded with NaN and positions with -1."""
    if new.shape[1:] == old.shape[1:]:
        return np.concatenate([new, old])
    both = padded([*new, *old])
    return both if new.dtype.kind == "f" else np.nan_to_num(both, nan=-1).astype(new.dtype)


def _covariates(*tables: pd.DataFrame | None, lead: int) -> pd.DataFrame | None:
    """Rows of both. The categories of the one at `lead` keep their indices, and new ones follow."""
    if len(given := [table for table in tables if table is not None]) < 2:
        return None
    both = pd.concat(given, ignore_index=True)
    for name in both:
        columns = given[lead][name], given[1 - lead][name]
        known = [column.cat.categories for column in columns if column.dtype == "category"]
        if len(known) == 1:
            raise DataError(f"The covariate {name!r} is numbers in one batch and words in another.")
        if known:
            first, second = known
            names = first.append(second[cells.positions_in(first, second, cells.loose_key) < 0])
            own = (table[name].cat for table in given)
            codes = [cells.positions_in(names, c.categories, cells.loose_key)[c.codes] for c in own]
            both[name] = pd.Categorical.from_codes(np.concatenate(codes), names)
    return both


def _check_alike(data: Annotations, old: Annotations) -> None:
    def shown(labels: Annotations) -> tuple[object, ...]:
        scale = None if labels.scale is None else labels.scale.tolist()
        tables = labels.features, labels.worker_features, labels.covariates
        columns = (None if table is None else sorted(table.columns) for table in tables)
        return labels.kind, labels.attributes, scale, *columns

    names = "kind", "attributes", "scale", "features", "worker features", "covariates"
    for name, now, before in zip(names, shown(data), shown(old), strict=True):
        if now != before:
            raise DataError(
                f"The earlier fit has the {name} {before}, but these labels have {now}. Read both "
                "with the same kind, label columns, scale, features and covariates."
            )


def _same_classes(new: Known, earlier: Known) -> tuple[Known, Known]:
    data, old = new[0], earlier[0]
    if data.answers is not None:
        return _same_answers(new, earlier)
    if data.classes is None or old.classes is None:
        return new, earlier
    real = old.classes.drop(recoding.OTHER, errors="ignore")
    if old.classes_declared and not data.classes_declared:
        classes = recoding.classes_with(replace(old, classes=real), data.classes, "The new labels")
        new = replace(data, classes_declared=True), new[1]
    else:
        classes = recoding.classes_with(data, real, "The earlier fit")
    return recoded(new, classes), recoded(earlier, classes)


def _same_answers(new: Known, earlier: Known) -> tuple[Known, Known]:
    """Lengths only check spans as they are read, so the labels of both go without."""
    (data, gold), (old, old_gold) = new, earlier
    old, position = with_answers(replace(old, extra={}), data.answers)
    data = replace(data, label=position[data.label], answers=old.answers, extra={})
    if gold is not None:
        gold = np.append(position, np.nan)[np.nan_to_num(gold, nan=-1).astype(int)]
    return (data, gold), (old, old_gold)


def recoded(known: Known, classes: pd.Index) -> Known:
    """The labels and their gold, as positions in a wider list of classes."""
    labels, gold = known
    position = cells.class_positions(classes, labels.classes)
    if gold is not None and labels.label.ndim > 1:
        gold = recoding.widened(gold, position, classes)
    elif gold is not None:
        below, above = (
            np.append(position, np.nan)[np.nan_to_num(side(gold), nan=-1).astype(int)]
            for side in (np.floor, np.ceil)
        )
        gold = below + (above - below) * (gold % 1)  # it may lie between two levels
    return recoding.recode(labels, classes), gold


def _match_tasks(
    data: Annotations, old: Annotations, same_tasks: bool | None
) -> tuple[np.ndarray, list[str]]:
    """For each earlier task, the new one that it is, or -1; and a note if any ids are shared."""
    names = pd.Series([cells.id_key(task) for task in old.tasks], dtype=object)
    plain = names.str.replace(f"^(?:{_EARLIER})+", "", regex=True)
    task = cells.positions_in(data.tasks, plain, cells.id_key).astype(np.int32)
    if not pooling.anywhere(task >= 0):
        return task, []
    _check_new(data, old, task, (names.str.len() - plain.str.len()).to_numpy()[old.task])
    task[plain.duplicated().to_numpy()] = -1  # an id used for several tasks means the latest
    n_shared = int(pooling.total((task >= 0).sum()))
    shared = f"The earlier fit shares {count(n_shared, 'task id')} with these labels"
    if same_tasks is None and _likeness(data, old, task) > SURE:
        return task, [
            f"{shared}, and their labels agree, so each is one task with the labels of both. "
            "If the ids were only used again, pass same_tasks=False (--other-tasks)."
        ]
    if same_tasks or (same_tasks is None and ITEMS in data.extra):  # items are known by name
        return task, [f"{shared}, and each is one task with the labels of both."]
    remedy = " To add the labels to those tasks, pass same_tasks=True (--same-tasks)."
    return np.full_like(task, -1), [
        f"{shared}. They are taken as different tasks, so the earlier labels inform only the "
        f"workers.{remedy * (same_tasks is None)}"
    ]


def _likeness(data: Annotations, old: Annotations, task: np.ndarray) -> float:
    """How far the batches agree on their shared ids, in standard errors above a random pairing."""
    earlier = np.flatnonzero(task >= 0)
    a, b = (data.label_kind.profiles(*pair) for pair in ((data, task[earlier]), (old, earlier)))
    if a is None or b is None:
        return 0.0
    a, b, total = a - pooling.mean(a), b - pooling.mean(b), pooling.total
    variance = (total(a.T @ a) * total(b.T @ b)).sum()
    variance /= max(total(len(a)) - 1, 1)  # exact, over all pairings
    return float(total((a * b).sum()) / np.sqrt(variance)) if variance > 1e-12 else 0.0


def _check_new(data: Annotations, old: Annotations, task: np.ndarray, batch: np.ndarray) -> None:
    """Refuse labels that an earlier fit already holds. `batch` numbers the fit of each."""
    labels = _joined(data.label, old.label).reshape(data.n_labels + old.n_labels, -1)
    ids = np.r_[data.task, task[old.task]], np.r_[data.worker, old.worker]
    items = []
    if ITEMS in data.extra:
        items = [_joined(data.extra[ITEMS], np.append(task, -1)[old.extra[ITEMS]])]
    both = pd.DataFrame(np.column_stack([*ids, labels, *items]))
    new, before = both[: data.n_labels], both[data.n_labels :]
    now = new.drop_duplicates()
    shared = task[old.task] >= 0
    for _, rows in before[shared].groupby(batch[shared]):
        held = len(rows) >= _SURELY_REPEATED and len(rows.merge(now)) == len(rows)
        if held and items:  # among few items every label recurs, so they must be in order too
            ends = new[: len(rows)], new[-len(rows) :]
            held = any(np.array_equal(end, rows, equal_nan=True) for end in ends)
        if held:
            again = data.tasks[rows[0].unique().astype(int)]
            raise DataError(
                f"These labels include the earlier fit's own, on {data.noun}s such as "
                f"{listing(again, 3)}, which would count twice. Pass only the new labels."
            )


def _groups(data: Annotations, old: Annotations, ids: pd.Index, at: np.ndarray) -> pd.Series | None:
    """The group of each worker of both fits. `at` is where the earlier workers stand in `ids`."""
    if data.groups is None and old.groups is None:
        return None
    groups = np.array([f"worker {i} alone" for i in range(len(ids))], dtype=object)
    if old.groups is not None:
        groups[at] = old.groups
    if data.groups is not None:
        groups[: data.n_workers] = data.groups
    return pd.Series(groups, ids, name="group")
