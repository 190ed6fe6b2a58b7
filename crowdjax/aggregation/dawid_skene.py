"""Dawid and Skene's estimators."""

from dataclasses import KW_ONLY, InitVar, dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowdjax.aggregation import frames
from crowdjax.aggregation.base import Iterated, fitted, refuse, vote
from crowdjax.core.annotations import Annotations

if TYPE_CHECKING:
    from crowdjax.core.protocols.model import Model
    from crowdjax.results.fitted import Fit

SMOOTHING, TRUST = 0.1, 10.0
"""The defaults of `models.DawidSkene`, which cannot be imported without JAX."""

# Values that one iteration works on, and that all may, before compiling would be the quicker.
_SMALL, _AFFORDABLE = 1_000_000, 200_000_000
_MOST_ITERATIONS = 1000


@dataclass
class DawidSkene(Iterated):
    """Dawid and Skene's EM, lightly smoothed.

    A small crowd is fitted in NumPy, which takes less time than importing JAX. `fit_`, `errors_`
    and `loss_history_` then come from `crowdjax.fit`, which runs when one of them is first read.

    Args:
        n_iter: the most iterations. By default it runs until it converges.
        tol: it stops once no probability moves by more than the square root of this, which is
            about when the objective per label moves by less than `tol`.
        initial_error_strategy: refused if given. Use `crowdjax.fit` with `prior` instead.
        smoothing: see `crowdjax.models.DawidSkene`; 0 gives crowd-kit's model.
    """

    n_iter: int | None = None
    tol: float = 1e-8
    initial_error_strategy: InitVar[None] = None
    _: KW_ONLY
    smoothing: float = SMOOTHING

    def __post_init__(self, initial_error_strategy: None) -> None:
        refuse(self, "Use cj.fit with prior=.", initial_error_strategy=initial_error_strategy)

    def fit(
        self, data: pd.DataFrame, true_labels: pd.Series | None = None, initial_error: None = None
    ) -> Self:
        """Run EM.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            true_labels: the known classes of some tasks, indexed by task. They are used as gold.
            initial_error: refused if given. Use `crowdjax.fit` with `prior` instead.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        refuse(self, "Use cj.fit with prior=.", initial_error=initial_error)
        labels, tolerance = frames.as_it_is(data), max(self.tol, 0) ** 0.5
        quick = None
        if type(self) is DawidSkene and true_labels is None:
            quick = _quick_em(labels, self.smoothing, self.n_iter, tolerance)
        if quick is None:
            return self._run(labels, true_labels, self._model(), tolerance=tolerance)
        self._data, self._chances, self._ran = labels, quick, True
        vars(self).pop("_fit", None)
        self._asked = replace(self)  # the settings may be changed before `fit_` is read
        return self

    def _whole(self) -> "Fit":
        if "_fit" not in vars(self):
            asked = self._asked
            options = {"max_iterations": asked.n_iter, "tolerance": asked.tol**0.5}
            self._fit = fitted(self._data, asked._model(), None, **options)
        return self._fit

    def _model(self) -> "Model":
        from crowdjax import models

        return models.DawidSkene(smoothing=self.smoothing)


@dataclass
class OneCoinDawidSkene(DawidSkene):
    """EM with one accuracy for each worker and a learned prevalence. Arguments as `DawidSkene`."""

    def _model(self) -> "Model":
        from crowdjax import models

        prior = (1 + TRUST * self.smoothing, 1 + self.smoothing)
        return models.OneCoin(accuracy_prior=prior, prevalence_prior=1.0)

    @property
    def skills_(self) -> pd.Series:
        """Each worker's accuracy, shape (n_workers,)."""
        return self._by_worker(self._site("accuracy", super().skills_.to_numpy()))


def _quick_em(
    data: Annotations, smoothing: float, n_iter: int | None, tolerance: float
) -> np.ndarray | None:
    """The EM of `models.DawidSkene` in NumPy. None unless it is small and soon converges."""
    n, n_workers = data.n_classes, data.n_workers
    work = (data.n_labels + n_workers * n) * n
    sound = isinstance(smoothing, Real) and 0 <= smoothing < np.inf
    if not (sound and isinstance(n_iter, Integral | None) and n > 1 and 0 < work <= _SMALL):
        return None
    cells = data.task, data.worker * n + data.label
    answers = csr_array((np.ones(data.n_labels), cells), (data.n_tasks, n_workers * n))
    added, belief = smoothing * np.where(np.eye(n), TRUST, 1), vote(data)
    for _ in range(min(_MOST_ITERATIONS if n_iter is None else n_iter, _AFFORDABLE // work)):
        counts = ((answers.T @ belief).reshape(n_workers, n, n) + added).clip(1e-12)
        logs = np.log(counts / counts.sum(axis=1, keepdims=True)).reshape(-1, n)
        logits = answers @ logs + np.log(belief.sum(axis=0).clip(1e-12))
        odds, before = np.exp(logits - logits.max(axis=1, keepdims=True)), belief
        belief = odds / odds.sum(axis=1, keepdims=True)
        if np.abs(belief - before).max() < tolerance:
            return np.asarray(belief)
    return None
