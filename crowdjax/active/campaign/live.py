"""`Campaign`: ask for labels, tell it the answers, and stop when it says so."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import pandas as pd
from jax.sharding import Mesh

from crowdjax.active.campaign import answers, bans, validation
from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.items import answers as item_answers, requests as item_requests, sets
from crowdjax.active.campaign.journal import Journal
from crowdjax.active.campaign.progress import outlook, rounds
from crowdjax.active.campaign.progress.status import Status, status_of
from crowdjax.active.campaign.serialization import from_json, to_json
from crowdjax.active.campaign.state import ANYONE, CampaignState
from crowdjax.active.costs import Costs, IdList, check_amount, id_column, read_ids
from crowdjax.active.policies import named
from crowdjax.active.policies.named import Policy
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.options import check_whole
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.score import Score
from crowdjax.engines.runtime.processes import several
from crowdjax.errors import DataError, count
from crowdjax.fitting.placement import flat_mesh
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.io.tables import Source, Table
from crowdjax.kinds.truths import unheld
from crowdjax.models import catalogue
from crowdjax.models.catalogue import ModelLike
from crowdjax.results.fitted import Fit

_TAKEN = ("task", "worker", "score", "label", "time")  # columns of requests, and of their answers


class Campaign:
    """Live active labelling: which task to label next, by which worker, and when to stop.

    Args:
        tasks, workers: lists of ids; by default those in `available`, or else in `labels`. With no
            workers at all, the campaign chooses tasks alone. For comparisons and rankings the tasks
            are the items, and a request has `left` and `right`, or `items`, in place of `task`.
        available: a frame of the task and worker pairs on offer. Without it every pair is.
        labels: those already in hand, as `tell` takes them or from `read`. They cost nothing.
        model: that of `fit`, and of the policies `auto` and `information`.
        policy: a name, a policy from `crowdjax.active`, or a `Score`.
        kind, scale, classes: as for `read`.
        covariates: columns that every answer comes with, such as the seconds that it took.
        worker_features: a DataFrame or file of numbers by worker.
        gold: known truths, as `fit` takes them. Such a task is asked for only to test a worker.
        target: the accuracy for classes, or the mean absolute error for numbers, at which to stop.
            The campaign then sizes its own rounds, and the policy's `tau` and `delta` do not apply.
        top: for items, find this many of the best. The accuracy is then the share of those found
            that belong there; without it, the share of all pairs that are in the right order.
        set_size: how many items each ranking has; by default 4.
        min_batch: the fewest requests that are worth a round. With a target, it is by default a
            twentieth of the tasks.
        expire_after: the seconds after which a request that is still pending is withdrawn.
        ban_below: ban workers whom `screen_workers` flags as under this standard.
        task_columns: a DataFrame or file by task, for `ask(columns=True)`.
        budget: how many labels to buy at most; or how much money, given `costs`.
        costs: one price, a Series or dict by worker, or a frame of task, worker and cost.
        acceptance: by worker, the chance that a request is taken up.
        max_per_worker: the most labels that one worker gives in all.
        path: an SQLite file to keep the campaign in. If it exists the campaign goes on from there,
            with any other arguments added to it.
        seed: for the random choices.
        mesh: devices among which to share the scoring of pairs.

    Example:
        >>> import crowdjax as cj
        >>> campaign = cj.Campaign(range(5), ["ann", "bo"], classes=["no", "yes"], budget=8)
        >>> while not campaign.done:
        ...     n_new = campaign.tell(campaign.ask(3).assign(label="yes"))
        >>> campaign.spent, campaign.stop_reason
        (8.0, 'budget')
    """

    def __init__(
        self,
        tasks: IdList | None = None,
        workers: IdList | None = None,
        *,
        available: Source | None = None,
        labels: Annotations | Source | None = None,
        model: ModelLike = "auto",
        policy: str | Policy | Score = "auto",
        kind: Kind | None = None,
        scale: Any = None,
        classes: Iterable[object] | None = None,
        covariates: str | Iterable[str] | None = None,
        worker_features: Keyed | None = None,
        gold: Keyed | None = None,
        target: float | None = None,
        top: int | None = None,
        set_size: int | None = None,
        min_batch: int | None = None,
        expire_after: float | None = None,
        ban_below: float | None = None,
        task_columns: Keyed | None = None,
        budget: float | None = None,
        costs: Costs | None = None,
        acceptance: Keyed | None = None,
        max_per_worker: int | None = None,
        path: str | os.PathLike[str] | None = None,
        seed: int = 0,
        mesh: Mesh | None = None,
    ) -> None:
        self._mesh = flat_mesh(mesh)
        if several(self._mesh):
            raise DataError("A campaign's mesh must hold only this process's devices.")
        check_whole("seed", seed, 0)
        settings = validation.checked_settings(
            budget=budget,
            max_per_worker=max_per_worker,
            target=target,
            top=top,
            set_size=set_size,
            min_batch=min_batch,
            expire_after=expire_after,
            ban_below=ban_below,
        )
        chosen, rules = catalogue.resolve(model), named.policy(policy)
        nothing = DataError("A new campaign needs tasks, available pairs or labels to start from.")
        is_empty = tasks is None and available is None and labels is None
        if is_empty and (path is None or not os.path.exists(os.path.expanduser(path))):
            raise nothing
        self._state, self._lock = CampaignState(), threading.RLock()
        self._journal = None if path is None else Journal(path)
        with self._changing() as state:
            if not state.settings:
                if is_empty:
                    raise nothing
                state.record(
                    "settings", seed=int(seed), **_opening(tasks, workers, available, labels)
                )
            chosen = chosen or from_json(state.settings.get("model"), "model")
            if policy == "auto":
                rules = named.policy(from_json(state.settings.get("policy", rules), "policy"))
            else:
                settings["policy"] = policy if isinstance(policy, str) else to_json(rules)
            settings["model"] = to_json(chosen)
            settings |= {} if workers is None else {"chooses": True}
            if changed := {k: v for k, v in settings.items() if state.settings.get(k) != v}:
                state.record("settings", **changed)
            self._cache = Cache(rules, chosen)
            given, evident = item_answers.opened(labels) if kind is None else (labels, None)
            own = kind or evident or (None if chosen is None else chosen.kind)
            needed = own and (not find_kind(own).by_task or "answers" in find_kind(own).shows)
            kind = own if needed else kind
            validation.declare_labels(state, kind, scale, classes)
            if self._mesh is not None and state.of_items:
                raise DataError(
                    "A mesh shares out single tasks, so a campaign of items takes none."
                )
            _add(state, {"task": tasks, "worker": workers}, available, readmit=False)
            validation.declare_covariates(state, covariates)
            validation.set_terms(state, costs, acceptance)
            validation.set_worker_features(state, worker_features)
            if labels is not None:
                self._take(state, given, {}, starting=True)
            validation.set_gold(state, gold)
            validation.set_columns(state, task_columns)
            self._cache.check(state)
            validation.check_prices(state)

    def ask(
        self, n: int = 1, *, worker: object = None, anyone: bool = False, columns: bool = False
    ) -> pd.DataFrame:
        """Up to `n` requests, as task, worker and score. They are pending until told or cancelled.

        The frame is empty when nothing is worth buying, at least until pending labels come in.
        `score` is the reward, or else the bits that the label is expected to give. For items it
        is the fall that is expected in the scores' weighted variance.

        Args:
            n: the most requests to make.
            worker: choose tasks for this worker, who joins if new.
            anyone: choose tasks alone, and leave `worker` empty.
            columns: add each task's `task_columns`, so that the frame is ready to upload.

        Returns:
            A row for each request, in the order that they were chosen.
        """
        check_whole("n", n, 0)
        if anyone and worker is not None:
            raise DataError("Ask either for one worker or for anyone, not both.")
        if self._journal is not None:  # the slow part, while other processes may still write
            with self._lock:
                self._prepare(self._current())
        with self._changing() as state:
            if columns and not state.columns:
                raise DataError("This campaign's tasks have no columns. Give it task_columns.")
            bans.apply_rule(self._cache, state)
            who = ANYONE if anyone else None
            if worker is not None:
                ids = read_ids([worker], "worker")
                who = int(validation.enrol(state, "worker", ids, activate=True)[0])
                validation.check_prices(state)
            requests = self._next(state, who, n)[0]
            task, chosen, cost, score = ([request[i] for request in requests] for i in range(4))
            if requests:
                life = state.settings.get("expire_after")
                ends = {"expires": time.time() + life} if life else {}
                state.record("ask", task=task, worker=chosen, cost=cost, **ends)
        asked = _pairs(state, task, chosen).assign(score=np.array(score, float))
        return self.with_columns(asked) if columns else asked

    def with_columns(self, requests: pd.DataFrame) -> pd.DataFrame:
        """Add each task's `task_columns` to some requests, such as those that are `pending`.

        Args:
            requests: a frame with a column `task`.

        Returns:
            A copy. A column whose name is taken gains `task_` in front.
        """
        if (state := self._current()).of_items:
            return sets.with_columns(state, requests)
        task = validation.known_positions(
            state, "task", id_column(Table(requests, "requests"), "task")
        )
        names = {name: "task_" * (name.lower() in _TAKEN) + name for name in state.columns}
        return requests.assign(
            **{names[n]: [own.get(i, "") for i in task] for n, own in state.columns.items()}
        )

    def tell(self, frame: Annotations | Source, **reading: Any) -> int:
        """Take answers: task, worker, label or attributes, any covariates, and optionally time.

        An answer that is already known counts once. Once this returns, the answers are on disk.

        Args:
            frame: the answers, as a frame, a file, or what `read` returned. A platform's export,
                or any table without those columns, is read as `read` would.
            reading: any of `read`'s options, such as the names of the columns.

        Returns:
            How many of the answers were new.

        Raises:
            DataError: if any row is bad, in which case none is taken.
        """
        with self._changing() as state:
            before = state.n_labels
            self._take(state, frame, reading, starting=False)
            self._cache.check(state)
        return state.n_labels - before

    def ban(self, workers: IdList) -> None:
        """Ask these workers no more, cancel their requests, and stop counting their labels.

        The labels stay in `labels` and in the file, and `unban` counts them again.

        Args:
            workers: a list of ids.
        """
        with self._changing() as state:
            bans.ban(state, _workers(state, workers), "hand")

    def unban(self, workers: IdList) -> None:
        """Lift bans, whether made by hand or by `ban_below`. That rule then leaves them alone.

        Args:
            workers: a list of ids.
        """
        with self._changing() as state:
            bans.lift(state, _workers(state, workers))

    def cancel(self, requests: Source | None = None, *, reopen: bool = True) -> None:
        """Withdraw pending requests.

        Args:
            requests: a frame of task and worker. By default, all of them.
            reopen: whether their pairs may be asked for again.
        """
        with self._changing() as state:
            if state.of_items and requests is not None:
                sets.cancel(state, requests, not reopen)
            else:
                validation.cancel(state, requests, not reopen)

    def add(
        self,
        tasks: IdList | None = None,
        workers: IdList | None = None,
        *,
        available: Source | None = None,
        costs: Costs | None = None,
        acceptance: Keyed | None = None,
        budget: float | None = None,
        worker_features: Keyed | None = None,
        gold: Keyed | None = None,
        task_columns: Keyed | None = None,
        target: float | None = None,
        min_batch: int | None = None,
        expire_after: float | None = None,
        ban_below: float | None = None,
    ) -> None:
        """Let tasks or workers join or return, offer pairs, add gold or budget, or change terms.

        Args:
            tasks: a list of ids.
            workers: a list of ids.
            available: further pairs on offer, if the campaign began with some.
            costs: as for `Campaign`. A new price replaces an old one.
            acceptance: as for `Campaign`.
            budget: how much more may be spent.
            worker_features: as for `Campaign`. A new row replaces an old one.
            gold, task_columns, target, min_batch, expire_after, ban_below: likewise.
        """
        settings = validation.checked_settings(
            target=target, min_batch=min_batch, expire_after=expire_after, ban_below=ban_below
        )
        with self._changing() as state:
            if settings:
                state.record("settings", **settings)
            if workers is not None and not state.settings["chooses"]:
                state.record("settings", chooses=True)
            _add(state, {"task": tasks, "worker": workers}, available, readmit=True)
            validation.set_terms(state, costs, acceptance)
            validation.set_worker_features(state, worker_features)
            validation.set_gold(state, gold)
            validation.set_columns(state, task_columns)
            validation.check_prices(state)
            if gold is not None or target is not None or state.of_items:
                self._cache.check(state)
            if budget is not None:
                if "budget" not in state.settings:
                    raise DataError("This campaign has no budget to add to; it is unlimited.")
                more = check_amount("budget", budget)
                state.record("settings", top_up=state.settings.get("top_up", 0) + more)

    def remove(self, tasks: IdList | None = None, workers: IdList | None = None) -> None:
        """Ask no more of these tasks or workers, and cancel their requests. Their labels stay.

        Args:
            tasks: a list of ids.
            workers: a list of ids.
        """
        with self._changing() as state:
            for column, (role, ids) in enumerate({"task": tasks, "worker": workers}.items()):
                if ids is None:
                    continue
                gone = validation.known_positions(state, role, read_ids(ids, role))
                state.record("activate", role=role, positions=gone, active=False)
                named = state.pending_pairs[column, :, None]
                named = state.items_of(named[:, 0]) if state.of_items and not column else named
                task, worker = state.pending_pairs[:, np.isin(named, gone).any(axis=1)]
                state.record("cancel", task=task, worker=worker, closed=False)

    @property
    def fit(self) -> Fit:
        """The model's fit to the gold and the labels so far, but for those of banned workers."""
        with self._lock:
            return self._cache.fit(self._current())

    @property
    def done(self) -> bool:
        """Whether nothing is pending and nothing is worth buying."""
        return self.stop_reason is not None

    @property
    def stop_reason(self) -> str | None:
        """Why nothing more is worth buying; None until done.

        It is `target`, `out_of_reach` or `unproven` with a target, and `settled` or `min_batch`
        without one; or else `budget`, `worker_cap`, or `exhausted` if no pair is left.
        """
        with self._lock:
            return self._reason(self._current())

    @property
    def status(self) -> Status:
        """Spend, progress, the accuracy or error to expect, and the cost to finish."""
        with self._lock:
            state = self._current()
            return status_of(self._cache, state, self._reason(state))

    @property
    def target(self) -> float | None:
        """The accuracy or the mean absolute error at which it stops, if there is one."""
        return self._current().settings.get("target")

    @property
    def banned(self) -> pd.Series:
        """For each banned worker, whether that was by `hand` or by `rule`."""
        state = self._current()
        ids = state.workers.index[list(state.banned)]
        return pd.Series(list(state.banned.values()), ids, name="by", dtype=str)

    @property
    def labels(self) -> pd.DataFrame:
        """The labels so far, in their order: task, worker, label, time and covariates."""
        with self._lock:
            if not (state := self._current()).n_labels:
                return _pairs(state, [], []).assign(label=None).astype(object)
            return self._cache.data(state).to_frame()

    @property
    def pending(self) -> pd.DataFrame:
        """The task and worker of each request that is neither answered nor cancelled."""
        state = self._current()
        return _pairs(state, *state.pending_pairs)

    @property
    def spent(self) -> float:
        """Labels bought, or money if there are costs."""
        return self._current().spent

    @property
    def tasks(self) -> pd.Index:
        """The ids of the tasks that are open to requests."""
        roster = self._current().tasks
        return roster.index[roster.active]

    @property
    def workers(self) -> pd.Index:
        """The ids of the workers who are open to requests."""
        state = self._current()
        return state.workers.index[state.askable]

    def __repr__(self) -> str:
        state = self._state
        return (
            f"<Campaign: {count(state.n_labels, 'label')}, {len(state.pending):,} pending, "
            f"{count(int(state.tasks.active.sum()), 'task')}, "
            f"{count(int(state.workers.active.sum()), 'worker')}>"
        )

    def _take(
        self, state: CampaignState, labels: Any, reading: dict[str, Any], *, starting: bool
    ) -> None:
        if state.of_items:
            return item_answers.tell(state, labels, reading, starting=starting)
        if not starting:
            labels = answers.opened(state, labels, self._cache.expected, reading)
        if isinstance(labels, Annotations) and not labels.label_kind.by_task:
            raise DataError(f"These labels are of the kind {labels.kind}, and the campaign is not.")
        answers.tell(state, labels, self._cache.expected, starting=starting)
        if isinstance(labels, Annotations):
            validation.describe(state, labels)
            held = cells.as_index(state.tasks.ids[i] for i in state.gold)
            validation.set_gold(state, unheld(labels.gold, held))
            self._cache.guessed(labels)

    def _reason(self, state: CampaignState) -> str | None:
        return None if state.pending else self._next(state.draft(), None, 1)[1]

    def _next(self, state: CampaignState, who: int | None, n: int) -> tuple[rounds.Requests, Any]:
        if state.of_items:
            return item_requests.next_requests(self._cache, state, who, n)
        return rounds.next_requests(self._cache, state, who, self._mesh, n)

    def _prepare(self, state: CampaignState) -> None:
        """Work out what `ask` will need, for the cache to keep."""
        bans.find(self._cache, state)
        if state.of_items:
            item_requests.order_of(self._cache, state)
            return
        self._cache.belief(state)
        if "target" in state.settings:
            outlook.of(self._cache, state)

    def _current(self) -> CampaignState:
        with self._changing(write=False) as state:
            return state

    @contextmanager
    def _changing(self, *, write: bool = True) -> Iterator[CampaignState]:
        """A draft of the state, which takes its place only once its events are saved."""
        file, nothing = self._journal, nullcontext[tuple[list[Any], list[Any]]](([], []))
        with self._lock:
            with file.transaction(write=write) if file else nothing as (unread, new):
                self._state = self._state.draft()
                for event in unread:
                    self._state.apply(event)
                draft, now = self._state.draft(), time.time()
                if any(request.expires <= now for request in draft.pending):
                    draft.record("expire", now=now)
                yield draft
                new += draft.unsaved * write
            if write:
                self._state = draft


def _opening(tasks: object, workers: object, available: object, labels: object) -> dict[str, bool]:
    """Where a list was given, an id that is not on it is a mistake; otherwise it joins."""
    labels = None if isinstance(labels, pd.DataFrame) and labels.empty else labels
    return {
        "restricted": available is not None,
        "tasks_listed": available is not None or tasks is not None,
        "workers_listed": available is not None or workers is not None,
        "chooses": any(given is not None for given in (workers, available, labels)),
    }


def _add(
    state: CampaignState, lists: dict[str, IdList | None], available: Source | None, readmit: bool
) -> None:
    validation.add(state, lists, None if state.of_items else available, readmit)
    if state.of_items and available is not None:
        sets.offer(state, available, lists)


def _workers(state: CampaignState, ids: IdList) -> np.ndarray:
    return validation.known_positions(state, "worker", read_ids(ids, "worker"))


def _pairs(state: CampaignState, task: list[Any], worker: list[Any]) -> pd.DataFrame:
    if state.of_items:
        return sets.frame(state, task, worker)
    workers = [None if j == ANYONE else state.workers.ids[j] for j in worker]
    tasks = cells.as_index(state.tasks.ids[i] for i in task)
    return pd.DataFrame({"task": tasks, "worker": cells.as_index(workers)})
