"""`Fit.expected_error`: the model's own figure, corrected by gold that it had not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import gammaln, softmax

from crowdjax.core.problem import Problem
from crowdjax.core.solution import Result
from crowdjax.errors import count
from crowdjax.results.estimates.design import Design
from crowdjax.results.estimates.means import Means, Outcome, Terms
from crowdjax.wording import number

# Each fold is a fit. There are more of them where fits are quick, and half the gold is too little.
_FEW_FOLDS, _MORE_FOLDS, _QUICK_LABELS, _LITTLE_GOLD = 2, 5, 20_000, 30
# How far the model's own share of wrong tasks is off, as on the public sets: a little or a lot.
_GAP_SDS, _GAP_PRIOR = np.array([0.05, 0.15]), np.array([0.8, 0.2])


class ExpectedError(float):
    """The share of wrong tasks, or the mean absolute error, to expect of the tasks without gold.

    It is a float, and has these attributes too.

    Attributes:
        lower, upper: a 90% interval. They are NaN without gold.
        n_gold: how many gold tasks it rests on.
        sentence: the figure, and what it rests on, in words.
    """

    lower: float
    upper: float
    n_gold: int
    sentence: str

    def __new__(
        cls,
        value: float,
        lower: float = np.nan,
        upper: float = np.nan,
        n_gold: int = 0,
        sentence: str = "",
    ) -> Self:
        self = super().__new__(cls, value)
        self.lower, self.upper, self.n_gold, self.sentence = lower, upper, n_gold, sentence
        return self


def is_share(result: Result) -> bool:
    """Whether the error is a share of tasks, and not a distance."""
    return bool({"classes", "lists"} & {*result.kind.shows})


def spell(error: float, result: Result) -> str:
    return f"{error:.1%}" if is_share(result) else number(error)


def believed(result: Result) -> np.ndarray:
    """By task, the error that the posterior expects; NaN if it has no view."""
    tasks, n = result.tasks, result.problem.n_tasks
    if is_share(result) or "answers" in result.kind.shows:
        return 1 - tasks["confidence"].to_numpy(float)
    if "sd" not in tasks:
        return np.full(n, np.nan)
    variance = tasks["sd"].to_numpy(float).reshape(n, -1) ** 2
    d = variance.shape[1]  # the mean length of a Normal vector, were its sds equal
    return np.asarray(
        np.sqrt(2 * variance.mean(axis=1)) * np.exp(gammaln((d + 1) / 2) - gammaln(d / 2))
    )


def errors(result: Result, problem: Problem, known: np.ndarray) -> np.ndarray:
    """Of the consensus of these tasks against the problem's gold, as `Fit.score` measures them."""
    assert problem.gold is not None
    kind, gold, consensus = result.kind, problem.gold[known], result.tasks["consensus"].to_numpy()
    if "scatter" in kind.shows:
        gaps = (
            problem.numbers(gold).reshape(len(known), -1)
            - consensus.reshape(problem.n_tasks, -1)[known]
        )
        return np.asarray(np.linalg.norm(gaps, axis=1))
    gold = gold.round() if is_share(result) else gold
    gaps = kind.distance(kind.decode(problem.data, gold), consensus[known])
    return np.sign(gaps) if is_share(result) else gaps


def expected_error(result: Result, refit: Callable[[Problem], Result]) -> ExpectedError:
    if "ranks" in result.kind.shows:
        raise result.kind.cannot("expected error: each item's rank has an interval in fit.items")
    n = result.problem.n_tasks
    is_gold = result.is_gold.reshape(n, -1).all(axis=1)
    labelled = result.tasks["n_labels"].to_numpy().reshape(n, -1).any(axis=1)
    own, known = believed(result), np.flatnonzero(is_gold & labelled)
    own = own[~is_gold & ~np.isnan(own)]
    noun = "Expect {} of tasks to be wrong" if is_share(result) else "Expect a mean error of {}"
    if len(known) < 2:
        if not len(own):
            raise result.kind.cannot("expected error here, short of two gold tasks or more")
        voted = result.parts[0].posterior.interval_kind == "standard error"
        basis = "how far the labels differ" if voted else "the model alone"
        sentence = (
            f"{noun.format(spell(own.mean(), result))}. That rests on {basis}, and may be far too "
            "low if the crowd errs as one. Gold for some tasks, drawn at random, would check it."
        )
        return ExpectedError(own.mean(), sentence=sentence)
    found, expected = _held_out(result, known, refit)
    known, found = known[~np.isnan(found)], found[~np.isnan(found)]
    bounds = (0.0, 1.0 if is_share(result) or "answers" in result.kind.shows else np.inf)
    design = Design(np.zeros(n, np.intp), 1, known, np.ones(len(known)))
    outcome = Outcome(found, expected[None], bounds, is_share(result))
    value, lower, upper = Means(outcome, design, Terms(generalise=True)).by_group()[:, 0]
    if is_share(result):
        value = np.clip(
            _toward(expected.mean(), value, (upper - lower) / 2 / Terms().z), lower, upper
        )
    shown = [spell(figure, result) for figure in (value, lower, upper)]
    sentence = (
        f"{noun.format(shown[0])} (90% interval {shown[1]} to {shown[2]}). That rests on "
        f"{count(len(known), 'gold task')}, each kept from the fit that it checks, and holds if "
        "they were drawn at random."
    )
    return ExpectedError(value, lower, upper, len(known), sentence)


def _toward(model: float, direct: float, error: float) -> float:
    """The posterior mean of a share, given gold's estimate and a prior about the model's own."""
    variance = _GAP_SDS**2 + error**2
    chance = softmax(np.log(_GAP_PRIOR / variance**0.5) - (direct - model) ** 2 / variance / 2)
    return float(model + (direct - model) * chance @ (_GAP_SDS**2 / variance))


def _held_out(
    result: Result, known: np.ndarray, refit: Callable[[Problem], Result]
) -> tuple[np.ndarray, np.ndarray]:
    """From fits without their fold's gold: each gold task's error, and each task's believed one."""
    problem, random = result.problem, np.random.default_rng(0)
    assert problem.gold is not None
    quick = problem.data.n_labels <= _QUICK_LABELS and not result.parts[0].posterior.draws
    n_folds = min(_MORE_FOLDS if quick and len(known) < _LITTLE_GOLD else _FEW_FOLDS, len(known))
    fold = random.integers(n_folds, size=problem.n_tasks)
    fold[known] = random.permutation(len(known)) % n_folds
    found, expected = np.zeros(len(known)), np.zeros(problem.n_tasks)
    for k in range(n_folds):
        gold, out = problem.gold.copy(), fold[known] == k
        gold[np.flatnonzero(fold == k)] = np.nan
        without = refit(replace(problem, gold=gold))
        found[out], expected[fold == k] = (
            errors(without, problem, known[out]),
            believed(without)[fold == k],
        )
    usable = ~np.isnan(expected)
    return found, np.where(usable, expected, expected[usable].mean() if usable.any() else 0.0)
