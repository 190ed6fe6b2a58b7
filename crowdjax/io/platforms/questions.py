"""The questions that an export holds, and which of them to read if the user has named none."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, lists
from crowdjax.io.platforms.answers import filled
from crowdjax.io.tables import Table

Columns = list[Hashable]

_REMARK = re.compile(r"(.*[.:])?(comments?|comment_?box|feedback|notes?|remarks?)", re.IGNORECASE)
# Judgements: this many answers, of which this share differ and are no other question's, are prose.
_ENOUGH_TO_TELL, _DIFFERENT = 5, 0.9


class Control(Enum):
    """What the worker answered with."""

    CHOICE = "choices"
    TEXT = "text"
    NUMBER = "numbers"
    LEVEL = "ratings"
    TICKS = "ticked boxes"
    PAIR = "picks between two"
    ORDER = "orders"
    SPANS = "marked spans"
    BOXES = "drawn boxes"
    MASK = "painted regions"


KINDS = {
    Control.NUMBER: "continuous",
    Control.LEVEL: "ordinal",
    Control.TICKS: "tags",
    Control.PAIR: "categorical",
    Control.SPANS: "spans",
    Control.BOXES: "boxes",
    Control.MASK: "mask",
}
"""The kind of each control's labels by task. That of any other is guessed from the cells."""


class Question(NamedTuple):
    """What is known of a column of answers.

    Attributes:
        control: what the worker answered with. Each cell of `TICKS` is a tuple.
        series: shared by columns that ask one question of several tasks, such as a grid's rows.
        gold: the column with the right answer, on the rows where that is known.
        wording: what was asked, if the column's name does not say.
    """

    control: Control = Control.CHOICE
    series: Hashable = None
    gold: Hashable = None
    wording: str = ""


class Region(NamedTuple):
    """A span's ends, a box's corners, or a function that paints part of a mask; and its class."""

    control: Control
    value: Any
    name: Any


class Drawing(NamedTuple):
    """One question's regions for each row, or None where it was not asked; and the gold rows."""

    rows: Sequence[list[Region | None] | None]
    is_gold: np.ndarray | None = None


@dataclass(frozen=True)
class Export:
    """A platform's table, with its answers decoded.

    Attributes:
        table: without the rows that the platform disowns.
        task, worker: their columns. In a survey, each question is a task and `task` is None.
        questions: by column.
        spent: columns that were decoded into others, and that only their own names pick.
        unread: questions whose answers are regions. They are read only if asked for, or alone.
        sides: the two columns of items that a `PAIR` is about, if they are known.
        drawn: the regions, by question.
    """

    table: Table
    task: Hashable
    worker: Hashable
    questions: dict[Hashable, Question]
    spent: Collection[Hashable] = ()
    unread: Collection[Hashable] = ()
    sides: Sequence[Hashable] = ()
    drawn: Mapping[Hashable, Drawing] = field(default_factory=dict)

    def about(self, column: Hashable) -> Question:
        """The question in a column. Nothing is known of one that the platform did not mark."""
        return self.questions.get(column, Question())

    def control(self, columns: Iterable[Hashable]) -> Control:
        """What the answers in some columns were given with."""
        found = {self.about(name).control for name in columns}
        if Control.TICKS in found:
            return Control.TICKS
        return found.pop() if len(found) == 1 else Control.CHOICE

    def is_series(self, columns: Sequence[Hashable]) -> bool:
        """Whether the platform says that the columns are all one question."""
        found = {self.about(name).series for name in columns}
        return len(found) == 1 and None not in found

    def shown(self, column: Hashable) -> str:
        """A question, for a message."""
        wording = self.about(column).wording
        return quote(column) + f" ({quote(wording, 40)})" * bool(wording)


def main_questions(export: Export, taken: Collection[Hashable]) -> Columns:
    """The questions without comments, follow-ups and, in a survey, those about the respondent."""
    asked = [name for name in export.questions if name not in taken]
    if export.unread and not asked:
        raise DataError(
            f"{export.table.name} has only regions, spans or the like, from "
            f"{listing(export.unread)}. Of those, spans of text, boxes and masks can be read, with "
            "kind (--kind) left out or set to spans, boxes or mask."
        )
    if export.task is None:
        kept = _in_families(export, _without_remarks(export, _in_families(export, asked)))
    else:
        kept = _without_follow_ups(export.table, _without_remarks(export, asked))
    if others := [*(name for name in asked if name not in kept), *export.unread]:
        notice(
            f"Left out {count(len(others), 'side question')}: {listing(others, 6)}. "
            "To choose the question, set label (--label)."
        )
    return kept


def families(export: Export, columns: Columns) -> list[Columns]:
    """The columns by their series, or else by their names without the numbers."""
    found: dict[Hashable, Columns] = {}
    for name in columns:
        unnumbered = re.sub(r"\d+", "#", re.sub(r"\.\d+$| \(\d+\)$", "", str(name)))
        found.setdefault(export.about(name).series or unnumbered, []).append(name)
    return list(found.values())


def several_questions(table: Table, groups: list[Columns]) -> DataError:
    """The error that lists questions, each in one column or in several, and asks for one."""
    largest = max(groups, key=len)
    letters = zip(*map(str, largest), strict=False)
    shared = takewhile(lambda own: len(set(own)) == 1 and own[0] != "[", letters)
    stem = "".join(own[0] for own in shared)[:50]
    shown = [
        quote(own[0]) + f" to {quote(own[-1])} ({len(own):,} columns)" * (len(own) > 1)
        for own in groups[:20]
    ]
    return DataError(
        f"{table.name} has {len(groups):,} questions: {', '.join(shown)}"
        f"{', ...' * (len(groups) > 20)}. Name the columns of one with label= (--label), in a "
        f"list or by a pattern such as {(stem or 'Q') + '*'!r}."
    )


def _in_families(export: Export, columns: Columns) -> Columns:
    """Where most columns belong to families, one that stands alone is no task."""
    shared = {name for own in families(export, columns) if len(own) > 1 for name in own}
    return [n for n in columns if n in shared] if 2 * len(shared) > len(columns) else columns


def _without_remarks(export: Export, columns: Columns) -> Columns:
    if len(columns) < 2:
        return columns
    given = {
        name: Counter(str(cell) for cell in filled(export.table.column(name)) if cell is not None)
        for name in columns
    }
    uses = Counter(answer for own in given.values() for answer in own)

    def is_remark(name: Hashable) -> bool:
        control, own = export.about(name).control, given[name]
        if control not in (Control.CHOICE, Control.TEXT):
            return False
        numbers = cells.to_numbers(pd.Series(list(own), dtype=object))[0]
        if 2 * np.isnan(numbers).sum() <= len(own):
            return False  # numbers may all differ
        if control is Control.TEXT or _REMARK.fullmatch(str(name)):
            return True
        sparse = export.task is not None and 2 <= own.total() <= len(export.table.frame) / 2
        different = sum(uses[answer] == 1 for answer in own) >= _DIFFERENT * own.total()
        return different and (sparse or own.total() >= _ENOUGH_TO_TELL)

    return [name for name in columns if not is_remark(name)] or columns


def _without_follow_ups(table: Table, columns: Columns) -> Columns:
    """The one question that all answered, if its answers alone decide who was asked the others."""
    if len(columns) < 2:
        return columns
    answered = {name: ~cells.is_blank(table.column(name)) for name in columns}
    if len(always := [name for name in columns if answered[name].all()]) != 1:
        return columns
    first = lists.distinct_cells(table.column(always[0]))[0]
    decided = (not np.intersect1d(first[own], first[~own]).size for own in answered.values())
    return always if all(decided) else columns
