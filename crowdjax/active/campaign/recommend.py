"""A policy at work on a live campaign: warm refits, a shortlist, and then a batch."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from crowdjax.active import fits
from crowdjax.active.campaign.state import ANYONE, Books
from crowdjax.active.costs import pair_keys
from crowdjax.active.policies import selection
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import View, WorstTask
from crowdjax.active.policies.selection import BUDGET, CAPPED, EXHAUSTED, SETTLED, SLACK
from crowdjax.active.replay.market import Tally, market
from crowdjax.active.scores.base import Belief, Evidence, Score, Sizes
from crowdjax.active.scores.derived import Derived
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.core.units import Units
from crowdjax.engines.runtime.loop import iterate, largest_change, to_device, to_host
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import pad

MOST_PAIRS = 1 << 20
"""Beyond this many pairs, only those of the neediest tasks are scored."""
_MOST_DERIVED_PAIRS = 1 << 12
_SLOTS = 256
_ANCHORS = 16  # labelled tasks kept on a shortlist, for a new worker's second label
_LABELS_SWEPT = 4_000_000, 100_000  # by a cold and a warm refit; the next one carries on
_REFIT = Options(progress=False)


def room_for(n: int, least: int = 64) -> int:
    """Sizes grow fourfold while they are small, so that a growing campaign seldom compiles."""
    size = least
    while size < n:
        size *= 4 if size < 1 << 16 else 2
    return size


def sizes_of(books: Books, width: int) -> Sizes:
    """There is always a spare worker, who stands for anyone."""
    n_tasks, n_workers = room_for(len(books.tasks)), room_for(len(books.workers) + 1)
    return Sizes(n_tasks, n_workers, room_for(books.n_labels, 1024), width)


class Refit(NamedTuple):
    """A belief, with what it was made from."""

    score: Score
    belief: Belief
    n_labels: int
    reading: Any


@dataclass(frozen=True)
class _Sweep:
    score: Score

    def __call__(self, inputs: tuple[Evidence, Any], state: tuple[Belief, Any]) -> Stepped:
        (evidence, fresh), (old, first) = inputs, state
        new = self.score._sweep(self.score._forget(old, fresh & first), evidence)
        new = self.score._finish(new, evidence)
        change = largest_change((old.tasks, old.workers), (new.tasks, new.workers))
        return Stepped((new, jnp.zeros((), bool)), 0.0, change)


def refit(score: Score, books: Books, data: Annotations, units: Units | None, last: Any) -> Refit:
    """From the last refit's state, if that read the labels in the same way."""
    sizes = sizes_of(books, fits.width_for(score, data))
    reading = None if data.classes is None else data.classes.tolist(), sizes.width
    belief, seen = score._start(sizes), 0
    if last is not None and (last.score, last.reading) == (score, reading):
        belief, seen = jax.tree.map(_grown, last.belief, belief), last.n_labels
    label = fits.labels_for(score, data)
    evidence = Evidence(
        pad(data.task, sizes.n_labels),
        pad(data.worker, sizes.n_labels),
        pad(label if units is None else units.standardise(label), sizes.n_labels),
        pad(np.ones(data.n_labels), sizes.n_labels),
        None if data.time is None else pad(data.time, sizes.n_labels),
        _counts(data.task, sizes.n_tasks),
        _counts(data.worker, sizes.n_workers),
    )
    inputs = evidence, _counts(data.worker[seen:], sizes.n_workers) > 0
    cap = int(np.clip(_LABELS_SWEPT[seen > 0] // data.n_labels, 15, 200))
    (belief, _), _ = iterate(_Sweep(score), inputs, (belief, True), _REFIT, cap=cap, tolerance=1e-3)
    return Refit(score, to_host(belief), data.n_labels, reading)


def _grown(old: np.ndarray, start: np.ndarray) -> np.ndarray:
    return old if old.shape == start.shape else np.concatenate([old, start[len(old) :]])


def _counts(owner: Any, n: int) -> np.ndarray:
    return np.bincount(np.asarray(owner, int), minlength=n).astype(float)


_standing = jax.jit(selection.standing, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def _select(policy: Policy, view: View, wanted: Any, seed: Any, n: Any) -> selection.Batch:
    return selection.select(policy, view, wanted, SplitMix(seed), n, slots=_SLOTS, tries=n)


class Advice(NamedTuple):
    """Requests as task, worker, cost and score; and why there are no more, if that is so."""

    requests: list[tuple[int, int, float, float]]
    reason: str | None


class Adviser:
    """Works out one batch. `worker` is a position, `ANYONE`, or None to choose among them all."""

    def __init__(
        self,
        policy: Policy,
        belief: Belief,
        books: Books,
        worker: int | None,
        mesh: Mesh | None = None,
    ) -> None:
        if worker == ANYONE and isinstance(policy.choice, WorstTask):  # nobody to try out
            policy = replace(policy, choice=replace(policy.choice, exploration=0.0))
        self.policy, self.books, self.worker, self.mesh = policy, books, worker, mesh
        self.belief = to_device(belief._replace(labels={}))
        self.n_tasks, self.n_workers = sizes_of(books, 0)[:2]
        self.random = np.random.default_rng([books.settings["seed"], books.n_asks, books.n_labels])
        self.task_labels = _counts(books.labels["task"], self.n_tasks)
        self.worker_labels = _counts(books.labels["worker"], self.n_workers)
        self.used = np.append(pair_keys(books.labels["task"], books.labels["worker"]), books.closed)
        self.requests: list[tuple[int, int, float, float]] = []

    def advise(self, n: int) -> Advice:
        untried, reasons = pad(self.books.tasks.active, self.n_tasks), [SETTLED]
        while len(self.requests) < n:
            tally, taken = self._tally()
            need, settled, admitted = to_host(
                _standing(self.policy, self.belief, self.task_labels, tally.task_pending)
            )
            if not len(tasks := np.flatnonzero(untried & ~settled)):
                break
            workers, obstacle = self._workers(tally, admitted)
            if obstacle:
                return Advice(self.requests, obstacle)
            keys = self.random.random(len(tasks)), -need[tasks], self.task_labels[tasks] > 0
            shortlist = self._shortlist(
                tasks[np.lexsort((*keys, tally.task_pending[tasks]))], workers
            )
            quota = min(n - len(self.requests), _SLOTS)
            if len(shortlist) < len(tasks):  # the others come before any of these has a second
                quota = min(quota, len(shortlist))
            live, reason = self._round(shortlist, workers, tally, taken, quota)
            untried[shortlist] = live[shortlist]
            reasons.append(reason)
        order = [SETTLED, EXHAUSTED, CAPPED, BUDGET]
        return Advice(self.requests, None if self.requests else max(reasons, key=order.index))

    def _tally(self) -> tuple[Tally, np.ndarray]:
        """Also the keys of the pairs that cannot be asked."""
        pending = [*self.books.pending, *(request[:3] for request in self.requests)]
        task, worker = (np.array([request[i] for request in pending], int) for i in (0, 1))
        tally = Tally(
            None,
            self.task_labels,
            _counts(task, self.n_tasks),
            self.worker_labels,
            _counts(worker[worker != ANYONE], self.n_workers),
            np.float64(self.books.money - sum(request[2] for request in self.requests)),
        )
        return tally, np.append(self.used, pair_keys(task, worker))

    def _workers(self, tally: Tally, admitted: np.ndarray) -> tuple[np.ndarray, str | None]:
        """Those who can be asked, and the obstacle if nobody can."""
        books = self.books
        if self.worker == ANYONE:
            affordable = books.dearest * (1 - SLACK) <= tally.money
            return np.array([len(books.workers)]), None if affordable else BUDGET
        workers = np.flatnonzero(books.workers.active & admitted[: len(books.workers)])
        if not len(workers := workers if self.worker is None else workers[workers == self.worker]):
            return workers, EXHAUSTED
        workers = workers[tally.worker_load[workers] < books.settings.get("cap", np.inf)]
        if not len(workers):
            return workers, CAPPED
        own = books.costs(np.full(len(workers), -1), workers)
        cheapest = np.nanmin(np.append(books.pair_costs, own))
        return workers, None if cheapest * (1 - SLACK) <= tally.money else BUDGET

    @property
    def _restricted(self) -> bool:
        return bool(self.books.settings["restricted"]) and self.worker != ANYONE

    @property
    def _most_pairs(self) -> int:
        return _MOST_DERIVED_PAIRS if isinstance(self.policy.score, Derived) else MOST_PAIRS

    @property
    def _n_anchors(self) -> int:
        return _ANCHORS if getattr(self.policy.choice, "exploration", 0) else 0

    def _shortlist(self, tasks: np.ndarray, workers: np.ndarray) -> np.ndarray:
        each = np.full(self.n_tasks, len(self._considered(workers)))
        if self._restricted:
            each = np.bincount(self.books.offered >> 32, minlength=self.n_tasks)
        room = self._most_pairs - self._n_anchors * each.max()
        return tasks[: max(int(np.searchsorted(np.cumsum(each[tasks]), room, "right")), 1)]

    def _pairs(self, tasks: np.ndarray, workers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._restricted:
            return np.repeat(tasks, len(workers)), np.tile(workers, len(tasks))
        task, worker = np.divmod(self.books.offered, 1 << 32)
        wanted = np.isin(task, tasks) & np.isin(worker, workers)
        return task[wanted], worker[wanted]

    def _considered(self, workers: np.ndarray) -> np.ndarray:
        """Workers at their cap stay in the market, which can then tell that the cap is why."""
        return np.flatnonzero(self.books.workers.active) if self.worker is None else workers

    def _round(
        self, shortlist: np.ndarray, workers: np.ndarray, tally: Tally, taken: np.ndarray, n: int
    ) -> tuple[np.ndarray, str]:
        """Pick up to `n` among the shortlist. Returns which tasks could take more, or why not."""
        books, anyone = self.books, self.worker == ANYONE
        labelled = np.flatnonzero(pad(books.tasks.active, self.n_tasks) & (tally.task_load > 0))
        anchors = self.random.permutation(labelled)[: self._n_anchors]
        considered = self._considered(workers)
        task, worker = self._pairs(np.union1d(shortlist, anchors), considered)
        if not len(task):
            return np.zeros(self.n_tasks, bool), EXHAUSTED
        cost = np.full(len(task), books.dearest) if anyone else books.costs(task, worker)
        is_open = ~np.isnan(cost) & ~np.isin(pair_keys(task, worker), taken)
        acceptance = np.ones(self.n_workers)
        acceptance[list(books.acceptance)] = list(books.acceptance.values())
        # The market keeps its size as tasks settle, so that it does not compile again.
        whole = len(books.offered) if self._restricted else len(books.tasks) * len(considered)
        floor = min(whole, self._most_pairs)
        offers = market(
            (task, worker, np.nan_to_num(cost, nan=1.0)),
            self.n_tasks,
            acceptance,
            None if anyone else books.settings.get("cap"),
            room_for,
            room_for(floor),
        )
        view = View(self.belief, offers, tally._replace(open=pad(is_open, len(offers.task))))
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
