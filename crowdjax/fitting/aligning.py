"""Several processes' labels, brought to one list of workers, classes and categories.

Every process learns what all the others have before it checks anything, so all refuse together.
"""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax import pooling
from crowdjax.core.annotations import Annotations
from crowdjax.core.problem import Problem
from crowdjax.errors import DataError, listing, notice
from crowdjax.io import cells
from crowdjax.kinds import history, recoding
from crowdjax.kinds.history import Known

_TASKS_COMPARED = 10_000  # by each process: a sample, so that the message stays small


def align(data: Annotations, prior: Problem | None, same_tasks: bool | None) -> Annotations:
    """This process's labels, with the workers of all in the order in which they appear."""
    if not pooling.several():
        return data
    _check_alike(data, prior)
    tasks = data.tasks.map(cells.id_key)
    if prior is not None and not history.is_shared(prior.data):
        lists = pooling.plain([_plain(prior.data.workers), prior.data.n_classes])
        if any(own != lists[0] for own in lists):
            raise DataError(
                "The processes have unrelated priors. Give each the same fit, or its own part of "
                "one fit over several processes."
            )
        if same_tasks is not False:
            tasks = tasks.union(prior.own.tasks.map(cells.id_key))
    _check_split(tasks)
    data = _with_all_workers(data)
    return _with_all_classes((replace(data, covariates=_with_all_categories(data)), None))[0]


def align_gold(known: Known) -> Known:
    """Gold may add classes, and may name no task of this process."""
    if not pooling.several() or not pooling.anywhere(known[1] is not None):
        return known
    data, gold = _with_all_classes(known)
    gold = np.full((data.n_tasks, *data.label.shape[1:]), np.nan) if gold is None else gold
    if not pooling.anywhere(~np.isnan(gold)):
        notice("The gold has no value for any labelled task, so the fit has no gold.")
    return data, gold


def _check_alike(data: Annotations, prior: Problem | None) -> None:
    if data.extra or data.answers is not None or not data.label_kind.by_task:
        raise DataError(f"A fit over several processes cannot use {data.kind} labels.")
    tables = {name: getattr(data, name) for name in ("features", "worker_features", "covariates")}
    own = {
        "kind": data.kind,
        "scale": None if data.scale is None else data.scale.tolist(),
        "attributes": data.attributes,
        "times": data.time is None,
        "groups": data.groups is None,
        "prior": prior is None,
        **{
            name: None if table is None else [[str(n), t.name] for n, t in table.dtypes.items()]
            for name, table in tables.items()
        },
    }
    parts = pooling.plain(own)
    if pooling.anywhere(data.guessed):
        raise DataError("Every process must read its labels with the same declared kind (--kind).")
    if unlike := [name for name in own if any(part[name] != parts[0][name] for part in parts)]:
        raise DataError(f"The processes differ in their {listing(unlike)}. Give all the same.")


def _check_split(tasks: pd.Index) -> None:
    """The same hash picks the tasks to compare in every part, so a careless split shows."""
    own = sorted(tasks, key=lambda task: zlib.crc32(task.encode()))[:_TASKS_COMPARED]
    found, counts = np.unique([t for part in pooling.plain(own) for t in part], return_counts=True)
    if (counts > 1).any():
        raise DataError(
            f"Several processes have labels of the tasks {listing(found[counts > 1], 3)}. Split "
            "the data by task, so that a task's labels stay together."
        )


def _plain(values: pd.Index) -> list[object]:
    return [cells.for_json(value) for value in values.tolist()]


def _union(own: pd.Index, key: cells.Key) -> tuple[pd.Index, np.ndarray]:
    """The distinct values of all processes; and where each first stands among their joined rows."""
    every, first = (
        [value for part in pooling.plain(_plain(own)) for value in part],
        dict[Any, int](),
    )
    for at, value in enumerate(every):
        first.setdefault(key(value), at)
    return cells.as_index(every[at] for at in first.values()), np.array([*first.values()], int)


def _with_all_workers(data: Annotations) -> Annotations:
    workers, first = _union(data.workers, cells.id_key)
    workers, described = workers.rename("worker"), dict[str, Any]()
    if data.groups is not None:
        groups = [group for part in pooling.plain(data.groups.tolist()) for group in part]
        described["groups"] = pd.Series([groups[at] for at in first], workers, name="group")
    if (table := data.worker_features) is not None:
        rows = pooling.joined(table.to_numpy())[first]
        described["worker_features"] = pd.DataFrame(rows, workers, table.columns)
    position = cells.positions_in(workers, data.workers, cells.id_key).astype(np.int32)
    return replace(data, worker=position[data.worker], workers=workers, **described)


def _with_all_classes(known: Known) -> Known:
    if (own := known[0].classes) is None:
        return known
    classes = recoding.classes_with(known[0], _union(own, cells.class_key)[0], "A part")
    return history.recoded(known, classes)


def _with_all_categories(data: Annotations) -> pd.DataFrame | None:
    if data.covariates is None:
        return None
    table = data.covariates.copy()
    for name, column in table.select_dtypes("category").items():
        names = _union(column.cat.categories, cells.loose_key)[0]
        own = list(column.cat.categories)
        if not pooling.anywhere(own != sorted(own, key=cells.loose_key)):  # no order was declared
            names = cells.as_index(sorted(names, key=cells.loose_key))
        position = cells.positions_in(names, column.cat.categories, cells.loose_key)
        table[name] = pd.Categorical.from_codes(position[column.cat.codes], names)
    return table
