"""What the estimators of classes share."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from crowdjax.aggregation import frames
from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, ModelError
from crowdjax.kinds.recoding import OTHER, classes_of
from crowdjax.metrics import likeliest

if TYPE_CHECKING:  # these import JAX, which a small Dawid-Skene does without
    from crowdjax.core.protocols.model import Model
    from crowdjax.results.fitted import Fit


class Estimator:
    """Holds each task's probabilities, and lays them out as crowd-kit does."""

    _data: Annotations
    _chances: np.ndarray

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

    @property
    def labels_(self) -> pd.Series:
        """Each task's likeliest class, indexed by task, shape (n_tasks,)."""
        best = classes_of(self._data)[winners(self._chances)]
        return pd.Series(best, self._data.tasks, name="agg_label").infer_objects()

    @property
    def probas_(self) -> pd.DataFrame:
        """Each task's probability of each class, shape (n_tasks, n_classes)."""
        classes = classes_of(self._data).rename("label")
        return pd.DataFrame(self._chances, self._data.tasks, classes, copy=True)

    @property
    def priors_(self) -> pd.Series:
        """The share of tasks in each class, indexed by label, shape (n_classes,)."""
        return self.probas_.mean().rename("prior")

    def _by_worker(self, values: Any, name: str = "skill") -> pd.Series:
        return pd.Series(values, self._data.workers, float, name)


class Modelled(Estimator):
    """An estimator that has a crowdjax model behind it."""

    def _whole(self) -> "Fit":
        raise NotImplementedError

    @property
    def fit_(self) -> "Fit":
        """The whole `Fit`, for reports and plots."""
        if not self._data.n_labels:
            raise DataError("There is no fit_, as there were no labels.")
        return self._whole()

    @property
    def errors_(self) -> pd.DataFrame:
        """The confusion matrices: the chance of each label given each true class.

        Rows are indexed by worker and label, and columns by true class, so the shape is
        (n_workers * n_classes, n_classes).
        """
        data, classes = self._data, classes_of(self._data)
        index = pd.MultiIndex.from_product([data.workers, classes], names=["worker", "label"])
        if not data.n_labels:
            return pd.DataFrame(index=index, columns=classes, dtype=float)
        seen, n = own_classes(self.fit_, data), self.fit_.data.n_classes
        matrices = self.fit_.confusion.to_numpy().reshape(-1, n, n)[:, seen][..., seen]
        return pd.DataFrame(matrices.mT.reshape(len(index), -1), index, classes)

    @property
    def skills_(self) -> pd.Series:
        """The expected share of each worker's labels that are right, shape (n_workers,)."""
        return self._by_worker(mean_by_worker(self._data, self._chances))

    @property
    def loss_history_(self) -> list[float]:
        """The objective per label after each iteration."""
        if not self._data.n_labels:
            return []
        return list((self.fit_.trace / self._data.n_labels).tolist())


def refuse(estimator: object, remedy: str, **unsupported: object) -> None:
    if given := [name for name, value in unsupported.items() if value is not None]:
        raise ModelError(f"{type(estimator).__name__} has no {given[0]} here. {remedy}")


class Iterated(Modelled):
    """With no iteration, or no label, the result is where the iterations start: the vote."""

    n_iter: int | None

    def _run(self, data: Any, true_labels: Any, model: "Model", **options: Any) -> Self:
        labels = data if isinstance(data, Annotations) else frames.as_it_is(data)
        labels, gold = frames.with_gold(labels, true_labels)
        self._data, self._ran = labels, bool(labels.n_labels and self.n_iter != 0)
        if self._ran:
            self._fit = fitted(labels, model, gold, max_iterations=self.n_iter, **options)
            seen = self._fit.contents.result.probabilities[:, own_classes(self._fit, labels)]
            self._chances = seen / seen.sum(axis=1, keepdims=True)
            return self
        self._chances = vote(labels, gold=gold)
        if labels.n_labels:
            self._fit = fitted(labels, "majority", gold)
        return self

    def _whole(self) -> "Fit":
        return self._fit

    def _site(self, name: str, start: Any) -> Any:
        return self._fit.contents.parts[0].posterior.values[name] if self._ran else start


def vote(
    data: Annotations, skills: np.ndarray | None = None, gold: np.ndarray | None = None
) -> np.ndarray:
    """Each class's share of the skill behind a task's labels, shape (n_tasks, n_classes).

    A class with a negative total has no share. Where none has a positive one, the classes with the
    largest total share out their plain votes, so a class that nobody chose never wins.
    """
    shape = data.n_tasks, data.n_classes
    cell = data.task.astype(np.int64) * data.n_classes + data.label
    votes = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
    if skills is not None and data.n_labels:
        totals = np.bincount(cell, skills[data.worker], votes.size).reshape(shape)
        totals[votes == 0] = -np.inf
        best = totals.max(axis=1, keepdims=True)
        votes = np.where(best > 0, totals.clip(0), votes * (totals == best))
    if gold is not None:
        votes[~np.isnan(gold)] = gold[~np.isnan(gold), None] == np.arange(data.n_classes)
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def fitted(
    data: Annotations, model: "Model | str", gold: np.ndarray | None, **options: Any
) -> "Fit":
    """`crowdjax.fit`, on gold that is encoded already."""
    from crowdjax.fitting import consensus
    from crowdjax.fitting.preparing import Encoded

    known: Any = None if gold is None else Encoded(gold)
    return consensus.fit(data, model, gold=known, method=options.pop("method", "map"), **options)


def own_classes(fit: "Fit", data: Annotations) -> np.ndarray:
    """Which of a fit's classes are the labels' own: a fit adds a rival to a single class."""
    classes = classes_of(fit.data)
    return np.array([data.n_classes > 1 or own != OTHER for own in classes])


def winners(chances: np.ndarray) -> np.ndarray:
    """Each task's likeliest class; of several, the first."""
    return np.asarray(likeliest(chances).argmax(axis=1)) if chances.size else np.zeros(0, int)


def mean_by_worker(data: Annotations, chances: np.ndarray) -> np.ndarray:
    """The mean, over each worker's labels, of their entries in a table of task by class."""
    total = np.bincount(data.worker, chances[data.task, data.label], data.n_workers)
    return np.asarray(total / np.bincount(data.worker, minlength=data.n_workers))
