"""What the figures share: axes, colours, and users' text as plain text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowdjax.core.annotations import Annotations
from crowdjax.core.solution import Result
from crowdjax.errors import DataError
from crowdjax.kinds import recoding
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Fits = Fit | Sequence[Fit] | Mapping[str, Fit]

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#d1541c", "#9aa3ad", "#333b44"
SQUARE = (4.8, 4.4)
"""The size of a figure whose two axes are alike."""
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
"""A line to read the others against."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a dollar sign is a dollar sign."""

MOST_BARS = 40  # these three limit a figure to what can be told apart at its size
_MOST_POINTS = 1500
_MOST_CLASSES = 16


def axes(ax: "Axes | None", size: tuple[float, float] = (6.0, 4.0)) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_axes(ax: "Axes", x: str, y: str, title: object = None) -> "Axes":
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    if title is not None:
        ax.set_title(brief(title, 70), **LITERAL)
    return ax


def plain(name: object) -> str:
    """A name for an artist, which any legend, ours or the user's, shows as it is."""
    text = brief(name, 40).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # a legend skips what starts so


def legend(ax: "Axes", where: Any = "best", columns: int = 1) -> None:
    style: dict[str, Any] = {"columnspacing": 1, "edgecolor": "none", "framealpha": 0.75}
    box = ax.legend(loc=where, ncols=columns, fontsize="small", **style)
    for text in box.get_texts():
        text.set(parse_math=True, usetex=False)  # which turns `plain`'s escapes back into dollars


def legend_on_top(ax: "Axes") -> None:
    """In a row, in room made for it, where points may lie anywhere."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(*scale.inverted().transform(np.array([low, high + 0.1 * (high - low)])))
    legend(ax, "upper center", 3)


def as_shares(*axis: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    for one in axis:
        one.set_major_formatter(PercentFormatter(1, decimals=0))


def as_counts(axis: Any) -> None:
    """Whole numbers, with no exponent even on a log scale."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = axis.get_data_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        bins: Any = 5 if axis.axis_name == "x" else "auto"  # "auto" lets long numbers touch
        axis.set_major_locator(ticker.MaxNLocator(bins, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: number(value, 6))


def label_scale(ax: "Axes", data: Annotations, values: np.ndarray, which: str) -> None:
    """Mark an axis of labels with the levels' names, or compress it if the values are wild."""
    for name in which:
        axis = getattr(ax, f"{name}axis")
        if (levels := data.label_kind.levels(data)) is not None and len(levels) <= _MOST_CLASSES:
            names = [brief(level, 16) for level in recoding.classes_of(data)]
            axis.set_ticks(levels, names, **LITERAL)
        elif data.scale is None and _is_wild(values):
            ax.set(**{f"{name}scale": "log" if np.nanmin(values) > 0 else "symlog"})


def _is_wild(values: np.ndarray) -> bool:
    """Whether a linear axis would squeeze most values into a line."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return bool(len(sizes) and sizes.max() > 40 * np.median(sizes))


def some(n: int, most: int = _MOST_POINTS) -> np.ndarray:
    """Positions of as many of `n` things as can be told apart, evenly spaced and with both ends."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)


def ink(n: int) -> dict[str, Any]:
    """Markers that get smaller and fainter as they get more."""
    size, alpha = (28, 0.8) if n <= 300 else (14, 0.5)
    return {"s": size, "alpha": alpha, "linewidths": 0}


def named(fits: Fits) -> list[tuple[str, Result]]:
    """Each fit's result with its name: its key, or else its model."""
    if not (several := fits if isinstance(fits, Mapping | Sequence) else [fits]):
        raise DataError("There is no fit to draw.")
    if isinstance(several, Mapping):
        return [(str(name), result_of(fit)) for name, fit in several.items()]
    return [(checked(fit).model, result_of(fit)) for fit in several]


def checked(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise DataError(f"Expected what cj.fit returns, not {type(fit).__name__}.")
    return fit


def result_of(fit: Any) -> Result:
    """The fit's own tables, which the user cannot have edited."""
    return checked(fit).contents.result


def matrix(ax: "Axes", counts: Any, classes: pd.Index) -> None:
    """Class by class, each row as shares. Of many classes, those most often given are shown."""
    table = csr_array(counts)
    shown = np.sort(np.argsort(-table.sum(axis=0), kind="stable")[:_MOST_CLASSES])
    rows, names = table[shown].toarray(), [brief(name, 18) for name in classes[shown]]
    shares = rows[:, shown] / rows.sum(axis=1, keepdims=True).clip(1e-300)
    if len(shown) < len(classes):
        ax.set_title(f"{len(shown)} of {len(classes):,} classes", loc="right", fontsize="small")
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    size = "medium" if len(shown) <= 6 else "x-small" if len(shown) <= 12 else "xx-small"
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        style: dict[str, Any] = {"color": "white" if share > 0.55 else INK, "fontsize": size}
        ax.text(column + 0.5, row + 0.5, f"{share:.0%}", ha="center", va="center", **style)
    long = max(map(len, names)) * len(names) > 40
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(np.arange(len(names)) + 0.5, names, **LITERAL, **(slant if long else {}))
    ax.set_yticks(np.arange(len(names)) + 0.5, names, **LITERAL)
    ax.set(xlim=(0, len(names)), ylim=(len(names), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
