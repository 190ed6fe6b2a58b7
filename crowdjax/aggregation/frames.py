"""A DataFrame in crowd-kit's layout, encoded as it is; and what is given beside it, by id."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, listing
from crowdjax.io import cells
from crowdjax.io.reading import read
from crowdjax.io.tables import Table
from crowdjax.kinds.recoding import classes_of
from crowdjax.kinds.truths import read_truths

_COLUMNS = ["task", "worker", "label"]


def columns_of(data: pd.DataFrame, names: Sequence[str], label: str = "label") -> pd.DataFrame:
    """Those columns, in the rows that have a `label`. Each such row needs every other cell."""
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"Give a DataFrame with the columns {listing(names)}.")
    if data.empty:
        return data.iloc[:0].reindex(columns=names)
    table = Table(data, "the DataFrame")
    frame = pd.DataFrame({name: table.column(name, "Rename one to that.") for name in names})
    frame = frame[frame[label].notna()]
    for name in names:
        if (empty := frame[name].isna().to_numpy()).any():
            raise DataError(f"{table.locate(frame[name], empty)} is empty. Fill it in.")
    return frame


def by_task(frame: pd.DataFrame) -> tuple[pd.Index, list[np.ndarray]]:
    """The tasks in order of first appearance, and the positions of each one's rows."""
    codes, tasks = cells.factorize(frame["task"])
    rows = np.split(np.argsort(codes, stable=True), np.cumsum(np.bincount(codes))[:-1])
    return tasks.rename("task"), rows[: len(tasks)]


def in_order(column: pd.Series) -> cells.Factors:
    """Each cell's position among the distinct ones, which are sorted if they can be."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(np.int32), column.cat.categories
    codes, found = cells.factorize(column)
    order = np.argsort([repr(value) for value in found])
    with suppress(TypeError):
        order = found.argsort()
    return np.argsort(order).astype(np.int32)[codes], found[order]


def as_it_is(data: Any) -> Annotations:
    """The labels of a frame with crowd-kit's three columns. `read` takes any other source."""
    if not isinstance(data, pd.DataFrame) or not (data.empty or {*_COLUMNS} <= {*data.columns}):
        return read(data, kind="categorical", file_gold=False)
    frame = columns_of(data, _COLUMNS)
    (task, tasks), (worker, workers) = (cells.factorize(frame[name]) for name in _COLUMNS[:2])
    label, classes = in_order(frame["label"])
    ids = tasks.rename("task"), workers.rename("worker")
    return Annotations(task, worker, label, *ids, kind="categorical", classes=classes)


def positions(known: pd.Index, values: Sequence[Any], key: cells.Key = cells.id_key) -> np.ndarray:
    """Where each value stands in `known`, or -1. Only if none is there are spellings compared."""
    lookup = {value: position for position, value in enumerate(known.tolist())}
    exact = np.array([lookup.get(value, -1) for value in values], dtype=np.int64)
    return exact if (exact >= 0).any() else cells.positions_in(known, values, key)


def by_worker(skills: Any, data: Annotations) -> np.ndarray:
    """A Series or dict of numbers by worker, in the order of the workers; NaN for the others."""
    given = pd.Series(skills, dtype=float).dropna()
    at = positions(given.index, data.workers.tolist())
    if data.n_workers and (at < 0).all():
        raise DataError("skills names none of the workers. Index it by worker id.")
    if np.isinf(given).any():
        raise DataError(f"The skills of {listing(given.index[np.isinf(given)])} are not finite.")
    return np.append(given.to_numpy(), np.nan)[at]


def with_gold(data: Annotations, true_labels: Any) -> tuple[Annotations, np.ndarray | None]:
    """The labels, with any classes that only the gold has; and each task's gold class or NaN."""
    if true_labels is None or not data.n_labels:
        return data, None
    if not isinstance(true_labels, pd.Series | Mapping):
        return read_truths(true_labels, data, "gold")
    if (given := pd.Series(true_labels, dtype=object).dropna()).empty:
        return data, None
    task, classes = positions(data.tasks, given.index.tolist()), classes_of(data)
    if (task < 0).all():
        raise DataError("true_labels names none of the labelled tasks. Index it by task id.")
    values = given[task >= 0].tolist()
    truth = positions(classes, values, cells.class_key)
    if new := list(dict.fromkeys(v for v, at in zip(values, truth, strict=True) if at < 0)):
        moved, classes = in_order(pd.Series(cells.as_index([*classes, *new])))
        data = replace(data, label=moved[data.label], classes=classes)
        truth = np.where(truth < 0, positions(classes, values), moved[truth])
    gold = np.full(data.n_tasks, np.nan)
    gold[task[task >= 0]] = truth
    return data, gold
