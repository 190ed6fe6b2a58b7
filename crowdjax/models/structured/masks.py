"""The model of masks."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import LABELS, WORKERS, ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Positive
from crowdjax.io.formats import runs
from crowdjax.kinds.structured.masks import Mask, pieces
from crowdjax.models.effects.program import Effect
from crowdjax.models.structured.base import Alignment, Assembled, Task
from crowdjax.models.structured.slots import SlotModel, Slots

_BACKGROUND = 0.3  # of the marked area
_NEVER = -30.0
# A lean counts by half at these log odds of a slip. All three were set on simulated outlines.
_CARELESS, _STEEPNESS, _LEAN = -0.7, 3.0, 1.4


@register
@dataclass(frozen=True, kw_only=True)
class STAPLE(SlotModel):
    """What `auto` uses for masks: STAPLE (Warfield, Zou and Wells, 2004), with priors.

    Each worker has a sensitivity and a specificity, and each of their masks departs from those.
    The two may differ widely for a careless worker, who perhaps marks everything or nothing, but
    hardly for a careful one. And the background that nobody marked counts for at most 30% of the
    area that somebody did. Without either, the consensus drifts to the careful workers' union.

    Args:
        worker_sd: the sd of workers' log odds of missing a pixel, or of adding one.
        answer_sd: the same, among one worker's masks. More suits workers who lapse now and then,
            but lets two masks that err alike outweigh their workers' records.
        shared_error: the share of the workers' disagreement that is taken off the confidence.
        evidence: how many independent pixels an image's marked area counts for.
    """

    worker_sd: Positive = 2.0
    answer_sd: Positive = 0.7
    evidence: Positive = 20.0

    name = "staple"
    kind = "mask"
    sees_silence = True
    reported = ("miss_rate", "false_rate")

    def _effects(self, data: ModelData) -> list[Effect]:
        return [
            Effect("slip", None, -2.0, 0.7),
            Effect("presence", None, 0.0, 1.0),
            Effect("worker_care", WORKERS, sd=self.worker_sd),
            Effect("answer_care", LABELS, sd=self.answer_sd),
            Effect("worker_lean", WORKERS, sd=_LEAN * self.worker_sd),
            Effect("answer_lean", LABELS, sd=_LEAN * self.answer_sd),
        ]

    def _slips(self, data: ModelData, values: Values) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A pixel is on or off, so it cannot be swapped."""
        slip = values["slip"] - values["worker_care"][data.worker] - values["answer_care"]
        lean = values["worker_lean"][data.worker] + values["answer_lean"]
        lean *= jax.nn.sigmoid(_STEEPNESS * (slip - _CARELESS))
        return slip + lean, jnp.full_like(slip, _NEVER), slip - lean

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        return super()._log_likelihood(data, values | {"hard": _NEVER, "hardness": 0.0})

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        """A slot is all the pixels of a task that the same answers mark."""
        slots, layouts = Slots(len(tasks)), []
        for at, task in ((at, task) for at, task in enumerate(tasks) if task.answers):
            lengths, on = pieces(task.answers)
            first, pattern = _patterns(on)
            area, marked = np.bincount(pattern, lengths), on[:, first].any(axis=0)
            whole = area[marked].sum() or area.sum()
            area = np.where(marked, area, area.clip(max=_BACKGROUND * whole)) / whole
            shape = max(own.shape for own in task.answers)
            slot = pattern.astype(np.min_scalar_type(len(first)))  # a speckled mask has many runs
            layouts.append((at, shape, lengths, len(slots.task), slot))
            for votes, share in zip(on[:, first].T.tolist(), area.tolist(), strict=True):
                slots.add(at, task, [vote or None for vote in votes], self.evidence * share)
        return Alignment(slots.arrays(worth), (slots, layouts))

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (slots, layouts), n = alignment.context, problem.data.n_tasks
        chances = slots.chances(values)
        inside = 1 - chances[slots.first]
        consensus, confidence, each = [Mask.blank] * n, np.zeros(n), []
        for at, shape, lengths, first, slot in layouts:
            each.append(chance := inside[first:][slot].astype(np.float32))
            kept, area = chance > 0.5, lengths.astype(float)
            consensus[at] = runs.of_runs(shape, lengths, kept)
            if kept.any():
                confidence[at] = area @ (kept * chance) / (area @ np.maximum(kept, chance))
            else:
                confidence[at] = 1 - chance.max(initial=0)
        task, _, lengths, *_ = zip(*layouts, strict=True)
        columns = {"task": np.repeat(np.array(task, np.int32), list(map(len, lengths)))}
        columns |= {"length": np.concatenate(lengths), "probability": np.concatenate(each)}
        found = pd.DataFrame(columns, copy=False)
        return Assembled(consensus, confidence, found, slots.rates(problem, chances))


def _patterns(on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One column for each distinct one, and which of those each column is."""
    pattern = np.zeros(on.shape[1], int)
    for eight in np.packbits(on, axis=0):
        pattern, distinct = pd.factorize(256 * pattern + eight, sort=True)
    example = np.zeros(len(distinct), int)
    example[pattern] = np.arange(len(pattern))
    return example, pattern
