"""Labels that are ordered levels. Models of levels, of numbers and of classes all fit them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.posterior import TAILS
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.kind import Cells, Encoded, LabelKind
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Result, Solution
from crowdjax.core.units import Units
from crowdjax.errors import listing, notice
from crowdjax.kinds import encoding, recoding
from crowdjax.kinds.categorical import Categorical
from crowdjax.kinds.continuous import Continuous, measure_breach

if TYPE_CHECKING:
    from crowdjax.core.program import Site


@register
class Ordinal(Continuous):
    """Labels are positions in `classes`, and the consensus is a number among the levels."""

    name = "ordinal"
    options = ("scale", "classes", "threshold")
    alpha_levels = ("ordinal", "nominal")
    several = LabelKind.several

    def encode(self, cells: Cells) -> Encoded:
        found = encoding.encode_classes(cells, ordered=True)
        if recoding.own_numbers(levels := found.fields["classes"]) is None:
            notice(f"Where a number is needed, the levels {listing(levels, 3)} count as 0, 1, 2...")
        return found

    def encode_truths(self, cells: Cells, data: Annotations, what: str) -> tuple[Annotations, Any]:
        """Between two numbered levels, gold has a position between theirs."""
        if what != "gold" or (levels := recoding.own_numbers(recoding.classes_of(data))) is None:
            return data, encoding.known_classes(cells, data.classes)
        table, column = encoding.respelled(cells)
        numbers = table.numbers(column)[0]
        between = (numbers > levels[0]) & (numbers < levels[-1]) & ~np.isin(numbers, levels)
        positions = np.interp(numbers, levels, np.arange(len(levels)))
        rest = replace(cells, table=table.keep(~between), respelled=True)
        positions[~between] = encoding.known_classes(rest, data.classes)
        return data, positions

    def describe(self, data: Annotations) -> str:
        return f"in {data.n_classes:,} ordered levels: {encoding.some_of(data.classes)}"

    def under(self, model_kind: str) -> LabelKind | None:
        if model_kind == Categorical.name:
            return LevelsAsClasses()
        return self if model_kind in (self.name, Continuous.name) else None

    def levels(self, data: Annotations) -> np.ndarray:
        """Each level's own number, or else its position."""
        numbers = recoding.own_numbers(recoding.classes_of(data))
        return np.arange(data.n_classes, dtype=float) if numbers is None else numbers

    def units(self, problem: Problem, observed_range: bool, log: bool) -> Units | None:
        return None if problem.kind == self.name else super().units(problem, observed_range, log)

    def model_fields(self, problem: Problem, label: np.ndarray) -> dict[str, Any]:
        own = LabelKind if problem.kind == self.name else Continuous
        return own.model_fields(self, problem, label)

    def breach(self, truth: "Site", label: "Site") -> str | None:
        return measure_breach(self.name, label.counts, True)

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        return Categorical().blank_labels(data, n_classes or 5, n_attributes)

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        """With `level`: the likeliest, or else the nearest."""
        data, chances = solution.problem.data, solution.posterior.probabilities
        levels, consensus = self.levels(data), solution.consensus
        if chances is None:
            columns = super().task_columns(solution)
            level = np.searchsorted(levels, metrics.quantise(consensus, levels))
        else:
            sd = np.sqrt((chances * (levels - consensus[:, None]) ** 2).sum(axis=1))
            ends = [levels[(chances.cumsum(axis=1) >= tail).argmax(axis=1)] for tail in TAILS]
            if "consensus" in solution.posterior.values:  # it may lie between levels
                ends = [np.minimum(ends[0], consensus), np.maximum(ends[1], consensus)]
            columns, level = solution.pinned(sd, *ends), metrics.likeliest(chances).argmax(axis=1)
        return columns | {"level": self.decode(data, level).array}

    def predicted(self, solution: Solution, moments: np.ndarray) -> dict[str, Any]:
        own = Continuous() if solution.posterior.probabilities is None else Categorical()
        return own.predicted(solution, moments)

    def truths_like(self, data: Annotations) -> Annotations:
        """A truth may lie between two numbered levels."""
        numbered = recoding.own_numbers(recoding.classes_of(data)) is not None
        return replace(data, classes=None, kind=Continuous.name) if numbered else data

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        levels, known = self.levels(result.data), ~np.isnan(truth)
        truth = truth if data.classes is None else result.problem.numbers(truth)
        level = levels[recoding.classes_of(result.data).get_indexer(result.tasks["level"])][known]
        return super().score(result, data, truth, option) | {
            "level_mae": metrics.mae(truth[known], level),
            "level_accuracy": metrics.accuracy(metrics.quantise(truth[known], levels), level),
        }


class LevelsAsClasses(Categorical):
    """How a model of classes reports ordinal labels."""

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        columns = super().task_columns(solution)
        return columns | {"level": columns["consensus"]}

    def numeric(self, result: Result) -> pd.DataFrame:
        """The expected level, with no interval."""
        expected = result.probabilities @ Ordinal().levels(result.data)
        return result.tasks.assign(consensus=expected, sd=np.nan, lower=np.nan, upper=np.nan)
