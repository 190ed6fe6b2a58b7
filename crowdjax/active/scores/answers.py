"""The score of another answer of spans, boxes, text or the like."""

from dataclasses import dataclass

import jax
import numpy as np

from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.score import Belief, Score
from crowdjax.core.solution import Solution
from crowdjax.engines.runtime.rows import pad

_ERRORS = "miss_rate", "swap_rate", "false_rate", "error"
_RIVALS = 4  # other answers, among which a task's doubt is spread
_SCALE = 0.25  # so that `auto` stops at a task once a label would remove under 0.01 of error
_TYPICAL = 1.2  # the log odds of a label among them; a judgement, for labels that are on their way


@dataclass(frozen=True)
class Doubt(Score):
    """The error that a worker's answer would remove from a task's consensus.

    Error is taken to fall as one over the number of labels. A worker counts for more the fewer
    errors they have made. For stopping rules and forecasts, a task's `probabilities` leave a
    doubt in proportion to that gain, which is spread over some rivals.
    """

    def after_refit(
        self, belief: Belief, model: Model, solutions: tuple[Solution, ...], seed: int, /
    ) -> Belief:
        data, values = solutions[0].problem.data, solutions[0].posterior.values
        error = np.sum([values[name] for name in _ERRORS if name in values], axis=0)
        usual, doubt = error[data.worker].mean() + 1e-9, belief.tasks["probabilities"][:, 1:]
        n = pad(1.0 * data.task_counts, len(doubt))
        spread = (_SCALE * doubt / (n[:, None] + 1)).clip(1e-9)
        chances = np.hstack([1 - spread, np.tile(spread / _RIVALS, _RIVALS)])
        return belief.updated(
            tasks={"probabilities": chances, "doubt": doubt[:, 0], "n": n},
            workers={"score": pad(2 * usual / (usual + error), len(belief.workers["score"]), 1.0)},
            shared={"typical": np.asarray(_TYPICAL)},
        )

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        skill: jax.Array = belief.workers["score"][worker]
        return skill * belief.tasks["doubt"][task] / (belief.tasks["n"][task] + skill)
