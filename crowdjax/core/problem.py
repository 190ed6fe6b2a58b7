"""Labels made ready for one model: of its kind, with their units and their gold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.units import Units

if TYPE_CHECKING:
    from crowdjax.core.protocols.kind import LabelKind


@dataclass(frozen=True, eq=False)
class Problem:
    """What a model is fitted to.

    Attributes:
        data: the labels. Those of an earlier fit that serves as the prior come last.
        kind: the model's kind, which may differ from the data's, as it can for ordinal labels.
        units: the standardisation, if the model takes numbers.
        gold: a row for each task, encoded as labels are, and NaN where unknown; or None.
        n_tasks, n_workers, n_labels: how many are this fit's own, not an earlier fit's.
        notes: what became of the prior and the other options, for the fit's own notes.
        feature_moments: where other processes have more tasks, the features' means and sds in all.
    """

    data: Annotations
    kind: Kind
    units: Units | None
    gold: np.ndarray | None
    n_tasks: int
    n_workers: int
    n_labels: int
    notes: tuple[str, ...] = ()
    feature_moments: np.ndarray | None = None

    @property
    def label_kind(self) -> "LabelKind":
        """The code for these labels under this kind of model."""
        return self.data.label_kind.under(self.kind) or self.data.label_kind

    @cached_property
    def own(self) -> Annotations:
        """The labels without those of an earlier fit."""
        data = self.data
        if (self.n_tasks, self.n_labels) == (data.n_tasks, data.n_labels):
            return data
        tasks = pd.Index(list(data.tasks[: self.n_tasks]), name="task", tupleize_cols=False)
        workers = pd.Index(list(data.workers[: self.n_workers]), name="worker", tupleize_cols=False)
        keys = {"groups": workers, "worker_features": workers, "features": tasks}
        described = {
            name: table[: len(ids)].set_axis(ids)
            for name, ids in keys.items()
            if (table := getattr(data, name)) is not None
        }
        data = data.take(np.arange(self.n_labels))
        return replace(data, tasks=tasks, workers=workers, **described)

    @property
    def levels(self) -> np.ndarray | None:
        """The number that each level stands for, if the labels are ordinal."""
        return self.data.label_kind.levels(self.data)

    @property
    def is_gold(self) -> np.ndarray:
        """Which tasks are known, shape (n_tasks,); or which attributes, (n_tasks, n_attributes)."""
        data = self.data
        shape = (data.n_tasks, len(data.attributes)) if data.attributes else (data.n_tasks,)
        if self.gold is None:
            return np.zeros(shape, dtype=bool)
        return np.asarray(~np.isnan(self.gold).reshape(*shape, -1).all(axis=-1))

    @property
    def off_the_log_scale(self) -> np.ndarray:
        """By label: whether it is negative where logs are taken. With several attributes, none."""
        if self.units is None or self.units.shift is None or self.data.attributes:
            return np.zeros(self.data.n_labels, dtype=bool)
        return self.numbers(self.data.label) < 0

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Labels or gold as numbers in the user's units."""
        if (levels := self.levels) is None:
            return values
        return np.asarray(np.interp(values, np.arange(len(levels)), levels))

    def class_numbers(self, values: np.ndarray) -> np.ndarray:
        """Positions in `classes` as the numbers that those are; other values as they stand."""
        if (classes := self.data.classes if self.levels is None else self.levels) is None:
            return values
        if self.data.label.ndim > 1:  # a 0 or a 1 for each class
            return values
        return np.asarray(classes)[values.astype(int)] if classes.dtype.kind in "iuf" else values

    def for_model(self, values: np.ndarray) -> np.ndarray:
        """Labels or gold as the model sees them."""
        return values if self.units is None else self.units.standardise(self.numbers(values))

    def attribute(self, index: int) -> "Problem":
        """One attribute of multivariate labels, as a problem of its own."""
        assert self.units is not None
        data, given = self.data, ~np.isnan(self.data.label[:, index])
        scale = None if data.scale is None else data.scale[index]
        single = replace(data, label=data.label[:, index], scale=scale, attributes=None)
        gold, n = None if self.gold is None else self.gold[:, index], given[: self.n_labels].sum()
        units = self.units.attribute(index)
        return replace(self, data=single.take(given), units=units, gold=gold, n_labels=int(n))


def pose(
    data: Annotations, kind: Kind, gold: np.ndarray | None, observed_range: bool, log: bool = False
) -> Problem:
    """The problem that a model of `kind` is set, in the units that the kind of label chooses."""
    problem = Problem(data, kind, None, gold, data.n_tasks, data.n_workers, data.n_labels)
    return replace(problem, units=problem.label_kind.units(problem, observed_range, log))
