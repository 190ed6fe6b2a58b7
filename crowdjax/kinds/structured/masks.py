"""The kind `mask`: the pixels that belong to a region.

A mask's plain form is COCO's uncompressed run-length encoding: its `size` as height and width, and
the `counts` of pixels that are off and on in turn, down each column. The work is done on runs, so
it costs the length of the outline and not the area.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Solution
from crowdjax.errors import count, quote
from crowdjax.io.formats import runs
from crowdjax.io.platforms.answers import parsed
from crowdjax.kinds.structured.base import Structured, column_of, texts_of


class Runs(NamedTuple):
    """A mask's shape, and where each run that is on starts and ends. A blank's shape is (0, 0)."""

    shape: tuple[int, int]
    edges: np.ndarray


@register
class Mask(Structured):
    """A boolean array. All the masks of a task have one shape."""

    name = "mask"
    noun = "masks"
    blank = runs.of_edges((0, 0), np.zeros(0, int))
    default_model = "staple"

    def parse(self, cell: Any) -> Any:
        value = cell if isinstance(cell, np.ndarray) and cell.dtype != object else parsed(cell)
        return runs.checked(value) if isinstance(value, dict) else runs.of_pixels(value)

    def given(self, plain: Any) -> np.ndarray:
        counts = plain["counts"]
        return painted(np.arange(len(counts)) % 2 == 1, counts, plain["size"])

    def prepared(self, plain: Any) -> Runs:
        edges = np.array(plain["counts"], np.int32).cumsum(dtype=np.int32)
        return Runs(tuple(plain["size"]), edges[: len(edges) // 2 * 2])

    def _shapes(self, data: Annotations) -> np.ndarray:
        """By answer, one integer for its shape; 0 for a blank."""
        each = self.unpack(texts_of(data, slice(None)))
        return np.array([own.shape[0] << 32 | own.shape[1] for own in each])

    def faulty(self, data: Annotations) -> tuple[np.ndarray, str]:
        shapes = self._shapes(data)[data.label]
        return _unlike(data.task, shapes), "has another shape than most masks of its task"

    def conflict(self, data: Annotations, gold: np.ndarray | None) -> str | None:
        known = np.zeros(0, int) if gold is None else np.flatnonzero(~np.isnan(gold))
        task, label = (
            np.r_[data.task, known],
            np.r_[data.label, () if gold is None else gold[known]],
        )
        if not (odd := _unlike(task, self._shapes(data)[label.astype(int)])).any():
            return None
        return f"The masks of the task {quote(data.tasks[task[odd][0]])} differ in shape."

    def gap(self, a: Any, b: Any) -> float:
        """1 less the IoU. Both masks' edges, in order, are those of where they differ."""
        each = a.edges, b.edges, np.sort(np.concatenate([a.edges, b.edges]), stable=True)
        one, other, apart = (int((own[1::2] - own[::2]).sum()) for own in each)
        return 2 * apart / max(one + other + apart, 1)

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        iou = 1 - np.array(list(map(self.gap, truths, found)))
        return {"iou": iou.mean(), "dice": np.mean(2 * iou / (1 + iou))}

    def details(self, solution: Solution) -> pd.DataFrame:
        """What is kept is each run's `length` and `probability`. This paints them."""
        assert solution.answers is not None
        table, consensus = solution.answers.details, solution.answers.consensus
        task, length, chance = (table[k].to_numpy() for k in ("task", "length", "probability"))
        ends = np.searchsorted(task, np.arange(len(consensus) + 1, dtype=task.dtype))
        seen = np.flatnonzero(np.diff(ends))
        shapes = self.unpack(consensus[seen])
        pictures = (
            painted(chance[a:b], length[a:b], like.shape)
            for a, b, like in zip(ends[seen], ends[seen + 1], shapes, strict=True)
        )
        return pd.DataFrame({"task": seen, "probability": column_of(pictures)})

    def summary(self, answer: Any) -> str:
        return count(int(np.count_nonzero(answer)), "pixel")


def painted(values: np.ndarray, lengths: Any, shape: Sequence[int]) -> np.ndarray:
    """The picture in which each run has its value."""
    return np.ascontiguousarray(np.repeat(values, lengths).reshape(shape, order="F"))


def pieces(masks: Sequence[Runs]) -> tuple[np.ndarray, np.ndarray]:
    """The runs within which no mask changes: their lengths, and mask by run, which are on."""
    size = max(own.shape[0] * own.shape[1] for own in masks)
    cuts = np.sort(np.concatenate([[0, size], *(own.edges for own in masks)]))
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    on = [np.searchsorted(own.edges, cuts[:-1], "right") % 2 == 1 for own in masks]
    return np.diff(cuts).astype(np.int32), np.array(on)


def _unlike(task: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Which have another shape than the commonest of their task; of two as common, the first."""
    table = pd.DataFrame({"task": task, "shape": shape})[shape > 0]
    times = table.groupby(["task", "shape"])["shape"].transform("size")
    usual = np.zeros(task.max(initial=0) + 1, int)
    rows = times.groupby(table["task"]).idxmax().to_numpy(int)
    usual[task[rows]] = shape[rows]
    return np.asarray((shape > 0) & (shape != usual[task]))
