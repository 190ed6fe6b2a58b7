"""Estimators that fit a model of the workers, as a thin layer over `crowdjax.fit`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from crowdjax import models
from crowdjax.aggregation.base import Iterated, own_classes, refuse
from crowdjax.errors import ModelError


@dataclass
class GLAD(Iterated):
    """Whitehill et al.'s model; adds `alphas_` (ability) and `betas_` (log easiness).

    Args:
        n_iter: the most iterations. By default it runs until it converges.
        tol: it stops once the objective's relative gain is under this.
        silent: whether to hide the progress bar.
        labels_priors: refused if given. Use `crowdjax.fit` with `crowdjax.models.GLAD` instead.
        alphas_priors_mean: likewise.
        betas_priors_mean: likewise.
        m_step_max_iter: accepted and unused, as there is no inner loop.
        m_step_tol: likewise.
    """

    n_iter: int | None = None
    tol: float = 1e-10
    silent: bool = True
    labels_priors: None = None
    alphas_priors_mean: None = None
    betas_priors_mean: None = None
    m_step_max_iter: int = 25
    m_step_tol: float = 0.01

    def fit(self, data: pd.DataFrame, true_labels: pd.Series | None = None) -> Self:
        """Find the most probable abilities and easinesses.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            true_labels: the known classes of some tasks, indexed by task. They are used as gold.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        priors = {name: value for name, value in vars(self).items() if "priors" in name}
        refuse(self, "Use cj.fit with cj.models.GLAD(...), or with prior=.", **priors)
        options = {"progress": not self.silent, "tolerance": max(self.tol, 0)}
        return self._run(data, true_labels, models.GLAD(), **options)

    @property
    def alphas_(self) -> pd.Series:
        """Each worker's ability, indexed by worker, shape (n_workers,)."""
        return self._by_worker(self._site("ability", models.GLAD.ability_mean), "alpha")

    @property
    def betas_(self) -> pd.Series:
        """The logarithm of each task's easiness, indexed by task, shape (n_tasks,)."""
        logs = self._site("log_easiness", models.GLAD.log_easiness_mean)
        return pd.Series(logs, self._data.tasks, float, "beta")


@dataclass
class MACE(Iterated):
    """Hovy et al.'s model, in which a worker either knows the answer or spams.

    Args:
        n_restarts: how many random starts to try.
        n_iter: the most iterations from each. By default it runs until it converges.
        method: `vb` for variational Bayes, or `em`.
        smoothing: for `em`, what is added to every count.
        default_noise: how far the random starts differ.
        alpha, beta: for `vb`, the Beta prior's counts of spam and of careful labels.
        random_state: the seed.
        verbose: whether a long fit shows a progress bar.
    """

    n_restarts: int = 10
    n_iter: int | None = None
    method: str = "vb"
    smoothing: float = 0.1
    default_noise: float = 0.5
    alpha: float = 0.5
    beta: float = 0.5
    random_state: int = 0
    verbose: int = 0

    def fit(self, data: pd.DataFrame, true_labels: pd.Series | None = None) -> Self:
        """Fit from each start, and keep the best.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            true_labels: the known classes of some tasks, indexed by task. They are used as gold.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        if self.method not in ("vb", "em"):
            raise ModelError(f"method must be 'vb' or 'em', not {self.method!r}.")
        settings: dict[str, Any] = {"care_prior": (self.beta, self.alpha)}
        if self.method == "em":
            added = max(self.smoothing, 1e-9)
            settings = {"care_prior": (added, added), "strategy_prior": added}
        model = models.MACE(n_starts=self.n_restarts, start_noise=self.default_noise, **settings)
        options = {"seed": self.random_state, "progress": bool(self.verbose)}
        return self._run(data, true_labels, model, method=self.method, **options)

    @property
    def spamming_(self) -> np.ndarray:
        """The chances of spamming and of not, in the order of `skills_`, shape (n_workers, 2)."""
        care = self._site("care", np.full(self._data.n_workers, 0.5))
        return np.stack([1 - care, care], axis=1)

    @property
    def thetas_(self) -> np.ndarray:
        """What each worker says when spamming, shape (n_workers, n_classes)."""
        if not self._ran:
            return self.strategy_priors_ / self.strategy_priors_.sum(axis=1, keepdims=True)
        return np.array(self._site("strategy", None)[:, own_classes(self._fit, self._data)])

    @property
    def theta_priors_(self) -> np.ndarray:
        """`alpha` and `beta` for each worker, shape (n_workers, 2)."""
        return np.tile([self.alpha, self.beta], (self._data.n_workers, 1))

    @property
    def strategy_priors_(self) -> np.ndarray:
        """For `vb`, the Dirichlet prior on `thetas_`, shape (n_workers, n_classes)."""
        return np.full((self._data.n_workers, self._data.n_classes), models.MACE.strategy_prior)

    @property
    def smoothing_(self) -> float:
        """What `em` added to every count."""
        return self.smoothing
