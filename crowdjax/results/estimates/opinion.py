"""With no gold: the posterior of what the crowd thinks of each group."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from crowdjax.core.solution import Result
from crowdjax.results.estimates import intervals
from crowdjax.results.estimates.design import Design
from crowdjax.results.estimates.intervals import Intervals
from crowdjax.results.estimates.means import Terms
from crowdjax.results.tables import of_classes

_MOST_VALUES, _DRAWS = 10_000_000, (40, 1000)  # a sum over many tasks is Normal, so few draws do


class Apart(NamedTuple):
    """Intervals of groups that are taken to be independent."""

    found: Intervals

    def by_group(self) -> Intervals:
        return self.found

    def contrast(self, a: int, b: int) -> Intervals:
        return intervals.difference(self.found[:, a], self.found[:, b])


def shares(result: Result, design: Design, terms: Terms) -> list[Apart]:
    """For each class, Jeffreys' interval, with tasks counted for less as far as they are in doubt.

    For all the tasks together, a sampler's own draws of the prevalence are used if it has them.
    """
    (chances, classes), n = of_classes(result), design.n_tasks
    tails = np.array([[1 - terms.level], [1 + terms.level]]) / 2
    draws = result.parts[0].posterior.draws.get("prevalence")
    if n[0] == len(chances) and draws is not None and draws.shape[2:] == (len(classes),):
        found = np.vstack([draws.mean(axis=(0, 1)), np.quantile(draws, tails[:, 0], axis=(0, 1))])
        return [Apart(column[:, None]) for column in found.T]
    each = []
    for chance in chances[: len(design.group)].T:
        share = design.mean(chance)
        smoothed = (n * share + 0.5) / (n + 1)
        worth = (n - design.mean(chance * (1 - chance)) / (smoothed * (1 - smoothed))).clip(0)
        lower, upper = betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, tails)
        each.append(Apart(np.stack([share, np.minimum(lower, share), np.maximum(upper, share)])))
    return each


@dataclass(frozen=True, eq=False)
class Drawn:
    """A statistic of each group: its estimate, and its posterior draws by draw and group."""

    estimate: np.ndarray
    draws: np.ndarray
    terms: Terms

    def by_group(self) -> Intervals:
        return self._about(self.estimate, self.draws)

    def contrast(self, a: int, b: int) -> Intervals:
        return self._about(self.estimate[a] - self.estimate[b], self.draws[:, a] - self.draws[:, b])

    def _about(self, estimate: np.ndarray, draws: np.ndarray) -> Intervals:
        reach = self.terms.z * draws.std(axis=0, ddof=1)
        return np.stack([estimate, estimate - reach, estimate + reach])


def numbers(result: Result, index: int, design: Design, terms: Terms, q: float | None) -> Drawn:
    """For the attribute at that position, the mean of the consensus, or its quantile `q`."""
    random, single = np.random.default_rng(0), result.kind.singles(result)[index]
    consensus = single.tasks["consensus"].to_numpy(float)
    truths, estimate = _draws(result, single, index, random), np.full(design.n_groups, np.nan)
    draws = np.full((len(truths), design.n_groups), np.nan)
    for g, rows in enumerate(design.members):
        if not len(rows := rows[~np.isnan(consensus[rows])]):
            continue
        own = truths[:, rows]
        if terms.generalise:
            own = np.take_along_axis(own, random.integers(len(rows), size=own.shape), axis=1)
        draws[:, g] = own.mean(axis=1) if q is None else np.quantile(own, q, axis=1)
        estimate[g] = consensus[rows].mean() if q is None else draws[:, g].mean()
    return Drawn(estimate, draws, terms)


def _draws(result: Result, single: Result, index: int, random: np.random.Generator) -> np.ndarray:
    """Draw by task. Stored draws keep what ties tasks together; a closed form has none."""
    n_tasks = len(single.tasks)
    n = int(np.clip(_MOST_VALUES // n_tasks, *_DRAWS))
    part = result.parts[min(index, len(result.parts) - 1)]
    if part.posterior.draws:
        answers = part.problem.label_kind.answers(part, part.posterior.sample(n, 0))
        drawn = answers["consensus" if "consensus" in answers else "truth"][:, :, :n_tasks]
        return np.asarray((drawn[..., index] if drawn.ndim > 3 else drawn).reshape(-1, n_tasks))
    consensus, sd = single.tasks["consensus"], single.tasks["sd"]
    return random.normal(consensus, sd.fillna(sd.max()), (n, n_tasks))
