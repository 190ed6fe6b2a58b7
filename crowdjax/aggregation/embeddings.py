"""Estimators that pick each task's output by its embedding."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import chdtri

from crowdjax.aggregation import frames
from crowdjax.errors import DataError
from crowdjax.io import cells
from crowdjax.kinds.structured.base import column_of
from crowdjax.kinds.tags.judging import sums_by

_COLUMNS = ["task", "worker", "output", "embedding"]
_SMALLEST = 1e-5  # of a worker's squared errors, so that one who is the mean has a finite weight


def gleu(output: Any, other: Any) -> float:
    """The n-grams of one to four words that two outputs share, over the longer one's."""

    def grams(text: Any) -> Counter[tuple[Any, ...]]:
        words = tuple(text.split() if isinstance(text, str) else text)
        return Counter(words[i : i + n] for n in range(1, 5) for i in range(len(words) - n + 1))

    a, b = grams(output), grams(other)
    return (a & b).total() / max(a.total(), b.total(), 1)


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    size = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.clip(1 - a @ b / size, 0, 2)) if size else float((a != b).any())


class _OfEmbeddings:
    embeddings_and_outputs_: pd.DataFrame
    """Each task's chosen `output` and its `embedding`, indexed by task."""
    scores_: pd.DataFrame
    """Every `output` with its `embedding`, and its distance from the task's as `score`."""

    def fit(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> Self:
        """Fit the estimator. Each has arguments of its own."""
        raise NotImplementedError

    def fit_predict(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Fit, and give each task's output.

        Args:
            data: the columns `task`, `worker`, `output` and `embedding`.
            *args: passed to `fit`.
            **kwargs: passed to `fit`.

        Returns:
            `embeddings_and_outputs_`.
        """
        return self.fit(data, *args, **kwargs).embeddings_and_outputs_

    def fit_predict_scores(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Fit, and give every output's distance from its task's embedding.

        Args:
            data: the columns `task`, `worker`, `output` and `embedding`.
            *args: passed to `fit`.
            **kwargs: passed to `fit`.

        Returns:
            `scores_`.
        """
        return self.fit(data, *args, **kwargs).scores_

    def _read(self, data: pd.DataFrame) -> np.ndarray:
        self._frame = frames.columns_of(data, _COLUMNS, "output")
        self._tasks, self._rows = frames.by_task(self._frame)
        self._task = cells.factorize(self._frame["task"])[0]
        return _matrix(self._frame["embedding"])

    def _given(self, middles: np.ndarray, known: pd.Series | None) -> np.ndarray:
        """The tasks' embeddings, with any that are known in place."""
        if known is None or known.empty:
            return middles
        if known.index.has_duplicates:
            raise DataError("A task has several true or aggregated embeddings. Give it one.")
        at, given = frames.positions(self._tasks, known.index.tolist()), _matrix(known)
        if given.shape[1] != middles.shape[1]:
            raise DataError("The known embeddings are of another length than the workers'.")
        middles = middles.copy()
        middles[at[at >= 0]] = given[at >= 0]
        return middles

    def _pick(self, points: np.ndarray, middles: np.ndarray, distance: Callable[..., Any]) -> Self:
        scores = np.array(list(map(distance, points, middles[self._task])), float)
        table = self._frame.assign(score=scores).set_index("task")
        self.scores_ = table[["output", "score", "embedding"]]
        best = [rows[scores[rows].argmin()] for rows in self._rows]
        self.embeddings_and_outputs_ = table.iloc[best][["output", "embedding"]]
        return self


def _matrix(embeddings: pd.Series) -> np.ndarray:
    try:
        rows = [np.asarray_chkfinite(own, float).ravel() for own in embeddings]
        return np.stack(rows) if rows else np.zeros((0, 1))
    except (TypeError, ValueError):
        raise DataError("Every embedding must be finite numbers, and all of one length.") from None


@dataclass
class ClosestToAverage(_OfEmbeddings):
    """The output whose embedding is nearest to the mean of its task's.

    Args:
        distance: a function of two embeddings.
    """

    distance: Callable[[np.ndarray, np.ndarray], float]

    def fit(
        self,
        data: pd.DataFrame,
        aggregated_embeddings: pd.Series | None = None,
        true_embeddings: pd.Series | None = None,
    ) -> Self:
        """Pick the outputs.

        Args:
            data: the columns `task`, `worker`, `output` and `embedding`.
            aggregated_embeddings: by task, in place of the means.
            true_embeddings: by task, in place of either.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        points = self._read(data)
        means = sums_by(self._task, points, len(self._tasks)) / np.bincount(self._task)[:, None]
        middles = self._given(self._given(means, aggregated_embeddings), true_embeddings)
        return self._pick(points, middles, self.distance)


@dataclass
class RASA(_OfEmbeddings):
    """Li and Fukumoto's reliability-aware sequence aggregation (AnnoNLP, 2019).

    A task's embedding is its workers' weighted mean. A worker's weight, in `skills_`, is a quantile
    of χ² over their squared distances from those means. The nearest output by cosine is picked.

    Args:
        n_iter: the most iterations.
        tol: it stops once the squared changes in the means add up to less than this.
        alpha: twice the share of χ² that lies above the quantile.
    """

    n_iter: int = 100
    tol: float = 1e-9
    alpha: float = 0.05

    def fit(self, data: pd.DataFrame, true_embeddings: pd.Series | None = None) -> Self:
        """Weigh the workers, and pick the outputs.

        Args:
            data: the columns `task`, `worker`, `output` and `embedding`.
            true_embeddings: those of some tasks' true outputs, indexed by task.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        points, task = self._read(data), self._task
        (worker, workers), local = cells.factorize(self._frame["worker"]), self._local(points)
        prior = chdtri(np.bincount(worker), self.alpha / 2)
        skills, self.loss_history_ = np.ones(len(workers)), list[float]()

        def means() -> np.ndarray:
            weight = skills[worker] * local
            sums = sums_by(task, weight[:, None] * points, len(self._tasks))
            return self._given(sums / np.bincount(task, weight)[:, None], true_embeddings)

        middles = means()
        for _ in range(self.n_iter):
            errors = ((points - middles[task]) ** 2).sum(axis=1) / local
            skills = prior / np.bincount(worker, errors).clip(_SMALLEST)
            middles, before = means(), middles
            self.loss_history_.append(float(((middles - before) ** 2).sum()))
            if self.loss_history_[-1] < self.tol:
                break
        self.prior_skills_, self.skills_ = (
            pd.Series(v, workers.rename("worker")) for v in (prior, skills)
        )
        self.aggregated_embeddings_ = pd.Series(column_of(middles), self._tasks)
        self._rank(points, middles[task], skills[worker], local)
        return self._pick(points, middles, _cosine)

    def _local(self, points: np.ndarray) -> np.ndarray:
        """Each output's own reliability."""
        return np.ones(len(points))

    def _rank(self, points: Any, middles: Any, skills: Any, local: Any) -> None:
        """Given each output's embedding, its task's, its worker's weight and its reliability."""


@dataclass(init=False)
class HRRASA(RASA):
    """Li's hybrid of `RASA` (SIGIR, 2020). It also weighs an output by its likeness to the rest.

    Args:
        n_iter, tol, alpha: as for `RASA`.
        lambda_emb: the weight of the likeness between embeddings.
        lambda_out: the weight of the likeness between outputs.
        calculate_ranks: whether to set `ranks_`, in which a better output has a higher `rank`.
        output_similarity: a function of two outputs. By default it is GLEU.
    """

    lambda_emb: float = 0.5
    lambda_out: float = 0.5
    calculate_ranks: bool = False

    def __init__(
        self,
        n_iter: int = 100,
        tol: float = 1e-9,
        lambda_emb: float = 0.5,
        lambda_out: float = 0.5,
        alpha: float = 0.05,
        calculate_ranks: bool = False,
        output_similarity: Callable[[Any, Any], float] = gleu,
    ) -> None:
        super().__init__(n_iter, tol, alpha)
        self.lambda_emb, self.lambda_out = lambda_emb, lambda_out
        self.calculate_ranks, self.output_similarity = calculate_ranks, output_similarity

    def _local(self, points: np.ndarray) -> np.ndarray:
        local, outputs = np.ones(len(points)), self._frame["output"].tolist()
        for rows in (rows for rows in self._rows if len(rows) > 1):
            for row in rows:
                others = rows[rows != row]
                alike = np.mean([self.output_similarity(outputs[row], outputs[o]) for o in others])
                near = _nearness(points[row], points[others]).mean()
                local[row] = self.lambda_emb * near + self.lambda_out * alike
        return local.clip(_SMALLEST)

    def _rank(self, points: Any, middles: Any, skills: Any, local: Any) -> None:
        if self.calculate_ranks:
            ranks = skills * _nearness(points, middles) + local
            self.ranks_ = self._frame[["task", "output"]].assign(rank=ranks)


def _nearness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """exp(-|a - b|² / (|a|² |b|²)), along the last axis."""
    sizes = (a**2).sum(axis=-1) * (b**2).sum(axis=-1)
    return np.asarray(np.exp(-((a - b) ** 2).sum(axis=-1) / (sizes + 1e-100)))
