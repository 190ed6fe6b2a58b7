"""The model of masks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from crowdjax.core.arrays import Values
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Positive
from crowdjax.io.formats import runs
from crowdjax.kinds.structured.masks import Mask, pieces
from crowdjax.models.structured.base import Alignment, Assembled, Task
from crowdjax.models.structured.slots import SlotModel, Slots

_BACKGROUND = 0.5  # of the marked area


@register
@dataclass(frozen=True, kw_only=True)
class STAPLE(SlotModel):
    """What `auto` uses for masks: STAPLE (Warfield, Zou and Wells, 2004), with priors.

    Each worker has a sensitivity and a specificity, and each of their masks departs from those.
    The background that nobody marked counts for at most half the area that somebody did. Otherwise
    a large image makes every specificity near 1, and the consensus grows to the masks' union.

    Args:
        worker_sd: the sd of workers' log odds of missing a pixel, or of adding one.
        answer_sd: the same, among one worker's masks.
        shared_error: the share of the workers' disagreement that is taken off the confidence.
        evidence: how many independent pixels an image's marked area counts for.
    """

    worker_sd: Positive = 2.0
    answer_sd: Positive = 1.3
    evidence: Positive = 20.0

    name = "staple"
    kind = "mask"
    habits = 0.1
    sees_silence = True
    reported = ("miss_rate", "false_rate")
    crowd: ClassVar[dict[str, tuple[float, float]]] = {
        "miss": (-2.0, 1.0),
        "swap": (-30.0, 0.1),  # a pixel is on or off, and cannot be on in another way
        "invent": (-2.0, 1.0),
        "hard": (-30.0, 0.05),
        "hardness": (0.0, 0.05),
        "presence": (0.0, 1.0),
    }

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        """A slot is all the pixels of a task that the same answers mark."""
        slots, layouts = Slots(len(tasks)), []
        for at, task in ((at, task) for at, task in enumerate(tasks) if task.answers):
            lengths, on = pieces(task.answers)
            _, first, pattern = np.unique(np.packbits(on, 0), True, True, axis=1)
            area, marked = np.bincount(pattern.ravel(), lengths), on[:, first].any(axis=0)
            whole = area[marked].sum() or area.sum()
            area = np.where(marked, area, area.clip(max=_BACKGROUND * whole)) / whole
            layouts.append(
                (
                    at,
                    max(own.shape for own in task.answers),
                    lengths,
                    len(slots.task) + pattern.ravel(),
                )
            )
            for votes, share in zip(on[:, first].T.tolist(), area.tolist(), strict=True):
                slots.add(at, task, [vote or None for vote in votes], self.evidence * share)
        return Alignment(slots.arrays(worth), (slots, layouts))

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (slots, layouts), n = alignment.context, problem.data.n_tasks
        chances = slots.chances(values)
        inside = 1 - chances[slots.first]
        consensus, confidence, tables = [Mask.blank] * n, np.zeros(n), []
        for at, shape, lengths, slot in layouts:
            chance = inside[slot]
            kept = chance > 0.5
            consensus[at] = runs.of_runs(shape, lengths, kept)
            either = lengths @ np.maximum(kept, chance)
            confidence[at] = (
                lengths @ (kept * chance) / either if kept.any() else 1 - chance.max(initial=0)
            )
            tables.append(pd.DataFrame({"task": at, "length": lengths, "probability": chance}))
        return Assembled(
            consensus,
            confidence,
            pd.concat(tables, ignore_index=True),
            slots.rates(problem, chances),
        )
