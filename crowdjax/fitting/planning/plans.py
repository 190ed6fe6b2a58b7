"""`plan`: the cheapest mix of labels and gold that meets a target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from crowdjax.core.options import check_whole
from crowdjax.core.solution import Result
from crowdjax.errors import DataError, count, printable
from crowdjax.fitting.consensus import solve_again
from crowdjax.fitting.planning import audit
from crowdjax.fitting.planning.forecast import Forecast, forecasts
from crowdjax.io.keyed import Keyed
from crowdjax.results.estimates.error import is_share
from crowdjax.results.estimates.means import Means
from crowdjax.results.estimates.table import Holds, Question, check_share
from crowdjax.results.fitted import Fit
from crowdjax.wording import number

_POWER = 0.8  # the chance that a contrast is settled, if it is as large as the pilot has it


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What `plan` returns. Counts and costs are of the whole job, with the pilot's own.

    Attributes:
        options: a row for each number of `labels_per_task`, with the `accuracy` or `mae` to expect,
            the `cost`, and whether it `meets` the targets. `lower` and `upper` are the forecasts
            from the ends of the interval of the pilot's own error, and are NaN without gold. For
            a width it also has the `n_gold` that is needed, and the `width` that this gives.
        labels_per_task, n_gold, cost: those of the cheapest row that meets the targets. They are
            None if no row does, or if there is no target.
        limit: the accuracy or the mean absolute error that ever more labels would approach.
        notes: the answer, and what it rests on, in sentences.
    """

    options: pd.DataFrame
    labels_per_task: int | None
    n_gold: int | None
    cost: float | None
    limit: float
    notes: tuple[str, ...]
    _asked: tuple[Question, list[int], int]

    @property
    def reachable(self) -> bool:
        """Whether any row of `options` meets the targets."""
        return bool(self.options["meets"].any())

    def next_gold(self, n: int | None = None) -> pd.DataFrame:
        """Draw tasks of the fit to send to an expert. Uncertain ones are likelier to be drawn.

        Groups with the least gold come first. Once the answers are in, give the column `weight`
        to `Fit.estimate` as its `weights`.

        Args:
            n: how many. By default, as many as the plan needs beyond the gold that the fit has.

        Returns:
            By task, the `weight`, and whether it is `new`. The gold that the fit has is there too,
            because its weights change.
        """
        question, groups, seed = self._asked
        design = question.designs[0]
        if n is None:
            if self.n_gold is None or "width" not in self.options:
                raise DataError(
                    "This plan has no width that gold would reach, so say how many (n)."
                )
            wanted = min(self.n_gold, design.n_tasks[groups].sum())
            n = max(int(wanted - design.n_gold[groups].sum()), 0)
        check_whole("n", n, 0)
        return audit.next_gold(question, n, groups, seed)

    def __repr__(self) -> str:
        return "\n  ".join([f"<Plan: {self.notes[0]}>", *map(printable, self.notes[1:])])


def plan(
    fit: Fit,
    *,
    accuracy: float | None = None,
    mae: float | None = None,
    width: float | None = None,
    by: Keyed | None = None,
    settle: Sequence[Any] | None = None,
    n_tasks: int | None = None,
    label_cost: float = 1.0,
    gold_cost: float = 10.0,
    most_labels: int = 30,
    level: float = 0.9,
    holds: Holds = "on average",
    generalise: bool = False,
    weights: Keyed | None = None,
    seed: int = 0,
) -> Plan:
    """From a pilot, the labels a task and the gold tasks that a target needs, and their cost.

    The model is fitted again up to 40 times, to parts of the pilot's labels. The forecast is for
    tasks and workers like the pilot's. Give the pilot gold, as only that shows what the crowd
    gets wrong together.

    Args:
        fit: the pilot.
        accuracy: for classes, the share of tasks that must be right.
        mae: for numbers, the largest mean absolute error.
        width: the width, from `lower` to `upper`, that `Fit.estimate`'s intervals may have.
        by, level, holds, generalise, weights: as for `Fit.estimate`.
        settle: two groups of `by`, in place of `width`. The plan is then to tell them apart, with
            a chance of 80% if they differ as much as the pilot suggests.
        n_tasks: how many the whole job has. By default, as many as the pilot.
        label_cost, gold_cost: the price of a worker's label, and of an expert's answer.
        most_labels: the most labels that a task can get.
        seed: for every random choice.

    Returns:
        The forecast at each number of labels, and the cheapest that meets the targets.
    """
    if not isinstance(fit, Fit):
        raise DataError(f"plan needs what cj.fit returns, not {type(fit).__name__}.")
    contents, result = fit.contents, fit.contents.result
    refit = partial(solve_again, contents)
    has_gold = contents.problem.gold is not None
    blind = cache(lambda: refit(replace(contents.problem, gold=None)) if has_gold else result)
    question = Question(
        result, blind, by, level, holds=holds, generalise=generalise, weights=weights
    )
    _check(result, accuracy, mae, width=width, label_cost=label_cost, gold_cost=gold_cost)
    check_whole("n_tasks", n_tasks := result.data.n_tasks if n_tasks is None else n_tasks, 1)
    check_whole("most_labels", most_labels, 1)
    check_whole("seed", seed, 0)
    groups, notes = list(range(len(question.groups[1]))), []
    if settle is not None:
        if width is not None or by is None or isinstance(settle, str) or len(settle) != 2:
            raise DataError("settle needs two of the groups of by, and takes the place of width.")
        groups, width = question.pair(*settle), _settling(question, *settle)
        notes.append(f"To tell the two apart, each needs an interval of width {number(width)}.")

    own = fit.expected_error
    curve, *ends = forecasts(result, blind(), (own, own.lower, own.upper), refit, seed)
    labels, measure = np.arange(1, most_labels + 1), "accuracy" if is_share(result) else "mae"
    errors, limit = curve.error(labels), float(curve.error(np.inf))
    figures = np.array([errors, *(end.error(labels) for end in ends)])
    figures = 1 - figures[[0, 2, 1]] if is_share(result) else figures
    table = pd.DataFrame(figures.T, labels, [measure, "lower", "upper"])
    allowed = mae if accuracy is None else 1 - accuracy
    meets = errors <= (np.inf if allowed is None else allowed)
    if width is not None:
        gold = _gold(question, curve, width, groups, (n_tasks, most_labels), seed)
        table = gold.join(table)[[*table, *gold]]
        meets = np.r_[allowed is None, meets] & (table["width"] <= width).to_numpy()
    cost = table.index.to_numpy() * n_tasks * label_cost + table.get("n_gold", 0) * gold_cost
    table = table.assign(cost=cost, meets=meets).rename_axis("labels_per_task")

    best: tuple[Any, Any, Any] = None, None, None
    limit, aimed = 1 - limit if is_share(result) else limit, (allowed, width) != (None, None)
    if aimed and meets.any():
        row = table.loc[k := table["cost"][meets].idxmin()]
        best = int(k), int(row.get("n_gold", 0)), float(row["cost"])
    verdict = _verdict(table, best, limit, n_tasks, allowed) if aimed else "no target was given"
    notes += _basis(fit, curve, best[0], width is not None)
    return Plan(table, *best, limit, (verdict, *notes), (question, groups, seed))


def _check(result: Result, accuracy: Any, mae: Any, **amounts: Any) -> None:
    if accuracy is not None:
        check_share("accuracy", accuracy)
    if (mae if is_share(result) else accuracy) is not None:
        right = "classes is an accuracy" if is_share(result) else "numbers or levels is an mae"
        raise DataError(f"The target for {right}.")
    for name, value in (amounts | {"mae": mae}).items():
        free = name.endswith("cost")
        if value is None and not free:
            continue
        if not (isinstance(value, Real) and 0 <= float(value) < np.inf and (free or value)):
            raise DataError(f"{name} must be {'0 or more' if free else 'above 0'}, not {value!r}.")


def _settling(question: Question, a: Any, b: Any) -> float:
    """The width of each group's interval at which their largest difference would stand out."""
    gap, z = question.contrast(a, b)["estimate"].abs().max(), question.terms.z
    return float(np.sqrt(2) * gap * z / (z + ndtri(_POWER)))


def _gold(
    question: Question,
    curve: Forecast,
    width: float,
    groups: list[int],
    most: tuple[int, int],
    seed: int,
) -> pd.DataFrame:
    """By labels a task from 0, the least gold that gives the width, or else all."""
    if not _has_residuals(question):
        question = audit.imagined(question, seed)
    each = (answer for _, answer in question.answers() if isinstance(answer, Means))
    means = max(each, key=lambda own: own.residual_variance)
    scaled = means.design.n_tasks[groups] * most[0] / len(means.design.group)
    n_tasks, labels = scaled.round().clip(1).astype(int), np.arange(most[1] + 1)
    explained = np.r_[0, curve.explained(labels[1:])]
    sizes, widths = audit.widths(means, explained, labels / curve.pilot, n_tasks)
    at = np.where((widths <= width).any(axis=1), (widths <= width).argmax(axis=1), len(sizes) - 1)
    n_gold = np.minimum(sizes[at, None], n_tasks).sum(axis=1)
    return pd.DataFrame({"n_gold": n_gold, "width": widths[labels, at]})


def _has_residuals(question: Question) -> bool:
    return any((own.n_gold - 1).clip(0).sum() >= audit.FEWEST_GOLD for own in question.designs)


def _verdict(
    table: pd.DataFrame, best: tuple[Any, ...], limit: float, n_tasks: int, allowed: float | None
) -> str:
    def spell(figure: float) -> str:
        return (
            f"an accuracy of {figure:.1%}"
            if "accuracy" in table
            else f"a mean error of {number(figure)}"
        )

    figures, (labels, n_gold, cost) = table.iloc[:, 0], best
    if labels is not None:
        bought = [f"{count(labels, 'label')} for each of {count(n_tasks, 'task')}"]
        gives = [spell(figures[labels])] if labels else []
        if "width" in table:
            bought = [*bought[: labels > 0], count(n_gold, "gold task") + " alone" * (not labels)]
            gives.append(f"intervals of width {number(table['width'][labels])}")
        return (
            f"{' and '.join(bought)} should give {' and '.join(gives)}, at a cost of {number(cost)}"
        )
    last = 1 - figures.iloc[-1] if "accuracy" in table else figures.iloc[-1]
    if allowed is not None and last > allowed:
        return (
            f"the target looks out of this crowd's reach: {count(table.index[-1], 'label')} a task "
            f"should give {spell(figures.iloc[-1])}, and ever more would approach {spell(limit)}"
        )
    return (
        f"the width is out of reach with {count(n_tasks, 'task')}, as gold for all of them would "
        f"leave {number(table['width'].min())}"
    )


def _basis(fit: Fit, curve: Forecast, labels: int | None, of_width: bool) -> Iterator[str]:
    error = fit.expected_error
    yield f"In the pilot: {error.sentence[0].lower()}{error.sentence[1:]}"
    if of_width and error.n_gold <= audit.FEWEST_GOLD:
        yield "With so little gold in the pilot, the gold that is needed may be far more than this."
    if labels is not None and labels > np.ceil(curve.pilot):
        yield f"Beyond the pilot's {number(curve.pilot, 2)} labels a task, this is extrapolated."
