"""The consensus, alone and against the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from crowdjax import metrics
from crowdjax.core.solution import Result
from crowdjax.errors import DataError
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.kinds import recoding
from crowdjax.plot import canvas
from crowdjax.plot.canvas import BLUE, GUIDE, SQUARE, Fits
from crowdjax.results import scoring
from crowdjax.results.fitted import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_INTERVALS = 300  # more bars merge into a band


def consensus(
    fit: Fit, truth: Keyed | None = None, *, attribute: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The consensus against the truth: points with their intervals, or a matrix of classes.

    Without a truth: numbers in order with their intervals, or how confident the classes are.

    Args:
        fit: what `crowdjax.fit` returned.
        truth: known truths, as `Fit.score` takes them.
        attribute: which one, if the labels have several.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    result = canvas.result_of(fit)
    if truth is None and "confidence" in result.kind.shows:
        return _confidence(result, ax)
    view = scoring.single(result, attribute)
    if truth is None:
        return _in_order(view, ax)
    rows = _scorable(result, truth, attribute, classes := "classes" in result.kind.shows)
    return _classes_against(result, rows, ax) if classes else _against(view, rows, ax)


def cumulative_match(
    fits: Fits, truth: Keyed, *, attribute: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The share of tasks whose consensus is within each distance of the truth; higher is better.

    Args:
        fits: a fit, a list of them, or a dict by name. With several attributes and none named, the
            distance is Euclidean.
        truth: known truths, as `Fit.score` takes them.
        attribute: which one, if the labels have several.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    curves = [(name, _matches(result, truth, attribute)) for name, result in canvas.named(fits)]
    ax = canvas.axes(ax)
    for name, curve in curves:
        shown = curve.iloc[canvas.some(len(curve))]
        ax.step([0, *shown.index], [0, *shown], where="post", label=canvas.plain(name))
    errors = np.concatenate([curve.index for _, curve in curves])
    if errors.max() > 30 * (usual := np.quantile(errors, 0.75)) > 0:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(usual / 10)))
    ax.set(xlim=(0, None), ylim=(0, 1.02))
    canvas.as_shares(ax.yaxis)
    canvas.legend(ax, "lower right")
    return canvas.name_axes(ax, "distance from the truth", "tasks within that distance", attribute)


def roc(
    fits: Fits,
    truth: Keyed,
    *,
    positive: Any = None,
    threshold: float | None = None,
    attribute: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ROC curve of each fit, with the area under it.

    Args:
        fits: a fit, a list of them, or a dict by name.
        truth: known truths, as `Fit.score` takes them.
        positive: for classes, the one to detect; of two, the second by default.
        threshold: for numbers, a truth above this is positive.
        attribute: which one, if the labels have several.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    cases = [(n, *_cases(r, truth, attribute, positive, threshold)) for n, r in canvas.named(fits)]
    ax = canvas.axes(ax, SQUARE)
    ax.plot([0, 1], [0, 1], **GUIDE)
    for name, real, score in cases:
        rank = np.unique(-score, return_inverse=True)[1]
        x, y = (np.r_[0, np.bincount(rank, side).cumsum() / side.sum()] for side in (~real, real))
        shown, area = canvas.some(len(x)), metrics.auc(real, score)
        ax.plot(x[shown], y[shown], label=f"{canvas.plain(name)} (AUC {area:.3f})")
    canvas.as_shares(ax.xaxis, ax.yaxis)
    canvas.legend(ax, "lower right")
    x_name, y_name = "false positives (1 − specificity)", "true positives (sensitivity)"
    return canvas.name_axes(ax, x_name, y_name, attribute)


def _scorable(
    result: Result, truth: Keyed, attribute: str | None, classes: bool = False
) -> pd.DataFrame:
    if (rows := scoring.against(result, truth, attribute, classes=classes)).empty:
        raise DataError("There is nothing to draw: no task has a truth, other than as gold.")
    return rows


def _in_order(view: Result, ax: "Axes | None") -> "Axes":
    tasks = view.kind.numeric(view).dropna(subset="consensus")
    shown = canvas.some(len(tasks), _MOST_INTERVALS)
    ax, tasks = canvas.axes(ax), tasks.sort_values("consensus", kind="stable").iloc[shown]
    canvas.label_scale(ax, view.data, tasks["consensus"].to_numpy(), "y")
    ax.plot(shown + 1, tasks["consensus"], ".", color=BLUE, markersize=5, label="consensus")
    _intervals(ax, shown + 1, tasks)
    canvas.as_counts(ax.xaxis)
    canvas.legend(ax, "upper left")
    return canvas.name_axes(ax, "tasks, from lowest to highest", "consensus", view.attribute)


def _intervals(ax: "Axes", x: Any, tasks: pd.DataFrame) -> None:
    """A bar for each task. A few very long ones run off the figure, and do not flatten the rest."""
    ends = tasks[["lower", "upper"]].to_numpy(float)
    if np.isnan(ends).all():
        return
    ax.autoscale_view()
    (low, high), linear = ax.get_ylim(), ax.get_yscale() == "linear"
    ax.vlines(x, *ends.T, color=BLUE, alpha=0.25, linewidth=1.3, zorder=1, label="90% interval")
    room = max((high - low) / 2, np.nanmedian(np.ptp(ends, axis=1))) if linear else 0
    ax.set_ylim(np.clip([np.nanmin(ends), np.nanmax(ends)], [low - room, high], [low, high + room]))


def _confidence(result: Result, ax: "Axes | None") -> "Axes":
    ax, confidence = canvas.axes(ax), result.tasks["confidence"].to_numpy()
    start = min(np.floor(confidence.min() * 10), 5) / 10
    counts, edges = np.histogram(confidence.clip(0, 1), round((1 - start) * 20), (start, 1))
    bars = ax.bar(edges[:-1], counts, 0.05, align="edge", color=BLUE, edgecolor="white")
    ax.bar_label(bars, [f"{n:,}" if n else "" for n in counts], fontsize="x-small", padding=2)
    canvas.as_shares(ax.xaxis)
    canvas.as_counts(ax.yaxis)
    return canvas.name_axes(ax, "confidence in the consensus", "tasks")


def _against(view: Result, rows: pd.DataFrame, ax: "Axes | None") -> "Axes":
    ax, rows = canvas.axes(ax, SQUARE), rows.iloc[canvas.some(len(rows))]
    both = rows[["truth", "consensus"]].to_numpy(float)
    canvas.label_scale(ax, view.data, both.ravel(), "xy")
    ends = [both.min(), both.max()]
    ax.plot(ends, ends, label="no error", **GUIDE)
    ax.scatter(*both.T, color=BLUE, **canvas.ink(len(rows)))
    if len(rows) <= _MOST_INTERVALS // 2:
        _intervals(ax, both[:, 0], rows)
    canvas.legend(ax, "upper left")
    return canvas.name_axes(ax, "truth", "consensus", view.attribute)


def _classes_against(result: Result, rows: pd.DataFrame, ax: "Axes | None") -> "Axes":
    own = recoding.classes_of(result.data)
    classes = cells.as_index([*own, *recoding.unknown_classes(own, list(rows["truth"].unique()))])
    real, said = (_positions(classes, rows[name]) for name in ("truth", "consensus"))
    ax = canvas.axes(ax, SQUARE)
    canvas.matrix(ax, coo_array((np.ones(len(rows)), (real, said)), (len(classes),) * 2), classes)
    return canvas.name_axes(ax, "consensus", "truth")


def _positions(classes: pd.Index, values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.asarray(cells.class_positions(classes, distinct)[codes])


def _matches(result: Result, truth: Keyed, attribute: str | None) -> pd.Series:
    data = result.data
    if "classes" in data.label_kind.shows:
        raise DataError("Classes have no distance from the truth. Use plot.consensus or plot.roc.")
    known = scoring.read_known(data, truth, data.label_kind).table
    names = data.by_attribute if attribute is None else [attribute]
    each = [_scorable(result, known, name) for name in names]
    gaps = pd.concat([rows["consensus"] - rows["truth"] for rows in each], axis=1).dropna()
    return metrics.cumulative_match(np.zeros(gaps.shape), gaps.to_numpy(float))


def _cases(
    result: Result, truth: Keyed, attribute: str | None, positive: Any, threshold: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each task is positive, and the fit's score for it."""
    # Levels under a model of classes go either way: by their class, or by a threshold.
    kind = result.kind if threshold is None else result.data.label_kind
    option = scoring.chosen_option(kind, threshold=threshold, positive=positive)
    rows = _scorable(result, truth, attribute, "classes" in kind.shows)
    if "classes" in kind.shows and (classes := result.data.classes) is not None:
        index = recoding.positive_class(classes, option)
        real = _positions(classes, rows["truth"]) == index
        score = result.probabilities[result.data.tasks.get_indexer(rows.index), index]
    elif threshold is None:
        raise DataError("For numbers or levels, give the threshold that a positive is above.")
    else:
        real, score = rows["truth"].to_numpy(float) > threshold, rows["consensus"].to_numpy(float)
    if real.all() or not real.any():
        raise DataError("An ROC curve needs both positive and negative truths.")
    return real, score
