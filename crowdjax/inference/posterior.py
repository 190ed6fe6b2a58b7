"""What every engine returns. It holds arrays and no code, so it can be saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from crowdjax.inference.loop import Run
from crowdjax.models.contract import Values

IntervalKind = Literal["posterior", "conditional", "standard error"]

TAILS = (0.05, 0.95)
"""The quantiles that bound every interval."""


class Spread(NamedTuple):
    """The uncertainty of numeric truths, as the model sees them."""

    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    covariance: np.ndarray | None = None


class Factor(NamedTuple):
    """An independent part of a closed-form posterior: its sites, its family and the parameters."""

    sites: tuple[str, ...]
    family: str
    parameters: tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fitted model.

    Attributes:
        values: each site's mode or posterior mean. A discrete truth is in `probabilities` instead.
        spread: for a numeric truth.
        probabilities: for a discrete truth, task by class.
        factors: the posterior in closed form. A site in none of them is held at its value.
        draws: in place of `factors`, each site by chain and draw.
        stats: the sampler's statistics, by chain and draw.
    """

    interval_kind: IntervalKind
    run: Run
    values: Values
    spread: Spread | None = None
    probabilities: np.ndarray | None = None
    factors: tuple[Factor, ...] = ()
    draws: Values = field(default_factory=dict)
    stats: Values = field(default_factory=dict)

    def sample(self, n: int, seed: int) -> Values:
        """Each site by chain and draw: the stored draws, thinned to about `n`, or `n` new ones."""
        if self.draws:
            return {name: draws[:, :: self.stride(n)] for name, draws in self.draws.items()}
        draws = {name: np.broadcast_to(v, (n, *np.shape(v))) for name, v in self.values.items()}
        random = np.random.default_rng(seed)
        for sites, family, parameters in self.factors:
            draws |= zip(sites, _FAMILIES[family](random, n, *parameters), strict=True)
        return {name: site[None] for name, site in draws.items()}

    def stride(self, n: int) -> int:
        """The spacing of stored draws that leaves about `n` in all."""
        chains, length = self.draws["truth"].shape[:2]
        return int(-(-chains * length // n))


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """Which classes share the top probability, rounding error aside."""
    return np.asarray(probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-10)


def normal_spread(mean: np.ndarray, sd: np.ndarray, covariance: np.ndarray | None = None) -> Spread:
    low, high = ndtri(TAILS)
    return Spread(sd, mean + low * sd, mean + high * sd, covariance)


def normal_truth(mean: np.ndarray, sd: np.ndarray) -> tuple[Factor, ...]:
    return (Factor(("truth",), "normal", (mean, sd)),)


def discrete_truth(probabilities: np.ndarray) -> tuple[Factor, ...]:
    return (Factor(("truth",), "categorical", (probabilities,)),)


_Draws = tuple[np.ndarray, ...]


def _normal(random: np.random.Generator, n: int, mean: np.ndarray, sd: np.ndarray) -> _Draws:
    return (random.normal(mean, sd, (n, *mean.shape)),)


def _categorical(random: np.random.Generator, n: int, probabilities: np.ndarray) -> _Draws:
    uniform = random.random((n, *probabilities.shape[:-1]))
    choice = np.zeros(uniform.shape, dtype=np.int32)
    for edge in np.moveaxis(probabilities.cumsum(axis=-1), -1, 0)[:-1]:
        choice += uniform >= edge
    return (choice,)


def _categorical_pair(random: np.random.Generator, n: int, joint: np.ndarray) -> _Draws:
    (both,) = _categorical(random, n, joint.reshape(len(joint), -1))
    return tuple(np.divmod(both, joint.shape[-1]))


def _dirichlet(random: np.random.Generator, n: int, concentration: np.ndarray) -> _Draws:
    mass = random.gamma(concentration, size=(n, *concentration.shape)).clip(1e-300)
    return (mass / mass.sum(axis=-1, keepdims=True),)


def _beta(random: np.random.Generator, n: int, concentration: np.ndarray) -> _Draws:
    return (_dirichlet(random, n, concentration)[0][..., 0],)


def _multivariate_normal(
    random: np.random.Generator, n: int, mean: np.ndarray, covariance: np.ndarray
) -> _Draws:
    variances, axes = np.linalg.eigh(covariance)  # gold makes it singular
    noise = random.normal(size=(n, *mean.shape)) * np.sqrt(variances.clip(0))
    return (mean + np.einsum("tab,ntb->nta", axes, noise),)


def _mixed_normal_wishart(random: np.random.Generator, n: int, *parameters: np.ndarray) -> _Draws:
    """A component for each worker; then Λ, by Bartlett's decomposition; then Φ given Λ."""
    chance, mean, spread, scale, freedom = parameters
    (pattern,) = _categorical(random, n, chance)
    at, d = (np.arange(len(chance)), pattern), scale.shape[-1]
    diagonal = np.sqrt(random.chisquare(freedom[:, None] - np.arange(d), (*pattern.shape, d)))
    bartlett = np.tril(random.normal(size=(*pattern.shape, d, d)), -1) + diagonal[
        ..., None
    ] * np.eye(d)
    root = np.linalg.cholesky(scale)[at] @ bartlett
    noise = np.linalg.solve(root.mT, random.normal(size=(*pattern.shape, d, d + 1)))
    return pattern, mean[at] + noise @ np.linalg.cholesky(spread)[at].mT, root @ root.mT


def _gamma(random: np.random.Generator, n: int, shape: np.ndarray, rate: np.ndarray) -> _Draws:
    return (random.gamma(shape, 1 / rate, (n, *rate.shape)),)


def _typed_line(random: np.random.Generator, n: int, *parameters: np.ndarray) -> _Draws:
    """A type for each worker, as a row of flags; then that type's Normal over bias and scale."""
    flags, chance, *moments = parameters
    (kind,) = _categorical(random, n, chance)
    b, s, bb, ss, bs = (moment[np.arange(len(chance)), kind] for moment in moments)
    scale = random.normal(s, np.sqrt(ss))
    bias = random.normal(b + bs / ss * (scale - s), np.sqrt((bb - bs**2 / ss).clip(0)))
    return (*np.moveaxis(flags[kind], -1, 0), bias, scale)


# Saved fits name these, so a family's name and parameters never change.
_FAMILIES: dict[str, Callable[..., _Draws]] = {
    "normal": _normal,
    "categorical": _categorical,
    "categorical-pair": _categorical_pair,
    "dirichlet": _dirichlet,
    "beta": _beta,
    "gamma": _gamma,
    "typed-line": _typed_line,
    "multivariate-normal": _multivariate_normal,
    "mixed-normal-wishart": _mixed_normal_wishart,
}
