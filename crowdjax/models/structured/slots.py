"""Answers aligned into slots, in each of which there is nothing, or one of some candidates.

Where something is there, an answer misses it, or else names it or swaps it for another. Where
nothing is, an answer may invent something. Each of those log odds is the sum of the crowd's effect,
the worker's, and the answer's own, since a good worker may be careless once. Care lowers all three.
Some things are hard for everybody, which is why a few workers can be right against the rest.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid
from jax.ops import segment_max, segment_sum
from scipy.special import gammaln

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import LABELS, WORKERS, ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.settings import Positive
from crowdjax.engines.runtime.rows import bucket
from crowdjax.models.effects.program import Effect
from crowdjax.models.structured.base import PROBE, SURE, TRIALS, AlignedModel, Task, padded, rate

_ALONE = 1e-6  # the weight of a task's only answer, which tells nothing of anybody's errors


class Slots:
    """Slots as they are added. Each one's first candidate is nothing, whose key is None.

    Attributes:
        task, weight, first: by slot: its task, what it counts for, and its first candidate.
        keys, held: by candidate: what it is, and what gold adds to its log odds.
        label, choice: by vote, its label and its candidate.
    """

    def __init__(self, n_tasks: int) -> None:
        self.n_tasks = n_tasks
        self.task: list[int] = []
        self.weight: list[float] = []
        self.first: list[int] = []
        self.keys: list[Any] = []
        self.held: list[float] = []
        self.label: list[int] = []
        self.choice: list[int] = []

    def add(self, at: int, task: Task, said: Sequence[Hashable], weight: float = 1.0) -> None:
        """`said` has a key or None for each of the task's answers."""
        keys = {key: len(self.keys) + n for n, key in enumerate(dict.fromkeys([None, *said]))}
        self.task.append(at)
        self.weight.append(weight * (1.0 if said[1:] else _ALONE))
        self.first.append(len(self.keys))
        self.keys += keys
        self.held += [SURE * (task.has_gold and key == said[-1]) for key in keys]
        self.label += task.labels.tolist()
        self.choice += [keys[key] for key in said[: len(task.labels)]]

    @property
    def slot(self) -> np.ndarray:
        """By candidate."""
        return np.repeat(np.arange(len(self.first)), np.diff([*self.first, len(self.keys)]))

    @property
    def is_something(self) -> np.ndarray:
        """By candidate."""
        return np.array([key is not None for key in self.keys], bool)

    def arrays(
        self,
        worth: np.ndarray,
        odds: Scalar = 1.0,
        unnamed: float = 1e-30,
        variety: float | None = None,
    ) -> Values:
        """For `SlotModel`.

        Args:
            worth: by label.
            odds: by candidate, its prior odds among its slot's, if something is there.
            unnamed: the odds of something that nobody named.
            variety: α in a Chinese restaurant process of wrong answers, so that the second is the
                same as the first with a chance of 1 / (1 + α). None if there is only one.
        """
        slot, something, n = self.slot, self.is_something, len(self.first)
        label, choice = np.array(self.label, np.int32), np.array(self.choice, np.int32)
        whole = np.bincount(slot, odds * something, n).clip(1e-30)
        prior, rest = np.log(np.where(something, odds / whole[slot], 1.0)), np.log(unnamed / whole)
        if variety is not None:
            votes = np.bincount(choice, worth[label], len(slot)) * something
            tables = np.where(votes > 0, np.log(variety) + gammaln(votes.clip(1)), 0.0)
            all_votes, all_tables = np.bincount(slot, votes, n), np.bincount(slot, tables, n)
            rest += all_tables - gammaln(variety + all_votes) + gammaln(variety)
            prior += (
                all_tables[slot]
                - tables
                - gammaln(variety + all_votes[slot] - votes)
                + gammaln(variety)
            )
        by_slot = padded(np.array(self.weight, float), rest)
        by_candidate, by_vote = (
            padded(slot, something, prior + self.held, 0 * prior),
            padded(label, choice),
        )
        by_candidate[0][len(slot) :] = n  # the spare ones go together
        by_vote[0][len(label) :], by_vote[1][len(label) :] = len(worth), len(slot)
        names = "weight", "rest", "slot", "something", "prior", PROBE, "label", "choice"
        seen = np.bincount(slot[choice], something[choice], n) > 0
        n_slots = np.bincount(np.array(self.task, int), seen * self.weight, bucket(self.n_tasks))
        trials = np.bincount(label, np.array(self.weight)[slot[choice]], len(worth))
        return dict(zip(names, (*by_slot, *by_candidate, *by_vote), strict=True)) | {
            TRIALS: 1.0 * trials,
            "n_slots": 1.0 * n_slots,
        }

    def chances(self, values: Values) -> np.ndarray:
        """Each candidate's posterior probability."""
        weighed = values[PROBE][: len(self.keys)]
        return np.asarray(weighed / np.array(self.weight)[self.slot]).clip(0, 1)

    def best(self, chances: np.ndarray) -> np.ndarray:
        """Each slot's likeliest candidate."""
        return np.lexsort((-chances.round(9), self.slot))[self.first]

    def rates(self, problem: Problem, chances: np.ndarray) -> Values:
        """By worker, the shares that they are expected to have missed, swapped and invented."""
        label, choice = np.array(self.label, int), np.array(self.choice, int)
        slot, said = self.slot[choice], self.is_something[choice]
        weight, there = np.array(self.weight)[slot], 1 - chances[self.first][slot]
        tallies = {
            "miss_rate": (there * ~said, there),
            "swap_rate": (said * (there - chances[choice]), said * there),
            "false_rate": (said * (1 - there), said),
        }
        return {k: rate(problem, label, weight * a, weight * b) for k, (a, b) in tallies.items()}


@dataclass(frozen=True, kw_only=True)
class SlotModel(AlignedModel):
    """The program of any labels that are aligned into `Slots`."""

    worker_sd: Positive = 0.7
    answer_sd: Positive = 0.3

    hard_swaps: ClassVar[bool] = True
    """Whether what is hard is swapped more often too, and not only missed."""
    sees_silence: ClassVar[bool] = False
    """Whether there are slots in which nobody said anything."""
    crowd: ClassVar[dict[str, tuple[float, float]]]
    """The mean and sd of the crowd's log odds to `miss`, `swap` and `invent`, and that something
    has `presence` and is `hard`; and of the `hardness` that this adds to the first two. Where
    silence is not seen, `presence` sets how many inventions there are, and `invent` is held."""

    def _effects(self, data: ModelData) -> list[Effect]:
        effects = [Effect(name, None, *prior) for name, prior in self.crowd.items()]
        for name in ("miss", "swap", "invent"):
            effects.append(Effect(f"worker_{name}", WORKERS, sd=self.worker_sd))
            effects.append(Effect(f"answer_{name}", LABELS, sd=self.answer_sd))
        effects.append(Effect("worker_care", WORKERS, sd=self.worker_sd))
        effects.append(Effect("answer_care", LABELS, sd=self.answer_sd))
        return effects

    def _slips(self, data: ModelData, values: Values) -> tuple[jax.Array, jax.Array, jax.Array]:
        """By label, the log odds of a miss, a swap and an invention."""
        care = values["worker_care"][data.worker] + values["answer_care"]
        miss, swap, invent = (
            values[name] + values[f"worker_{name}"][data.worker] + values[f"answer_{name}"] - care
            for name in ("miss", "swap", "invent")
        )
        return miss, swap, invent

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        own, n = data.extra, len(data.extra["weight"])
        slot, something, label, choice = (own[k] for k in ("slot", "something", "label", "choice"))
        miss, swap, invent = self._slips(data, values)
        worth, said = data.worth[:, None], something[choice, None]
        harder = jnp.arange(2) * values["hardness"]
        miss, swap = miss[:, None] + harder, swap[:, None] + harder * self.hard_swaps

        def by_slot(if_said: jax.Array, if_not: jax.Array) -> jax.Array:
            terms = jnp.where(said, (worth * if_said)[label], (worth * if_not)[label])
            return segment_sum(terms, slot[choice], n)

        # The columns are for nothing, for something easy, and for something hard.
        there = log_sigmoid(values["presence"]) + log_sigmoid(values["hard"] * jnp.array([-1, 1]))
        prior = jnp.append(log_sigmoid(-values["presence"]), there)
        silent = jnp.hstack([log_sigmoid(-invent)[:, None], log_sigmoid(miss)])
        wrong = jnp.hstack([log_sigmoid(invent)[:, None], log_sigmoid(-miss) + log_sigmoid(swap)])
        states = prior + by_slot(wrong, silent)
        lead = segment_sum(-(worth * swap)[label], choice, len(slot))
        logits = jnp.where(something, jnp.logaddexp(*(states[slot, 1:] + lead).T), states[slot, 0])
        logits += own["prior"] + own[PROBE]
        unnamed = jnp.logaddexp(*states[:, 1:].T) + own["rest"]
        peak = jax.lax.stop_gradient(jnp.maximum(segment_max(logits, slot, n), unnamed))
        mass = segment_sum(jnp.exp(logits - peak[slot]), slot, n) + jnp.exp(unnamed - peak)
        total = own["weight"] @ (peak + jnp.log(mass))
        if not self.sees_silence:  # a slot is known of only if somebody said something in it
            unseen = segment_sum(worth * silent, data.task, data.n_tasks).clip(max=-1e-9)
            total -= own["n_slots"] @ jnp.log(-jnp.expm1(unseen) @ jnp.exp(prior))
        return total
