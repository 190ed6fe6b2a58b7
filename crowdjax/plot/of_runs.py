"""How labels were spent, how a fit went, and whether a model is calibrated."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError
from crowdjax.fitting.workflow.calibration import N_DRAWS
from crowdjax.fitting.workflow.checking import Check
from crowdjax.plot import canvas
from crowdjax.plot.canvas import BLUE, INK, LITERAL, MOST_BARS, ORANGE
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def error_curves(replays: Any, *, band: bool = True, ax: "Axes | None" = None) -> "Axes":
    """Error against labels spent: the mean over runs, in a band that holds the middle 80% of them.

    Args:
        replays: what `crowdjax.replay` returns, or its `curve` with the columns `run`, `labels` and
            `error`, or a dict of either by name.
        band: False leaves the bands out, which is clearer for many curves.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    several = isinstance(replays, Mapping)
    given = replays if several else {"": replays}
    if not (curves := {name: _by_run(replay) for name, replay in given.items()}):
        raise DataError("There is no curve to draw.")
    ax = canvas.axes(ax)
    for name, runs in curves.items():
        marker = "." if len(runs) <= 30 else None
        (line,) = ax.plot(runs.index, runs.mean(axis=1), marker=marker, label=canvas.plain(name))
        if band and runs.shape[1] > 1:
            low, high = np.quantile(runs, [0.1, 0.9], axis=1)
            ax.fill_between(runs.index, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    canvas.as_counts(ax.xaxis)
    if several:
        canvas.legend(ax)
    real = all(getattr(replay, "has_truth", True) for replay in given.values())
    return canvas.name_axes(
        ax, "labels spent", "error" if real else "disagreement with the full fit"
    )


def workloads(labels: Fit | Annotations | pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """How many labels each worker gave, from the busiest down.

    Args:
        labels: a fit, what `crowdjax.read` returns, or a frame with a `worker` for each label.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    data = labels.data if isinstance(labels, Fit) else labels
    if isinstance(data, Annotations):
        counts = pd.Series(np.bincount(data.worker, minlength=data.n_workers), data.workers)
    elif isinstance(data, pd.DataFrame) and "worker" in data and len(data):
        counts = data["worker"].value_counts(sort=False)
    else:
        raise DataError("Give a fit, what cj.read returns, or labels with a column 'worker'.")
    ax, counts = canvas.axes(ax), counts.sort_values(ascending=False, kind="stable")
    if len(counts) <= MOST_BARS:
        ax.bar(range(len(counts)), counts, color=BLUE)
        names = [brief(name, 16) for name in counts.index]
        ax.set_xticks(range(len(counts)), names, rotation=90, fontsize="x-small", **LITERAL)
        ax.margins(x=0.01)
    else:
        steps = np.r_[0, np.flatnonzero(np.diff(counts)) + 1]
        ax.stairs(counts.iloc[steps], np.r_[steps, len(counts)], fill=True, color=BLUE)
        ax.set_xlim(0, len(counts))
        if counts.iloc[0] > 50 * counts.median():
            ax.set(yscale="log", ylim=(0.7, None))
        canvas.as_counts(ax.xaxis)
    canvas.as_counts(ax.yaxis)
    return canvas.name_axes(ax, "workers, from the busiest down", "labels given")


def trace(fit: Fit, *, ax: "Axes | None" = None) -> "Axes":
    """The objective after each iteration. It levels off as the fit converges.

    Args:
        fit: what `crowdjax.fit` returned.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not len(objective := canvas.checked(fit).trace):
        raise DataError(f"{fit.model} by {fit.method} does not iterate, so has no trace.")
    ax, shown = canvas.axes(ax), canvas.some(len(objective))
    ax.plot(shown + 1, objective[shown], color=BLUE, marker="." if len(shown) <= 50 else None)
    canvas.as_counts(ax.xaxis)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    name = "bound on the evidence" if fit.method in ("vb", "svi") else "log density"
    return canvas.name_axes(ax, "iteration", name)


def ranks(check: Check, *, ax: "Axes | None" = None) -> "Axes":
    """For each site, a histogram of the simulated values' ranks among their posterior draws.

    It is level with the dashed line if the fits are calibrated. A U means intervals that are too
    narrow, a hump intervals that are too wide, and a slope a bias. Sites with a fault are orange.

    Args:
        check: what `crowdjax.check` returned, given `repeats`.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(check, Check) or check.ranks is None or check.calibration is None:
        raise DataError("Give what cj.check returns when it is given repeats.")
    faults, n_bins = check.calibration["fault"], 10
    ax, width = canvas.axes(ax, (6.0, 1.0 + 0.8 * len(faults))), (N_DRAWS + 1) // n_bins
    for row, (site, fault) in enumerate(faults.items()):
        counts = np.bincount(check.ranks[site].to_numpy().ravel() // width, minlength=n_bins)
        unit, left = 0.85 / max(counts.max(), 2 * counts.mean()), width * np.arange(n_bins)
        style: dict[str, Any] = {"color": ORANGE if fault else BLUE, "edgecolor": "white"}
        ax.bar(left, unit * counts, width, -row, align="edge", **style)
        ax.axhline(unit * counts.mean() - row, color=INK, linestyle="--", linewidth=1)
    ax.set_yticks(0.25 - np.arange(len(faults)), [brief(s, 24) for s in faults.index], **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.set_xlim(0, N_DRAWS + 1)
    title = (
        f"{'Calibrated' if check.calibrated else 'Not calibrated'}: {len(check.ranks):,} repeats"
    )
    return canvas.name_axes(ax, f"rank of the simulated value among {N_DRAWS} draws", "", title)


def _by_run(replay: Any) -> pd.DataFrame:
    """Error by labels and run. Runs may measure at different counts, and one that ends stays so."""
    curve = getattr(replay, "curve", replay)
    if not isinstance(curve, pd.DataFrame) or not {"run", "labels", "error"} <= set(curve):
        raise DataError("Give what cj.replay returns, or a frame of run, labels and error.")
    runs = curve.pivot_table("error", "labels", "run")
    if runs.empty:
        raise DataError("The curve has no error to draw.")
    return runs.interpolate("index").dropna()
