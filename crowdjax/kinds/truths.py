"""Known answers, lined up with the tasks: gold that informs a fit, or truth that scores one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, count, listing, quote
from crowdjax.io import cells, keyed, names, notes, numerals
from crowdjax.io.notes import note
from crowdjax.io.tables import Table
from crowdjax.kinds import encoding, recoding


def read_truths(
    source: keyed.Keyed, data: Annotations, what: str
) -> tuple[Annotations, np.ndarray]:
    """A value for each task, NaN where none is known; classes and levels are positions.

    A class that only the answers mention is real though no worker chose it, so the data comes
    back with it added. It also keeps the notices.
    """
    with notes.gathering() as said:
        data, truths = _lined_up(source, data, what)
    if new := [message for message in said if message not in data.notices]:
        data = replace(data, notices=(*data.notices, *new))
    return data, truths


def between_levels(data: Annotations) -> Annotations:
    """The labels as `read_truths` must see them for a truth to lie between two numbered levels."""
    if data.classes is None or recoding.own_numbers(data.classes) is None:
        return data
    return replace(data, classes=None, kind="continuous")


def _lined_up(source: keyed.Keyed, data: Annotations, what: str) -> tuple[Annotations, np.ndarray]:
    table, ids = keyed.open_keyed(source, what, (data._task_column, "task"), data.attributes or 1)
    _check_header(table, ids, data)
    task = cells.positions_in(data.tasks, ids, cells.id_key)
    if (task < 0).all():
        raise DataError(
            f"{table.name} names none of the labelled tasks: it has {listing(ids, 3) or 'no row'}"
            f" and the labels have {listing(data.tasks, 3)}. Index it by task id."
        )
    if (unlabelled := task < 0).any():
        note(f"Left out {count(int(unlabelled.sum()), f'{what} task')} that nobody labelled.")
    table = table.keep(task >= 0)
    if data.classes is not None and encoding.may_be_numbers(data.kind, data.classes):
        table = numerals.respelled(table, table.frame.columns[0], None)
    columns = keyed.value_columns(table, data.attributes)
    if data.kind == "categorical":
        data = _with_classes(data, cells.encode(columns[0], cells.loose_key)[1].tolist(), what)
    if data.classes is None:
        values = np.stack([encoding.finite_numbers(table, column) for column in columns], axis=1)
        if what == "gold":
            _check_scale(table, columns, values, data)
    else:
        found = encoding.read_classes(table, columns[0], data.kind, data.classes, "drop")
        if found.n_outside:
            where = table.locate(columns[0], ~found.usable & ~found.empty)
            raise DataError(f"{where} is not one of the levels {listing(data.classes, 12)}.")
        values = np.where(found.usable, found.values, np.nan)
    truths = np.full((data.n_tasks, *data.label.shape[1:]), np.nan)
    truths[task[task >= 0]] = values.reshape(-1, *data.label.shape[1:])
    if np.isnan(truths).all():
        if what != "gold":
            raise DataError(f"{table.name} has no value for any labelled task. Fill some in.")
        note(f"{table.name} has no value for any labelled task, so the fit has no gold.")
    return data, truths


def _check_header(table: Table, ids: pd.Index, data: Annotations) -> None:
    if ids.name is None or names.role_of(ids.name) or ids.name == data._task_column:
        return
    if cells.positions_in(data.tasks, [ids.name], cells.id_key)[0] >= 0 and ids.name not in ids:
        raise DataError(
            f"{table.name} starts with the task {quote(ids.name)}, where the header should be. Add "
            "a first row such as 'task,truth'."
        )


def _check_scale(
    table: Table, columns: list[pd.Series], gold: np.ndarray, data: Annotations
) -> None:
    if data.scale is None:
        return
    low, high = data.scale.T
    if ((data.label < low) | (data.label > high)).any():
        return  # simulated labels are not clipped to their scale, and nor is their gold
    for column, beyond in zip(columns, ((gold < low) | (gold > high)).T, strict=True):
        if beyond.any():
            where = table.locate(column, beyond)
            raise DataError(f"{where} is outside the scale. Give gold in the labels' units.")


def _with_classes(data: Annotations, found: list[object], what: str) -> Annotations:
    assert data.classes is not None
    found = [value for value in found if not cells.means_no_number(value)]
    if not (new := recoding.unknown_classes(data.classes, found)):
        return data
    if len(new) == len(found) and len(data.classes) > 1 and len(new) > 1:
        ratings = data.guessed and cells.class_numbers([*data.classes, *new]) is not None
        raise DataError(
            f"The {what} has the classes {listing(new)} but the labels have "
            f"{listing(data.classes)}. Spell them the same way."
            + " If they are ratings, set kind (--kind) to ordinal or continuous."
            * ratings
        )
    classes = recoding.classes_with(data, new, f"The {what}")
    note(f"The {what} has classes that no worker chose: {listing(new)}.")
    return recoding.recode(data, classes)
