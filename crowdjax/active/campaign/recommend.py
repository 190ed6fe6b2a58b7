"""A policy at work on a live campaign: a shortlist of tasks, and then a batch."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh

from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.state import ANYONE, CampaignState, room_for
from crowdjax.active.costs import pair_keys
from crowdjax.active.policies import selection
from crowdjax.active.policies.market import Tally, market
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import View, WorstTask
from crowdjax.active.policies.selection import BUDGET, CAPPED, EXHAUSTED, REASONS, SLACK
from crowdjax.core.arrays import Array
from crowdjax.engines.runtime.loop import to_device, to_host
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import pad
from crowdjax.models.warm import counts

MOST_PAIRS = 1 << 20
"""Beyond this many pairs, only those of the neediest tasks are scored."""
_MOST_NUMBERS = 1 << 24  # pairs times their cost, which leaves `Information` 4,096 pairs
_MOST_FOR_ONE = 1 << 12  # tasks scored for one worker, who is waiting
_SLOTS = 256  # requests from one compiled call. Arrays of one length serve every `n`.
_ANCHORS = 16  # labelled tasks kept on a shortlist, for a new worker's second label

_standing = jax.jit(selection.standing, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def _select(policy: Policy, view: View, wanted: Array, seed: Array, n: Array) -> selection.Batch:
    return selection.select(policy, view, wanted, SplitMix(seed), n, slots=_SLOTS, tries=n)


class Recommender:
    """Works out one batch.

    Args:
        cache: has the policy and its belief.
        state: the campaign.
        who: a worker's position, `ANYONE`, or None to choose among them all.
        mesh: devices among which to share the scoring of pairs.
        tests: how many labels each gold task must get.

    Attributes:
        requests: each as task, worker, cost and score.
    """

    @jax.enable_x64(True)
    def __init__(
        self, cache: Cache, state: CampaignState, who: int | None, mesh: Mesh | None, tests: int = 0
    ) -> None:
        policy, belief = cache.belief(state)
        self.anyone = who == ANYONE or (who is None and not state.settings["chooses"])
        if self.anyone and isinstance(policy.choice, WorstTask):  # nobody to try out
            policy = replace(policy, choice=replace(policy.choice, exploration=0.0))
        self.policy = policy if state.priced else policy.unpriced()
        self.state, self.mesh, self.belief = state, mesh, to_device(belief._replace(labels={}))
        self.n_tasks, self.n_workers = state.sizes()[:2]
        # Workers at their cap stay in the market, which can then tell that the cap is why.
        who = len(state.workers) if self.anyone else who
        self.workers = np.flatnonzero(state.askable) if who is None else np.array([who])
        self.cap = np.inf if self.anyone else state.settings.get("cap", np.inf)
        self.restricted = state.settings["restricted"] and not self.anyone
        self.most_pairs = min(MOST_PAIRS, max(_MOST_NUMBERS // policy.score.cost, 1))
        if who is not None:
            self.most_pairs = min(self.most_pairs, _MOST_FOR_ONE)
        self.tests = (
            pad(np.where(state.is_gold, tests, -1), self.n_tasks, -1) if state.gold else None
        )
        self.n_anchors = _ANCHORS if getattr(policy.choice, "exploration", 0) else 0
        self.n_tests = min(len(state.gold), self.most_pairs // 16 // max(len(self.workers), 1) + 1)
        self.random = np.random.default_rng([state.settings["seed"], state.n_asks, state.n_labels])
        self.task_labels = counts(state.labels["task"][state.counted], self.n_tasks)
        self.worker_labels = counts(state.labels["worker"], self.n_workers)
        self.used = np.append(pair_keys(state.labels["task"], state.labels["worker"]), state.closed)
        self.requests: list[tuple[int, int, float, float]] = []

    @jax.enable_x64(True)
    def recommend(self, n: int) -> str | None:
        """Add up to `n` to `requests`. Returns the obstacle, if one stopped it or none was made."""
        untried, reason = pad(self.state.tasks.active, self.n_tasks), 0
        while len(self.requests) < n:
            tally, taken = self._tally()
            need, settled, admitted = to_host(_standing(self.policy, self.belief, tally))
            if not len(tasks := np.flatnonzero(untried & ~settled)):
                break
            if obstacle := self._obstacle(tally, admitted):
                return obstacle
            shortlist = self._shortlist(self._neediest(tasks, need, tally))
            quota = min(n - len(self.requests), _SLOTS)
            if len(shortlist) < len(tasks):  # the others come before any of these has a second
                quota = min(quota, len(shortlist))
            live, met = self._round(shortlist, tally, taken, quota)
            untried[shortlist], reason = live[shortlist], max(reason, met)
        return None if self.requests else REASONS[reason]

    def _neediest(self, tasks: np.ndarray, need: np.ndarray, tally: Tally) -> np.ndarray:
        """Those with the fewest pending requests first, then the unlabelled, and then by need."""
        turn = 2 * np.asarray(tally.task_pending)[tasks] + (self.task_labels[tasks] > 0)
        keys = self.random.random(len(tasks)), -need[tasks], turn
        if len(tasks) > 2 * self.most_pairs:  # a rough cut, to spare the sorting of them all
            rough = turn - np.arctan(need[tasks]) / 4 + 1e-9 * keys[0]
            kept = np.argpartition(rough, self.most_pairs)[: self.most_pairs]
            tasks, keys = tasks[kept], (keys[0][kept], keys[1][kept], turn[kept])
        return np.asarray(tasks[np.lexsort(keys)])

    def _tally(self) -> tuple[Tally, np.ndarray]:
        """Also the keys of the pairs that cannot be asked."""
        pending = [*self.state.pending, *self.requests]
        task, worker = (np.array([request[i] for request in pending], int) for i in (0, 1))
        tasks = self.task_labels, counts(task, self.n_tasks)
        workers = self.worker_labels, counts(worker[worker != ANYONE], self.n_workers)
        money = np.float64(self.state.money - sum(request[2] for request in self.requests))
        tally = Tally._make([None, *tasks, *workers, money, self.tests])
        return tally, np.append(self.used, pair_keys(task, worker))

    def _obstacle(self, tally: Tally, admitted: np.ndarray) -> str | None:
        """Why nobody can be asked, whatever the task; or None."""
        state, workers = self.state, self.workers
        if self.anyone:
            return None if state.dearest * (1 - SLACK) <= tally.money else BUDGET
        if not len(workers := workers[state.askable[workers] & admitted[workers]]):
            return EXHAUSTED
        if not len(workers := workers[tally.worker_load[workers] < self.cap]):
            return CAPPED
        own = state.costs(np.full(len(workers), -1), workers)
        cheapest = np.nanmin(np.append(state.pair_costs, own))
        return None if cheapest * (1 - SLACK) <= tally.money else BUDGET

    def _shortlist(self, tasks: np.ndarray) -> np.ndarray:
        """The first of these tasks, as many as have `most_pairs` between them and the anchors."""
        each = np.full(self.n_tasks, len(self.workers))
        if self.restricted:
            each = np.bincount(self.state.offered >> 32, minlength=self.n_tasks)
        room = self.most_pairs - (self.n_anchors + self.n_tests) * each.max()
        return tasks[: max(int(np.searchsorted(np.cumsum(each[tasks]), room, "right")), 1)]

    def _pairs(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.restricted:
            return np.repeat(tasks, len(self.workers)), np.tile(self.workers, len(tasks))
        task, worker = np.divmod(self.state.offered, 1 << 32)
        wanted = np.isin(task, tasks) & np.isin(worker, self.workers)
        return task[wanted], worker[wanted]

    def _round(
        self, shortlist: np.ndarray, tally: Tally, taken: np.ndarray, n: int
    ) -> tuple[np.ndarray, int]:
        """Pick up to `n` among the shortlist. Returns `Batch.live` and `Batch.reason`."""
        state, anyone = self.state, self.anyone
        labelled = np.flatnonzero(pad(state.tasks.active, self.n_tasks) & (tally.task_load > 0))
        anchors = self.random.permutation(labelled)[: self.n_anchors]
        wanted, gold = (
            counts(shortlist, self.n_tasks) > 0,
            np.flatnonzero(state.tasks.active & state.is_gold),
        )
        gold = self.random.permutation(gold)[: self.n_tests]
        wanted[gold] = True
        scored = wanted | (counts(anchors, self.n_tasks) > 0)
        task, worker = self._pairs(np.flatnonzero(scored))
        if not len(task):
            return np.zeros(self.n_tasks, bool), REASONS.index(EXHAUSTED)
        cost = np.full(len(task), state.dearest) if anyone else state.costs(task, worker)
        is_open = ~np.isnan(cost) & ~np.isin(pair_keys(task, worker), taken[scored[taken >> 32]])
        acceptance = np.ones(self.n_workers)
        acceptance[list(state.acceptance)] = list(state.acceptance.values())
        # The market keeps its size as tasks settle, so that it does not compile again.
        whole = len(state.offered) if self.restricted else len(state.tasks) * len(self.workers)
        size = room_for(max(len(task), min(whole, self.most_pairs)))
        pairs = task, worker, np.nan_to_num(cost, nan=1.0)
        offers = market(pairs, self.n_tasks, acceptance, self.cap, size)
        offers = replace(offers, width=room_for(offers.width, 1))
        view = View(self.belief, offers, tally._replace(open=jax.device_put(pad(is_open, size))))
        seed = self.random.integers(1 << 63, dtype=np.uint64)
        given = to_device((view, wanted, seed, n))
        with nullcontext() if self.mesh is None else jax.set_mesh(self.mesh):
            batch = to_host(_select(self.policy, *given))
        picked = batch.pairs >= 0
        for pair, score in zip(batch.pairs[picked], batch.scores[picked], strict=True):
            who = ANYONE if anyone else int(worker[pair])
            self.requests.append((int(task[pair]), who, float(cost[pair]), float(score)))
        live = batch.live | (anyone & (batch.tally.task_pending > tally.task_pending))
        return live, int(batch.reason)
