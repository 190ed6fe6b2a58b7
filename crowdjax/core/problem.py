"""Labels made ready for one model: of its kind, with their units and their gold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crowdjax.core import units as scales
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.units import Units
from crowdjax.io import cells
from crowdjax.kinds import recoding


@dataclass(frozen=True, eq=False)
class Problem:
    """What a model is fitted to.

    Attributes:
        data: the labels. Those of an earlier fit that serves as the prior come last.
        kind: the model's kind, which differs from the data's only for ordinal labels.
        units: the standardisation, if the model takes numbers.
        gold: as `read_truths` gives it, or None.
        n_tasks, n_workers, n_labels: how many are this fit's own, not an earlier fit's.
        notes: what became of the prior and the other options, for the fit's own notes.
    """

    data: Annotations
    kind: Kind
    units: Units | None
    gold: np.ndarray | None
    n_tasks: int
    n_workers: int
    n_labels: int
    notes: tuple[str, ...] = ()

    @cached_property
    def own(self) -> Annotations:
        """The labels without those of an earlier fit."""
        data = self.data
        if (self.n_tasks, self.n_labels) == (data.n_tasks, data.n_labels):
            return data
        tasks = cells.as_index(data.tasks[: self.n_tasks]).rename("task")
        workers = cells.as_index(data.workers[: self.n_workers]).rename("worker")
        return replace(
            recoding.take(data, np.arange(self.n_labels)),
            tasks=tasks,
            workers=workers,
            groups=None if data.groups is None else data.groups[: len(workers)].set_axis(workers),
            features=None if data.features is None else data.features[: len(tasks)].set_axis(tasks),
        )

    @property
    def levels(self) -> np.ndarray | None:
        """The number that each level stands for, if the labels are ordinal."""
        if self.data.kind != "ordinal" or self.data.classes is None:
            return None
        return recoding.level_numbers(self.data.classes)

    @property
    def is_gold(self) -> np.ndarray:
        """Which tasks, or which attributes of each task, are known."""
        if self.gold is None:
            return np.zeros((self.data.n_tasks, *self.data.label.shape[1:]), dtype=bool)
        return np.asarray(~np.isnan(self.gold))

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

    def for_model(self, values: np.ndarray) -> np.ndarray:
        """Labels or gold as the model sees them."""
        return values if self.units is None else self.units.standardise(self.numbers(values))

    def attribute(self, index: int) -> "Problem":
        """One attribute of multivariate labels, as a problem of its own."""
        assert self.units is not None
        data, given = self.data, ~np.isnan(self.data.label[:, index])
        scale = None if data.scale is None else data.scale[index]
        single = replace(data, label=data.label[:, index], scale=scale, attributes=None)
        return replace(
            self,
            data=recoding.take(single, given),
            units=self.units.attribute(index),
            gold=None if self.gold is None else self.gold[:, index],
            n_labels=int(given[: self.n_labels].sum()),
        )


def pose(
    data: Annotations, kind: Kind, gold: np.ndarray | None, observed_range: bool, log: bool = False
) -> Problem:
    """Standardise by the declared scale; without one, by the observed range or robustly."""
    problem = Problem(data, kind, None, gold, data.n_tasks, data.n_workers, data.n_labels)
    if kind != "continuous":
        return problem
    if log:
        numbers = problem.numbers(data.label)
        units = scales.log_units(np.where(numbers < 0, np.nan, numbers))
    elif (levels := problem.levels) is not None:
        units = scales.range_units(levels[0], levels[-1])
    elif data.scale is not None:
        units = scales.range_units(*data.scale.T)
    elif observed_range:
        seen = data.label if gold is None else np.concatenate([data.label, gold])
        units = scales.range_units(np.nanmin(seen, axis=0), np.nanmax(seen, axis=0))
    else:
        units = scales.robust_units(data.label)
    return replace(problem, units=units)
