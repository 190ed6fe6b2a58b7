"""Groups of tasks, such as the systems on a leaderboard."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from crowdjax.errors import DataError
from crowdjax.plot import canvas
from crowdjax.plot.canvas import BLUE, LITERAL, MOST_BARS, ORANGE
from crowdjax.wording import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest(estimates: pd.DataFrame, *, sort: bool = True, ax: "Axes | None" = None) -> "Axes":
    """Each group's estimate, in its interval. A group with no gold has a hollow marker.

    Args:
        estimates: what `Fit.estimate` or `Fit.contrast` returns. For one class or attribute of
            several, pick its rows, as with `estimates.xs("toxic", level="class")`.
        sort: whether the highest comes first. False keeps the table's order.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    needed = {"estimate", "lower", "upper", "n_gold"}
    if not isinstance(estimates, pd.DataFrame) or needed - {*estimates} or estimates.empty:
        raise DataError("Give the table that fit.estimate or fit.contrast returns.")
    table = estimates.sort_values("estimate", ascending=False, kind="stable") if sort else estimates
    table = table.iloc[canvas.some(len(table), MOST_BARS)]
    ax, rows = canvas.axes(ax, (6.0, max(1.6, 0.9 + 0.24 * len(table)))), np.arange(len(table))
    figures = table[["estimate", "lower", "upper"]].to_numpy(float)
    seen = figures[np.isfinite(figures)]
    low, high = (seen.min(), seen.max()) if len(seen) else (0, 1)
    margin = 0.05 * (high - low or 1)
    middle, lower, upper = figures.clip(low - margin, high + margin).T  # an open end runs off
    has_gold = table["n_gold"].to_numpy() > 0
    for own, colour, fill, name in (
        (has_gold, BLUE, BLUE, None),
        (~has_gold, ORANGE, "white", "no gold"),
    ):
        if own.any():
            ax.hlines(rows[own], lower[own], upper[own], color=colour, linewidth=1.5)
            ax.plot(middle[own], rows[own], "o", color=colour, markerfacecolor=fill, label=name)
    varied = [k for k in range(table.index.nlevels) if len(estimates.index.unique(k)) > 1] or [0]
    names = zip(*(table.index.get_level_values(k) for k in varied), strict=True)
    ax.set_yticks(rows, [": ".join(brief(part, 28) for part in name) for name in names], **LITERAL)
    ax.set(xlim=(low - margin, high + margin), ylim=(len(table) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", alpha=0.3)
    if len(table) < len(estimates):
        ax.set_title(f"{len(table)} of {len(estimates):,} rows", loc="right", fontsize="small")
    if has_gold.any() and not has_gold.all():
        canvas.legend(ax)
    level = estimates.attrs.get("level")
    what = "estimate" if has_gold.any() else "the crowd's opinion"
    return canvas.name_axes(
        ax, f"{what}, with its {f'{100 * level:g}% ' if level else ''}interval", ""
    )
