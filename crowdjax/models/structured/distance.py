"""The model of any answer that has a distance."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import NonNegative, Positive
from crowdjax.errors import ModelError, quote
from crowdjax.kinds.structured.base import ANY, column_of, texts_of
from crowdjax.models.effects.program import Effect
from crowdjax.models.structured.base import (
    PROBE,
    TRIALS,
    AlignedModel,
    Alignment,
    Assembled,
    Task,
    kind_of,
    padded,
    rate,
)

_NOISE = 0.06  # the sd of a distance's square root, with distances in units of their mean
_PARTNERS = 12  # an answer is compared with up to twice as many others of its task
_STRANGERS = 200  # pairs of answers to different tasks, which show what a useless answer scores


@register
@dataclass(frozen=True, kw_only=True)
class Distance(AlignedModel):
    """Picks the best of each task's answers, from nothing but the distances between them.

    It follows Braylan and Lease (The Web Conference, 2020). Each answer lies some way from the
    truth, and the log of that error is the sum of effects of the worker, the task and the answer.
    Errors point in unrelated directions, so two answers are about the root of the sum of their
    squared errors apart. It fits spans, boxes, text and masks too.

    Args:
        distance: a function of two answers that gives a number, which is 0 if they are the same.
            By default it is the kind's own.
        embed: in place of that, a function from an answer to a vector.
        worker_sd, answer_sd: the sd of the log error among workers, and among one's answers.
        shared_error: the share of the workers' disagreement, by the kind's own distance, that is
            taken off the confidence.

    Example:
        >>> import pandas as pd
        >>> import crowdjax as cj
        >>> labels = pd.DataFrame({"task": 1, "worker": list("abc"), "label": ["xx", "x" * 9, "x"]})
        >>> model = cj.models.Distance(distance=lambda a, b: abs(len(a) - len(b)))
        >>> cj.fit(labels, model).tasks.consensus.tolist()
        ['xx']
    """

    distance: Callable[[Any, Any], float] | None = None
    embed: Callable[[Any], Any] | None = None
    worker_sd: Positive = 0.3
    answer_sd: Positive = 0.7
    shared_error: NonNegative = 0.0

    name = "distance"
    kind = ANY
    reported = ("error",)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [own for own in (self.distance, self.embed) if own is not None]
        if given[1:] or not all(map(callable, given)):
            raise ModelError("Distance takes one function: either distance or embed.")

    def _effects(self, data: ModelData) -> list[Effect]:
        return [
            Effect("usual_error", None, -0.5, 1.0),
            Effect("task_error", TASKS, sd=0.7),
            Effect("worker_error", WORKERS, sd=self.worker_sd),
            Effect("answer_error", LABELS, sd=self.answer_sd),
        ]

    def _measure(self, problem: Problem) -> Callable[[int, int], float]:
        """The distance between two answers, by their positions in `Annotations.answers`."""
        kind, texts = kind_of(problem), texts_of(problem.data, slice(None))
        if self.distance is None and self.embed is None:
            each = kind.unpack(texts)
            return cache(lambda a, b: kind.gap(each[a], each[b]))
        embed, distance = self.embed, self.distance

        def given(at: int) -> Any:
            return kind.given(json.loads(texts[at]))

        vector = cache(lambda at: np.asarray(embed and embed(given(at)), float).ravel())

        def gap(a: int, b: int) -> float:
            try:
                found = (
                    float(distance(given(a), given(b)))
                    if distance
                    else math.dist(vector(a), vector(b))
                )
                if 0 <= found < 1e150:
                    return found
                raise ValueError(f"it gave {found}, which is no distance")
            except Exception as error:
                raise ModelError(
                    f"Your {'distance' if distance else 'embed'} failed on {quote(texts[a], 40)} "
                    f"and {quote(texts[b], 40)}: {type(error).__name__}: {error}"
                ) from error

        return cache(gap)

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        """Distances are in units of their mean. Gold stands as a spare label with no error."""
        data, gap, pairs = (
            problem.data,
            self._measure(problem),
            list[tuple[int, int, float, float]](),
        )
        label = data.label.tolist()
        for at, task in enumerate(tasks):
            own = task.labels.tolist()
            if task.has_gold:
                gold = int(np.asarray(problem.gold)[at])
                pairs += [(a, data.n_labels, gap(label[a], gold), 1.0) for a in own]
                continue
            steps = range(1, min(len(own) // 2, _PARTNERS) + 1)
            near = {(*sorted((a, own[i - step])),) for step in steps for i, a in enumerate(own)}
            weight = len(own) / 2 / max(len(near), 1)  # n answers hold about n errors' worth
            pairs += [(a, b, gap(label[a], label[b]), weight) for a, b in sorted(near)]
        one, other, gaps, weights = np.reshape(pairs, (-1, 4)).T
        unit = float(gaps.mean()) if gaps.any() else 1.0
        drawn = np.random.default_rng(0).integers(data.n_labels, size=(_STRANGERS, 2)).tolist()
        apart = [gap(label[a], label[b]) for a, b in drawn if data.task[a] != data.task[b]]
        columns = padded(one.astype(np.int32), other.astype(np.int32), gaps / unit, weights)
        arrays = dict(zip(("one", "other", "gap", "weight"), columns, strict=True))
        arrays |= {PROBE: np.zeros(0), TRIALS: np.full(data.n_labels, _NOISE**-2)}
        return Alignment(
            arrays, (tasks, unit, max(np.mean(apart or 0), gaps.max(initial=0) * (not apart), unit))
        )

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        own, one, other = data.extra, data.extra["one"], data.extra["other"]
        squares = jnp.exp(2 * _log_errors(data.task, data.worker, values))
        is_gold = data.worth[other] == 0
        expected = jnp.sqrt(squares[one] + jnp.where(is_gold, 0, squares[other]))
        worth = own["weight"] * data.worth[one] * jnp.where(is_gold, 1, data.worth[other])
        return -worth @ ((jnp.sqrt(own["gap"]) - jnp.sqrt(expected)) / _NOISE) ** 2 / 2

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (tasks, unit, useless), data, kind = alignment.context, problem.data, kind_of(problem)
        error = unit * np.exp(_log_errors(data.task, data.worker, values))
        best = np.array(
            [own.labels[error[own.labels].argmin()] if len(own.labels) else -1 for own in tasks]
        )
        texts = texts_of(data, data.label[best])
        consensus = [
            json.loads(text) if at >= 0 else kind.blank
            for text, at in zip(texts, best, strict=True)
        ]
        every = np.arange(data.n_labels)
        found = pd.DataFrame(
            {"task": data.task, "worker": column_of(data.workers[data.worker]), "error": error}
        )
        found["kept"] = np.isin(every, best) & ~problem.is_gold[data.task]
        workers = {"error": rate(problem, every, error, np.ones(data.n_labels))}
        return Assembled(
            consensus, 1 - error[best] / useless, found.sort_values(["task", "error"]), workers
        )


def _log_errors(task: Any, worker: Any, values: Values) -> Any:
    own = values["worker_error"][worker] + values["answer_error"][: len(task)]
    return values["usual_error"] + values["task_error"][task] + own
