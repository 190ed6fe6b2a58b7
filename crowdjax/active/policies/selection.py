"""One batch of requests from a policy. Campaigns and replays both come through here."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from crowdjax.active.policies.market import Market, Tally, best
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import View
from crowdjax.core.arrays import Array, Scalar
from crowdjax.core.protocols.score import Belief
from crowdjax.engines.runtime.prng import SplitMix

SLACK = 1e-9
"""Sums of prices are rounded, so a label may cost this share more than the money left."""

SETTLED, EXHAUSTED, CAPPED, BUDGET = REASONS = ("settled", "exhausted", "worker_cap", "budget")
"""The obstacles to a request, in the order that they are met."""


class Batch(NamedTuple):
    """The pairs picked, with -1 in unused slots, and the tally with them pending.

    Attributes:
        live: the tasks that could take a further request.
        reason: if nothing could be picked, its position in `REASONS`; else -1.
    """

    pairs: jax.Array
    scores: jax.Array
    tally: Tally
    live: jax.Array
    reason: jax.Array


def standing(policy: Policy, belief: Belief, tally: Tally) -> tuple[jax.Array, ...]:
    """What a policy makes of tasks and workers, before it looks at any pair.

    Returns:
        Each task's priority, and whether it is settled once its pending labels are in, both of
        shape (n_tasks,); and which workers may be asked, shape (n_workers,).
    """
    tasks = jnp.arange(len(tally.task_pending))
    quality = jax.vmap(policy.score.quality, (None, 0, 0))(belief, tasks, tally.task_pending)
    need = policy.choice.need(belief, quality, tally.task_labels)
    settled = policy.stop.reached(belief, quality, tally.task_load)
    if tally.tests is not None:
        settled = jnp.where(tally.tests < 0, settled, tally.task_load >= tally.tests)
    return need, settled, policy.choice.admits(belief)


def select(
    policy: Policy, view: View, wanted: Array, prng: SplitMix, n: Array, slots: int, tries: Scalar
) -> Batch:
    """Pick one batch of pairs.

    Tasks with the fewest pending requests go first, so a batch returns to a task only when every
    other has had its turn, and only if the labels on their way are not expected to settle it.

    Args:
        policy: with its score bound.
        view: the belief, the market and the tally.
        wanted: the tasks to pick among, a mask of shape (n_tasks,).
        prng: for ties and random choices.
        n: the most pairs to pick.
        slots: the length of the batch's arrays.
        tries: how many attempts to make, at most `slots`. One fails if its task has no pair left.
    """
    market, tally = view.market, view.tally
    need, settled, admitted = standing(policy, view.belief, tally)
    tally = tally._replace(open=tally.open & admitted[market.worker])
    usable, unsettled = _usable(market, tally, slice(None)), ~settled & wanted
    offered = jnp.zeros(len(wanted), int).at[market.task].add(usable) > 0
    live = unsettled & offered
    reason = jnp.where(live.any(), -1, _reason(market, tally, unsettled))
    view = policy.choice.appraise(policy.score, view._replace(priority=need), usable)
    if tally.tests is not None:
        view, live = _with_tests(policy, view, live, offered & wanted & (tally.tests >= 0))

    def attempt(slot: jax.Array, carry: tuple[Batch, jax.Array]) -> tuple[Batch, jax.Array]:
        batch, left = carry
        now = view._replace(tally=batch.tally)
        task, pair = _pick(policy, now, batch.live, prng.split(slot))
        live = batch.live.at[task].set(batch.live[task] & (pair >= 0))
        pair = jnp.where(batch.live.any() & (left > 0), pair, -1)
        batch = _request(policy, now, batch._replace(live=live), slot, pair)
        return batch, left - (pair >= 0)

    empty = Batch(jnp.full(slots, -1), jnp.zeros(slots), tally, live, reason)
    return jax.lax.fori_loop(0, tries, attempt, (empty, jnp.asarray(n, int)))[0]


def _with_tests(
    policy: Policy, view: View, live: jax.Array, gold: jax.Array
) -> tuple[View, jax.Array]:
    """Gold tasks that are owed a label go first. Others compete, if they beat the average task."""
    priority, owed = jnp.asarray(view.priority), live & gold
    if policy.score.tests_workers and view.reward is not None:
        usual = jnp.mean(priority, where=live & ~gold)
        begun = view.tally.task_labels.any()  # until then, the belief has not seen the gold
        live |= gold & begun & (view.tally.task_pending == 0) & (priority > usual)
    return view._replace(priority=jnp.where(owed, jnp.inf, priority)), live


def _usable(market: Market, tally: Tally, pairs: jax.Array | slice) -> jax.Array:
    room = tally.worker_load[market.worker[pairs]] < market.cap
    return jnp.asarray(tally.open[pairs] & room & (market.cost[pairs] * (1 - SLACK) <= tally.money))


def _reason(market: Market, tally: Tally, unsettled: jax.Array) -> jax.Array:
    """The first obstacle: no task wants a label, none is on offer, the caps, or the money."""
    offered = tally.open & unsettled[market.task]
    allowed = offered & (tally.worker_load < market.cap)[market.worker]
    return jnp.stack([unsettled.any(), offered.any(), allowed.any()]).sum()


def _pick(policy: Policy, view: View, live: Array, prng: SplitMix) -> tuple[jax.Array, jax.Array]:
    """A task, and a pair or -1 if the task has none left."""
    choice, market, pending = policy.choice, view.market, view.tally.task_pending
    due = (pending == jnp.where(live, pending, jnp.inf).min()) & live
    task = best(choice.rank_tasks(view, prng.split(0)), due, prng.split(1))
    place = jnp.arange(market.width)
    pairs = (market.first[task] + place).clip(max=len(market.task) - 1)
    usable = _usable(market, view.tally, pairs) & (place < market.length[task])
    preference = choice.rank_workers(view, pairs, usable, prng.split(0))
    pair = jnp.where(usable.any(), pairs[best(preference, usable, prng.split(2))], -1)
    owed = choice.owed(view, _usable(market, view.tally, slice(None)), prng.split(3))
    return task, pair if owed is None else jnp.where(owed >= 0, owed, pair)


def _request(policy: Policy, view: View, batch: Batch, slot: jax.Array, pair: jax.Array) -> Batch:
    """The batch with a pair pending. A pair of -1 changes nothing."""
    market, reward, tally, taken = view.market, view.reward, batch.tally, pair >= 0
    task, worker = market.task[pair], market.worker[pair]
    tally = tally._replace(
        open=tally.open.at[pair].set(tally.open[pair] & ~taken),
        task_pending=tally.task_pending.at[task].add(taken),
        worker_pending=tally.worker_pending.at[worker].add(taken),
        money=tally.money - jnp.where(taken, market.cost[pair], 0),
    )
    hoped = policy.score.quality(view.belief, task, tally.task_pending[task])
    enough = policy.stop.reached(view.belief, hoped, tally.task_load[task])
    enough = taken & (enough if tally.tests is None else enough | (tally.tests[task] >= 0))
    score = policy.score.gain(view.belief, task, worker) if reward is None else reward[pair]
    pairs, scores = batch.pairs.at[slot].set(pair), batch.scores.at[slot].set(score)
    live = batch.live.at[task].set(batch.live[task] & ~enough)
    return Batch(pairs, scores, tally, live, batch.reason)
