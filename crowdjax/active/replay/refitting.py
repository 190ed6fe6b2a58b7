"""Replays of tags, structured labels and items, on the host, with a refit after each batch."""

import math
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.active import beliefs
from crowdjax.active.campaign.live import Campaign
from crowdjax.active.costs import Costs, pair_costs, pair_keys
from crowdjax.active.items.choosing import Limits, Offers, choose
from crowdjax.active.items.order import Order, goal_of
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.selection import EXHAUSTED, SETTLED
from crowdjax.active.replay.driving import is_known
from crowdjax.active.replay.outcome import Replay
from crowdjax.core.annotations import ITEMS, Annotations
from crowdjax.core.protocols.model import Model
from crowdjax.errors import DataError
from crowdjax.io import notes
from crowdjax.kinds.items.base import in_order
from crowdjax.results.fitted import Fit

_REFITS = 20  # in a run, by default

Buying = Generator[tuple[np.ndarray, Fit], None, str]
"""Yields the rows bought so far and their fit, and returns why it stopped."""


@dataclass(frozen=True)
class Refitter:
    """Runs one policy against one record. `gold` is as `Problem` has it."""

    data: Annotations
    policy: Policy
    model: Model | None
    gold: np.ndarray | None
    budget: float | None
    costs: Costs | None
    cap: int | None
    top: int | None

    def run(
        self, truth: np.ndarray, starts: list[np.ndarray], batch: int | None, seed: int
    ) -> Replay:
        """`truth` has a row for each task, which is NaN where it is not to be scored."""
        data, curves, reasons, rows_of, consensus = self.data, [], [], [], {}
        cost = pair_costs(data, 1.0 if self.costs is None else self.costs)
        most = data.n_labels if self.budget is None else self.budget / max(cost.mean(), 1e-9)
        batch = batch or max(math.ceil(min(most, data.n_labels) / _REFITS), 1)
        buy: Callable[..., Buying] = self._tasks if data.label_kind.by_task else self._sets
        for run, start in enumerate(starts):
            own = int(np.random.SeedSequence([seed, run]).generate_state(1)[0])
            steps, rows = buy(start, cost, batch, own), None
            try:
                while True:
                    rows, fit = next(steps)
                    error, spent = self._error(fit, truth), cost[rows[len(start) :]].sum()
                    curves.append({"run": run, "labels": len(rows), "error": error, "cost": spent})
            except StopIteration as stop:
                reasons.append(stop.value)
            if rows is None:
                raise DataError("The replay can buy no label. Raise its budget.")
            rows_of.append(rows)
            consensus[run] = fit.tasks["consensus"].to_numpy()
        bought = [
            data.take(rows).to_frame().assign(start=np.arange(len(rows)) < len(start))
            for rows, start in zip(rows_of, starts, strict=True)
        ]
        curve = pd.DataFrame(curves)
        return Replay(
            curve,
            curve.groupby("run").last().assign(reason=reasons),
            pd.concat(bought, keys=range(len(bought)), names=["run"])
            .reset_index(0)
            .reset_index(drop=True),
            pd.DataFrame(consensus, data.tasks).rename_axis(columns="run"),
            _data=data,
            _rows=rows_of,
        )

    def _error(self, fit: Fit, truth: np.ndarray) -> float:
        """The mean distance of structured answers; the share of wrong lists; of pairs in the wrong
        order; or of the top that is not so."""
        known, kind = ~np.isnan(truth).reshape(len(truth), -1).all(axis=1), self.data.label_kind
        if self.data.answers is not None:
            said = fit.tasks["consensus"].to_numpy()[known]
            return float(kind.distance(said, kind.decode(self.data, truth[known])).mean())
        if kind.by_task:
            said = fit.contents.result.probabilities > 0.5
            return float((said != truth)[known].any(axis=1).mean())
        score, truth = fit.contents.parts[0].consensus[known], truth[known]
        if self.top is None:
            return 1 - in_order(truth, score)[1]
        edge = np.sort(truth)[-min(self.top, len(truth))]
        return float(np.mean(truth[np.argsort(-score)[: self.top]] < edge))

    def _fit(self, rows: np.ndarray, seed: int) -> Fit:
        with notes.muted():
            return beliefs.refit((self.data.take(rows), self.gold), self.model, seed, None)

    def _sets(self, rows: np.ndarray, cost: np.ndarray, batch: int, seed: int) -> Buying:
        """Each recorded label is on offer once, even where it repeats a set and a worker."""
        data, goal, random = self.data, goal_of(self.policy, self.top), np.random.default_rng(seed)
        every = Offers(data.extra[ITEMS], data.worker, cost, 1 + 0 * cost, np.arange(data.n_labels))
        order, active = (
            Order.before_labels(data.n_tasks, data.n_workers),
            np.ones(data.n_tasks, bool),
        )
        money = math.inf if self.budget is None else self.budget

        def supply(_: Order, taken: Offers | None) -> Offers:
            return every.take(
                np.setdiff1d(every.tag, np.append(rows, taken.tag if taken else rows))
            )

        while True:
            if len(rows):
                yield rows, (fit := self._fit(rows, seed))
                order = Order.of(fit)
            if order.verdict(active, goal) is not None:
                return SETTLED
            room = (self.cap or math.inf) - np.bincount(data.worker[rows], None, data.n_workers + 1)
            offers, _, obstacle = choose(
                order, supply, goal, Limits(money, room, active), batch, random
            )
            if not len(offers.tag):
                return obstacle or EXHAUSTED
            rows, money = np.append(rows, offers.tag), money - offers.cost.sum()

    def _tasks(self, rows: np.ndarray, cost: np.ndarray, batch: int, seed: int) -> Buying:
        """Through a live campaign, in which tasks and workers go by their positions."""
        data = self.data
        bare = replace(
            data, tasks=pd.RangeIndex(data.n_tasks), workers=pd.RangeIndex(data.n_workers)
        )
        table, keys = (
            bare.to_frame()[["task", "worker", "label"]],
            pd.Index(pair_keys(data.task, data.worker)),
        )
        terms: dict[str, Any] = {"budget": self.budget, "max_per_worker": self.cap, "seed": seed}
        terms["costs"] = None if self.costs is None else table[["task", "worker"]].assign(cost=cost)
        if self.gold is not None:
            known = np.flatnonzero(is_known(self.gold))
            terms["gold"] = pd.Series(data.label_kind.decode(data, self.gold[known]), known)
        live = Campaign(
            bare.tasks,
            bare.workers,
            available=table[["task", "worker"]],
            labels=table.iloc[rows],
            kind=data.kind,
            classes=data.classes,
            model=self.model or "auto",
            policy=self.policy,
            **terms,
        )
        while True:
            if len(rows):
                with warnings.catch_warnings(action="ignore"):  # early fits may stray
                    fit = live.fit
                yield rows, fit
            if (asked := live.ask(batch)).empty:
                return live.stop_reason or EXHAUSTED
            new = keys.get_indexer(pair_keys(asked["task"], asked["worker"]))
            live.tell(table.iloc[new])
            rows = np.append(rows, new)
