"""How good a campaign's consensus is, and how many more labels its goal will take.

The error to expect has a part that more labels remove, and a floor that the crowd shares. The
policy's belief gives the first, and the campaign's fit the second.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.progress import forecast
from crowdjax.active.campaign.progress.forecast import Tasks
from crowdjax.active.campaign.state import CampaignState
from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.fitting.consensus import solve_again
from crowdjax.results.estimates.error import believed

# Buying stops on a task when its labels happen to agree, and the cautious belief takes them to be
# independent. So its error is multiplied by the first, and the floor is the second share of the
# default's `misled` tasks. Both were set on the campaigns of the experiment `ours-targets`.
_OVERCONFIDENCE, _UNSEEN = 1.3, 0.35
_OVERLAP = 30  # labels beyond their tasks' first, short of which nothing is known of the workers
_TRIAL = 2  # labels a task, before a target is given up


class Error(NamedTuple):
    """The two parts. Shares of tasks add, and distances add in squares."""

    noise: float
    floor: float
    power: int

    def at(self, share: np.ndarray | float) -> np.ndarray:
        """The whole, when that share of the noise is left."""
        return np.asarray(
            ((share * self.noise) ** self.power + self.floor**self.power) ** (1 / self.power)
        )

    def at_least(self, least: float) -> "Error":
        """With the floor raised, if need be."""
        floor = max(least**self.power - self.noise**self.power, self.floor**self.power)
        return self._replace(floor=floor ** (1 / self.power))


class Outlook(NamedTuple):
    """Where a campaign stands.

    Attributes:
        needed: the labels that are expected to reach the target, or else to settle every task.
        settled: how many open tasks are gold, or need no more.
        unlabelled: how many have no label, and can get one.
        met, hopeless: whether the target is reached, or is out of reach.
    """

    needed: float
    settled: int
    unlabelled: int = 0
    met: bool = False
    hopeless: bool = False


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
        return Outlook(0, n_gold, met=True)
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
    settled = n_gold + int(
        np.count_nonzero(
            (error.at(tasks.errors / (tasks.errors.mean() or 1)) <= allowed) & (tasks.load > 0)
        )
    )
    if informed and error.at(1) <= allowed:
        return Outlook(0, settled, met=True)
    labels, shares = forecast.curve(tasks)
    if (reached := error.at(shares) <= allowed).any():
        needed = np.interp(
            -allowed, -error.at(shares[: reached.argmax() + 1]), labels[: reached.argmax() + 1]
        )
        return Outlook(max(needed, min(_OVERLAP, n) - overlap), settled, unlabelled)
    trial = math.ceil(np.minimum((_TRIAL - tasks.load).clip(0), tasks.room).sum())
    hopeless = not spare or tasks.load.mean() >= _TRIAL or not trial
    return Outlook(max(trial, n), settled, unlabelled, hopeless=bool(hopeless))


def _error(cache: Cache, state: CampaignState, tasks: Tasks) -> Error | None:
    contents, rows = cache.fit(state, quietly=True).contents, state.tasks.active & ~state.is_gold
    own = believed(contents.result)[rows]
    if cache.of_classes(state):
        misled = contents.parts[0].posterior.values.get("misled")
        if misled is None or tasks.known.ndim == 1 or cache.model is not None:
            return Error(max(own.mean(), tasks.errors.mean() * (tasks.known.ndim == 2)), 0.0, 1)
        chance = 1 - 1 / tasks.known.shape[1]
        floor = _UNSEEN * float(misled) * chance
        return Error(min(_OVERCONFIDENCE * tasks.errors.mean(), chance - floor), floor, 1)
    if np.isnan(own).all():
        return None
    whole = noise = float(np.nanmean(own))
    if state.gold:  # what it adds to the crowd's own uncertainty is the floor
        blind = cache.recent(
            "blind", state, lambda: solve_again(contents, replace(contents.problem, gold=None))
        )
        noise = min(float(np.nanmean(believed(blind)[rows])), whole)
    return Error(noise, math.sqrt(whole**2 - noise**2), 2)


def _checked(cache: Cache, state: CampaignState, error: Error) -> Error:
    """The error is no less than the gold proves: the lower end of `Fit.expected_error`."""
    with suppress(UnsupportedError):
        if state.gold and not math.isnan(
            least := cache.fit(state, quietly=True).expected_error.lower
        ):
            return error.at_least(least)
    return error
