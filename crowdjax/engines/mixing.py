"""R-hat and effective sample size, and what they mean in plain words.

Both are computed on split, rank-normalised chains (Vehtari et al., Bayesian Analysis 2021).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size
from scipy.special import ndtri

from crowdjax.core.arrays import Values
from crowdjax.core.posterior import CONVERGED, POOR_MIXING, Posterior, Run
from crowdjax.core.program import Site
from crowdjax.errors import count

# Vehtari et al. ask for 1.01 and 400 of a few chosen quantities. Here the worst of thousands is
# judged, which chance alone takes past those, so the limits are looser.
WORST_R_HAT = 1.05
FEWEST_EFFECTIVE_DRAWS = 100

# Bounds the memory of the ranks and their FFTs: 16 MB an array for 4,000 draws.
_COLUMNS_AT_ONCE = 500


class Mixing(NamedTuple):
    """The worst figures among a site's elements."""

    r_hat: float
    ess: float


def measure(sites: Iterable[Site], posterior: Posterior) -> dict[str, Mixing]:
    """For each continuous site that varies."""
    return measure_draws({s.name: posterior.draws[s.name] for s in sites if s.role == "continuous"})


def measure_draws(sites: Values) -> dict[str, Mixing]:
    """The worst figures of each site, from draws of shape (n_chains, n_draws, ...)."""
    figures = {}
    for name, draws in sites.items():
        draws = draws.reshape(*draws.shape[:2], -1)
        draws = draws[..., np.ptp(draws, axis=(0, 1)) > 0]  # gold and structural zeros stand still
        starts = range(0, draws.shape[-1], _COLUMNS_AT_ONCE)
        if parts := [_mixing(draws[..., i : i + _COLUMNS_AT_ONCE]) for i in starts]:
            figures[name] = Mixing(max(p.r_hat for p in parts), min(p.ess for p in parts))
    return figures


def r_hat(means: np.ndarray, variances: np.ndarray, n: int) -> np.ndarray:
    """Gelman and Rubin's ratio, from the moments of chains of `n` draws, each (n_chains, ...).

    It needs no draws, so a sampler that keeps only running sums can use it too.
    """
    within = variances.mean(axis=0).clip(1e-300)
    return np.asarray(np.sqrt((n - 1) / n * (1 + means.var(axis=0, ddof=1) / within)))


def _mixing(draws: np.ndarray) -> Mixing:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk = _normal_scores(halves)
    tails = _normal_scores(np.abs(halves - np.median(halves, axis=(0, 1))))
    with np.errstate(all="ignore"):  # a chain that never moves has no variance
        worst = np.fmax(*(r_hat(x.mean(axis=1), x.var(axis=1), half) for x in (bulk, tails)))
        ess = np.nan_to_num(effective_sample_size(bulk))
    ess = np.where(ess < 0, bulk[..., 0].size, ess)  # short antithetic chains overshoot infinity
    return Mixing(float(np.nan_to_num(worst, nan=np.inf).max()), float(ess.min()))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata(draws.reshape(-1, draws.shape[-1]), axis=0)
    return np.asarray(ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4))).reshape(draws.shape)


def problems(figures: dict[str, Mixing], stats: Values) -> list[str]:
    """What is wrong with a run, each with its remedy."""
    found = []
    if divergences := int(stats["diverging"].sum()):
        found.append(
            f"The sampler diverged in {count(divergences, 'draw')}, so it may have missed part of "
            "the posterior; raise target_accept, or tighten the priors on scales."
        )
    if figures:
        name = max(figures, key=lambda name: figures[name].r_hat)
        if figures[name].r_hat > WORST_R_HAT:
            found.append(
                f"The chains disagree about {name!r} (R-hat {figures[name].r_hat:.2f}); raise "
                "warmup and draws, or check that the labels can determine it."
            )
        name = min(figures, key=lambda name: figures[name].ess)
        if figures[name].ess < FEWEST_EFFECTIVE_DRAWS:
            found.append(
                f"The draws of {name!r} are worth only {figures[name].ess:.0f} independent ones; "
                "raise draws."
            )
    return found


def judge(run: Run, figures: dict[str, Mixing], stats: Values) -> Run:
    """A run that went to its end, marked if its chains mixed poorly."""
    if run.stop_reason != CONVERGED or not (found := problems(figures, stats)):
        return run
    return run._replace(stop_reason=POOR_MIXING, detail=" ".join(found))
