"""A policy at work on a live campaign: a shortlist of tasks, and then a batch."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from crowdjax.active.campaign.state import ANYONE, CampaignState
from crowdjax.active.costs import pair_keys
from crowdjax.active.policies import selection
from crowdjax.active.policies.market import Tally, market
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import View, WorstTask
from crowdjax.active.policies.selection import BUDGET, CAPPED, EXHAUSTED, SETTLED, SLACK
from crowdjax.core.arrays import Array
from crowdjax.core.protocols.score import Belief, Sizes
from crowdjax.engines.runtime.loop import to_device, to_host
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import pad

MOST_PAIRS = 1 << 20
"""Beyond this many pairs, only those of the neediest tasks are scored."""
_MOST_NUMBERS = 1 << 24  # pairs times their cost, which leaves `Information` 4,096 pairs
_SLOTS = 256  # requests from one compiled call
_ANCHORS = 16  # labelled tasks kept on a shortlist, for a new worker's second label


def room_for(n: int, least: int = 64) -> int:
    """Sizes grow fourfold while they are small, so that a growing campaign seldom compiles."""
    size = least
    while size < n:
        size *= 4 if size < 1 << 16 else 2
    return size


def sizes_of(state: CampaignState, width: int) -> Sizes:
    """There is always a spare worker, who stands for anyone."""
    n_tasks, n_workers = room_for(len(state.tasks)), room_for(len(state.workers) + 1)
    return Sizes(n_tasks, n_workers, room_for(state.n_labels, 1024), width)


def _counts(owner: ArrayLike, n: int) -> np.ndarray:
    return np.bincount(np.asarray(owner, int), minlength=n).astype(float)


_standing = jax.jit(selection.standing, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def _select(policy: Policy, view: View, wanted: Array, seed: Array, n: Array) -> selection.Batch:
    return selection.select(policy, view, wanted, SplitMix(seed), n, slots=_SLOTS, tries=n)


class Recommender:
    """Works out one batch. `worker` is a position, `ANYONE`, or None to choose among them all.

    Attributes:
        requests: each as task, worker, cost and score.
    """

    @jax.enable_x64(True)
    def __init__(
        self,
        policy: Policy,
        belief: Belief,
        state: CampaignState,
        worker: int | None,
        mesh: Mesh | None = None,
    ) -> None:
        if worker == ANYONE and isinstance(policy.choice, WorstTask):  # nobody to try out
            policy = replace(policy, choice=replace(policy.choice, exploration=0.0))
        self.policy, self.state, self.worker, self.mesh = policy, state, worker, mesh
        self.belief = to_device(belief._replace(labels={}))
        self.n_tasks, self.n_workers = sizes_of(state, 0)[:2]
        self.random = np.random.default_rng([state.settings["seed"], state.n_asks, state.n_labels])
        self.task_labels = _counts(state.labels["task"], self.n_tasks)
        self.worker_labels = _counts(state.labels["worker"], self.n_workers)
        self.used = np.append(pair_keys(state.labels["task"], state.labels["worker"]), state.closed)
        self.requests: list[tuple[int, int, float, float]] = []

    @jax.enable_x64(True)
    def recommend(self, n: int) -> str | None:
        """Add up to `n` to `requests`. Returns the obstacle, if one stopped it or none was made."""
        untried, reasons = pad(self.state.tasks.active, self.n_tasks), [SETTLED]
        while len(self.requests) < n:
            tally, taken = self._tally()
            need, settled, admitted = to_host(
                _standing(self.policy, self.belief, self.task_labels, tally.task_pending)
            )
            if not len(tasks := np.flatnonzero(untried & ~settled)):
                break
            workers, obstacle = self._workers(tally, admitted)
            if obstacle:
                return obstacle
            keys = self.random.random(len(tasks)), -need[tasks], self.task_labels[tasks] > 0
            ranked = tasks[np.lexsort((*keys, tally.task_pending[tasks]))]
            shortlist = self._shortlist(ranked, workers)
            quota = min(n - len(self.requests), _SLOTS)
            if len(shortlist) < len(tasks):  # the others come before any of these has a second
                quota = min(quota, len(shortlist))
            live, reason = self._round(shortlist, workers, tally, taken, quota)
            untried[shortlist] = live[shortlist]
            reasons.append(reason)
        order = [SETTLED, EXHAUSTED, CAPPED, BUDGET]
        return None if self.requests else max(reasons, key=order.index)

    def _tally(self) -> tuple[Tally, np.ndarray]:
        """Also the keys of the pairs that cannot be asked."""
        pending = [*self.state.pending, *(request[:3] for request in self.requests)]
        task, worker = (np.array([request[i] for request in pending], int) for i in (0, 1))
        tasks = self.task_labels, _counts(task, self.n_tasks)
        workers = self.worker_labels, _counts(worker[worker != ANYONE], self.n_workers)
        money = self.state.money - sum(request[2] for request in self.requests)
        tally = Tally._make([None, *tasks, *workers, money])
        return tally, np.append(self.used, pair_keys(task, worker))

    def _workers(self, tally: Tally, admitted: np.ndarray) -> tuple[np.ndarray, str | None]:
        """Those who can be asked, and the obstacle if nobody can."""
        state = self.state
        if self.worker == ANYONE:
            affordable = state.dearest * (1 - SLACK) <= tally.money
            return np.array([len(state.workers)]), None if affordable else BUDGET
        workers = np.flatnonzero(state.workers.active & admitted[: len(state.workers)])
        if not len(workers := workers if self.worker is None else workers[workers == self.worker]):
            return workers, EXHAUSTED
        workers = workers[tally.worker_load[workers] < state.settings.get("cap", np.inf)]
        if not len(workers):
            return workers, CAPPED
        own = state.costs(np.full(len(workers), -1), workers)
        cheapest = np.nanmin(np.append(state.pair_costs, own))
        return workers, None if cheapest * (1 - SLACK) <= tally.money else BUDGET

    @property
    def _restricted(self) -> bool:
        return bool(self.state.settings["restricted"]) and self.worker != ANYONE

    @property
    def _most_pairs(self) -> int:
        return min(MOST_PAIRS, max(_MOST_NUMBERS // self.policy.score.cost, 1))

    @property
    def _n_anchors(self) -> int:
        return _ANCHORS if getattr(self.policy.choice, "exploration", 0) else 0

    def _shortlist(self, tasks: np.ndarray, workers: np.ndarray) -> np.ndarray:
        each = np.full(self.n_tasks, len(self._considered(workers)))
        if self._restricted:
            each = np.bincount(self.state.offered >> 32, minlength=self.n_tasks)
        room = self._most_pairs - self._n_anchors * each.max()
        return tasks[: max(int(np.searchsorted(np.cumsum(each[tasks]), room, "right")), 1)]

    def _pairs(self, tasks: np.ndarray, workers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._restricted:
            return np.repeat(tasks, len(workers)), np.tile(workers, len(tasks))
        task, worker = np.divmod(self.state.offered, 1 << 32)
        wanted = np.isin(task, tasks) & np.isin(worker, workers)
        return task[wanted], worker[wanted]

    def _considered(self, workers: np.ndarray) -> np.ndarray:
        """Workers at their cap stay in the market, which can then tell that the cap is why."""
        return np.flatnonzero(self.state.workers.active) if self.worker is None else workers

    def _round(
        self, shortlist: np.ndarray, workers: np.ndarray, tally: Tally, taken: np.ndarray, n: int
    ) -> tuple[np.ndarray, str]:
        """Pick up to `n` among the shortlist. Returns which tasks could take more, or why not."""
        state, anyone = self.state, self.worker == ANYONE
        labelled = np.flatnonzero(pad(state.tasks.active, self.n_tasks) & (tally.task_load > 0))
        anchors = self.random.permutation(labelled)[: self._n_anchors]
        considered = self._considered(workers)
        task, worker = self._pairs(np.union1d(shortlist, anchors), considered)
        if not len(task):
            return np.zeros(self.n_tasks, bool), EXHAUSTED
        cost = np.full(len(task), state.dearest) if anyone else state.costs(task, worker)
        is_open = ~np.isnan(cost) & ~np.isin(pair_keys(task, worker), taken)
        acceptance = np.ones(self.n_workers)
        acceptance[list(state.acceptance)] = list(state.acceptance.values())
        # The market keeps its size as tasks settle, so that it does not compile again.
        whole = len(state.offered) if self._restricted else len(state.tasks) * len(considered)
        floor = min(whole, self._most_pairs)
        offers = market(
            (task, worker, np.nan_to_num(cost, nan=1.0)),
            self.n_tasks,
            acceptance,
            None if anyone else state.settings.get("cap"),
            room_for,
            room_for(floor),
        )
        view = View(
            self.belief, offers, tally._replace(open=jax.device_put(pad(is_open, len(offers.task))))
        )
        wanted = _counts(shortlist, self.n_tasks) > 0
        seed = self.random.integers(1 << 63, dtype=np.uint64)
        given = to_device((view, wanted, seed, n))
        with nullcontext() if self.mesh is None else jax.set_mesh(self.mesh):
            batch = to_host(_select(self.policy, *given))
        for pair, score in zip(batch.pairs, batch.scores, strict=True):
            if pair >= 0:
                who = ANYONE if anyone else int(worker[pair])
                self.requests.append((int(task[pair]), who, float(cost[pair]), float(score)))
        live = batch.live | (anyone & (batch.tally.task_pending > tally.task_pending))
        return live, selection.REASONS[batch.reason] if batch.reason >= 0 else SETTLED
