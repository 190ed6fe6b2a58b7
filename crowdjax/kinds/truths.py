"""Known answers, lined up with the tasks: gold that informs a fit, or truth that scores one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax import pooling
from crowdjax.core.annotations import Annotations
from crowdjax.core.protocols.kind import Cells
from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, keyed, names, notes
from crowdjax.kinds import history
from crowdjax.kinds.history import Known

_WITHOUT = "To leave out an export's gold, read it with file_gold=False (--no-file-gold)."
ALL_GOLD = f"There is nothing to score: every task with a truth was given as gold. {_WITHOUT}"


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


def with_file_gold(data: Annotations, gold: keyed.Keyed | None) -> Known:
    """As `read_truths`, for the gold that came with the labels and `gold`, which overrules it.

    The data comes back without its own, so that a fit that leaves gold out does not find it there.
    """
    known = None
    if (own := data.gold) is not None:
        data = replace(data, gold=None)
        if data.label.ndim == 1:  # ticks that a model took as classes
            own = own.map(lambda cell: "|".join(cell) if isinstance(cell, tuple) else cell)
        try:
            data, known = read_truths(own, data, "gold")
        except DataError as error:
            raise DataError(f"{error} That gold is the export's own. {_WITHOUT}") from None
    return with_more_gold((data, known), gold)


def unheld(gold: pd.DataFrame | None, held: pd.Index) -> pd.DataFrame | None:
    """An export's gold, but for the tasks whose gold is `held` already."""
    if gold is None or not (new := cells.positions_in(held, gold.index, cells.id_key) < 0).any():
        return None
    return gold[new]


def with_more_gold(old: Known, gold: keyed.Keyed | None) -> Known:
    """New gold joins the old, and overrules it. It may name a class that no worker chose."""
    if gold is None:
        return old
    wider, given = read_truths(gold, old[0], "gold")
    known = old[1]
    if known is not None and wider.classes is not None:
        known = history.recoded(old, wider.classes)[1]
    return history.overruled(known, (wider, given))


def _lined_up(source: keyed.Keyed, data: Annotations, what: str) -> tuple[Annotations, np.ndarray]:
    table, ids = keyed.open_keyed(source, what, (data.task_column, "task"), data.attributes or 1)
    own = ids.name is None or names.role_of(ids.name) or ids.name == data.task_column
    if not (own or ids.name in ids or cells.positions_in(data.tasks, [ids.name], cells.id_key) < 0):
        raise DataError(
            f"{table.name} starts with the task {quote(ids.name)}, where the header should be. Add "
            "a first row such as 'task,truth'."
        )
    task = cells.positions_in(data.tasks, ids, cells.id_key)
    in_part = pooling.several()  # the rest may be other processes' tasks
    if (task < 0).all() and in_part:
        return data, np.full((data.n_tasks, *data.label.shape[1:]), np.nan)
    if (task < 0).all():
        raise DataError(
            f"{table.name} names none of the labelled tasks: it has {listing(ids, 3) or 'no row'}"
            f" and the labels have {listing(data.tasks, 3)}. Index it by task id."
        )
    if (unlabelled := task < 0).any() and not in_part:
        notice(f"Left out {count(int(unlabelled.sum()), f'{what} task')} that nobody labelled.")
    given = Cells(table.keep(task >= 0), list(table.frame.columns))
    data, values = data.label_kind.encode_truths(given, data, what)
    truths = np.full((data.n_tasks, *values.shape[1:]), np.nan)
    truths[task[task >= 0]] = values
    if np.isnan(truths).all() and not in_part:
        if what != "gold":
            raise DataError(f"{table.name} has no value for any labelled task. Fill some in.")
        notice(f"{table.name} has no value for any labelled task, so the fit has no gold.")
    return data, truths
