"""The compiled step of a replay: refit, measure, choose and buy, for every run at once."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax import metrics
from crowdjax.active.policies.market import Market, Tally
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import View
from crowdjax.active.policies.selection import select
from crowdjax.core.arrays import Array, PyTree, Scalar
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.core.protocols.score import Belief, Evidence, WarmStart
from crowdjax.engines.runtime.prng import SplitMix

_FIRST_SWEEPS = 200  # for the labels that a run starts from: the most that a campaign takes


class Record(NamedTuple):
    """What the runs share. Of this, a policy is shown the market alone.

    Attributes:
        label, time: by pair; class indices, or numbers by attribute in the user's units.
        truth: numbers, shape (n_tasks, n_attributes); or class indices, shape (n_tasks,). NaN
            where unknown.
        levels: the number that each ordinal level stands for, if the score takes them as classes.
        most: how many labels a run may buy.
        threshold: what numbers are binarised at before they are measured, or NaN.
        settings: the policy's traced settings.
        gold: by task, as `label` has them, with one column left flat; NaN where unknown. Or None.
    """

    market: Market
    label: Array
    time: Array | None
    truth: Array
    levels: Array | None
    most: int
    threshold: Scalar
    settings: dict[str, Scalar]
    gold: Array | None = None


class RunState(NamedTuple):
    """One run. In a compiled step every field is an array, with a first axis for the runs.

    Attributes:
        consensus: numbers in the user's units, or the probabilities of classes.
        bought: the pairs in order of purchase, in its first `n` slots.
        errors: the error at each number of labels; NaN where there was no refit.
        fresh: the workers with labels that the belief has not seen.
        centre, step: the standardisation, by attribute.
        reason: why it stopped, or -1.
    """

    belief: Belief
    consensus: Array
    tally: Tally
    bought: Array
    n: PyTree
    n_start: PyTree
    fresh: Array
    errors: Array
    centre: Array
    step: Array
    seed: Array
    reason: PyTree


@dataclass(frozen=True)
class Buy:
    """A step for the loop driver. With no `algorithm`, the caller supplies each belief."""

    policy: Policy
    batch: int
    algorithm: WarmStart | None

    def __post_init__(self) -> None:
        # The record has the numbers, so policies that differ in those alone are equal here.
        blanks = dict.fromkeys(self.policy.traced(), math.inf)
        object.__setattr__(self, "policy", self.policy.with_traced(blanks))

    def __call__(self, record: Record, state: tuple[RunState, jax.Array]) -> Stepped:
        runs, turn = state
        runs = jax.vmap(lambda run: self._advance(record, run, turn, jnp.max(runs.n)))(runs)
        return Stepped((runs, turn + 1), 0.0, jnp.any(runs.reason < 0))

    def _advance(self, record: Record, run: RunState, turn: jax.Array, longest: Array) -> RunState:
        """One run's turn. `longest` is the most labels that any run has."""
        going = run.reason < 0
        if self.algorithm is not None:
            # A belief that keeps nothing by label need only read the filled end of the buffer.
            lengths = [-(-len(run.bought) // k) for k in ((1,) if run.belief.labels else (4, 2, 1))]
            refits = [partial(_swept, self.algorithm, record, run, turn, n) for n in lengths]
            belief = jax.lax.switch((longest > np.array(lengths)).sum(), refits)
            kept = jax.tree.map(lambda new, old: jnp.where(going, new, old), belief, run.belief)
            run = run._replace(belief=kept, consensus=_reported(record, run, kept))
        errors = jnp.asarray(run.errors).at[run.n].set(_error(record, run))
        room = jnp.minimum(record.most + run.n_start - run.n, self.batch) * going
        money = jnp.where(room > 0, run.tally.money, -1)
        view = View(run.belief, record.market, run.tally._replace(money=money))
        prng, wanted = SplitMix(run.seed).split(turn), record.market.length > 0
        policy = self.policy.with_traced(record.settings)
        batch = select(policy, view, wanted, prng, room, self.batch, self.batch)
        reason = jnp.where(going, batch.reason, run.reason)
        return _paid(record.market, run, batch.pairs)._replace(errors=errors, reason=reason)


def _swept(algorithm: WarmStart, record: Record, run: RunState, turn: Array, length: int) -> Belief:
    evidence = _evidence(record, run._replace(bought=run.bought[:length]))
    belief = algorithm.restart(run.belief, run.fresh)
    n = jnp.where(turn == 0, _FIRST_SWEEPS, algorithm.sweeps)
    belief = jax.lax.fori_loop(0, n, lambda _, old: algorithm.sweep(old, evidence), belief)
    return algorithm.summarise(belief, evidence)


def _reported(record: Record, run: RunState, belief: Belief) -> Array:
    if not belief.discrete:
        return run.centre + run.step * belief.consensus
    return belief.consensus if record.levels is None else belief.consensus @ record.levels[:, None]


def _evidence(record: Record, run: RunState) -> Evidence:
    """The bought labels. Spare slots are blanked, so that no other label can reach a score."""
    real = jnp.arange(len(run.bought)) < run.n
    by_pair = record.market.task, record.market.worker, record.label, record.time
    task, worker, label, time = jax.tree.map(lambda column: column[run.bought], by_pair)
    label = (label - run.centre) / run.step if label.ndim == 2 else label
    label, time = jax.tree.map(lambda column: jnp.where(real, column.T, 0).T, (label, time))
    counts = run.tally.task_labels, run.tally.worker_labels
    gold: Any = record.gold
    if gold is not None and label.ndim == 2:
        gold = (gold - run.centre) / run.step
    return Evidence(task, worker, label, 1.0 * real, time, *counts, gold)


def _paid(market: Market, run: RunState, pairs: jax.Array) -> RunState:
    taken, tally = pairs >= 0, run.tally
    slots = jnp.where(taken, run.n + taken.cumsum() - 1, len(run.bought))
    by_worker = jnp.zeros_like(tally.worker_labels).at[market.worker[pairs]].add(taken)
    tally = tally._replace(
        open=tally.open.at[jnp.where(taken, pairs, len(tally.open))].set(False, mode="drop"),
        task_labels=tally.task_labels.at[market.task[pairs]].add(taken),
        worker_labels=tally.worker_labels + by_worker,
        money=tally.money - market.cost[pairs] @ taken,
    )
    bought = jnp.asarray(run.bought).at[slots].set(pairs, mode="drop")
    return run._replace(tally=tally, bought=bought, n=run.n + taken.sum(), fresh=by_worker > 0)


def _error(record: Record, run: RunState) -> jax.Array:
    """The mean absolute error of numbers, or the share of classes wrong with ties split evenly."""
    consensus, truth, threshold = jnp.asarray(run.consensus), record.truth, record.threshold
    if truth.ndim == 1:
        right = metrics.hits(consensus, jnp.arange(consensus.shape[1]) == truth[:, None])
        return 1 - jnp.mean(right, where=~jnp.isnan(truth))
    wrong = (consensus > threshold) != (truth > threshold)
    errors = jnp.where(jnp.isnan(threshold), jnp.abs(consensus - truth), wrong)
    return jnp.mean(errors, where=~jnp.isnan(truth))
