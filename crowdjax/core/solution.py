"""Fitted programs with their labels. A fit has one solution, or one for each attribute."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import Posterior
from crowdjax.core.problem import Problem

if TYPE_CHECKING:
    from crowdjax.core.program import Site
    from crowdjax.core.protocols.kind import LabelKind


SHARED_DOUBT = "shared_doubt"
"""The key in `Posterior.values` of a structured task's error that no further label removes."""


class Estimates(NamedTuple):
    """By task, in the user's units."""

    consensus: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Answers(NamedTuple):
    """What a model of structured labels finds.

    Attributes:
        consensus: by task, as JSON.
        confidence: by task, how like the truth it is expected to be, from 0 to 1.
        details: a row for each span, box, word or the like, with its task's position in `task`.
    """

    consensus: pd.Index
    confidence: np.ndarray
    details: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Solution:
    """A posterior, and how it is reported.

    Attributes:
        problem: what was fitted.
        sites: the program's sites.
        posterior: on the scale that the model sees.
        curve: maps a numeric truth behind ordinal labels to their levels; see `level_curve`.
        estimates: what is reported of a numeric truth, where that is not its posterior as it is.
        answers: what is reported of spans, boxes, text and the like.
    """

    problem: Problem
    sites: tuple["Site", ...]
    posterior: Posterior
    curve: np.ndarray | None = None
    estimates: Estimates | None = None
    answers: Answers | None = None

    def in_units(self, truth: np.ndarray) -> np.ndarray:
        """Numeric truths in the user's units."""
        if self.curve is not None:
            return np.asarray(np.interp(truth, *self.curve))
        return truth if self.problem.units is None else self.problem.units.restore(truth)

    def sd_in_units(self, truth: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Standard deviations about these truths, in the user's units."""
        if self.problem.units is not None:
            return np.asarray(sd * self.problem.units.slope(truth))
        return np.asarray(np.abs(self.in_units(truth + sd) - self.in_units(truth - sd)) / 2)

    def as_given(self, site: str, values: np.ndarray) -> np.ndarray:
        """Values of a site that is a truth or a label, as numbers in the user's terms."""
        if any(own.name == site and own.counts for own in self.sites):
            return self.problem.class_numbers(values)
        return self.in_units(values)

    def intervals(self, sd: np.ndarray, *ends: np.ndarray) -> dict[str, np.ndarray]:
        """`consensus`, `sd`, `lower` and `upper` in the user's units, given the last three."""
        in_units = np.sort([self.in_units(end) for end in ends], axis=0)
        return self.pinned(self.sd_in_units(self.posterior.reported, sd), *in_units)

    def pinned(self, sd: np.ndarray, *ends: np.ndarray) -> dict[str, np.ndarray]:
        """The same from the user's own units. Gold has no uncertainty."""
        consensus, gold = self.consensus, self.problem.is_gold
        lower, upper = (np.where(gold, consensus, end) for end in ends)
        return {"consensus": consensus, "sd": sd * ~gold, "lower": lower, "upper": upper}

    @property
    def consensus(self) -> np.ndarray:
        """Every task's numeric consensus, in the user's units. Gold comes back exactly as given."""
        problem, posterior = self.problem, self.posterior
        if posterior.probabilities is not None:
            consensus = posterior.probabilities @ problem.levels
            if "consensus" in posterior.values:
                consensus = problem.numbers(posterior.reported)
        elif self.estimates is not None:
            consensus = self.estimates.consensus
        else:
            consensus = self.in_units(posterior.reported)
        if problem.gold is None:
            return np.asarray(consensus)
        return np.where(problem.is_gold, problem.numbers(problem.gold), consensus)

    @property
    def probabilities(self) -> np.ndarray | None:
        """Task by class. Short of gold a model is never certain, whatever rounding makes of it."""
        probabilities = self.posterior.probabilities
        if probabilities is None or self.posterior.interval_kind == "standard error":
            return probabilities
        doubting = probabilities.clip(np.finfo(float).tiny, 1 - np.finfo(float).eps)
        return np.where(self.problem.is_gold[:, None], probabilities.round(), doubting)


@dataclass(frozen=True, eq=False)
class Result:
    """A fit, or one attribute of it, as a `LabelKind` sees it.

    Attributes:
        problem: what was fitted. The tasks and workers of an earlier fit come last.
        parts: one solution, or one for each attribute if those were fitted in turn.
        tasks: `Fit.tasks`, not to be changed.
        attribute: its name, if this is one attribute of several.
    """

    problem: Problem
    parts: tuple[Solution, ...]
    tasks: pd.DataFrame
    attribute: str | None = None

    @property
    def data(self) -> Annotations:
        """The fit's own labels."""
        return self.problem.own

    @property
    def kind(self) -> "LabelKind":
        """The kind that reports it."""
        return self.problem.label_kind

    @property
    def is_gold(self) -> np.ndarray:
        """For each row of `tasks`, whether it was given as gold."""
        return self.problem.is_gold[: self.problem.n_tasks].ravel()

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Where the truth is a class: the fit's own tasks by class."""
        return np.asarray(self.parts[0].probabilities)[: self.problem.n_tasks]
