"""The workers, together and one by one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.special import stdtrit

from crowdjax.core.standing import TOO_FEW
from crowdjax.errors import DataError, listing, quote
from crowdjax.io import cells
from crowdjax.kinds import recoding
from crowdjax.plot import canvas
from crowdjax.plot.canvas import BLUE, GREY, GUIDE, INK, LITERAL, MOST_BARS, ORANGE, SQUARE
from crowdjax.results import flags, scoring, tables
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BITS = "competence (bits a label)"


def competence(fit: Fit, *, ax: "Axes | None" = None) -> "Axes":
    """Each worker's competence, with the flagged ones marked.

    Up to 40 workers are ranked by name; more are set against how many labels they gave.

    Args:
        fit: what `crowdjax.fit` returned.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    flagged, workers = canvas.checked(fit).contents.flags, fit.contents.workers
    if len(workers) > MOST_BARS:
        return competence_by_workload(fit, ax)
    ax = canvas.axes(ax, (6.0, max(2.5, 1 + 0.19 * len(workers))))
    order = np.argsort(-workers["competence"].to_numpy(), kind="stable")
    bits, flagged = workers["competence"].to_numpy()[order], flagged.iloc[order]
    for chosen, style in _groups(flagged):
        bars = ax.barh(chosen, bits[chosen], 0.75, **style)
        reasons = [brief(reason, 48) for reason in flagged.iloc[chosen]]
        ax.bar_label(bars, reasons, padding=4, fontsize="x-small", color=INK, **LITERAL)
    names = [brief(name, 24) for name in flagged.index]
    ax.set_yticks(range(len(names)), names, fontsize="small", **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return canvas.name_axes(ax, _BITS, "")


def competence_by_workload(fit: Fit, ax: "Axes | None") -> "Axes":
    """A point for each worker: their competence against how many labels they gave."""
    ax, points = canvas.axes(ax), fit.contents.workers[["n_labels", "competence"]].to_numpy(float)
    for chosen, style in _groups(fit.contents.flags):
        shown = points[chosen[canvas.some(len(chosen), 1000)]]
        ax.scatter(shown[:, 0], shown[:, 1], **style, **canvas.ink(len(points)))
    if points[:, 0].max() > 10 * max(points[:, 0].min(), 1):
        ax.set_xscale("log")
    ax.set_ylim(bottom=-0.03 * ax.get_ylim()[1])
    canvas.as_counts(ax.xaxis)
    canvas.legend_on_top(ax)
    return canvas.name_axes(ax, "labels given", _BITS)


def worker(
    fit: Fit, worker: Any, *, attribute: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """One worker's labels against the consensus; for classes, their confusion matrix.

    The line is fitted to these points by least squares, so that it means the same under every
    model, and the band should hold 90% of the worker's labels.

    Args:
        fit: what `crowdjax.fit` returned.
        worker: the worker's id.
        attribute: which one, if the labels have several.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    position = _position(fit, worker)
    if "scatter" not in fit.data.label_kind.shows:
        return confusion(fit, worker, ax=ax)
    one = scoring.single(fit.contents.result, attribute)
    data, labels = one.data, one.problem.numbers(one.data.label)
    own = data.worker == position
    x, y = one.kind.numeric(one)["consensus"].to_numpy(float)[data.task[own]], labels[own]
    if not len(x):
        raise DataError(f"The worker {quote(worker)} gave no such label.")
    ax, shown = canvas.axes(ax, SQUARE), canvas.some(len(x))
    canvas.label_scale(ax, data, np.r_[x, y], "xy")
    ends = [x.min(), x.max()]
    ax.plot(ends, ends, label="the consensus", **GUIDE)
    ax.scatter(x[shown], y[shown], color=BLUE, zorder=3, **canvas.ink(len(x)))
    if len(x) > 2 and np.ptp(x) > 0:
        _band(ax, x, y, (labels.min(), labels.max()))
    canvas.legend_on_top(ax)
    title = brief(worker, 40) + ("" if attribute is None else f": {attribute}")
    return canvas.name_axes(ax, "consensus", "the worker's label", title)


def confusion(fit: Fit, worker: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """How often each label is given for each true class: by one worker, or by the whole crowd.

    Args:
        fit: what `crowdjax.fit` returned.
        worker: the worker's id; by default the whole crowd.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    classes, data = tables.of_classes(result := canvas.result_of(fit))[1], fit.data
    if worker is None:
        given = (np.ones(data.n_labels), (data.label, data.task))
        votes = coo_array(given, shape=result.probabilities.shape[::-1]).tocsr()
        counts = (votes @ result.probabilities).T
    else:
        counts = _matrices(fit)[_position(fit, worker)]
    ax = canvas.axes(ax, SQUARE)
    canvas.matrix(ax, counts, classes)
    title = "all workers" if worker is None else brief(worker, 40)
    return canvas.name_axes(ax, "label given", "inferred truth", title)


def sensitivity_specificity(fit: Fit, *, positive: Any = None, ax: "Axes | None" = None) -> "Axes":
    """A point for each worker, larger for more labels. Guessers lie along the diagonal.

    Args:
        fit: what `crowdjax.fit` returned.
        positive: the class to detect, against all the others; of two, the second by default.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    classes = tables.of_classes(result := canvas.result_of(fit))[1]
    index = recoding.positive_class(classes, positive)
    says_so, mass = _matrices(fit)[:, :, index], result.probabilities.sum(axis=0) + 1e-12
    mass[index] = 0
    points = np.c_[1 - says_so @ mass / mass.sum(), says_so[:, index]]
    n = fit.contents.workers["n_labels"].to_numpy()
    ax, area = canvas.axes(ax, SQUARE), 8 + 130 * np.sqrt(n / n.max()) / (1 + len(n) / 150)
    ax.plot([0, 1], [1, 0], label="guessing", **GUIDE)
    for chosen, style in _groups(fit.contents.flags):
        shown = chosen[canvas.some(len(chosen))]
        x, y = points[shown].T
        ax.scatter(x, y, s=area[shown], alpha=0.6, linewidths=0, **style)
    canvas.as_shares(ax.xaxis, ax.yaxis)
    canvas.legend(ax, "lower left")
    title = f"detecting {brief(classes[index], 40)}"
    return canvas.name_axes(ax, "specificity", "sensitivity", title)


def _groups(flagged: pd.Series) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """The positions of the workers of each standing, and how to draw them."""
    fault, clear = flags.is_fault(flagged), (flagged == "").to_numpy()
    for chosen, colour, name in [
        (~fault & ~clear, GREY, TOO_FEW),
        (clear, BLUE, "no fault found"),
        (fault, ORANGE, "flagged"),
    ]:
        if chosen.any():
            yield np.flatnonzero(chosen), {"color": colour, "label": name}


def _band(ax: "Axes", x: np.ndarray, y: np.ndarray, possible: tuple[float, float]) -> None:
    """The least-squares line and its prediction band, straight on the axes' own scales."""
    scale, n = ax.xaxis.get_transform(), len(x)
    x, y = scale.transform(x), scale.transform(y)
    grid, spread = np.linspace(x.min(), x.max(), 50), x.var() * n
    slope = (x - x.mean()) @ y / spread
    noise = np.sqrt(np.sum((y - y.mean() - slope * (x - x.mean())) ** 2) / (n - 2))
    reach = stdtrit(n - 2, 0.95) * noise * np.sqrt(1 + 1 / n + (grid - x.mean()) ** 2 / spread)
    line = y.mean() + slope * (grid - x.mean())
    grid, line, *ends = map(scale.inverted().transform, (grid, line, line - reach, line + reach))
    ax.plot(grid, line, color=ORANGE, label="fitted line")
    low, high = np.clip(ends, *possible)
    ax.fill_between(grid, low, high, color=ORANGE, alpha=0.15, linewidth=0, label="90% band")


def _position(fit: Fit, worker: Any) -> int:
    workers = canvas.checked(fit).data.workers
    if (position := cells.positions_in(workers, [worker], cells.id_key)[0]) < 0:
        raise DataError(f"There is no worker {quote(worker)}; there are {listing(workers)}.")
    return int(position)


def _matrices(fit: Fit) -> np.ndarray:
    table = fit.contents.confusion.to_numpy()
    return table.reshape(-1, table.shape[1], table.shape[1])
