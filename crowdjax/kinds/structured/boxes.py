"""The kind `boxes`: objects in an image, each `[x1, y1, x2, y2]` with perhaps a class."""

from typing import Any, NamedTuple

import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.protocols.registry import register
from crowdjax.errors import count
from crowdjax.kinds.structured.base import Structured, class_key, f_scores, rows_in

MOST_BOXES = 2000
"""In one label."""

SAME_OBJECT = 0.5
"""The IoU at which the field counts a box as right."""


class Drawn(NamedTuple):
    """One answer's corners, shape (n, 4), and the `class_key` of each box."""

    corners: np.ndarray
    classes: np.ndarray


@register
class Boxes(Structured):
    """Any number of boxes, in any unit."""

    name = "boxes"
    noun = "sets of boxes"
    default_model = "box-matching"

    def parse(self, cell: Any) -> Any:
        boxes = rows_in(cell, 4, MOST_BOXES, "[x1, y1, x2, y2]")
        for x1, y1, x2, y2, *_ in boxes:
            if x2 < x1 or y2 < y1:
                raise ValueError(
                    f"has the box {[x1, y1, x2, y2]}, which is inverted: x2 must be at least x1, "
                    "and y2 at least y1. They are corners, and not a width and a height"
                )
        return sorted(boxes, key=lambda box: (*box[:4], class_key(*box[4:])))

    def prepared(self, plain: Any) -> Drawn:
        corners = np.array([box[:4] for box in plain], float).reshape(-1, 4)
        return Drawn(corners, np.array([class_key(*box[4:]) for box in plain], object))

    def gap(self, a: Any, b: Any) -> float:
        """1 less the F1 at an IoU of a half."""
        n = len(a.corners) + len(b.corners)
        return 1 - 2 * len(_matched(a, b, typed=True)) / n if n else 0.0

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        """Classes count only if both sides have them."""
        typed = all(any(any(own.classes) for own in side) for side in (truths, found))
        hits = np.concatenate([_matched(a, b, typed) for a, b in zip(truths, found, strict=True)])
        sizes = (sum(len(own.corners) for own in side) for side in (truths, found))
        return f_scores(len(hits), *sizes) | {"iou": hits.mean() if len(hits) else np.nan}

    def summary(self, answer: Any) -> str:
        return count(len(answer), "box").replace("boxs", "boxes")


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each of some boxes with each of others. Equal boxes have 1, even with no area."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared, (one, other) = sides.clip(0).prod(2), ((c[:, 2:] - c[:, :2]).prod(1) for c in (a, b))
    either = one[:, None] + other - shared
    return np.where(either > 0, shared / either.clip(1e-300), (a[:, None] == b).all(axis=2))


def pair_up(iou: np.ndarray, least: float, bonus: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the best one-to-one pairs, each worth its IoU and the bonus."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    rows, columns = linear_sum_assignment((iou + bonus) * (iou >= least), maximize=True)
    kept = iou[rows, columns] >= least
    return rows[kept], columns[kept]


def _matched(a: Drawn, b: Drawn, typed: bool) -> np.ndarray:
    """The IoUs of as many pairs as can be made."""
    iou = overlaps(a.corners, b.corners) * ((a.classes[:, None] == b.classes) | (not typed))
    return np.asarray(iou[pair_up(iou, SAME_OBJECT, bonus=MOST_BOXES)])
