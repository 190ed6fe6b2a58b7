"""Estimators of masks, after Lee, Das Sarma and Parameswaran (HCOMP, 2018).

Each image is worked on by itself.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from crowdjax.aggregation import frames
from crowdjax.errors import DataError, ModelError, listing, quote
from crowdjax.io.formats import runs
from crowdjax.kinds.structured.base import column_of
from crowdjax.kinds.structured.masks import Mask, painted, pieces

_COLUMNS = ["task", "worker", "segmentation"]
_SMALLEST = 1e-5  # of an error, so that a worker who is the consensus has a finite weight


class _OfMasks:
    segmentations_: pd.Series
    """Each task's mask, a boolean array, indexed by task."""

    def _choose(self, on: np.ndarray, area: np.ndarray, workers: pd.Series) -> np.ndarray:
        """Which runs of pixels to keep, given which each worker marked and their lengths."""
        raise NotImplementedError

    def fit(self, data: pd.DataFrame) -> Self:
        """Combine each task's masks.

        Args:
            data: the columns `task`, `worker` and `segmentation`, which holds boolean arrays.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        frame = frames.columns_of(data, _COLUMNS, "segmentation")
        (tasks, groups), found = frames.by_task(frame), []
        for task, rows in zip(tasks, groups, strict=True):
            try:
                each = [
                    Mask().prepared(runs.of_pixels(m)) for m in frame["segmentation"].iloc[rows]
                ]
            except ValueError as error:
                raise DataError(f"A segmentation of the task {quote(task)} {error}.") from None
            if len(shapes := {own.shape for own in each}) > 1:
                raise DataError(
                    f"The task {quote(task)} has masks of the shapes {listing(shapes)}."
                )
            area, on = pieces(each)
            found.append(painted(self._choose(on, area, frame["worker"].iloc[rows]), area, *shapes))
        self.segmentations_ = pd.Series(column_of(found), tasks, name="agg_segmentation")
        return self

    def fit_predict(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.Series:
        """Fit, and give each task's mask.

        Args:
            data: as for `fit`.
            *args: passed to `fit`.
            **kwargs: passed to `fit`.

        Returns:
            `segmentations_`.
        """
        return self.fit(data, *args, **kwargs).segmentations_


@dataclass
class SegmentationMajorityVote(_OfMasks):
    """The pixels that at least half of the workers marked, weighted by `skills` if given.

    Args:
        default_skill: the skill of a worker who has none, where `on_missing_skill` is `value`.
        on_missing_skill: whether a worker without a skill is an `error`, is left out (`ignore`),
            or is given `default_skill` (`value`).
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"

    def fit(self, data: pd.DataFrame, skills: pd.Series | None = None) -> Self:
        """Count the votes.

        Args:
            data: the columns `task`, `worker` and `segmentation`, which holds boolean arrays.
            skills: the weight of each worker's vote, indexed by worker. By default all are equal.

        Returns:
            The estimator, with its attributes that end in an underscore set.
        """
        if self.on_missing_skill not in ("error", "ignore", "value"):
            raise ModelError("on_missing_skill must be 'error', 'ignore' or 'value'.")
        self.skills_ = None if skills is None else pd.Series(skills, dtype=float)
        return super().fit(data)

    def _choose(self, on: np.ndarray, area: np.ndarray, workers: pd.Series) -> np.ndarray:
        weight = (
            np.ones(len(on)) if self.skills_ is None else self.skills_.reindex(workers).to_numpy()
        )
        stand_in = {"ignore": 0.0, "value": self.default_skill}.get(self.on_missing_skill)
        if stand_in is None and np.isnan(weight).any():
            raise ModelError(
                f"There is no skill for the workers {listing(workers[np.isnan(weight)])}."
            )
        weight = np.nan_to_num(weight, nan=stand_in or 0.0)
        weight = weight if weight.any() else weight + 1
        return np.asarray(2 * weight @ on >= weight.sum() * (1 - 1e-12))


@dataclass
class SegmentationEM(_OfMasks):
    """EM with one accuracy for each mask, over the pixels that anybody marked.

    Each pixel's prior is its last posterior, starting from its share of the votes.

    Args:
        n_iter: the most iterations for each image.
        tol: it stops once no pixel's probability moves by more than this.
    """

    n_iter: int = 10
    tol: float = 1e-5

    def _choose(self, on: np.ndarray, area: np.ndarray, workers: pd.Series) -> np.ndarray:
        chance, marked = on.mean(axis=0), area * on.any(axis=0)
        belief, self.loss_history_ = 1.0 * (chance > 0.5), list[float]()
        for _ in range(self.n_iter if marked.any() else 0):
            right = np.where(on, belief, 1 - belief) @ marked / marked.sum()
            right = right.clip(_SMALLEST, 1 - _SMALLEST)
            self.loss_history_.append(float(np.mean(np.log(1 - right) + right * logit(right))))
            belief = expit(logit(chance) + logit(right) @ (2 * on - 1))
            chance, moved = belief, np.abs(belief - chance).max()
            if moved < self.tol:
                break
        return np.asarray(chance > 0.5)


@dataclass
class SegmentationRASA(_OfMasks):
    """A vote in which each mask's weight is the log of one over its distance from the last vote.

    That distance is 1 less the IoU.

    Args:
        n_iter: the most iterations for each image.
        tol: it stops once the squared changes in the weights add up to less than this.
    """

    n_iter: int = 10
    tol: float = 1e-5

    def _choose(self, on: np.ndarray, area: np.ndarray, workers: pd.Series) -> np.ndarray:
        weight, self.loss_history_ = np.full(len(on), 1 / len(on)), list[float]()
        for _ in range(self.n_iter):
            vote = weight @ on >= 0.5 - 1e-12
            gap = (on ^ vote) @ area / ((on | vote) @ area).clip(1)
            new = np.log(1 / (gap + _SMALLEST) + 1)
            self.loss_history_.append(float(((new / new.sum() - weight) ** 2).sum()))
            weight = new / new.sum()
            if self.loss_history_[-1] < self.tol:
                break
        return np.asarray(weight @ on >= 0.5 - 1e-12)
