"""How good a campaign's consensus is, and how many more labels its goal will take.

The error to expect has a part that more labels remove, and a floor that the crowd shares.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.progress import floor, forecast
from crowdjax.active.campaign.progress.forecast import Tasks
from crowdjax.active.campaign.state import CampaignState
from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.core.solution import SHARED_DOUBT
from crowdjax.fitting.consensus import solve_again
from crowdjax.results.estimates.error import believed

# Buying stops on a task where its labels happen to agree, which flatters the cautious belief. The
# factor was set with the constants of the floor.
_OVERCONFIDENCE = 1.35
_OVERLAP = 30  # labels beyond their tasks' first, short of which nothing is known of the workers
_TRIAL = 2  # labels a task, before a target is given up
_LITTLE = 0.25  # of the error that the target allows

TARGET, OUT_OF_REACH, UNPROVEN = "target", "out_of_reach", "unproven"


class Error(NamedTuple):
    """The two parts.

    Attributes:
        noise, floor: shares of tasks, which add; or distances, which add in squares.
        power: 1 or 2, accordingly.
        least: the floor that there is evidence for.
        checked: whether gold that was held out has had its say.
    """

    noise: float
    floor: float
    power: int
    least: float = 0.0
    checked: bool = False

    def at(self, share: np.ndarray | float) -> np.ndarray:
        """The whole, when that share of the noise is left."""
        return np.asarray(
            ((share * self.noise) ** self.power + self.floor**self.power) ** (1 / self.power)
        )

    def at_least(self, least: float) -> "Error":
        """With the floor raised, if need be."""
        proved = max(least**self.power - self.noise**self.power, 0) ** (1 / self.power)
        return self._replace(floor=max(proved, self.floor), least=max(proved, self.least))


class Outlook(NamedTuple):
    """Where a campaign stands.

    Attributes:
        needed: the labels that are expected to reach the target, or else to settle every task.
        settled: how many open tasks are gold, or need no more.
        unlabelled: how many have no label, and can get one.
        end: with a target, why nothing more should be bought; or None.
    """

    needed: float
    settled: int
    unlabelled: int = 0
    end: str | None = None


def of(cache: Cache, state: CampaignState) -> Outlook:
    return cache.recent("outlook", state, lambda: _outlook(cache, state))


def expected_error(cache: Cache, state: CampaignState) -> float | None:
    """Of the open tasks without gold; None if nothing can be said."""
    tasks = forecast.open_tasks(*cache.belief(state), state)
    if not state.n_counted or not len(tasks.load) or (error := _error(cache, state, tasks)) is None:
        return None
    return float(_checked(cache, state, error).at(1))


def _outlook(cache: Cache, state: CampaignState) -> Outlook:
    policy, belief = cache.belief(state)
    tasks, target = forecast.open_tasks(policy, belief, state), state.settings.get("target")
    n, n_gold = len(tasks.load), int((state.tasks.active & state.is_gold).sum())
    if not n:
        return Outlook(0, n_gold, end=TARGET)
    if target is None:
        return Outlook(forecast.to_settle(tasks, policy), n_gold + int(tasks.settled(policy).sum()))
    unlabelled = int(np.count_nonzero((tasks.load == 0) & (tasks.room > 0)))
    error = _error(cache, state, tasks) if state.n_counted else None
    if error is None and not state.n_counted and belief.discrete and cache.of_classes(state):
        error = Error(tasks.errors.mean(), 0.0, 1)
    if error is None:
        return Outlook(_TRIAL * n, n_gold, unlabelled)
    allowed, spare = 1 - target if error.power == 1 else target, tasks.room.any()
    overlap = (tasks.load - 1).clip(0).sum()
    informed = not spare or (not unlabelled and overlap >= min(_OVERLAP, n))
    if informed and error.at(1) <= allowed:  # the check takes more fits, so it is left till now
        error = _checked(cache, state, error)
    sure = error.at(tasks.errors / (tasks.errors.mean() or 1)) <= allowed
    settled = n_gold + int(np.count_nonzero(sure & (tasks.load > 0)))
    if informed and error.at(1) <= allowed:
        return Outlook(0, settled, end=TARGET)
    needed, end = _way_to(allowed, error, tasks)
    if end and (not spare or (not unlabelled and tasks.load.mean() >= _TRIAL)):
        return Outlook(0, settled, end=end if spare else OUT_OF_REACH)
    return Outlook(max(needed, min(_OVERLAP, n) - overlap), settled, unlabelled)


def _way_to(allowed: float, error: Error, tasks: Tasks) -> tuple[float, str | None]:
    """The labels that are worth buying yet, and any reason to give up."""
    labels, shares = forecast.curve(tasks)
    if error.at(shares[-1]) <= allowed:
        return float(np.interp(-allowed, -error.at(shares), labels)), None
    # The floor that stands in the way may be only a guess, so go on until little else is in doubt.
    noise = error.noise * shares
    needed = float(np.interp(-noise[-1] - _LITTLE * allowed, -noise, labels))
    # The forecast takes every label to be typical, where the policy picks the best. So halve it.
    if error._replace(floor=error.least).at(shares[-1] / 2) > allowed:
        return needed, OUT_OF_REACH
    return needed, None if needed else UNPROVEN


def _error(cache: Cache, state: CampaignState, tasks: Tasks) -> Error | None:
    belief, (data, gold) = cache.belief(state)[1], cache.counted(state)
    if cache.of_classes(state) and belief.discrete and data.answers is None:
        if "careful" not in belief.shared or "stake" not in belief.workers:
            return Error(tasks.errors.mean(), 0.0, 1)
        shared, chance = floor.of(belief, data, gold), 1 - 1 / tasks.known.shape[1]
        noise = min(_OVERCONFIDENCE * tasks.errors.mean(), max(chance - shared.likely, 0))
        return Error(noise, shared.likely, 1, shared.least, checked=True)
    contents, rows = cache.fit(state, quietly=True).contents, state.tasks.active & ~state.is_gold
    if np.isnan(own := believed(contents.result)[rows]).all():
        return None
    whole = noise = float(np.nanmean(own))
    if cache.of_classes(state):
        doubts = contents.parts[0].posterior.values.get(SHARED_DOUBT)
        common = 0.0 if doubts is None else float(doubts[rows].mean())
        return Error(whole - common, common, 1)
    if state.gold:  # what it adds to the crowd's own uncertainty is the floor
        problem = replace(contents.problem, gold=None)
        blind = cache.recent("blind", state, lambda: solve_again(contents, problem))
        noise = min(float(np.nanmean(believed(blind)[rows])), whole)
    added = math.sqrt(whole**2 - noise**2)
    return Error(noise, added, 2, added)


def _checked(cache: Cache, state: CampaignState, error: Error) -> Error:
    """The error is no less than the gold proves: the lower end of `Fit.expected_error`."""
    if error.checked or not state.gold:
        return error
    with suppress(UnsupportedError):
        if not math.isnan(least := cache.fit(state, quietly=True).expected_error.lower):
            return error.at_least(least)
    return error
