"""The model of boxes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.ops import segment_sum
from scipy.special import ndtr

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import WORKERS, ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Positive, Share
from crowdjax.kinds.structured.base import class_names, texts_of
from crowdjax.kinds.structured.boxes import Drawn, overlaps, pair_up
from crowdjax.models.effects.program import Effect
from crowdjax.models.structured.base import (
    KEPT,
    Alignment,
    Assembled,
    Task,
    all_miss,
    expected_f1,
    padded,
)
from crowdjax.models.structured.slots import SlotModel, Slots

_CORNERS = ["x1", "y1", "x2", "y2"]
_ROUNDING = 0.01  # of a box's size, so that boxes which agree exactly have a finite density
_MARGIN = 0.25  # of a box's size: with every edge nearer than this, the IoU is mostly over a half


def match(answers: list[Drawn], least: float) -> list[dict[int, int]]:
    """Objects. Each has, for the answers that drew it, the position of their box.

    Each answer in turn is paired with the medians of the objects so far, and what is left of it
    starts new ones. A second round pairs each again with the objects of all the others.
    """
    objects: list[dict[int, int]] = []
    middles = np.zeros((0, 4))

    def middle(own: dict[int, int]) -> np.ndarray:
        boxes = np.sort([answers[who].corners[at] for who, at in own.items()], axis=0)
        return np.asarray(boxes[len(own) // 2] + boxes[(len(own) - 1) // 2]) / 2

    for who in 2 * sorted(range(len(answers)), key=lambda who: -len(answers[who].corners)):
        for n, own in enumerate(objects):
            if own.pop(who, None) is not None and own:
                middles[n] = middle(own)
        objects, middles = [own for own in objects if own], middles[list(map(bool, objects))]
        corners = answers[who].corners
        paired, at = pair_up(overlaps(middles, corners), least)
        for n, box in zip(paired.tolist(), at.tolist(), strict=True):
            objects[n][who] = box
            middles[n] = middle(objects[n])
        new = np.setdiff1d(np.arange(len(corners)), at)
        objects, middles = (
            objects + [{who: box} for box in new.tolist()],
            np.r_[middles, corners[new]],
        )
    return objects


@register
@dataclass(frozen=True, kw_only=True)
class BoxMatching(SlotModel):
    """What `auto` uses for boxes. They are matched across workers, into objects that may be there.

    A worker misses objects, mistakes their classes, and draws false alarms. Each edge of a box is
    Normal about the object's, in units of its size. Its log precision is the sum of effects of the
    crowd, the worker, the object and the box itself, so that one wild box counts for little.

    Args:
        worker_sd: the sd of workers' log odds of a miss, a wrong class or a false alarm.
        answer_sd: the same, among one worker's images.
        shared_error: the share of the workers' disagreement that is taken off the confidence.
        overlap: the least IoU at which two boxes may be of one object.
    """

    worker_sd: Positive = 0.5
    answer_sd: Positive = 0.4
    overlap: Share = 0.2

    name = "box-matching"
    kind = "boxes"
    hard_swaps = False
    reported = ("miss_rate", "false_rate", "precision")
    crowd: ClassVar[dict[str, tuple[float, float]]] = {
        "miss": (-3.0, 1.0),
        "swap": (-2.5, 1.0),
        "invent": (-3.5, 0.05),
        "hard": (-1.0, 1.5),
        "hardness": (3.0, 1.0),
        "presence": (-1.0, 2.0),
    }

    def _effects(self, data: ModelData) -> list[Effect]:
        return [
            *super()._effects(data),
            Effect("sharpness", None, 5.0, 1.5),
            Effect("worker_sharpness", WORKERS, sd=0.7),
            Effect("object_sharpness", None, sd=0.7, own_shape=data.extra["weight"].shape),
            Effect("box_sharpness", None, sd=0.7, own_shape=data.extra["box_slot"].shape),
        ]

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        slots, boxes, middles = Slots(len(tasks)), [], []
        for at, task in enumerate(tasks):
            for found in match(task.answers, self.overlap):
                drawn = {who: task.answers[who].corners[box] for who, box in found.items()}
                middles.append(drawn.pop(len(task.labels), np.median(list(drawn.values()), axis=0)))
                boxes += [(len(slots.task), task.labels[who], *own) for who, own in drawn.items()]
                said = [
                    own.classes[found[who]] if who in found else None
                    for who, own in enumerate(task.answers)
                ]
                slots.add(at, task, said)
        table, middle = np.reshape(boxes, (-1, 6)), np.reshape(middles, (-1, 4))
        slot, label = table[:, :2].T.astype(np.int32)
        size = np.tile(middle[:, 2:] - middle[:, :2], 2)
        size = np.where(size > 0, size, 1.0)
        box_slot, box_label, offset = padded(
            slot, label, (table[:, 2:] - middle[slot]) / size[slot]
        )
        box_slot[len(slot) :], box_label[len(slot) :] = len(middle), problem.data.n_labels
        times = Counter(key for key in slots.keys if key is not None)
        arrays = slots.arrays(
            worth,
            np.array([times.get(key, 1) for key in slots.keys]),
            variety=1.0 if len(times) > 1 else None,
        )
        # Workers who differ on an object's class are no less evidence that it is there.
        named = np.bincount(slots.slot, slots.is_something)[slots.slot]
        arrays["prior"][: len(named)] += np.log(named) * slots.is_something
        arrays |= {"box_slot": box_slot, "box_label": box_label, "offset": offset}
        return Alignment(arrays, (slots, middle, size))

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        """Each object's place is integrated out, under a flat prior."""
        own, worth = data.extra, data.worth[data.extra["box_label"]]
        slot, n, log_precision = (
            own["box_slot"],
            len(own["weight"]),
            _sharpness(own, data.worker, values),
        )
        precision = worth * jnp.exp(log_precision)
        total = segment_sum(precision, slot, n) + 1e-30
        place = segment_sum(precision[:, None] * own["offset"], slot, n) / total[:, None]
        squares = ((own["offset"] - place[slot]) ** 2 + _ROUNDING**2).sum(axis=1)
        logs = worth @ log_precision - (own["weight"] > 0) @ jnp.log(total)
        edges = 2 * logs - precision @ squares / 2
        return super()._log_likelihood(data, values) + edges

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (slots, middle, size), own, data = alignment.context, alignment.arrays, problem.data
        real, chances, n = own["box_label"] < data.n_labels, slots.chances(values), len(middle)
        precision = np.exp(_sharpness(own, np.append(data.worker, 0), values))[real]
        slot, task = own["box_slot"][real], np.array(slots.task, int)
        total = np.bincount(slot, precision, n).clip(1e-30)[:, None]
        shift = np.column_stack(
            [np.bincount(slot, precision * edge, n) for edge in own["offset"][real].T]
        )
        free = ~problem.is_gold[task, None]
        corners, sd = middle + free * size * shift / total, free * total**-0.5
        there = 1 - chances[slots.first]
        best = slots.best(np.where(slots.is_something, chances, -1))
        names = class_names(texts_of(data, slice(None)), 4)
        classes = [names[slots.keys[at]] for at in best]
        found = pd.DataFrame(corners, columns=_CORNERS).assign(task=task)
        if any(classes):
            found["class"] = np.array([next(iter(name), "") for name in classes], object)
        found = found.assign(probability=there, kept=there > KEPT)
        found[[f"{name}_sd" for name in _CORNERS]] = sd * size
        in_order, consensus = (
            found.sort_values(["task", *_CORNERS]),
            [list[Any]() for _ in data.tasks],
        )
        for at in in_order.index[in_order["kept"]]:
            consensus[task[at]].append([float(f"{x:.7g}") for x in corners[at]] + classes[at])
        workers = slots.rates(problem, chances)
        workers["precision"] = np.exp(
            values["sharpness"] + values["worker_sharpness"][: data.n_workers]
        )
        missed = all_miss(problem, workers["miss_rate"])
        placed = (2 * ndtr(_MARGIN / sd[:, 0].clip(1e-9)) - 1) ** 4
        confidence = expected_f1(found, chances[best] * placed, missed * there.sum() / data.n_tasks)
        return Assembled(consensus, confidence, in_order, workers)


def _sharpness(own: Values, worker: Any, values: Values) -> Any:
    """By box, the log precision of its edges."""
    of_worker = values["sharpness"] + values["worker_sharpness"][worker[own["box_label"]]]
    return of_worker + values["object_sharpness"][own["box_slot"]] + values["box_sharpness"]
