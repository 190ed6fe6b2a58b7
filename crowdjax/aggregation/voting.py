"""Votes, in which each worker counts for a skill that is given or learned."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from crowdjax import models
from crowdjax.aggregation import frames
from crowdjax.aggregation.base import Estimator, Modelled, fitted, mean_by_worker, vote, winners
from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, ModelError, listing, notice
from crowdjax.io.cells import id_key
from crowdjax.metrics import likeliest
from crowdjax.results.fitted import Fit


def agreement(data: Annotations, chances: np.ndarray) -> np.ndarray:
    """The share of each worker's labels that are their task's likeliest class."""
    return mean_by_worker(data, winners(chances)[:, None] == np.arange(data.n_classes))


def _known(skills: Any, data: Annotations, stand_in: float | None) -> np.ndarray:
    found = frames.by_worker(skills, data)
    if stand_in is None and np.isnan(found).any():
        raise ModelError(
            f"There is no skill for the workers {listing(data.workers[np.isnan(found)])}."
        )
    return np.nan_to_num(found, nan=stand_in or 0.0)


@dataclass
class MajorityVote(Modelled):
    """The vote, weighted by `skills` if given. A tie goes to the first class in sorted order.

    Args:
        default_skill: the skill of a worker who has none, where `on_missing_skill` is `value`.
        on_missing_skill: whether a worker without a skill is an `error`, is left out (`ignore`),
            or is given `default_skill` (`value`).
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"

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
        labels, self._gold = frames.with_gold(frames.as_it_is(data), true_labels)
        stand_in = stand_ins[self.on_missing_skill]
        self._weights = None if skills is None else _known(skills, labels, stand_in)
        self._data, self._chances = labels, vote(labels, self._weights, self._gold)
        self._fit: Fit | None = None
        return self

    def _whole(self) -> Fit:
        if self._fit is None:
            workers, weights = self._data.workers, self._weights
            if weights is not None and workers.map(id_key).has_duplicates:
                raise ModelError("There is no fit_ with skills for ids that differ only in spaces.")
            given = None if weights is None else pd.Series(weights, workers)
            self._fit = fitted(self._data, models.Majority(weights=given), self._gold)
        return self._fit

    @property
    def skills_(self) -> pd.Series:
        """The share of each worker's labels that won, with ties shared, shape (n_workers,)."""
        won = likeliest(self._chances) if self._chances.size else self._chances
        return self._by_worker(mean_by_worker(self._data, won / won.sum(axis=1, keepdims=True)))


class Skilled(Estimator):
    """An estimator that learns `skills_`, and can then weigh the same workers' other labels.

    Attributes:
        skills_: the weight of each worker's vote, indexed by worker.
    """

    skills_: pd.Series

    def _learned(self, data: Annotations, skills: np.ndarray) -> Self:
        self._data, self._chances = data, vote(data, skills)
        self.skills_ = self._by_worker(skills)
        return self

    def _apply(self, data: pd.DataFrame) -> Self:
        if not hasattr(self, "skills_"):
            raise ModelError(f"Fit this {type(self).__name__} before it predicts.")
        labels = frames.as_it_is(data)
        self._data, self._chances = labels, vote(labels, _known(self.skills_, labels, None))
        return self

    def predict(self, data: pd.DataFrame) -> pd.Series:
        """Each task's label, by a vote that is weighted by the fitted skills.

        Args:
            data: labels from the workers who were fitted.

        Returns:
            `labels_`, shape (n_tasks,).
        """
        return self._apply(data).labels_

    def predict_proba(self, data: pd.DataFrame) -> pd.DataFrame:
        """Each class's share of that vote.

        Args:
            data: labels from the workers who were fitted.

        Returns:
            `probas_`, shape (n_tasks, n_classes).
        """
        return self._apply(data).probas_


@dataclass
class Wawa(Skilled):
    """Worker agreement with aggregate: a skill is how often a worker is with the plain vote."""

    def fit(self, data: pd.DataFrame) -> Self:
        """Learn the skills.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        labels = frames.as_it_is(data)
        return self._learned(labels, agreement(labels, vote(labels)))


@dataclass
class ZeroBasedSkill(Skilled):
    """Skills start at chance, and step toward each worker's agreement with the weighted vote.

    Args:
        n_iter: how many steps to take.
        lr_init: the share of the way that the first steps go.
        lr_steps_to_reduce: how many steps there are between reductions of that share.
        lr_reduce_factor: what each reduction multiplies it by.
        eps: how far above chance the skills start.
    """

    n_iter: int = 100
    lr_init: float = 1.0
    lr_steps_to_reduce: int = 20
    lr_reduce_factor: float = 0.5
    eps: float = 1e-5

    def fit(self, data: pd.DataFrame) -> Self:
        """Learn the skills.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        labels = frames.as_it_is(data)
        skills = np.full(labels.n_workers, 1 / max(labels.n_classes, 1) + self.eps)
        for step in range(1, self.n_iter + 1):
            rate = self.lr_init * self.lr_reduce_factor ** (step // self.lr_steps_to_reduce)
            skills += rate * (agreement(labels, vote(labels, skills)) - skills)
        return self._learned(labels, skills)


@dataclass
class GoldMajorityVote(Skilled):
    """A skill is a worker's accuracy on the gold tasks. One who did none gets the crowd's."""

    def fit(self, data: pd.DataFrame, true_labels: pd.Series) -> Self:
        """Learn the skills.

        Args:
            data: a row for each label, with the columns `task`, `worker` and `label`.
            true_labels: the known classes of some tasks, indexed by task.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        labels, gold = frames.with_gold(frames.as_it_is(data), true_labels)
        if gold is None:
            if labels.n_labels:
                notice("true_labels is empty, so every worker has the same skill.")
            return self._learned(labels, np.ones(labels.n_workers))
        if not (tested := ~np.isnan(gold[labels.task])).any():
            raise DataError("true_labels has no value for any labelled task.")
        right, n = (
            np.bincount(labels.worker, own, labels.n_workers)
            for own in (gold[labels.task] == labels.label, tested)
        )
        if not n.all():
            notice(
                f"{listing(labels.workers[n == 0])} did no gold task, and got the crowd's accuracy."
            )
        return self._learned(labels, np.where(n > 0, right / n.clip(1), right.sum() / n.sum()))
