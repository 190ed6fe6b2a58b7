"""`check`: does a model keep the contract, and does it recover what it simulated?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core.posterior import TAILS
from crowdjax.fitting.consensus import fit
from crowdjax.fitting.simulation import Simulation, simulate
from crowdjax.models.catalogue import ModelLike
from crowdjax.results.fitted import Fit

_DRAWS = 1000  # which leaves 50 beyond each end of a 90% interval


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` returns.

    Attributes:
        simulation: the crowd that was drawn.
        fit: the fit to it.
        scores: the consensus against the simulated truth, as from `Fit.score`.
        coverage: the share of truths inside their 90% interval; for classes, inside the smallest
            set of classes that holds 90% of the probability. NaN if the kind of label has neither.
        recovery: for each site, the `correlation` and `rmse` of fitted against simulated values,
            and the `coverage` of its 90% intervals where the method gives any.
    """

    simulation: Simulation
    fit: Fit
    scores: pd.Series
    coverage: float
    recovery: pd.DataFrame

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.3g}" for name, value in self.scores.items())
        return (
            f"{self.fit.model} keeps the contract. On a crowd simulated from it:\n{self.fit}\n"
            f"Consensus: {scores}\n90% intervals ({self.fit.interval_kind}) hold "
            f"{self.coverage:.0%} of the truths.\n{self.recovery.round(3).to_string()}"
        )


def check(
    model: ModelLike,
    *,
    method: str = "auto",
    n_tasks: int = 300,
    n_workers: int = 15,
    labels_per_task: int = 5,
    seed: int = 0,
    **simulation: Any,
) -> Check:
    """Hold a model to the contract, then simulate from it, fit it, and report the recovery.

    Args:
        model: a name, a configured model, or a NumPyro function.
        method: as for `fit`.
        n_tasks: how many tasks.
        n_workers: how many workers.
        labels_per_task: how many workers label each task.
        seed: for every random choice.
        simulation: other keywords of `simulate`, such as `n_classes`.

    Returns:
        The simulated crowd, its fit, and how well that recovers it.

    Raises:
        ModelError: naming the breaches of the contract.
    """
    simulation |= {"n_tasks": n_tasks, "n_workers": n_workers, "labels_per_task": labels_per_task}
    crowd = simulate(model, **simulation, seed=seed)
    fitted = fit(crowd.data, model, method=method, seed=seed)
    scores = fitted.score(crowd.truth)
    coverage = scores["coverage"] if "coverage" in scores else _class_coverage(crowd, fitted)
    return Check(crowd, fitted, scores, float(coverage), _recovery(crowd, fitted, seed))


def _class_coverage(crowd: Simulation, fitted: Fit) -> float:
    if fitted.probabilities is None:
        return np.nan
    truth, probabilities = crowd.truth.to_numpy(), np.asarray(fitted.probabilities)
    at_truth = np.take_along_axis(probabilities, truth[:, None].astype(int), axis=1)
    likelier = probabilities.sum(axis=1, where=probabilities > at_truth)
    return float(np.mean(likelier < TAILS[1] - TAILS[0]))


def _recovery(crowd: Simulation, fitted: Fit, seed: int) -> pd.DataFrame:
    part = fitted.contents.parts[0]
    draws, rows = part.posterior.sample(_DRAWS, seed), {}
    for site in part.sites:
        if site.name not in part.posterior.values or site.name not in crowd.sites:
            continue
        real, estimate = crowd.sites[site.name].ravel(), part.posterior.values[site.name].ravel()
        lower, upper = np.quantile(draws[site.name].astype(float), TAILS, axis=(0, 1))
        varies = np.ptp(real.astype(float)) > 0 and np.ptp(estimate.astype(float)) > 0
        has_interval = site.role == "continuous" and (upper > lower).any()
        inside = (lower.ravel() <= real) & (real <= upper.ravel())
        rows[site.name] = {
            "correlation": np.corrcoef(real, estimate)[0, 1] if varies else np.nan,
            "rmse": metrics.rmse(real, estimate),
            "coverage": inside.mean() if has_interval else np.nan,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("site")
