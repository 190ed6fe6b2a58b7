"""Work out which columns hold the tasks, workers and labels. With two to choose from, ask."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, names
from crowdjax.io.layouts import wide
from crowdjax.io.layouts.wide import Wide
from crowdjax.io.platforms.base import Platform, recognise
from crowdjax.io.tables import Table

_ROLES = ("task", "worker", "label")
_Chosen = dict[str, list[Hashable]]  # the columns of each role
_WIDE_REMEDY = " If it has a column for each worker or task, set wide (--wide) to workers or tasks."


@dataclass(frozen=True)
class Request:
    """What the user said of the columns. `others` are wanted as times, groups or features.

    `arrange` adds the `platform` whose export the table is, which says the rest.
    """

    task: Hashable = None
    worker: Hashable = None
    labels: Sequence[Hashable] | None = None
    wide: Wide | None = None
    others: Sequence[Hashable] = ()
    platform: Platform | None = None

    def given(self, role: str) -> list[Hashable]:
        """The columns that the user named for a role."""
        if role == "label":
            return list(self.labels or ())
        return [] if (name := getattr(self, role)) is None else [name]

    @property
    def names(self) -> list[Hashable]:
        """Every column that the user named."""
        return [*(name for role in _ROLES for name in self.given(role)), *self.others]

    def needed(self, header: list[str]) -> list[str] | None:
        """The columns that could matter, where their names are enough to tell."""
        found = [names.matching(header, name) for name in self.names]
        free = [name for name in header if not any(name in given for given in found)]
        found += [names.candidates(free, role) for role in _ROLES if not self.given(role)]
        if self.wide or recognise(header) or not all(found):
            return None
        return [name for name in header if any(name in columns for columns in found)]


@dataclass(frozen=True)
class Long:
    """A table with a row for each label, and its columns. `dates` is the format of its times."""

    table: Table
    task: Hashable
    worker: Hashable
    labels: list[Hashable]
    dates: str | None = None


def arrange(table: Table, request: Request) -> Long:
    """Find the labels in a table of any layout."""
    table = _with_index(table, request)
    if platform := recognise(table.frame.columns):
        notice(f"Read {table.name} as {platform.title}.")
        table, request = platform.prepare(table), replace(request, platform=platform)
    layout = request.wide or _evident_wide(table, request)
    long = _from_wide(table, request, layout) if layout else _from_long(table, request)
    return replace(long, dates=platform.dates if platform else None)


def _with_index(table: Table, request: Request) -> Table:
    """Levels of a DataFrame's index that are named like ids count as columns."""
    frame = table.frame
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError(
            f"{table.name} has several levels of column names. Select one attribute, or stack it."
        )
    if _is_own_layout(table, request):
        return table
    for level in frame.index.names:
        is_id = level is not None and (names.role_of(level) in _ROLES or level in request.names)
        if is_id and level not in frame.columns:
            table = table.having(level, frame.index.get_level_values(level))
    return table


def _is_own_layout(table: Table, request: Request) -> bool:
    """Whether each column is named by the user, or is called exactly task, worker or label."""
    columns = list(table.frame.columns)
    return all(name in columns for role in _ROLES for name in request.given(role) or [role])


def _from_long(table: Table, request: Request) -> Long:
    chosen: _Chosen = {}
    own, platform = _is_own_layout(table, request), request.platform
    for role in _ROLES:
        asked = request.given(role) or ([role] if own else [])
        chosen[role] = [table.column(name, _remedy(role)).name for name in asked]
    for role in (role for role in _ROLES if not chosen[role]):
        found = _candidates(table, request, role, chosen)
        if len(found) > 1 and not (role == "label" and platform and platform.has_attributes):
            raise _which(table, role, found)
        remedy = _remedy(role) + _WIDE_REMEDY * (role != "label")
        chosen[role] = [table.column(name, remedy).name for name in found or [role]]
    if len(set(_all(chosen))) < len(_all(chosen)) or request.labels == []:
        got = listing(_all(chosen))
        raise DataError(f"task, worker and label each need a column of their own; got {got}.")
    if table.frame.empty:
        raise DataError(f"{table.name} has column names but no labels.")
    _tell(table, request, chosen)
    return Long(table, chosen["task"][0], chosen["worker"][0], chosen["label"])


def _remedy(role: str) -> str:
    return f"Name the {role} column with {role}= (--{role})."


def _all(chosen: _Chosen) -> list[Hashable]:
    return [name for columns in chosen.values() for name in columns]


def _candidates(table: Table, request: Request, role: str, chosen: _Chosen) -> list[Hashable]:
    """The columns that could have a role: by the platform, by name, or as the one that is left."""
    taken, platform = [*request.others, *_all(chosen)], request.platform
    free = list(dict.fromkeys(name for name in table.frame.columns if name not in taken))
    if role != "label":
        own = platform and getattr(platform, role)
        return (own and names.matching(free, own)) or names.candidates(free, role)
    answers = platform.answers(table, chosen["task"][0]) if platform else []
    left = [name for name in wide.label_columns(table, None, taken) if not names.role_of(name)]
    found = [name for name in answers if name in free] or names.candidates(free, role)
    return found or (left if len(left) == 1 else [])


def _which(table: Table, role: str, found: Sequence[Hashable]) -> DataError:
    several = " Several numeric ones can be read together, as attributes." * (role == "label")
    return DataError(
        f"{table.name} has {len(found)} columns that could be the {role}: {listing(found, 20)}. "
        f"Name one with {role}= (--{role}).{several}"
    )


def _tell(table: Table, request: Request, chosen: _Chosen) -> None:
    free = [name for name in table.frame.columns if name not in [*_all(chosen), *request.others]]
    told = []
    for role in (role for role in _ROLES if not request.given(role)):
        rivals = names.candidates([role, *free], role)[1:] if chosen[role] == [role] else []
        if rivals or chosen[role] != [role]:
            passed_over = f" (not {listing(rivals)})" if rivals else ""
            told.append(f"{listing(chosen[role])}{passed_over} as the {role}")
    if "" in list(table.frame.columns[1:]):
        notice(f"Left out cells of {table.name} that stand under no column name.")
    if told:
        notice(f"Took the column {', '.join(told)}.")


def _evident_wide(table: Table, request: Request) -> Wide | None:
    """The table is wide if it has ids of one kind, each once, and then columns that are alike."""
    if _is_own_layout(table, request):
        return None
    if request.platform is not None:
        return "tasks" if request.platform.task is None and request.task is None else None
    columns = list(table.frame.columns)
    found = {role: request.given(role) or names.candidates(columns, role) for role in _ROLES}
    headed = names.role_of(table.frame.columns.name) or _numbered_role(columns[1:])
    if found["label"] or (found["task"] and found["worker"]) or table.frame.empty:
        return None
    if headed in ("task", "worker") and (found[headed] == [] or _is_bare_id(found[headed])):
        return "tasks" if headed == "task" else "workers"
    ids = found["task"] or found["worker"]
    if len(ids) != 1 or _is_bare_id(ids) or not names.matching(columns, ids[0]):
        return None
    key = table.column(ids[0])
    labels = wide.label_columns(table, None, [key.name, *request.others])
    codes = cells.encode(key, cells.id_key)[0]
    repeats = np.bincount(codes[codes >= 0], minlength=1).max() > 1
    if len(labels) < 2 or repeats or wide.odd_column(table, labels) is not None:
        return None
    return "workers" if found["task"] else "tasks"


def _is_bare_id(found: Sequence[Hashable]) -> bool:
    return [names.plain(name) for name in found] == ["id"]


def _numbered_role(columns: Sequence[Hashable]) -> str | None:
    """The role that a header such as rater1, rater2... gives its columns."""
    stems = [re.fullmatch(r"(\D+?)(?:\d+|[\W_][a-zA-Z])", str(name)) for name in columns]
    roles = {stem and names.role_of(stem[1]) for stem in stems}
    return roles.pop() if len(roles) == 1 and len(columns) > 1 else None


def _from_wide(table: Table, request: Request, layout: Wide) -> Long:
    role, platform = "task" if layout == "workers" else "worker", request.platform
    if layout == "workers" and request.worker is not None:
        raise DataError("With wide='workers' the header names the workers, so leave out worker.")
    others = [table.column(name, "Check the spelling.").name for name in request.others]
    batch = None
    if layout == "tasks" and (named := request.task or (platform and platform.task)):
        batch = table.column(named, "Name the column of batches with task= (--task).").name
    table, ids = _row_ids(table, request, role)
    table = wide.without_summary(table, ids)
    carried = [ids, *others, *([] if batch is None else [batch])]
    columns = wide.label_columns(table, request.labels, carried)
    if request.labels is None and platform is not None:
        columns = [name for name in platform.answers(table, batch) if name not in carried]
    if not columns or table.frame.empty:
        raise DataError(f"{table.name} has column names but no labels.")
    if request.labels is None and (odd := wide.odd_column(table, columns)) is not None:
        raise DataError(
            f"{table.name}, column {quote(odd)} does not hold the same kind of answer as the "
            "others. Name the labels' columns with label= (--label), or a pattern such as 'Q*'."
        )
    used = {*columns, *carried}
    unused = [name for name in table.frame.columns if name not in used]
    if table.name != "the array":
        notice(
            f"Took each row of {table.name} as a {role}, named by {quote(ids)}, and "
            f"{count(len(columns), 'column')} as {layout}: {listing(columns, 4)}."
            + (f" Left out {count(len(unused), 'column')}: {listing(unused, 4)}." if unused else "")
        )
    table, label, header = wide.stacked(table, layout, columns, carried, batch)
    task, worker = (ids, header) if role == "task" else (header, ids)
    return Long(table, task, worker, [label])


def _row_ids(table: Table, request: Request, role: str) -> tuple[Table, Hashable]:
    """The column that names each row of a wide table; a new one, if only its position does."""
    columns = list(table.frame.columns)
    found = request.given(role) or _candidates(table, request, role, {})
    if len(found) > 1:
        raise _which(table, role, found)
    found = found or [name for name in columns[:1] if name == "" or _is_bare_id([name])]
    if found:
        return table, table.column(found[0], _remedy(role)).name
    listed = request.labels and columns[0] in wide.label_columns(table, request.labels, ())
    if isinstance(table.frame.index, pd.RangeIndex) or not table.typed:
        first = table.frame.iloc[:, 0] if columns and not listed else None
        if first is not None and isinstance(first.name, str) and _could_be_ids(first):
            raise DataError(
                f"{table.name}: the first column, {quote(first.name)}, may name each {role}. If "
                f"so, say {role}= (--{role}); if not, list the labels' columns in label= (--label)."
            )
    name = "row" + "_" * ("row" in columns)
    return table.having(name, table.frame.index.to_flat_index()), name


def _could_be_ids(column: pd.Series) -> bool:
    codes, distinct = cells.encode(column, cells.id_key)
    numbers = cells.to_numbers(pd.Series(distinct))[0]
    return 0 < len(distinct) == np.count_nonzero(codes >= 0) and not (numbers % 1 > 0).any()
