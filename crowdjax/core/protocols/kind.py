"""`LabelKind`: all that depends on what a label is, from reading it to reporting on it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core import standing
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import Extension, by_name
from crowdjax.core.skill import Skill, of_standing
from crowdjax.core.solution import Result, Solution
from crowdjax.core.units import Units
from crowdjax.errors import DataError, count, listing
from crowdjax.wording import brief, number

if TYPE_CHECKING:  # reading labels must not import JAX
    from crowdjax.core.model_data import ModelData
    from crowdjax.core.program import Site

Outside = Literal["error", "drop", "clip"]
Display = Literal["intervals", "confidence", "classes", "scatter", "ranks", "lists", "answers"]


class UnsupportedError(DataError):
    """A kind of label cannot do what was asked. The report leaves such a section out."""


class Layout(NamedTuple):
    """What `LabelKind.layout` returns.

    Attributes:
        labels: the label columns; None leaves them to the usual names.
        columns: the further columns that `encode` needs.
        evident: whether the table shows this kind, so that the user need not name it.
        about: anything else that `encode` needs to know.
    """

    labels: list[Hashable] | None
    columns: Sequence[Hashable] = ()
    evident: bool = False
    about: Any = None


@dataclass(frozen=True)
class Cells:
    """What `LabelKind.encode` is given: a table, and what the user told `read` about its labels.

    Attributes:
        table: a `Table`. Its `frame` has a row for each label, `column(name)` finds one of the
            kind's `columns` in any letter case, and `locate(column, faulty)` names the first
            faulty cell for an error message.
        labels: the names of the label columns. There is one, unless the kind has `several`.
        scale: the declared ends of each column's scale, shape (n_columns, 2).
        classes: the declared classes.
        outside: what to do with a label that is outside those.
        decimal: the declared decimal mark.
        respelled: whether numbers such as `1,5` have been put in plain spelling already.
        columns, about: from the kind's `layout`.
    """

    table: Any
    labels: list[Hashable]
    scale: np.ndarray | None = None
    classes: Sequence[Any] | None = None
    outside: Outside = "error"
    decimal: Literal[".", ","] | None = None
    respelled: bool = False
    columns: Sequence[Hashable] = ()
    about: Any = None


@dataclass(frozen=True)
class Encoded:
    """What `LabelKind.encode` returns. Every array has a row for each row of the table.

    Attributes:
        label: shape (n_rows, ...). Labels of varying length are padded with NaN.
        usable: which rows have a label. The others are dropped.
        outside: how many of each row's cells were dropped or clipped as out of range.
        extra: further arrays by label, for `Annotations.extra` and `ModelData.extra`.
        items: without `by_task`, the ids of each label's items, padded with None, shape
            (n_rows, most items).
        fields: other fields of `Annotations`, such as `classes` or `scale`.
    """

    label: np.ndarray
    usable: np.ndarray
    outside: np.ndarray | int = 0
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    items: np.ndarray | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)


class LabelKind(Extension):
    """A kind of label. Subclass it, give it a `name`, and `register` it.

    Every method has a default. Most kinds write `parse`, `distance` and `task_columns`, and
    scoring, competence, flags and drift follow from those. What a kind cannot do raises
    `UnsupportedError`. A kind has no state.

    Attributes:
        by_task: whether each label is about one task. If not, no task column is read: `encode`
            names each label's `items`, which take the place of tasks. Workers are then
            optional. Minibatches and meshes need labels that are by task.
        columns: columns that `encode` needs beside the task, the worker and the label.
        blank: the label that an empty cell stands for, such as `[]`. None drops the row.
        options: which it takes of `read`'s `scale`, `classes` and `length`, and of `Fit.score`'s
            `threshold` and `positive`.
        default_model: the name of the model for `auto`; by default the first registered.
        consensus_site: whether a site named `consensus` is reported in place of `truth`.
        shows: what the report and the plots may show. `intervals`: the consensus is a number from
            `lower` to `upper`. `confidence`: the task table has that column. `classes`: the
            consensus is the likeliest class. `scatter`: labels are on the consensus's own scale.
            `ranks`: the task table has items' ranks. `lists`: the consensus is a list of classes.
            `answers`: it is spans, boxes, text or the like, and confidence is its expected score.
        alpha_levels: the levels at which Krippendorff's alpha suits the labels, the best first.

    Example:
        >>> class Hour(LabelKind):
        ...     name = "hour"
        ...     def distance(self, a, b):
        ...         return np.abs((a - b + 12) % 24 - 12)
        >>> Hour().distance(np.array([23.0]), np.array([1.0]))
        array([2.])
    """

    by_task: ClassVar[bool] = True
    columns: ClassVar[tuple[str, ...]] = ()
    blank: ClassVar[Any] = None
    options: ClassVar[tuple[str, ...]] = ()
    default_model: ClassVar[str | None] = None
    consensus_site: ClassVar[bool] = True
    shows: ClassVar[tuple[Display, ...]] = ()
    alpha_levels: ClassVar[tuple[metrics.Level, ...]] = ()
    _built_in = ("crowdjax.kinds",)

    def cannot(self, what: str) -> UnsupportedError:
        """The error to raise for something that this kind lacks, such as "distance"."""
        return UnsupportedError(f"Labels of the kind {self.name} have no {what}.")

    # Reading

    def layout(
        self, frame: pd.DataFrame, labels: list[Hashable] | None, items: Sequence[Hashable] | None
    ) -> Layout:
        """Find this kind's columns in a table. By default they are `columns`.

        Args:
            frame: the table. It may have its column names alone.
            labels: the label columns that the user named, if any.
            items: `read`'s `items`, as a list.

        Returns:
            The columns to read.

        Raises:
            DataError: saying what the table lacks.
        """
        if items is not None:
            raise self.cannot("columns of items")
        return Layout(labels, self.columns)

    def parse(self, cell: Any) -> Any:
        """A filled cell as a number, or as a list of numbers or of equally long rows of them.

        Raises:
            ValueError: saying what is wrong. The user is told where the cell stands.
        """
        return float(cell)

    def encode(self, cells: Cells) -> Encoded:
        """A table's labels as arrays. By default each cell is parsed, and lists are padded.

        Args:
            cells: the table, and what was declared.

        Returns:
            The labels of every row.
        """
        column, labels = cells.table.frame[cells.labels[0]], []
        for row, cell in enumerate(column):
            empty = not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True
            try:
                label = self.blank if empty else self.parse(cell)
                labels.append(None if label is None else np.asarray_chkfinite(label, float))
            except (TypeError, ValueError) as error:
                where = cells.table.locate(column, np.arange(len(column)) == row)
                raise DataError(f"{where} is no {self.name} label ({error}).") from None
        return Encoded(padded(labels), np.array([label is not None for label in labels]))

    def encode_truths(
        self, cells: Cells, data: Annotations, what: str
    ) -> tuple[Annotations, np.ndarray]:
        """Gold, or truths to score against. By default they are parsed as labels are.

        Args:
            cells: a row for each task that has a truth.
            data: the labels.
            what: `gold` or `truth`, for messages.

        Returns:
            The labels, with any classes that only the truths have; and a row for each row of the
            table, all NaN where it has no truth.
        """
        return data, LabelKind.encode(self, cells).label

    def decode(self, data: Annotations, values: np.ndarray) -> Any:
        """Labels or truths as a column in the user's terms, which `encode` can read again.

        Args:
            data: the labels that they belong with.
            values: shape (n, ...), as in `data.label`.

        Returns:
            A column of length n.
        """
        if values.ndim == 1:
            return values if data.classes is None else data.classes[values.astype(int)]
        filled = ~np.isnan(values).all(axis=tuple(range(2, values.ndim)))
        return np.fromiter((v[kept].tolist() for v, kept in zip(values, filled, strict=True)), "O")

    def frame(self, data: Annotations) -> dict[str, Any]:
        """The columns of `Annotations.to_frame`, beside the task, the worker and the time."""
        flat = {name: values for name, values in data.extra.items() if values.ndim == 1}
        return {"label": self.decode(data, data.label)} | flat

    def spell(self, data: Annotations, label: Any) -> str:
        """One encoded label, in a few characters."""
        (given,) = self.decode(data, np.asarray(label)[None])
        return brief(given, 30) if data.n_classes or np.ndim(given) else number(given, 6)

    def describe(self, data: Annotations) -> str:
        """What the labels are, for the report, to follow their count."""
        return f"of the kind {self.name}"

    def remarks(self, data: Annotations) -> list[str]:
        """Notices about the design of labels that were just read, such as its unconnected parts."""
        if len(sizes := np.bincount(data.components)) == 1:
            return []
        return [
            f"The workers fall into {len(sizes):,} groups that share no task (the largest has "
            f"{count(int(sizes.max()), 'worker')}), so their biases cannot be compared across "
            "groups."
        ]

    def faulty(self, data: Annotations) -> tuple[np.ndarray, str]:
        """The labels just read that are at odds with their task, and words to follow the cell."""
        return np.zeros(0, bool), ""

    def several(self) -> "LabelKind":
        """The kind that takes over where there are several label columns, or attributes."""
        raise DataError(
            f"Several label columns must be continuous. Fit {self.name} ones one by one."
        )

    # Fitting

    def under(self, model_kind: str) -> "LabelKind | None":
        """The kind that reports a fit by a model of `model_kind`; None if there can be no fit."""
        return self if model_kind == self.name else None

    def levels(self, data: Annotations) -> np.ndarray | None:
        """If labels are positions in `classes` that stand for numbers: those, in rising order."""
        return None

    def units(self, problem: Problem, observed_range: bool, log: bool) -> Units | None:
        """The map to the scale that models see; None leaves labels as they are.

        Args:
            problem: the labels and their gold.
            observed_range: `Model.observed_range`.
            log: `Model.log_scale`.
        """
        return None

    def model_fields(self, problem: Problem, label: np.ndarray) -> dict[str, Any]:
        """Further fields of `ModelData`, given the labels as the model sees them."""
        return {"n_classes": problem.data.n_classes}

    def points(self, data: "ModelData") -> Any:
        """Labels as points, (n_labels, k), to measure how far a group shares its errors.

        With None, the usual correlation is assumed.
        """
        return None

    def profiles(self, data: Annotations, tasks: np.ndarray) -> np.ndarray | None:
        """Some tasks' labels as points, (len(tasks), k), to tell whether two batches share tasks.

        With None, an earlier fit's tasks are other tasks unless the user says `same_tasks=True`.
        """
        return None

    def first_guess(self, data: "ModelData") -> np.ndarray | None:
        """Where general engines start `truth`, as the model sees it.

        With None they start from each task's mean label, if that has the truth's shape.
        """
        return None

    def truth_shape(self, data: "ModelData") -> tuple[int, ...] | None:
        """The shape that a program's site `truth` must have; None allows any."""
        return (data.n_tasks,)

    def breach(self, truth: "Site", label: "Site") -> str | None:
        """A sentence, if a program's two sites do not suit this kind."""
        return None

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        """For `simulate`: `data`, whose labels are one 0 each, with what else this kind needs.

        `n_classes` is 0 where the user leaves it to the kind.
        """
        if self.columns or not self.by_task:
            raise self.cannot("simulation")
        return data

    def departure(self, solution: Solution) -> tuple[str, str] | None:
        """If a fit strays from its labels: how, to follow its name; and a model to compare with."""
        return None

    # Results

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        """The first columns of `Fit.tasks`, each (n_tasks,), in the user's terms.

        `consensus` is needed, in the form that `decode` gives. The default suits a truth that is
        one number on a line.

        Args:
            solution: the posterior, with the labels and their units.

        Returns:
            The columns by name, for every task of `solution.problem`.
        """
        if (spread := solution.posterior.spread) is None or spread.sd.ndim > 1:
            raise self.cannot("task table for such a truth: write its task_columns")
        return solution.intervals(spread.sd, spread.lower, spread.upper)

    def singles(self, result: Result) -> list[Result]:
        """A result for each attribute, or else the whole."""
        return [result]

    def numeric(self, result: Result) -> pd.DataFrame:
        """The task table with a `consensus`, `lower` and `upper` that can be drawn on a line."""
        if "intervals" not in self.shows:
            raise UnsupportedError(f"This needs numbers or ordinal levels, not {self.name} labels.")
        return result.tasks

    def uncertainty(self, result: Result) -> np.ndarray:
        """For each row of the task table, how much it needs another label: by default its `sd`."""
        if "sd" not in result.tasks:
            raise self.cannot("measure of a task's uncertainty")
        return result.tasks["sd"].fillna(np.inf).to_numpy(float)

    def answers(self, solution: Solution, draws: Values) -> Values:
        """For ArviZ: draws of `truth`, and of any `consensus`, in the user's terms.

        Args:
            solution: the fitted program.
            draws: every site by chain and draw, as the model sees it.

        Returns:
            Each by chain, draw and task.
        """
        names = ("truth", "consensus") if self.consensus_site else ("truth",)
        return {name: solution.as_given(name, draws[name]) for name in names if name in draws}

    def predicted(self, solution: Solution, moments: np.ndarray) -> dict[str, Any]:
        """The columns of `Fit.predict`, from class probabilities or the first two moments."""
        raise self.cannot("predictions from features")

    def distance(self, a: Any, b: Any) -> np.ndarray:
        """How far apart two equally long columns are, row by row, in the form of `decode`.

        Args:
            a: n labels or truths.
            b: as many others.

        Returns:
            A distance of 0 or more for each row, shape (n,).
        """
        raise self.cannot("distance, by which to score a fit or to judge workers")

    def truths_like(self, data: Annotations) -> Annotations:
        """The labels whose kind reads the truths that a fit is scored against."""
        return data

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        """The figures of `Fit.score`. By default `n_tasks`, and `mae`: the mean `distance`.

        Args:
            result: the fit.
            data: the labels, as `encode_truths` returned them.
            truth: a row for each task, all NaN where it is not to be scored.
            option: the user's `threshold` or `positive`, or None.
        """
        known = ~np.isnan(truth).reshape(len(truth), -1).all(axis=1)
        consensus = result.tasks["consensus"].to_numpy()[known]
        errors = self.distance(self.decode(data, truth[known]), consensus)
        return {"n_tasks": known.sum(), "mae": np.mean(errors)}

    def judge_workers(self, result: Result) -> dict[str, np.ndarray]:
        """Columns of `Fit.workers`, `competence` in bits among them, by worker of the problem."""
        return {"competence": standing.by_distance(result.problem.data).competence}

    def flags(self, result: Result) -> list[str]:
        """For each worker of `result.data`, a reason to doubt them, or the empty string."""
        return standing.by_distance(result.data).reasons(result.data)

    def skill(self, result: Result) -> Skill:
        """For `screen_workers`: the evidence on the skill of each worker of `result.data`."""
        return of_standing(standing.by_distance(result.data))

    def agreement(self, result: Result) -> np.ndarray:
        """To judge drift: how well each label of the problem suits the consensus, from 0 to 1."""
        data = result.problem.data
        if not self.by_task:
            raise self.cannot("consensus for each label")
        consensus = pd.Series(self.task_columns(result.parts[0])["consensus"]).to_numpy()
        gaps = self.distance(self.decode(data, data.label), consensus[data.task])
        return standing.closeness(gaps)


def find_kind(name: str) -> LabelKind:
    """The registered kind of that name.

    Raises:
        DataError: if there is none, naming those that there are.
    """
    known = by_name(LabelKind)
    if name not in list(known):
        raise DataError(
            f"kind must be one of {listing(known, 20)}, not {name!r}. A kind of your own must be "
            "registered first, with cj.register."
        )
    return known[name]()


def padded(arrays: Sequence[np.ndarray | None]) -> np.ndarray:
    """Stack arrays, with NaN beyond the end of each and in place of None."""
    shapes = {array.shape for array in arrays if array is not None and array.size} or {(1,)}
    if len({len(shape) for shape in shapes}) > 1:
        raise DataError("Some labels are nested more deeply than others. Give them one form.")
    stacked = np.full((len(arrays), *map(max, zip(*shapes, strict=True))), np.nan)
    for row, array in enumerate(arrays):
        if array is not None and array.size:
            stacked[row, ...][tuple(map(slice, array.shape))] = array
    return stacked
