"""What a platform says of its export, and how the platform of a table is found."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from crowdjax.errors import DataError, count, notice
from crowdjax.io import cells, names
from crowdjax.io.tables import Table

Numbered = tuple[int, Any]
"""A JSON record, after its line or its position in a list."""

TRUE = r"true|1(\.0)?|yes"
_PLATFORMS: list["Platform"] = []


class Platform:
    """One layout, known by its `task`, `worker` and `marks` columns. Subclassing registers it.

    Patterns are regular expressions, matched whole and in any letter case.

    Attributes:
        title: what a notice calls the export.
        task: the column of tasks, or None where each answer's column is a task, as in a survey.
        worker: the column of workers.
        marks: other columns that the export always has.
        answer: a pattern for the names of the columns that may hold labels.
        has_bare_inputs: whether that also matches the task's inputs. Only an answer differs
            within a task, which tells them apart.
        has_attributes: whether several answers are one label's attributes, and not rivals.
        unwanted: the rows to leave out: a column, a pattern for its cell, and what to call them.
        dates: the format of its times, unless that is ISO's.
    """

    title: str
    task: str | None
    worker: str
    marks: tuple[str, ...] = ()
    answer = ".*"
    has_bare_inputs = False
    has_attributes = False
    unwanted: tuple[tuple[str, str, str], ...] = ()
    dates: str | None = None

    def __init_subclass__(cls) -> None:
        _PLATFORMS.append(cls())

    def recognises(self, columns: set[str]) -> bool:
        """Whether these column names, stripped and in lower case, are the export's."""
        return all(n.casefold() in columns for n in (self.task, self.worker, *self.marks) if n)

    def owns(self, record: object) -> bool:
        """Whether a JSON record is of this platform, and nests labels for `flatten` to take out."""
        return False

    def flatten(self, records: Iterable[Numbered], name: str) -> Iterator[Numbered]:
        """A record for each label, from those that the platform `owns` in the file `name`."""
        raise NotImplementedError

    def prepare(self, table: Table) -> Table:
        """The table without the rows that the platform disowns."""
        dropped: Counter[str] = Counter()
        for name, pattern, adjective in self.unwanted:
            if names.matching(table.frame.columns, name):
                codes, found = cells.factorize(table.column(name))
                unwanted = np.array([*(_matches(pattern, cell) for cell in found), False])[codes]
                dropped[adjective] += int(unwanted.sum())
                table = table.keep(~unwanted)
        told = [count(n, f"{adjective} row") for adjective, n in dropped.items() if n]
        if told and table.frame.empty:
            raise DataError(f"{table.name} has no labels but {' and '.join(told)}.")
        for rows in told:
            notice(f"Left out {rows}.")
        return table

    def answers(self, table: Table, task: Hashable) -> list[Hashable]:
        """The columns that may hold the labels, given the column of tasks."""
        columns = used_columns(table, self.answer)
        if not self.has_bare_inputs:
            return columns
        by_task = table.frame[columns].astype(str).groupby(cells.factorize(table.frame[task])[0])
        return [name for name in columns if by_task[name].nunique(False).max() > 1] or columns


def used_columns(table: Table, pattern: str) -> list[Hashable]:
    """The columns whose names match, but for those that are empty."""
    named = (name for name in table.frame if _matches(pattern, name))
    return [name for name in named if not cells.is_blank(table.column(name)).all()]


def _matches(pattern: str, value: object) -> bool:
    return bool(re.fullmatch(pattern, str(value).strip(), re.IGNORECASE | re.DOTALL))


def recognise(columns: Iterable[Hashable]) -> Platform | None:
    """The platform whose export has these columns."""
    present = {str(column).strip().casefold() for column in columns}
    return next((platform for platform in _PLATFORMS if platform.recognises(present)), None)


def owner_of(record: object) -> Platform | None:
    """The platform whose JSON export has this record."""
    return next((platform for platform in _PLATFORMS if platform.owns(record)), None)
