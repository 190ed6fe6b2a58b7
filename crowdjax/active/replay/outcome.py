"""`Replay`: the runs of a replay as tables."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from crowdjax.active.policies.selection import REASONS
from crowdjax.active.replay.buying import Record, RunState
from crowdjax.core.annotations import Annotations
from crowdjax.errors import count

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """What `crowdjax.replay` found.

    Attributes:
        curve: `run`, `labels`, `error` and `cost`, after every refit. The error is the mean
            absolute error of numbers, or the share of classes or binarised numbers that are wrong.
        stops: by run, the curve's last row and the `reason`, as in `Campaign.stop_reason`.
        bought: `run`, `task`, `worker` and the label, in order. `start` marks a run's first labels.
        consensus: where each run stopped, as a column for each run.
    """

    curve: pd.DataFrame
    stops: pd.DataFrame
    bought: pd.DataFrame
    consensus: pd.DataFrame
    _data: Annotations = field(kw_only=True)
    _rows: list[np.ndarray] = field(kw_only=True)

    def error_at(self, labels: int) -> pd.Series:
        """Each run's error at its last refit with at most this many labels."""
        return self.curve[self.curve["labels"] <= labels].groupby("run")["error"].last()

    def labels_to_reach(self, error: float) -> float:
        """The fewest labels at which the mean of the runs' errors is this low; NaN if it never is.

        A run that has stopped keeps its last error. Counts under one label a task are passed over,
        as most of the consensus is then the prior's guess.
        """
        mean = self.curve.pivot_table("error", "labels", "run").ffill().mean(axis=1)
        reached = mean.index[(mean <= error + _ROUNDING) & (mean.index >= self._data.n_tasks)]
        return float(reached[0]) if len(reached) else math.nan

    def data(self, run: int = 0, labels: int | None = None) -> Annotations:
        """A run's labels, or its first few, for `crowdjax.fit`."""
        return self._data.take(self._rows[run][:labels])

    def __repr__(self) -> str:
        labels, error = self.stops[["labels", "error"]].mean()
        return (
            f"<Replay: {count(len(self.stops), 'run')}; on average {labels:,.0f} of "
            f"{count(self._data.n_labels, 'label')}, error {error:.4g}>"
        )


def tabulate(data: Annotations, record: Record, runs: list[RunState]) -> Replay:
    curves, bought, consensus = [], [], {}
    for index, run in enumerate(runs):
        rows, labels = run.bought[: run.n], np.flatnonzero(~np.isnan(run.errors))
        given = np.arange(run.n) < run.n_start
        spent = np.append(0, np.cumsum(record.market.cost[rows] * ~given))[labels]
        curve = {"run": index, "labels": labels, "error": run.errors[labels], "cost": spent}
        curves.append(pd.DataFrame(curve))
        bought.append(data.take(rows).to_frame().assign(start=given))
        bought[-1].insert(0, "run", index, allow_duplicates=True)
        consensus[index] = run.consensus.ravel()
        if record.truth.ndim == 1 and data.classes is not None:
            consensus[index] = data.classes.take(run.consensus.argmax(axis=1)).array
    whole = pd.concat(curves, ignore_index=True)
    stops = whole.groupby("run").last().assign(reason=[REASONS[run.reason] for run in runs])
    tasks = data.tasks
    if data.attributes:
        tasks = pd.MultiIndex.from_product([tasks, data.attributes], names=["task", "attribute"])
    return Replay(
        whole,
        stops,
        pd.concat(bought, ignore_index=True),
        pd.DataFrame(consensus, tasks).rename_axis(columns="run"),
        _data=data,
        _rows=[run.bought[: run.n] for run in runs],
    )
