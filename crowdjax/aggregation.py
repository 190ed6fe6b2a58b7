"""Estimators with crowd-kit's conventions, as a thin layer over `crowdjax.fit`.

Change `from crowdkit.aggregation import DawidSkene` to `from crowdjax.aggregation import
DawidSkene`. After fitting, `fit_` is the whole `Fit`.

Example:
    >>> import pandas as pd
    >>> labels = pd.DataFrame({"task": 1, "worker": list("abc"), "label": ["no", "yes", "yes"]})
    >>> DawidSkene().fit_predict(labels).tolist()
    ['yes']
"""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any, Self

import pandas as pd

from crowdjax import models
from crowdjax.core.annotations import Annotations
from crowdjax.core.protocols.model import Model
from crowdjax.errors import ModelError
from crowdjax.fitting import consensus
from crowdjax.io.cells import id_key
from crowdjax.io.reading import read
from crowdjax.kinds.recoding import OTHER
from crowdjax.results.fitted import Fit

__all__ = ["GLAD", "DawidSkene", "MajorityVote", "OneCoinDawidSkene"]


def _refuse(estimator: object, remedy: str, **unsupported: object) -> None:
    if given := [name for name, value in unsupported.items() if value is not None]:
        raise ModelError(f"{type(estimator).__name__} has no {given[0]} here. {remedy}")


class _Estimator:
    """What the estimators share.

    Attributes:
        fit_: the whole `Fit`, once `fit` has been called.
    """

    fit_: Fit
    _skill_column = ""  # of `fit_.workers`, where the model has a skill of its own

    def fit(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> Self:
        """Fit the estimator. Each has arguments of its own."""
        raise NotImplementedError

    def fit_predict(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.Series:
        """Fit, and give each task's label.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            *args: passed to `fit`.
            **kwargs: passed to `fit`.

        Returns:
            `labels_`, shape (n_tasks,).
        """
        return self.fit(data, *args, **kwargs).labels_

    def fit_predict_proba(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Fit, and give each task's probabilities.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            *args: passed to `fit`.
            **kwargs: passed to `fit`.

        Returns:
            `probas_`, shape (n_tasks, n_classes).
        """
        return self.fit(data, *args, **kwargs).probas_

    def _fit(self, data: Annotations, model: Model, gold: pd.Series | None, **options: Any) -> Self:
        self.fit_ = consensus.fit(data, model, method="map", gold=gold, **options)
        return self

    @property
    def labels_(self) -> pd.Series:
        """Each task's likeliest class, indexed by task, shape (n_tasks,)."""
        return self.fit_.tasks["consensus"].infer_objects().rename("agg_label")

    @property
    def probas_(self) -> pd.DataFrame:
        """Each task's probability of each class, shape (n_tasks, n_classes)."""
        assert self.fit_.probabilities is not None
        seen = self.fit_.probabilities.drop(columns=OTHER, errors="ignore")
        return seen.div(seen.sum(axis=1), axis=0).rename_axis(columns="label")

    @property
    def priors_(self) -> pd.Series:
        """The share of tasks in each class, indexed by label, shape (n_classes,)."""
        return self.probas_.mean().rename("prior")

    @property
    def errors_(self) -> pd.DataFrame:
        """The confusion matrices: the chance of each label given each true class.

        Rows are indexed by worker and label, and columns by true class, so the shape is
        (n_workers * n_classes, n_classes).
        """
        given = self.fit_.confusion.stack(future_stack=True).unstack("truth")
        seen = given[given.index.get_level_values("label") != OTHER]
        return seen[self.probas_.columns].rename_axis(columns=None)

    @property
    def skills_(self) -> pd.Series:
        """The expected share of each worker's labels that are right, shape (n_workers,)."""
        if self._skill_column:
            return self.fit_.workers[self._skill_column].rename("skill")
        data, probabilities = self.fit_.data, self.fit_.probabilities
        assert probabilities is not None
        right = pd.Series(probabilities.to_numpy()[data.task, data.label])
        return right.groupby(data.worker).mean().set_axis(data.workers).rename("skill")

    @property
    def loss_history_(self) -> list[float]:
        """The objective per label after each iteration."""
        return list((self.fit_.trace / self.fit_.data.n_labels).tolist())


@dataclass
class MajorityVote(_Estimator):
    """The vote, weighted by `skills` if given. A tie goes to the first class in sorted order.

    Args:
        default_skill: the skill of a worker who has none, where `on_missing_skill` is `value`.
        on_missing_skill: whether a worker without a skill is an `error`, is left out (`ignore`),
            or is given `default_skill` (`value`).
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"
    _skill_column = "agreement"

    def fit(
        self,
        data: pd.DataFrame,
        skills: pd.Series | None = None,
        true_labels: pd.Series | None = None,
    ) -> Self:
        """Count the votes.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            skills: the weight of each worker's vote, indexed by worker. By default all are equal.
            true_labels: the known classes of some tasks, indexed by task. They are used as gold.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        stand_ins = {"error": None, "ignore": 0.0, "value": self.default_skill}
        if self.on_missing_skill not in stand_ins:
            raise ModelError("on_missing_skill must be 'error', 'ignore' or 'value'.")
        labels = read(data, kind="categorical")
        if skills is not None and (stand_in := stand_ins[self.on_missing_skill]) is not None:
            given = pd.Series(skills).dropna().rename(id_key)
            skills = given.reindex(labels.workers.map(id_key))
            if skills.isna().all():
                raise ModelError("skills names none of the workers. Index it by worker id.")
            skills = skills.fillna(stand_in)
        return self._fit(labels, models.Majority(weights=skills), true_labels)


@dataclass
class DawidSkene(_Estimator):
    """Dawid and Skene's EM, lightly smoothed.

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
    smoothing: float = models.DawidSkene.smoothing

    def __post_init__(self, initial_error_strategy: None) -> None:
        _refuse(self, "Use cj.fit with prior=.", initial_error_strategy=initial_error_strategy)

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
        _refuse(self, "Use cj.fit with prior=.", initial_error=initial_error)
        limits = {"max_iterations": self.n_iter, "tolerance": max(self.tol, 0) ** 0.5}
        return self._fit(read(data, kind="categorical"), self._model(), true_labels, **limits)

    def _model(self) -> Model:
        return models.DawidSkene(smoothing=self.smoothing)


@dataclass
class OneCoinDawidSkene(DawidSkene):
    """EM with one accuracy for each worker and a learned prevalence. Arguments as `DawidSkene`."""

    _skill_column = "accuracy"

    def _model(self) -> Model:
        prior = (1 + models.DawidSkene.trust * self.smoothing, 1 + self.smoothing)
        return models.OneCoin(accuracy_prior=prior, prevalence_prior=1.0)


@dataclass
class GLAD(_Estimator):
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
        _refuse(self, "Use cj.fit with cj.models.GLAD(...), or with prior=.", **priors)
        stops = {"max_iterations": self.n_iter, "tolerance": self.tol}
        labels = read(data, kind="categorical")
        return self._fit(labels, models.GLAD(), true_labels, progress=not self.silent, **stops)

    @property
    def alphas_(self) -> pd.Series:
        """Each worker's ability, indexed by worker, shape (n_workers,)."""
        return self.fit_.workers["ability"].rename("alpha")

    @property
    def betas_(self) -> pd.Series:
        """The logarithm of each task's easiness, indexed by task, shape (n_tasks,)."""
        return self.fit_.tasks["log_easiness"].rename("beta")
