"""A platform's export on its way to being a table of labels: its answers, its items, its gold."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations, Kind
from crowdjax.errors import DataError, count, listing, notice
from crowdjax.io import cells, lists, names, notes
from crowdjax.io.layouts.arranging import with_index
from crowdjax.io.layouts.columns import Long, Request
from crowdjax.io.layouts.drawings import with_drawings
from crowdjax.io.layouts.recognising import Items
from crowdjax.io.platforms import answers
from crowdjax.io.platforms.base import Platform, headed, recognise
from crowdjax.io.platforms.questions import KINDS, Control, main_questions
from crowdjax.io.tables import Table


def opened(table: Table, request: Request, kind: Kind | None = None) -> tuple[Table, Request]:
    """If the table is an export: its decoded answers, and the request that knows of them."""
    own = headed(with_index(table, request))
    platform = recognise(own.frame.columns)
    if platform is None or (platform.task is None and request.wide == "workers"):
        return table, request
    notice(f"Read {table.name} as {platform.title}.")
    export = platform.export(_each_once(_without_empty_rows(own), platform, request), request.task)
    export = with_drawings(export, kind, request.labels or ())
    return export.table, replace(request, platform=platform, export=export)


def _without_empty_rows(table: Table) -> Table:
    rows = np.arange(len(table.frame))
    for _, column in table.frame.items():
        if not len(rows := rows[cells.is_blank(column.iloc[rows])]):
            return table
    return table.keep(~np.isin(np.arange(len(table.frame)), rows))


def _each_once(table: Table, platform: Platform, request: Request) -> Table:
    """Exports that were joined may overlap. An answer's last version stands."""
    wanted = platform.answer_id, request.task or platform.task, request.worker or platform.worker
    if not all(name and names.matching(table.frame.columns, name) for name in wanted):
        return table
    keys = pd.DataFrame(
        {at: cells.encode(table.column(name), cells.id_key)[0] for at, name in enumerate(wanted)}
    )
    if edited := names.matching(table.frame.columns, "updated_at"):
        times = [str(cell or "") for cell in answers.filled(table.frame[edited[0]])]
        keys = keys.iloc[np.argsort(times, kind="stable")]
    again = (keys.duplicated(keep="last") & (keys[0] >= 0)).sort_index().to_numpy()
    if again.any():
        rows = count(int(again.sum()), "row")
        notice(f"Left out {rows} with the same {platform.answer_id} as a later one.")
    return table.keep(~again)


def of_items(request: Request, items: Items, asked: bool) -> tuple[Request, Items, Kind | None]:
    """For a question that compares or ranks: the request for it, its items, and their kind.

    Unless that kind was `asked` for, picks between two items stay classes if no item comes up in
    two tasks, as nothing could then be ranked.
    """
    if (export := request.export) is None:
        return request, items, None
    found: list[Hashable] = []
    with notes.muted() as said, suppress(DataError):  # choosing the columns will raise it again
        named = [export.table.column(name).name for name in request.labels or ()]
        found = named or main_questions(export, request.others)
    control, sides = export.control(found), items or export.sides
    paired = control is Control.PAIR and len(sides) == 2
    if len(found) != 1 or not (paired or control is Control.ORDER):
        return request, items, None
    if paired and not (asked or items):
        pairs = export.table.frame[list(sides)].astype(str).drop_duplicates().to_numpy()
        if len(pd.unique(pairs.ravel())) == pairs.size:
            return request, items, None
    for message in said:
        notice(message)
    kind = "comparison" if paired else "ranking"
    return replace(request, labels=found), sides if paired else items, kind


def kind_of(long: Long) -> Kind | None:
    """The kind of label that the export's control gives, if it says."""
    control = Control.CHOICE if long.export is None else long.export.control(long.questions)
    if (kind := KINDS.get(control)) is not None:
        notice(f"The labels are {control.value}, so they were read as {kind}.")
    return kind


def without_ticks(long: Long) -> Long:
    """For a kind that takes no lists: each set of ticks as one class."""
    if long.export is None or long.export.control(long.questions) is not Control.TICKS:
        return long
    joined = {
        name: [" | ".join(own) if isinstance(own, tuple) else own for own in long.table.frame[name]]
        for name in (*long.labels, *long.gold)
    }
    notice("Joined the ticks of each answer into one class, with ' | '.")
    return replace(long, table=answers.with_columns(long.table, joined))


def gold_of(long: Long, data: Annotations, wanted: bool) -> pd.DataFrame | None:
    """The gold that stands beside the labels, by task, if it is `wanted` and can be used."""
    given = [answers.filled(long.table.frame[name]) for name in long.gold]
    if not any(cell is not None for own in given for cell in own):
        return None
    name, columns = long.table.name, data.attributes or ("gold",)
    if not wanted:
        notice(f"Left out the gold in {name}.")
        return None
    if not data.label_kind.by_task or long.table.stacked or len(given) != len(columns):
        notice(f"Left out the gold in {name}, which does not suit this layout. Give it as gold.")
        return None
    task = cells.positions_in(data.tasks, long.table.frame[long.task].tolist(), cells.id_key)
    each = [_agreed(task, own) for own in given]
    if disputed := sorted({at for _, own in each for at in own}):
        notice(
            f"Left out gold that is not the same in every row of {listing(data.tasks[disputed])}."
        )
    known = sorted({at for own, _ in each for at in own})
    if not known:
        return None
    notice(
        f"Took gold for {count(len(known), 'task')} from {name}. A fit keeps to it, and takes "
        "those tasks for typical ones when it calibrates or estimates. To leave it out, set "
        "file_gold to False (--no-file-gold)."
    )
    values = [np.fromiter((own.get(at) for at in known), object) for own, _ in each]
    return pd.DataFrame(dict(zip(columns, values, strict=True)), data.tasks[known], dtype=object)


def _agreed(task: np.ndarray, given: list[Any]) -> tuple[dict[int, Any], list[int]]:
    """Each task's gold, where its rows agree; and the tasks where they do not."""
    found: dict[int, dict[str, Any]] = {}
    for at, cell in zip(task.tolist(), given, strict=True):
        if at >= 0 and cell is not None:
            own = answers.ticks(answers.parsed(cell)) if lists.is_list(cell) else cell
            found.setdefault(at, {})[cells.loose_key(own)] = cell
    agreed = {at: own.popitem()[1] for at, own in found.items() if len(own) == 1}
    return agreed, [at for at in found if at not in agreed]
