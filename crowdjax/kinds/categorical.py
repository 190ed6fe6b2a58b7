"""Labels that are classes, in no order."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.kind import Cells, Encoded, LabelKind
from crowdjax.core.protocols.registry import register
from crowdjax.core.skill import Skill
from crowdjax.core.solution import Result, Solution
from crowdjax.errors import DataError, listing, notice
from crowdjax.io import cells as spelling
from crowdjax.kinds import doubts, encoding, recoding, scores
from crowdjax.kinds.continuous import measure_breach
from crowdjax.kinds.judging import care, classes as judging
from crowdjax.metrics import likeliest

if TYPE_CHECKING:
    from crowdjax.core.model_data import ModelData
    from crowdjax.core.program import Site


@register
class Categorical(LabelKind):
    """One class of several. Labels are positions in `classes`, and so is the truth."""

    name = "categorical"
    options = ("classes", "positive")
    consensus_site = False
    shows = ("confidence", "classes")
    alpha_levels = ("nominal",)

    def encode(self, cells: Cells) -> Encoded:
        found = encoding.encode_classes(cells, ordered=False)
        if not found.fields["classes_declared"]:
            doubts.tell_of_doubts(doubts.place(cells), found.fields["classes"], found.label)
        return found

    def encode_truths(self, cells: Cells, data: Annotations, what: str) -> tuple[Annotations, Any]:
        """A class that only the truths mention is real, though no worker chose it."""
        classes = recoding.classes_of(data)
        table, column = encoding.respelled(cells, bool(spelling.class_numbers(classes)))
        found = spelling.encode(column, spelling.loose_key)[1].tolist()
        found = [value for value in found if not spelling.means_no_number(value)]
        if what == "gold" and data.guessed and _between(classes, found):
            notice("The gold lies between the labels' numbers, so they were read as ordinal.")
            levels = recoding.as_kind(data, "ordinal", what)
            return levels.label_kind.encode_truths(cells, replace(levels, guessed=False), what)
        if new := recoding.unknown_classes(classes, found):
            if len(new) == len(found) > 1 and len(classes) > 1:
                ratings = data.guessed and spelling.class_numbers([*classes, *new]) is not None
                raise DataError(
                    f"The {what} has the classes {listing(new)} but the labels have "
                    f"{listing(classes)}. Spell them the same way."
                    + " If they are ratings, set kind (--kind) to ordinal or continuous."
                    * ratings
                )
            data = recoding.recode(data, recoding.classes_with(data, new, f"The {what}"))
            notice(f"The {what} has classes that no worker chose: {listing(new)}.")
        cells = replace(cells, table=table, respelled=True)
        return data, encoding.known_classes(cells, data.classes)

    def describe(self, data: Annotations) -> str:
        return f"in {data.n_classes:,} classes: {encoding.some_of(data.classes)}"

    def points(self, data: "ModelData") -> csr_array:
        """A corner for each class."""
        n = data.n_labels
        return csr_array((np.ones(n), (np.arange(n), data.label)), (n, data.n_classes))

    def profiles(self, data: Annotations, tasks: np.ndarray) -> np.ndarray:
        """Each class's share of a task's labels."""
        shape = data.n_tasks, data.n_classes
        votes = csr_array((np.ones(data.n_labels), (data.task, data.label)), shape)[tasks].toarray()
        return np.asarray(votes / votes.sum(axis=1, keepdims=True).clip(1))

    def breach(self, truth: "Site", label: "Site") -> str | None:
        if truth.role != "discrete":
            return "Its 'truth' must be a class, such as a Categorical over data.n_classes."
        return measure_breach(self.name, label.counts, True)

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        classes = pd.Index(np.arange(n_classes or 2))
        return replace(data, label=data.label.astype(np.int32), classes=classes)

    def departure(self, solution: Solution) -> tuple[str, str] | None:
        return (fault, "majority") if (fault := judging.overturned(solution)) else None

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        return _likeliest(solution, np.asarray(solution.probabilities))

    def uncertainty(self, result: Result) -> np.ndarray:
        doubt, n = 1 - result.tasks["confidence"].to_numpy(), result.tasks["n_labels"].to_numpy()
        voted = result.parts[0].posterior.interval_kind == "standard error"
        return np.asarray((doubt * n + 1) / (n + 2) if voted else doubt)  # 1 of 1 is not certainty

    def predicted(self, solution: Solution, moments: np.ndarray) -> dict[str, Any]:
        pairs = zip(recoding.classes_of(solution.problem.data), moments.T, strict=True)
        return _likeliest(solution, moments) | {f"probability[{c}]": p for c, p in pairs}

    def distance(self, a: Any, b: Any) -> np.ndarray:
        return np.asarray(np.asarray(a) != np.asarray(b), float)

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        known, classes = ~np.isnan(truth), recoding.classes_of(data)
        # A class that only the truth has was given no probability.
        at = spelling.positions_in(recoding.classes_of(result.data), classes, spelling.class_key)
        chances = np.pad(result.probabilities[known], ((0, 0), (0, 1)))[:, at]
        return scores.of_classes(truth[known].astype(int), chances, classes, option)

    def judge_workers(self, result: Result) -> dict[str, np.ndarray]:
        return judging.judge(result)

    def flags(self, result: Result) -> list[str]:
        return judging.flags(result)

    def skill(self, result: Result) -> Skill:
        return care.skill(result)

    def agreement(self, result: Result) -> np.ndarray:
        data, chances = result.problem.data, np.asarray(result.parts[0].probabilities)
        return np.asarray(chances[data.task, data.label] / chances.max(axis=1)[data.task])


def _between(classes: pd.Index, truths: list[Any]) -> bool:
    """Whether all are numbers, and a truth is a fraction within the classes' range."""
    levels, numbers = spelling.class_numbers(classes), spelling.class_numbers(truths)
    if not levels or not numbers or classes.dtype.kind == "b":
        return False
    return any(n % 1 and n not in levels and min(levels) < n < max(levels) for n in numbers)


def _likeliest(solution: Solution, probabilities: np.ndarray) -> dict[str, Any]:
    best = recoding.classes_of(solution.problem.data)[likeliest(probabilities).argmax(axis=1)]
    return {"consensus": best.array, "confidence": probabilities.max(axis=1)}
