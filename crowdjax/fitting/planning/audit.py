"""Gold: how wide an interval more of it will leave, and which tasks to send to an expert."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax.core.posterior import draw_categories
from crowdjax.errors import DataError, count
from crowdjax.results.estimates import intervals
from crowdjax.results.estimates.means import Means
from crowdjax.results.estimates.table import Question

FEWEST_GOLD = 5
"""In a group. With fewer, a forecast from other tasks' residuals says little."""

_SIZES, _RESIDUALS = 100, 100  # sizes of sample that are tried, and residuals that stand for all
_EVEN = 0.5  # the part of each task's chance that does not depend on its uncertainty


def imagined(question: Question, seed: int) -> Question:
    """The question with a posterior draw of every truth as its gold."""
    result, random = question.result, np.random.default_rng(seed)
    if question.of_classes:
        truths = draw_categories(random, 1, result.probabilities)[0].astype(float)
    else:
        tasks, levels = result.tasks, result.problem.levels
        truths = random.normal(tasks["consensus"], tasks["sd"].fillna(tasks["sd"].max()))
        truths = truths if levels is None else np.interp(truths, levels, range(len(levels)))
    return replace(question, holds="each", weights=None, encoded=truths)


def widths(
    means: Means, explained: np.ndarray, depths: np.ndarray, n_tasks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of gold tasks in a group; and by row of `explained`, the interval's width at each.

    Args:
        means: the pilot's.
        explained: as `Forecast.explained` gives it, and 0 for no labels.
        depths: the labels a task of each row, as a multiple of the pilot's.
        n_tasks: by group, in the whole job.
    """
    design, terms, most = means.design, means.terms, int(n_tasks.max())
    sizes = np.unique(np.geomspace(min(FEWEST_GOLD, most), most, _SIZES).round()).astype(int)
    own = means.residual_variance
    between = design.gold_sum(means.outcome.truth)[design.gold_group]
    between = means.outcome.truth - between / design.n_gold[design.gold_group]
    whole = max(between @ between / max(means.freedom, 1), own)
    variances = np.maximum(whole - (whole - own) * explained, own / depths.clip(1))
    found = np.array([_width(means, variance, sizes, most) for variance in variances])
    if terms.shares(design):  # the other groups add the precision that they add in the pilot
        _, lower, upper = replace(means, terms=terms._replace(generalise=False)).by_group()
        seen = design.n_gold > 1
        alone = _width(means, own, design.n_gold[seen], design.n_tasks[seen]).mean()
        added = max((upper - lower)[seen].mean(), 1e-100) ** -2 - max(alone, 1e-100) ** -2
        found = (found.clip(1e-100) ** -2 + max(added, 0)) ** -0.5
    if terms.generalise:
        found = np.hypot(found, 2 * terms.z * np.sqrt(whole / n_tasks.min()))
    return sizes, found


def _width(means: Means, variance: float, n: np.ndarray, n_tasks: np.ndarray | int) -> np.ndarray:
    """That of `Means`, if `n` gold tasks had the pilot's residuals, stretched to this variance."""
    terms, steps = means.terms, (np.arange(_RESIDUALS) + 0.5) / _RESIDUALS
    residuals = np.quantile(means.residuals, steps, method="inverted_cdf")
    residuals = (residuals - residuals.mean()) * np.sqrt(variance / (residuals.var() or np.inf))
    at, width = np.repeat(np.arange(len(n)), _RESIDUALS), np.zeros(len(n))
    for side, limits in zip((-1, 1), means.limits, strict=True):
        limit = np.full(len(n), max(limits.mean(), (side * residuals).max()))
        score = intervals.score_reach(np.tile(side * residuals, len(n)), at, limit, terms.z**2 / n)
        width += np.maximum(score, terms.t(n - 1) * np.sqrt(variance / n))
    return np.asarray(width * np.sqrt(1 - n / n_tasks))


def next_gold(question: Question, n: int, groups: list[int], seed: int) -> pd.DataFrame:
    """`Plan.next_gold`, among these groups.

    The old gold estimates a group's total without bias, and so does the new with the old counted
    as it is. The weights are those of the two estimates' mean, each counted by its gold.
    """
    design, crowd, random = question.designs[0], question.crowd, np.random.default_rng(seed)
    if question.of_classes:
        doubt = np.sqrt((crowd.probabilities * (1 - crowd.probabilities)).sum(axis=1))
    else:
        doubt = crowd.tasks["sd"].to_numpy(float).reshape(len(design.group), -1)[:, 0]
    room = np.where(np.isin(range(design.n_groups), groups), design.n_tasks - design.n_gold, 0)
    if n > room.sum():
        raise DataError(f"Only {count(int(room.sum()), 'task')} of the fit lack gold, not {n:,}.")
    # Each new task goes to the group that has the least gold by then.
    group = np.repeat(np.arange(design.n_groups), room.clip(max=n))
    place = design.n_gold[group] + pd.Series(group).groupby(group).cumcount().to_numpy()
    more = np.bincount(group[np.argsort(place, kind="stable")[:n]], minlength=design.n_groups)
    old_part = design.n_gold / (design.n_gold + more).clip(1) * (more < room) + (more == 0) * (
        room == 0
    )
    weight = np.zeros(len(design.group))
    weight[design.known] = 1 + old_part[design.gold_group] * design.weight
    is_old = weight > 0
    for g in np.flatnonzero(more):
        rows = random.permutation(design.members[g][~is_old[design.members[g]]])
        chance = _chances(np.nan_to_num(doubt[rows]), more[g])
        drawn = np.searchsorted(chance.cumsum(), random.random() + np.arange(more[g]))
        drawn = drawn.clip(max=len(rows) - 1)  # systematic sampling, which keeps each one's chance
        weight[rows[drawn]] = (1 - old_part[g]) / chance[drawn]
    table = pd.DataFrame({"weight": weight, "new": ~is_old}, question.result.data.tasks)
    return table[weight > 0].sort_values("new", ascending=False, kind="stable")


def _chances(doubt: np.ndarray, n: int) -> np.ndarray:
    """They sum to `n`, and none is over 1."""
    size = _EVEN + (1 - _EVEN) * doubt / (doubt.mean() or 1)

    def enough(factor: np.ndarray) -> np.ndarray:
        return np.asarray((factor * size).clip(max=1).sum() >= n)

    return np.asarray(
        (intervals.solve(enough, np.zeros(()), np.array(1 / _EVEN)) * size).clip(max=1)
    )
