"""What the models of structured labels share.

A task's answers are first *aligned* on the host, into words, objects, runs or segments. The
program is written on those. It sums their truths out, so that every site is a Normal effect of the
crowd, of a worker, or of one answer. The effects go to their mode, and the consensus is *assembled*
from what each part's truth then is.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import numpyro
import pandas as pd
from numpyro.infer.util import log_density

from crowdjax.core.arrays import PyTree, Scalar, Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start
from crowdjax.core.protocols.settings import NonNegative
from crowdjax.core.solution import SHARED_DOUBT, Answers
from crowdjax.core.standing import PRIOR_LABELS
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.quasi_newton import Ascent, QuasiNewton
from crowdjax.engines.runtime.rows import bucket, pad, worker_bucket
from crowdjax.errors import DataError, ModelError
from crowdjax.kinds.structured.base import Structured, as_json, texts_of
from crowdjax.models.effects.program import EffectModel, centre_of

PROBE = "probe"
"""The key in `extra` of zeros that a program adds to the log odds of its parts' truths. The
gradient with respect to them is those truths' posterior probabilities."""

TRIALS = "trials"
"""The key in `extra` of how many parts each label bears on. It only scales the ascent."""

SURE = 60.0
"""The log odds by which gold holds a part's truth."""

KEPT = 0.4
"""A span or a box is kept if it is likelier than this. That maximises an F1 of twice as much."""

_USUAL_DISSENT = 0.25  # with no two labels to compare
_SPREAD = 0.25  # of the powers 0, 1/4, 1/3, 1/2 and 1, it predicts each real set's errors best
_INFORMATION = 0.1  # in one trial, about a log odds
_TOLERANCE = 1e-4  # nats of expected gain, for each label


class Task(NamedTuple):
    """A task's labels by position, and its answers as their kind prepares them.

    `answers` ends with the gold, where there is one.
    """

    labels: np.ndarray
    answers: list[Any]

    @property
    def has_gold(self) -> bool:
        return len(self.answers) > len(self.labels)


class Alignment(NamedTuple):
    """Arrays for the program's `data.extra`, already padded; and what `assemble` needs besides."""

    arrays: Values
    context: Any = None


class Assembled(NamedTuple):
    """Each task's plain consensus and its confidence, `Fit.details`, and the workers' columns."""

    consensus: list[Any]
    confidence: np.ndarray
    details: pd.DataFrame
    workers: Values


@dataclass(frozen=True, kw_only=True)
class AlignedModel(EffectModel):
    """Subclasses write `_effects`, `_align`, `_log_likelihood` and `_assemble`.

    No model sees the errors that all of a task's workers share. On the real sets those come to
    between 0.25 and 0.6 of how far the answers lie from their consensus. So `shared_error` times
    that distance is taken off the mean confidence. A task's part of it grows with a power of the
    model's own doubt, which keeps the tasks in order.
    """

    shared_error: NonNegative = 0.4

    default_method = "map"
    uses = ("groups",)
    weighs = "worth"
    reported: ClassVar[tuple[str, ...]]
    """The columns that `_assemble` gives for `Fit.workers`."""

    @classmethod
    def algorithms(cls) -> dict[str, type[Algorithm]]:
        """`Mode` climbs the program itself, so every subclass has it."""
        return {Mode.name: Mode}

    def __call__(self, data: ModelData) -> None:
        if PROBE not in data.extra:
            raise ModelError(
                f"{self.name} works on answers once they are aligned, so it can be fitted, but "
                "cannot simulate labels or be compared by how it predicts them. Use fit.score."
            )
        numpyro.factor("label", self._log_likelihood(data, self._sample_effects(data)))

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        raise NotImplementedError

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        raise NotImplementedError

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        """`values` has the sites, and under `PROBE` the parts' probabilities."""
        raise NotImplementedError

    def worker_columns(self, values: Values) -> Values:
        return dict.fromkeys(values) | {name: values[name] for name in self.reported}

    def task_columns(self, values: Values) -> Values:
        return dict.fromkeys(values)

    def aligned(self, problem: Problem, worth: np.ndarray | None) -> tuple[ModelData, Alignment]:
        """What the program is given. Spare labels have no worth, and no part refers to them."""
        data, kind = problem.data, kind_of(problem)
        if words := kind.conflict(data, problem.gold):
            raise DataError(words)
        each, order = kind.unpack(texts_of(data, slice(None))), np.argsort(data.task, stable=True)
        groups = np.split(order, np.cumsum(data.task_counts)[:-1])
        tasks = [Task(own, [each[at] for at in data.label[own]]) for own in groups]
        for at in np.flatnonzero(problem.is_gold):
            tasks[at].answers.append(each[int(np.asarray(problem.gold)[at])])
        worth = np.ones(data.n_labels) if worth is None else worth
        alignment, n = self._align(problem, tasks, worth), bucket(data.n_labels + 1)
        given = ModelData(
            pad(data.task, n),
            pad(data.worker, n),
            worth=pad(worth, n),
            extra=alignment.arrays | {TRIALS: pad(alignment.arrays[TRIALS], n)},
            n_tasks=bucket(data.n_tasks),
            n_workers=worker_bucket(data.n_workers),
        )
        return given, alignment

    def answers(
        self, problem: Problem, alignment: Alignment, values: Values
    ) -> tuple[Answers, Values]:
        """The consensus, with gold as it was given; and the workers' columns."""
        found, data = self._assemble(problem, alignment, values), problem.data
        consensus = [as_json(plain) for plain in found.consensus]
        for at in np.flatnonzero(problem.is_gold):
            (consensus[at],) = texts_of(data, np.asarray(problem.gold)[[at]])
        own = found.confidence.clip(0, 1) * (data.task_counts > 0)
        free, shared = (data.task_counts > 0) & ~problem.is_gold, np.zeros(data.n_tasks)
        if self.shared_error and free.any():
            spread = (1 - own[free] + 1e-12) ** _SPREAD
            hazard = self.shared_error * _dissent(problem, consensus) * spread / spread.mean()
            shared[free] = own[free] * -np.expm1(-hazard)
        confidence = np.where(problem.is_gold, 1.0, own - shared)
        answers = Answers(
            pd.Index(consensus, dtype=object), confidence, found.details.reset_index(drop=True)
        )
        return answers, found.workers | {SHARED_DOUBT: shared}


def _dissent(problem: Problem, consensus: list[str]) -> float:
    """The labels' mean distance from the consensus. One of a task's may be its consensus.

    A task's own mean would rank the real sets' errors no better.
    """
    gaps = kind_of(problem).gaps_to(problem.data, pd.Index(consensus, dtype=object))
    return float((gaps.sum() + _USUAL_DISSENT) / ((problem.data.task_counts - 1).clip(0).sum() + 1))


def kind_of(problem: Problem) -> Structured:
    kind = problem.label_kind
    assert isinstance(kind, Structured)
    return kind


def padded(*columns: Any, least: int = 512) -> list[np.ndarray]:
    """Equally long columns, with zeros after them. There is always one to spare."""
    return [pad(np.asarray(own), bucket(len(own) + 1, least)) for own in columns]


def rate(problem: Problem, label: np.ndarray, events: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """By worker: expected events over expected trials, drawn toward the crowd's."""
    data = problem.data
    own, n = (np.bincount(data.worker[label], v, data.n_workers) for v in (events, trials))
    return np.asarray((own + PRIOR_LABELS * own.sum() / max(n.sum(), 1e-9)) / (n + PRIOR_LABELS))


def all_miss(problem: Problem, miss_rate: np.ndarray) -> np.ndarray:
    """By task, the chance that every one of its workers misses something."""
    data, logs = problem.data, np.log(miss_rate.clip(1e-9))
    return np.exp(np.bincount(data.task, logs[data.worker], data.n_tasks))


def expected_f1(found: pd.DataFrame, right: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """By task, as a ratio of expectations; or if nothing is kept, the chance that there is nothing.

    Args:
        found: a row for each candidate, with its `task`, its `probability`, and whether `kept`.
        right: the chance that each would count as a hit.
        unseen: by task, how many are expected beyond the candidates.
    """

    def total(values: Any) -> np.ndarray:
        return np.bincount(found["task"], values, len(unseen))

    kept, chance = found["kept"].to_numpy(float), found["probability"].to_numpy(float)
    nothing = np.exp(total(np.log1p(-chance.clip(max=1 - 1e-12))) - unseen)
    f1 = 2 * total(kept * right) / (total(kept + chance) + unseen).clip(1e-9)
    return np.where(total(kept) > 0, f1, nothing)


class Mode(QuasiNewton):
    """L-BFGS on the program's log density."""

    name = "map"
    models = (AlignedModel,)

    model: AlignedModel

    def init(self, job: Job) -> Start:
        data, scales = job.data, {}
        trials = data.extra[TRIALS] * data.worth
        by_plate = {
            None: trials.sum(),
            TASKS: np.bincount(data.task, trials, data.n_tasks),
            WORKERS: np.bincount(data.worker, trials, data.n_workers),
            LABELS: trials,
        }
        for effect in self.model._effects(data):
            n = np.multiply.outer(by_plate[effect.plate], np.ones(effect.own_shape))
            n = n / np.prod(effect.own_shape)
            scales[effect.name] = (centre_of(effect.sd) ** -2 + _INFORMATION * n) ** -0.5
        state = self.state_at(np.zeros(sum(map(np.size, scales.values()))), data.extra[PROBE])
        return Start(
            ((data, scales), float(np.count_nonzero(data.worth))), [state], 2000, _TOLERANCE
        )

    def _sites(self, data: ModelData, scales: Values, position: Any) -> Values:
        values, at = {}, 0
        for effect in self.model._effects(data):
            scale = scales[effect.name]
            own = position[at : (at := at + scale.size)].reshape(scale.shape)
            values[effect.name] = effect.mean + scale * own
        return values

    def objective(self, inputs: PyTree, position: jax.Array, /) -> tuple[Scalar, jax.Array, PyTree]:
        data, scales = inputs

        def density(position: jax.Array, probe: PyTree) -> Any:
            probed = replace(data, extra=data.extra | {PROBE: probe})
            return log_density(self.model, (probed,), {}, self._sites(data, scales, position))[0]

        value, (slope, chances) = jax.value_and_grad(density, (0, 1))(position, data.extra[PROBE])
        return value, slope, chances

    def finish(self, job: Job, start: Start, state: Ascent, run: Run) -> Posterior:
        position, chances = to_host((state.position, state.outputs))
        data, scales = start.inputs[0]
        values = self._sites(data, scales, position) | {PROBE: chances}
        return Posterior("conditional", run, values)

    @classmethod
    def memory(cls, job: Job) -> float:
        size = sum(leaf.size for leaf in jax.tree.leaves(job.data.extra))
        return 80.0 * size + 200 * job.program.n_values("continuous")
