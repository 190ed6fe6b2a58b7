"""Labels that are numbers: one, or several attributes of which any may be missing."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from crowdjax import metrics, pooling
from crowdjax.core import standing
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.posterior import normal_spread
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.kind import Cells, Display, Encoded, LabelKind
from crowdjax.core.protocols.registry import register
from crowdjax.core.skill import Skill
from crowdjax.core.solution import Result, Solution
from crowdjax.core.standing import UNDECIDED
from crowdjax.core.units import HALF_RANGE, Units, log_units, range_units, robust_units
from crowdjax.errors import DataError
from crowdjax.io.guessing import finite_numbers, not_a_number
from crowdjax.kinds import encoding, scores
from crowdjax.kinds.judging import numbers as judging
from crowdjax.wording import brief, number

if TYPE_CHECKING:
    from crowdjax.core.model_data import ModelData
    from crowdjax.core.program import Site

# Labels pile up at an extreme if it has at least this many of them, and this share.
_SMALLEST_PILE, _SHARE_IN_PILE = 5, 0.02
_MOST_SORTED = 50_000  # labels from which the resolution is read, or among which others are ranked


@register
class Continuous(LabelKind):
    """Numbers on a line, which models see standardised."""

    name = "continuous"
    options: ClassVar[tuple[str, ...]] = ("scale", "threshold")
    shows: ClassVar[tuple[Display, ...]] = ("intervals", "scatter")
    alpha_levels: ClassVar[tuple[metrics.Level, ...]] = ("interval", "ordinal")

    def encode(self, cells: Cells) -> Encoded:
        table, column = encoding.respelled(cells)
        numbers, text = table.numbers(column)
        if text.any() and np.isnan(numbers).all():  # classes, and not a slip of the hand
            raise not_a_number(table.locate(column, text))
        numbers = finite_numbers(table, column)
        if cells.scale is None:
            return Encoded(numbers, ~np.isnan(numbers))
        low, high = cells.scale[0]
        beyond = (numbers < low) | (numbers > high)
        if cells.outside == "error" and beyond.any():
            raise DataError(
                f"{table.locate(column, beyond)} is outside the scale {low:g} to {high:g}. Widen "
                "the scale, or set outside (--outside) to 'drop' or 'clip'."
            )
        kept = np.where(beyond & (cells.outside == "drop"), np.nan, numbers.clip(low, high))
        return Encoded(kept, ~np.isnan(kept), beyond, fields={"scale": cells.scale[0]})

    def encode_truths(self, cells: Cells, data: Annotations, what: str) -> tuple[Annotations, Any]:
        table = cells.table
        values = np.stack([finite_numbers(table, table.frame[c]) for c in cells.labels], axis=1)
        low, high = (-np.inf, np.inf) if data.scale is None else data.scale.T
        # Simulated labels are not clipped to their scale, and nor is their gold.
        bounded = what == "gold" and not ((data.label < low) | (data.label > high)).any()
        for name, beyond in zip(cells.labels, ((values < low) | (values > high)).T, strict=True):
            if bounded and beyond.any():
                where = table.locate(table.frame[name], beyond)
                raise DataError(f"{where} is outside the scale. Give gold in the labels' units.")
        return data, values.reshape(-1, *data.label.shape[1:])

    def describe(self, data: Annotations) -> str:
        low, high = (data.label.min(), data.label.max()) if data.scale is None else data.scale
        scale = "" if data.scale is None else "on a scale "
        return f"numbers {scale}from {number(low, 6)} to {number(high, 6)}"

    def several(self) -> LabelKind:
        return Attributes()

    def units(self, problem: Problem, observed_range: bool, log: bool) -> Units | None:
        """By the declared scale; without one, by the observed range or robustly."""
        label, gold = problem.data.label, problem.gold
        if log:
            return log_units(np.where((given := problem.numbers(label)) < 0, np.nan, given))
        if (ends := _declared_ends(problem)) is not None:
            return range_units(*ends.T)
        if observed_range:
            seen = label if gold is None else np.concatenate([label, gold])
            return range_units(*pooling.ends(seen))
        return robust_units(label)

    def model_fields(self, problem: Problem, label: np.ndarray) -> dict[str, Any]:
        # A low quantile of the gaps between values: the step if they are rounded, and else tiny.
        gaps = np.diff(np.unique(pooling.sample(label, _MOST_SORTED).round(12)))
        step = min(np.quantile(gaps, 0.1, method="lower"), HALF_RANGE) if len(gaps) else 0.0
        return {"resolution": np.asarray(step), "bounds": bounds_of(problem, label)}

    def points(self, data: "ModelData") -> np.ndarray:
        """Each label's rank, less its worker's offset."""
        columns = []
        for label in np.atleast_2d(data.label.T):
            among = np.sort(pooling.sample(label, _MOST_SORTED))
            below, upto = np.searchsorted(among, label), np.searchsorted(among, label, "right")
            rank: np.ndarray = np.asarray(below + upto + 1) / (2 * len(among))
            usual = np.bincount(data.task, rank) / np.bincount(data.task).clip(1)
            terms = rank - usual[data.task], None
            gap, n = (
                pooling.total(1.0 * np.bincount(data.worker, t, data.n_workers)) for t in terms
            )
            columns.append(rank - (gap / n.clip(1))[data.worker])
        return np.column_stack(columns)

    def profiles(self, data: Annotations, tasks: np.ndarray) -> np.ndarray:
        means = pd.DataFrame(data.label).groupby(data.task).mean().reindex(tasks)
        return means.rank(pct=True).fillna(0.5).to_numpy()

    def breach(self, truth: "Site", label: "Site") -> str | None:
        if truth.role == "discrete":
            return "Its 'truth' is discrete; declare that with @cj.model(kind='categorical')."
        return measure_breach(self.name, label.counts, False)

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        return replace(data, scale=np.array([-HALF_RANGE, HALF_RANGE]))

    def departure(self, solution: Solution) -> tuple[str, str] | None:
        return (fault, "mean") if (fault := judging.outside(solution)) else None

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        problem, spread = solution.problem, solution.posterior.spread
        if solution.estimates is not None:
            return solution.pinned(*solution.estimates[1:])
        assert spread is not None
        columns = solution.intervals(spread.sd, spread.lower, spread.upper)
        if solution.posterior.interval_kind == "standard error":  # a baseline has no prior to give
            unknown = (problem.data.task_counts == 0) & ~problem.is_gold
            columns["consensus"] = np.where(unknown, np.nan, columns["consensus"])
        return columns

    def answers(self, solution: Solution, draws: Values) -> Values:
        """With the `consensus` of the tables, whether or not the program has that site."""
        posterior, truth = solution.posterior, solution.as_given("truth", draws["truth"])
        if solution.estimates is not None and posterior.spread is not None:
            z = (draws["truth"] - posterior.values["truth"]) / posterior.spread.sd.clip(1e-300)
            consensus = solution.estimates.consensus + solution.estimates.sd * z
        elif "consensus" not in draws:
            consensus = truth
        elif posterior.probabilities is None:
            consensus = solution.in_units(draws["consensus"])
        else:
            consensus = solution.problem.numbers(draws["consensus"])
        pinned = np.where(solution.problem.is_gold, solution.consensus, consensus)
        return {"truth": truth, "consensus": pinned}

    def predicted(self, solution: Solution, moments: np.ndarray) -> dict[str, Any]:
        mean, sd = moments[0], np.sqrt((moments[1] - moments[0] ** 2).clip(0))
        middle, lower, upper = map(solution.in_units, (mean, *normal_spread(mean, sd)[1:3]))
        sd = solution.sd_in_units(mean, sd)
        return {"consensus": middle, "sd": sd, "lower": lower, "upper": upper}

    def distance(self, a: Any, b: Any) -> np.ndarray:
        return np.asarray(np.abs(a - b))

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        return scores.of_numbers(truth, result.tasks, option)

    def judge_workers(self, result: Result) -> dict[str, np.ndarray]:
        """Competence is summed over attributes."""
        bits = 0.0
        for single, consensus in zip(self.singles(result), _consensus(result).T, strict=True):
            problem = single.problem
            data = replace(problem.data, label=problem.numbers(problem.data.label))
            bits += judging.competence(data, consensus, problem.is_gold)
        return {"competence": np.asarray(bits)}

    def flags(self, result: Result) -> list[str]:
        return judging.flags(result)

    def skill(self, result: Result) -> Skill:
        return judging.skill(self.singles(result))

    def agreement(self, result: Result) -> np.ndarray:
        data = result.problem.data
        labels = result.problem.numbers(data.label).reshape(data.n_labels, -1)
        gaps = self.distance(labels, _consensus(result)[data.task])
        return np.asarray(np.nanmean([standing.closeness(gap) for gap in gaps.T], axis=0))


class Attributes(Continuous):
    """What `Continuous.several` gives. Its name stays `continuous`, as models of numbers fit it."""

    alpha_levels = ("interval",)

    def encode(self, cells: Cells) -> Encoded:
        scales = [None] * len(cells.labels) if cells.scale is None else cells.scale[:, None]
        each = [
            Continuous().encode(replace(cells, labels=[name], scale=scale))
            for name, scale in zip(cells.labels, scales, strict=True)
        ]
        label, outside = np.stack([one.label for one in each], 1), sum(one.outside for one in each)
        fields = {"scale": cells.scale, "attributes": tuple(map(str, cells.labels))}
        return Encoded(label, ~np.isnan(label).all(axis=1), outside, fields=fields)

    def frame(self, data: Annotations) -> dict[str, Any]:
        return {str(name): labels for name, labels in data.by_attribute.items()}

    def describe(self, data: Annotations) -> str:
        return f"each with numbers for {encoding.some_of(data.attributes)}"

    def model_fields(self, problem: Problem, label: np.ndarray) -> dict[str, Any]:
        return {"n_attributes": label.shape[1]}

    def truth_shape(self, data: "ModelData") -> tuple[int, ...]:
        return (data.n_tasks, data.n_attributes)

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        label = np.zeros((data.n_labels, n_attributes))
        scale = np.tile([-HALF_RANGE, HALF_RANGE], (n_attributes, 1))
        names = tuple(f"label_{i}" for i in range(n_attributes))
        return replace(data, label=label, scale=scale, attributes=names)

    def singles(self, result: Result) -> list[Result]:
        names, tasks = result.data.attributes or (), result.data.tasks
        rows = [result.tasks.iloc[i :: len(names)].set_axis(tasks) for i in range(len(names))]
        return [Result(result.problem.attribute(i), (), rows[i], n) for i, n in enumerate(names)]

    def uncertainty(self, result: Result) -> np.ndarray:
        """In each attribute's own standard deviations, so that they can be compared."""
        spread = np.tile(np.nanstd(result.data.label, axis=0), result.data.n_tasks)
        return super().uncertainty(result) / np.where(spread > 0, spread, 1)

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        """All attributes together, by Euclidean distance, and then each by itself."""
        consensus = result.tasks["consensus"].to_numpy().reshape(truth.shape)
        whole = ~np.isnan(truth).any(axis=1)
        found: Values = {"n_tasks": whole.sum()}
        if whole.any():
            pair = truth[whole], consensus[whole]
            found |= {"mae": metrics.mae(*pair), "rmse": metrics.rmse(*pair)}
        found["coverage"] = scores.of_numbers(truth.ravel(), result.tasks, None)["coverage"]
        for single, column in zip(self.singles(result), truth.T, strict=True):
            own = scores.of_numbers(column, single.tasks, option)
            found |= {f"{name}[{single.attribute}]": value for name, value in own.items()}
        return found

    def flags(self, result: Result) -> list[str]:
        each = map(super().flags, self.singles(result))
        return [_joined(row, result.data.attributes or ()) for row in zip(*each, strict=True)]


def _consensus(result: Result) -> np.ndarray:
    """Every task of the problem by attribute."""
    return np.column_stack([part.consensus for part in result.parts])


def _declared_ends(problem: Problem) -> np.ndarray | None:
    return problem.data.scale if (levels := problem.levels) is None else levels[[0, -1]]


def bounds_of(problem: Problem, label: np.ndarray) -> np.ndarray | None:
    """The declared scale, or else an extreme at which labels pile up."""
    if problem.units is None or not pooling.total(len(label)):
        return None
    label = label[~aside] if (aside := problem.off_the_log_scale).any() else label
    low, high = pooling.ends(label)
    if (declared := _declared_ends(problem)) is not None:
        ends = problem.units.standardise(declared)
        return ends if ends[0] <= low and high <= ends[1] else None  # simulations are not clipped
    piles = pooling.total(np.array([np.count_nonzero(label == end) for end in (low, high)]))
    piled = piles >= max(_SMALLEST_PILE, _SHARE_IN_PILE * (n := pooling.total(len(label))))
    if not piled.any() or piles.sum() >= n:
        return None
    return np.where(piled, [low, high], [-np.inf, np.inf])


def measure_breach(kind: str, counts: bool, wanted: bool) -> str | None:
    """A sentence if `label` has probabilities where it should have densities, or the reverse."""
    given = "discrete" if counts else "continuous"
    breach = f"It takes {kind} labels but gives 'label' a {given} distribution; set the kind with"
    return None if counts == wanted else f"{breach} @cj.model(kind=...)."


def _joined(reasons: tuple[str, ...], attributes: tuple[str, ...]) -> str:
    """One worker's reasons, each with the attributes that it holds for."""
    faults: dict[str, list[str]] = {}
    for reason, attribute in zip(reasons, attributes, strict=True):
        if reason not in ("", *UNDECIDED):
            faults.setdefault(reason, []).append(brief(attribute, 30))
    if not faults:
        return "" if "" in reasons else reasons[0]
    return "; ".join(
        reason if len(names) == len(attributes) else f"{reason} ({', '.join(names)})"
        for reason, names in faults.items()
    )
