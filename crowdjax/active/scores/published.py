"""The scores of Kara et al., of Raykar and Agrawal, and of Welinder and Perona."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma

from crowdjax.active.scores.base import (
    Belief,
    Evidence,
    Score,
    Sizes,
    gaussian_gain,
    information,
    negative_entropy,
    reinforced,
)
from crowdjax.core.annotations import Kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.core.protocols.settings import Constraint
from crowdjax.core.units import HALF_RANGE
from crowdjax.errors import ModelError
from crowdjax.models import catalogue
from crowdjax.models.kara.program import MCBS, KaraModel, Worker
from crowdjax.models.kara.updates import Sums, Sweep

_UNIFORM_PRECISION = 3 / HALF_RANGE**2
_FRESH = Worker(1.0, 1.0, 1.0, 0.0)
_TRUTHS = np.linspace(-HALF_RANGE, HALF_RANGE, 49)


@dataclass(frozen=True)
class Kara(Score):
    """S_S for tasks and S_A for workers, at the mode of one of Kara's models.

    Kara, Genc, Aran and Akarun, "Actively estimating crowd annotation consensus", JAIR 61 (2018).
    After a label, only its worker's parameters are reset, and the refit starts from the rest.

    Args:
        model: `m-cbs`, `m-abs`, `m-sh`, `m-ah` or `raykar`, by name or configured. By default the
            campaign's model if it is one of those, and else `m-cbs`.
    """

    model: Any = None

    _sweeps = 10
    observed_range = True

    def __post_init__(self) -> None:
        if self.model is not None:
            object.__setattr__(self, "model", catalogue.resolve(self.model))
            if not isinstance(self.model, KaraModel):
                raise ModelError("Kara's scores need m-cbs, m-abs, m-sh, m-ah or raykar.")

    def bind(self, kind: Kind, model: Model | None) -> Score:
        own = model if isinstance(model, KaraModel) else MCBS()
        return replace(self, model=self.model or own)

    def _start(self, sizes: Sizes) -> Belief:
        tasks = {"consensus": np.zeros((sizes.n_tasks, 1)), "precision": np.zeros(sizes.n_tasks)}
        fresh = _FRESH._asdict() | {"score": 0.0}
        workers = {name: np.full(sizes.n_workers, value) for name, value in fresh.items()}
        return Belief(tasks, workers, {"typical": np.ones(())}, {})

    def _forget(self, belief: Belief, workers: jax.Array) -> Belief:
        fresh = _FRESH._asdict().items()
        reset = {name: jnp.where(workers, value, belief.workers[name]) for name, value in fresh}
        return belief._replace(workers=belief.workers | reset)

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        worker, y = _worker(belief), evidence.label[:, 0]
        line = self.model._line(worker)
        weight = line.precision * line.slope
        table = jnp.stack([weight, weight * line.intercept, weight * line.slope], axis=1)
        gain, offset, share = table[evidence.worker].T
        total, precision = evidence.by_task(jnp.stack([gain * y - offset, share], axis=1)).T
        truth = (total / jnp.where(precision > 0, precision, 1)).clip(-HALF_RANGE, HALF_RANGE)
        x = truth[evidence.task]
        sums = evidence.by_worker(jnp.stack([y, y * y, x, x * x, x * y], axis=1)).T
        worker = Sweep(self.model).update_workers(worker, Sums(evidence.worker_labels, *sums))
        tasks = {"consensus": truth[:, None], "precision": precision}
        return belief._replace(tasks=tasks, workers=belief.workers | worker._asdict())

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        worker = _worker(belief)
        flip = jnp.where(worker.sign @ (evidence.worker_labels > 0) < 0, -1.0, 1.0)
        sign = jnp.where(evidence.worker_labels > 0, flip * worker.sign, 1.0)
        worker = worker._replace(sign=sign, bias=flip * worker.bias)
        line = self.model._line(worker)
        return Belief(
            belief.tasks | {"consensus": flip * belief.tasks["consensus"]},
            worker._asdict() | {"score": self.model._score(worker)},
            {"typical": evidence.per_label(line.precision * line.slope**2, 1.0)},
            {},
        )

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        return belief.tasks["precision"][task] + pending * belief.shared["typical"]

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        line = self.model._line(Worker(*(part[worker] for part in _worker(belief))))
        known = belief.tasks["precision"][task] + _UNIFORM_PRECISION
        return gaussian_gain(line.precision * line.slope**2 / known)


def _worker(belief: Belief) -> Worker:
    return Worker(*(belief.workers[name] for name in Worker._fields))


@dataclass(frozen=True)
class Lindley(Score):
    """The gain in a task's value V, its negative entropy, under the variational one-coin model.

    Raykar and Agrawal, "Sequential crowdsourced labeling as an epsilon-greedy exploration in a
    Markov decision process", AISTATS 2014; here for any number of classes.

    Args:
        optimistic: the gain from the best answer (`okg`), and not the expected gain (`avg`).
        accuracy_prior: θ ~ Beta(a, b).
    """

    optimistic: bool = False
    accuracy_prior: tuple[float, float] = (2.0, 1.0)

    _kind = "categorical"

    def __post_init__(self) -> None:
        checked = by_name(Model)["one-coin"](**{"accuracy_prior": self.accuracy_prior})
        object.__setattr__(self, "accuracy_prior", vars(checked)["accuracy_prior"])

    def _start(self, sizes: Sizes) -> Belief:
        right, wrong = (np.full(sizes.n_workers, float(n)) for n in self.accuracy_prior)
        workers = {"right": right, "wrong": wrong, "score": 0 * right, "verdict": 0 * right}
        consensus = np.full((sizes.n_tasks, sizes.width), 1 / sizes.width)
        return Belief({"consensus": consensus}, workers, {"typical": np.ones(())}, {})

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        votes = self._log_odds(belief)[evidence.worker] * evidence.weight
        logits = jnp.zeros_like(belief.tasks["consensus"])
        consensus = jax.nn.softmax(logits.at[evidence.task, evidence.label].add(votes))
        right = evidence.by_worker(consensus[evidence.task, evidence.label])
        a, b = self.accuracy_prior
        counts = {"right": a + right, "wrong": b + evidence.worker_labels - right}
        return belief._replace(tasks={"consensus": consensus}, workers=belief.workers | counts)

    def _log_odds(self, belief: Belief) -> jax.Array:
        right, wrong = digamma(jnp.stack([belief.workers["right"], belief.workers["wrong"]]))
        return right - wrong + math.log(belief.tasks["consensus"].shape[1] - 1)

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        chance = 1 / belief.tasks["consensus"].shape[1]
        judged = _judged(belief, good=(1 + chance) / 2, bad=chance + 0.3 * (1 - chance))
        typical = evidence.per_label(jnp.abs(self._log_odds(belief)), 1.0)
        return judged._replace(shared={"typical": typical})

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        return reinforced(belief.tasks["consensus"][task], pending * belief.shared["typical"])

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        prior, accuracy = belief.tasks["consensus"][task], belief.workers["score"][worker]
        channel = jnp.where(np.eye(len(prior)), accuracy, (1 - accuracy) / (len(prior) - 1))
        if not self.optimistic:
            return information(prior, channel)
        joint = channel * prior  # label by truth, as the channel is symmetric
        best = negative_entropy(joint / joint.sum(axis=1, keepdims=True)).max()
        return best - negative_entropy(prior)


def _judged(belief: Belief, good: float, bad: float) -> Belief:
    """Score workers by a Beta's mean, with a verdict where it is an sd above or below a bar."""
    total = belief.workers["right"] + belief.workers["wrong"]
    mean = belief.workers["right"] / total
    sd = jnp.sqrt(mean * (1 - mean) / (total + 1))
    verdict = 1.0 * (mean - sd > good) - (mean + sd < bad)
    return belief._replace(workers=belief.workers | {"score": mean, "verdict": verdict})


@dataclass(frozen=True)
class Honesty(Score):
    """A label is the truth plus Normal noise with a worker's own probability, and else uniform.

    Welinder and Perona, "Online crowdsourcing: rating annotators and obtaining cost-effective
    labels", CVPR Workshops 2010. A truth's posterior is kept on a grid, as it can have several
    peaks, and the probability has a Beta(4, 1) prior.

    Args:
        noise: the sd of an honest label, on the scale from -3 to 3.
    """

    noise: float = 0.6

    observed_range = True
    _sweeps = 2
    _prior = (4.0, 1.0)

    def __post_init__(self) -> None:
        Constraint(lambda noise: 0.1 <= noise < math.inf, "0.1 or more").check(self, "noise")

    def _start(self, sizes: Sizes) -> Belief:
        right, wrong = (np.full(sizes.n_workers, n) for n in self._prior)
        workers = {"right": right, "wrong": wrong, "score": 0 * right, "verdict": 0 * right}
        tasks = {"consensus": np.zeros((sizes.n_tasks, 1)), "precision": np.zeros(sizes.n_tasks)}
        return Belief(tasks, workers, {}, {})

    def _sweep(self, belief: Belief, evidence: Evidence) -> Belief:
        right, wrong = (belief.workers[name][evidence.worker, None] for name in ("right", "wrong"))
        honest = right * jax.scipy.stats.norm.pdf(evidence.label, _TRUTHS, self.noise)
        either = honest + wrong / (2 * HALF_RANGE)
        posterior = jax.nn.softmax(evidence.by_task(jnp.log(either)))
        mean = posterior @ _TRUTHS
        variance = posterior @ _TRUTHS**2 - mean**2 + (_TRUTHS[1] - _TRUTHS[0]) ** 2 / 12
        right = evidence.by_worker((posterior[evidence.task] * honest / either).sum(axis=1))
        a, b = self._prior
        counts = {"right": a + right, "wrong": b + evidence.worker_labels - right}
        tasks = {"consensus": mean[:, None], "precision": 1 / variance}
        return belief._replace(tasks=tasks, workers=belief.workers | counts)

    def _finish(self, belief: Belief, evidence: Evidence) -> Belief:
        return _judged(belief, good=0.8, bad=0.6)

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        return belief.tasks["precision"][task] + pending / self.noise**2

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        ratio = 1 / (belief.tasks["precision"][task] * self.noise**2)
        return belief.workers["score"][worker] * gaussian_gain(ratio)
