"""A checked, encoded set of labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowdjax.errors import count

if TYPE_CHECKING:
    from crowdjax.core.protocols.kind import LabelKind

Kind: TypeAlias = str
"""The name of a registered `LabelKind`."""

ITEMS = "items"
"""The key in `extra` of each label's items: positions in `tasks`, padded with -1."""

LENGTH = "length"
"""The key in `extra` of the length of each label's text, where that was given."""

_BLOCK = 1 << 18  # labels at a time: it bounds the memory of the graph, at the cost of more passes


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Labels with their tasks and workers. `crowdjax.read` makes one.

    Attributes:
        task, worker: each label's position in `tasks` and in `workers`.
        label: numbers in the user's units, or positions in `classes`. With `attributes` it has a
            column for each, and NaN where one is missing. Labels of varying length are padded
            with NaN.
        tasks, workers: the ids, in order of first appearance.
            Where a label joins several items, those are the `tasks`, and `task` is its first.
        kind: the name of the `LabelKind`.
        classes: the classes, or the ordinal levels from lowest to highest.
        scale: the declared ends of the scale; a row for each attribute if there are several.
        time: each label's time, in seconds if it was a date.
        groups: each worker's group.
        features: a row of numbers for each task.
        worker_features: a row of numbers for each worker.
        covariates: a row for each label, with a column of floats or of categories for each name.
        guessed: whether `kind` was guessed, and so gives way to a model's own.
        n_empty, n_outside: labels dropped as empty, and dropped or clipped as out of range.
        notices: what reading did on the user's behalf.
        extra: further arrays with a row for each label, as the kind encoded them. `items` has the
            positions in `tasks` of the items that each label joins, padded with -1.
        first_text: where the first label that is no number stands, for a model of numbers' error.
        task_column: what the user calls the task column, as their tables of gold may too.
        classes_declared: whether the user fixed the classes and their order.
        gold: the known answers that a platform's export held, by task. A fit keeps to them.
        answers: for spans, boxes, text and the like, each distinct label or truth as JSON. A label
            is then a position here.
    """

    task: np.ndarray
    worker: np.ndarray
    label: np.ndarray
    tasks: pd.Index
    workers: pd.Index
    kind: Kind
    classes: pd.Index | None = None
    scale: np.ndarray | None = None
    attributes: tuple[str, ...] | None = None
    time: np.ndarray | None = None
    groups: pd.Series | None = None
    features: pd.DataFrame | None = None
    guessed: bool = False
    n_empty: int = 0
    n_outside: int = 0
    notices: tuple[str, ...] = ()
    extra: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    first_text: str | None = field(default=None, kw_only=True)
    task_column: str = field(default="task", kw_only=True)
    classes_declared: bool = field(default=False, kw_only=True)
    covariates: pd.DataFrame | None = field(default=None, kw_only=True)
    worker_features: pd.DataFrame | None = field(default=None, kw_only=True)
    gold: pd.DataFrame | None = field(default=None, kw_only=True)
    answers: pd.Index | None = field(default=None, kw_only=True)

    @property
    def n_labels(self) -> int:
        """How many labels there are."""
        return len(self.task)

    @property
    def n_tasks(self) -> int:
        """How many tasks there are."""
        return len(self.tasks)

    @property
    def n_workers(self) -> int:
        """How many workers there are."""
        return len(self.workers)

    @property
    def n_classes(self) -> int:
        """How many classes or levels there are; 0 if labels are neither."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def noun(self) -> str:
        """What messages call one of `tasks`: a task, or an item if labels join several."""
        return "item" if ITEMS in self.extra else "task"

    @property
    def by_attribute(self) -> dict[str | None, np.ndarray]:
        """Each attribute's labels by its name; without attributes, all the labels under None."""
        columns = zip(self.attributes or (), self.label.T, strict=False)
        return dict(columns) if self.attributes else {None: self.label}

    @property
    def label_kind(self) -> "LabelKind":
        """The code for these labels."""
        from crowdjax.core.protocols.kind import find_kind  # which imports this module

        return find_kind(self.kind).several() if self.attributes else find_kind(self.kind)

    @property
    def task_counts(self) -> np.ndarray:
        """How many labels each task has, shape (n_tasks,) or (n_tasks, n_attributes)."""
        if self.attributes:
            each = (self.task[~np.isnan(column)] for column in self.label.T)
            return np.stack([np.bincount(task, minlength=self.n_tasks) for task in each], axis=1)
        tasks = self.extra.get(ITEMS, self.task)
        return np.bincount(tasks[tasks >= 0], minlength=self.n_tasks)

    @property
    def n_repeated(self) -> int:
        """How many labels repeat an earlier label's task and worker."""
        return 0 if ITEMS in self.extra else int(self._repeats.sum())

    @cached_property
    def _repeats(self) -> np.ndarray:
        """The same for each task."""
        pairs = pair_codes(self.task, self.worker, self.n_workers)
        pairs.sort()
        tasks = pairs[1:][pairs[1:] == pairs[:-1]] // max(self.n_workers, 1)
        return np.bincount(tasks, minlength=self.n_tasks)

    @cached_property
    def components(self) -> np.ndarray:
        """Each worker's component. Workers in different ones share no task, even indirectly."""
        task, worker = self.task, self.worker
        if (items := self.extra.get(ITEMS)) is not None:
            task, worker = items[items >= 0], worker[np.nonzero(items >= 0)[0]]
        return components(task, worker, self.n_tasks, self.n_workers)

    def take(self, rows: np.ndarray) -> "Annotations":
        """Some of the labels, by position or by mask. Every task and worker stays.

        Args:
            rows: positions, or a mask of shape (n_labels,).

        Returns:
            Those labels, in that order.
        """
        time = None if self.time is None else self.time[rows]
        task, worker, label = self.task[rows], self.worker[rows], self.label[rows]
        extra = {name: values[rows] for name, values in self.extra.items()}
        taken = replace(self, task=task, worker=worker, label=label, time=time, extra=extra)
        if self.covariates is None:
            return taken
        return replace(taken, covariates=self.covariates.iloc[rows].reset_index(drop=True))

    def to_frame(self) -> pd.DataFrame:
        """The labels as a long table, in the user's spelling and units.

        Returns:
            A row for each label: `task`, `worker`, `label` or each attribute, and any `time`
            and covariates.
        """
        ids = {} if ITEMS in self.extra else {"task": self.tasks[self.task]}
        labels = {"worker": self.workers[self.worker]} | self.label_kind.frame(self)
        times = {} if self.time is None else {"time" + "_" * ("time" in labels): self.time}
        frame = pd.DataFrame(ids | labels | times)
        if self.covariates is None:
            return frame
        return frame.join(self.covariates.rename(columns=lambda name: name + "_" * (name in frame)))

    def __repr__(self) -> str:
        ids = f"{count(self.n_tasks, self.noun)}, {count(self.n_workers, 'worker')}"
        return f"<Annotations: {count(self.n_labels, f'{self.kind} label')}, {ids}>"


def pair_codes(task: np.ndarray, worker: np.ndarray, n_workers: int) -> np.ndarray:
    """One integer for each task and worker pair."""
    pairs = np.multiply(task, n_workers, dtype=np.int64)
    pairs += worker
    return pairs


def components(task: np.ndarray, worker: np.ndarray, n_tasks: int, n_workers: int) -> np.ndarray:
    """By worker, a number that is shared by all who are joined through their tasks."""
    anchor = np.zeros(n_tasks, dtype=worker.dtype)
    anchor[task] = worker
    component = np.arange(n_workers, dtype=np.int32)
    for start in range(0, len(task), _BLOCK):  # most crowds are joined up by one block
        rows = slice(start, start + _BLOCK)
        own, other = component[worker[rows]], component[anchor[task[rows]]]
        if (new := own != other).any():
            links = (np.ones(np.count_nonzero(new), dtype=bool), (own[new], other[new]))
            graph = coo_array(links, shape=(int(component.max()) + 1,) * 2)
            n_components, joined = connected_components(graph, directed=False)
            component = joined[component]
            if n_components == 1:
                break
    return component
