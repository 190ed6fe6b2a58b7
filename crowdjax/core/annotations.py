"""A checked, encoded set of labels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowdjax.errors import count

Kind = Literal["continuous", "ordinal", "categorical"]
KINDS: tuple[str, ...] = get_args(Kind)

_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Labels with their tasks and workers. `crowdjax.read` makes one.

    Attributes:
        task, worker: each label's position in `tasks` and in `workers`.
        label: numbers in the user's units, or positions in `classes`. With `attributes` it has a
            column for each, and NaN where one is missing.
        tasks, workers: the ids, in order of first appearance.
        classes: the classes, or the ordinal levels from lowest to highest.
        scale: the declared ends of the scale; a row for each attribute if there are several.
        time: each label's time, in seconds if it was a date.
        groups: each worker's group.
        features: a row of numbers for each task.
        guessed: whether `kind` was guessed, and so gives way to a model's own.
        n_empty, n_outside: labels dropped as empty, and dropped or clipped as out of range.
        notices: what reading did on the user's behalf.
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
    # Where the first label that is not a number stands, for the error if a model needs numbers.
    _first_text: str | None = field(default=None, kw_only=True)
    # What the user calls the task column, which their tables of gold may call it too.
    _task_column: str = field(default="task", kw_only=True)
    # Whether the user fixed the classes and their order.
    _classes_declared: bool = field(default=False, kw_only=True)

    @property
    def n_labels(self) -> int:
        return len(self.task)

    @property
    def n_tasks(self) -> int:
        return len(self.tasks)

    @property
    def n_workers(self) -> int:
        return len(self.workers)

    @cached_property
    def n_repeated(self) -> int:
        """How many labels repeat an earlier label's task and worker."""
        pairs = pair_codes(self.task, self.worker, self.n_workers)
        pairs.sort()
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))

    @cached_property
    def components(self) -> np.ndarray:
        """Each worker's component. Workers in different ones share no task, even indirectly."""
        return components(self.task, self.worker, self.n_tasks, self.n_workers)

    def to_frame(self) -> pd.DataFrame:
        """The labels as a long table, in the user's spelling and units."""
        ids = {"task": self.tasks[self.task], "worker": self.workers[self.worker]}
        if self.attributes:
            labels = dict(zip(self.attributes, self.label.T, strict=True))
        else:
            labels = {"label": self.label if self.classes is None else self.classes[self.label]}
        times = {} if self.time is None else {"time" + "_" * ("time" in labels): self.time}
        return pd.DataFrame(ids | labels | times)

    def __repr__(self) -> str:
        return (
            f"<Annotations: {count(self.n_labels, f'{self.kind} label')}, "
            f"{count(self.n_tasks, 'task')}, {count(self.n_workers, 'worker')}>"
        )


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
