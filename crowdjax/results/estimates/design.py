"""Which group each task is in, and how its gold was sampled."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, keyed
from crowdjax.io.guessing import finite_numbers
from crowdjax.io.names import matching
from crowdjax.io.tables import Table


@dataclass(frozen=True, eq=False)
class Design:
    """A sample of gold from tasks in groups.

    Attributes:
        group: by task, its group's position, or `n_groups` if it has none.
        n_groups: how many groups there are.
        known: the positions of the gold tasks, all of which have a group.
        given: by gold task, a weight in proportion to 1 / its chance of being drawn.
    """

    group: np.ndarray
    n_groups: int
    known: np.ndarray
    given: np.ndarray

    @cached_property
    def gold_group(self) -> np.ndarray:
        return self.group[self.known]

    @cached_property
    def n_tasks(self) -> np.ndarray:
        return np.bincount(self.group, minlength=self.n_groups)[: self.n_groups]

    @cached_property
    def n_gold(self) -> np.ndarray:
        return np.bincount(self.gold_group, minlength=self.n_groups)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """By group, the positions of its tasks."""
        return np.split(np.argsort(self.group, kind="stable"), self.n_tasks.cumsum())[:-1]

    @cached_property
    def weight(self) -> np.ndarray:
        """By gold task, how many of its group's other tasks it stands for."""
        at, unseen = self.gold_group, self.n_tasks - self.n_gold
        others = (self.given * self.n_tasks[at] / self.gold_sum(self.given)[at] - 1).clip(0)
        return np.asarray(others * unseen[at] / self.gold_sum(others)[at].clip(1e-300))

    def gold_sum(self, values: np.ndarray) -> np.ndarray:
        """By group, from a value for each gold task."""
        return np.bincount(self.gold_group, values, self.n_groups).astype(float)

    def gold_mean(self, values: np.ndarray) -> np.ndarray:
        """By group, the weighted mean of a value for each gold task; 0 where there is none."""
        return np.asarray(self.gold_sum(values * (1 + self.weight)) / self.n_tasks)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """By group, from a value for each task."""
        return np.bincount(self.group, values, self.n_groups)[: self.n_groups] / self.n_tasks

    def largest(self, values: np.ndarray) -> np.ndarray:
        """By group, from a value for each task."""
        found = np.full(self.n_groups + 1, -np.inf)
        np.maximum.at(found, self.group, values)
        return found[:-1]

    def looks_random(self, traits: np.ndarray) -> bool:
        """Whether the gold's ranks on each trait, trait by task, are those of its groups.

        The bound is Bernstein's, for random gold to fail about once in a hundred times at most.
        """
        at, risk = self.gold_group, np.log(2 * len(traits) / 0.01)
        factor = (1 + self.weight) * (self.n_gold / self.n_tasks)[at]
        for trait in traits if len(at) else ():
            rank = pd.Series(trait).rank(pct=True, na_option="bottom").to_numpy()
            rank = rank - np.append(self.mean(rank), 0)[self.group]
            variance = max(factor**2 @ self.mean(rank**2)[at], factor**2 @ rank[self.known] ** 2)
            reach = factor.max() * np.abs(rank[self.known]).max() * risk / 3
            if abs(factor @ rank[self.known]) > reach + np.sqrt(reach**2 + 2 * risk * variance):
                return False
        return True


def sampled(group: np.ndarray, n_groups: int, gold: np.ndarray, weights: np.ndarray) -> Design:
    """The design of a gold value for each task, which is NaN where unknown."""
    known = np.flatnonzero(~np.isnan(gold) & (group < n_groups))
    return Design(group, n_groups, known, weights[known])


def _by_task(source: keyed.Keyed, data: Annotations, what: str) -> tuple[Table, np.ndarray]:
    """A table of one column, and each task's row in it or -1. Of several, the column is named."""
    if isinstance(source, list | tuple | np.ndarray):
        raise DataError(f"{what} needs task ids. Give a Series or dict by task, or a file.")
    n_values = 1 if isinstance(source, pd.Series | Mapping) else None
    table, ids = keyed.open_keyed(source, what, (data.task_column, "task"), n_values)
    if len(table.frame.columns) != 1:
        name = "group" if what == "by" else "weight"
        table = replace(table, frame=table.column(name, "Name the right one so.").to_frame())
    if ((row := cells.positions_in(ids, data.tasks, cells.id_key)) < 0).all():
        raise DataError(
            f"{table.name} names none of the labelled tasks: it has {listing(ids, 3) or 'no row'} "
            f"and the labels have {listing(data.tasks, 3)}. Index it by task id."
        )
    return table, row


def read_groups(by: keyed.Keyed | None, data: Annotations) -> tuple[np.ndarray, pd.Index]:
    """`Design.group`, and the groups' names: sorted, or in the order of a Categorical."""
    if by is None:
        return np.zeros(data.n_tasks, np.intp), pd.Index(["all"], name="group")
    if isinstance(by, str) and data.covariates is not None and matching(data.covariates, by):
        by = covariate_by_task(data, by)
    elif isinstance(by, str) and not os.path.lexists(by):
        raise DataError(
            f"by is {quote(by)}, which is no file and no covariate. Give a Series of groups by "
            f"task, or read the labels with covariates=[{quote(by)}]."
        )
    table, row = _by_task(by, data, "by")
    column = table.frame.iloc[:, 0]
    codes, names = cells.encode(column, cells.name_key)
    codes = np.append(codes, -1)[row]
    if not len(used := np.unique(codes[codes >= 0])):
        raise DataError(f"{table.name} gives no labelled task a group. Fill some in.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        rank = cells.positions_in(column.cat.categories, names[used], cells.name_key).tolist()
    else:
        rank = [cells.class_value(name) for name in names[used]]
        if names.dtype.kind not in "iuf" and not all(isinstance(own, int) for own in rank):
            rank = list(map(str, names[used]))
    used = used[sorted(range(len(used)), key=rank.__getitem__)]
    position = np.full(len(names) + 1, len(used))
    position[used] = np.arange(len(used))
    if left_out := int(np.count_nonzero(codes < 0)):
        notice(f"Left out {count(left_out, 'task')} with no group.")
    return position[codes], names[used].rename("group")


def covariate_by_task(data: Annotations, name: str) -> pd.Series:
    """A covariate that is the same for all of a task's labels."""
    assert data.covariates is not None
    column = data.covariates[matching(data.covariates, name)[0]]
    pairs = pd.DataFrame({"task": data.task, "group": np.asarray(column)}).drop_duplicates()
    if len(mixed := pairs["task"][pairs["task"].duplicated()].unique()):
        raise DataError(
            f"The column {quote(column.name)} differs within {count(len(mixed), 'task')}: "
            f"{listing(data.tasks[mixed], 3)}. A task is in one group, so if each group answered "
            "the same questions, give each answer a task id of its own."
        )
    return pd.Series(pairs["group"].array, data.tasks[pairs["task"]], name=column.name)


def read_weights(source: keyed.Keyed | None, data: Annotations, is_gold: np.ndarray) -> np.ndarray:
    """By task. Every gold task needs one."""
    if source is None:
        return np.ones(data.n_tasks)
    if not is_gold.any():
        raise DataError("weights say how the gold was sampled, but there is no gold. Give some.")
    table, row = _by_task(source, data, "weights")
    weights = np.append(finite_numbers(table, table.frame.iloc[:, 0]), np.nan)[row]
    if (lacking := is_gold & ~(weights > 0)).any():
        raise DataError(
            f"{table.name} has no weight above 0 for {count(int(lacking.sum()), 'gold task')}: "
            f"{listing(data.tasks[lacking], 3)}. A weight is 1 / the chance of being drawn."
        )
    return weights
