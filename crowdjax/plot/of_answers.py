"""One task's spans, boxes or masks, over their consensus."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdjax.core.solution import Result
from crowdjax.errors import DataError, quote
from crowdjax.io import cells
from crowdjax.kinds.structured.base import class_key
from crowdjax.kinds.structured.boxes import Boxes
from crowdjax.kinds.structured.masks import Mask
from crowdjax.kinds.structured.spans import Spans
from crowdjax.plot import canvas
from crowdjax.plot.canvas import BLUE, INK, LITERAL, ORANGE
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ANSWERS, _MOST_MARKS, _MOST_PIXELS = 12, 300, 256  # that can be told apart, or along a side


def answers(fit: Fit, task: Any, *, ax: "Axes | None" = None) -> "Axes":
    """One task's answers over its consensus, for spans, boxes or masks.

    Args:
        fit: what `crowdjax.fit` returned.
        task: its id.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    result = canvas.result_of(fit)
    if (draw := _DRAWN.get(type(result.kind))) is None:
        raise result.kind.cannot("picture of a task's answers")
    if (at := cells.positions_in(result.tasks.index, [task], cells.id_key)[0]) < 0:
        raise DataError(f"The fit has no task {quote(task)}.")
    row, ax = result.tasks.iloc[at], canvas.axes(ax)
    draw(ax, row["consensus"], given_to(result, at))
    ax.set_title(f"{brief(task, 30)}: confidence {row['confidence']:.0%}", **LITERAL)
    return ax


def can_draw(result: Result) -> bool:
    return type(result.kind) in _DRAWN


def given_to(result: Result, at: int) -> pd.Series:
    """The first answers of the task at that position, by worker."""
    data = result.problem.data
    rows = np.flatnonzero(data.task == at)[:_MOST_ANSWERS]
    return pd.Series(result.kind.decode(data, data.label[rows]), data.workers[data.worker[rows]])


def _spans(ax: "Axes", consensus: list[Any], given: pd.Series) -> None:
    rows, colours = [consensus, *given], dict[str, str]()
    ax.axhspan(-0.5, 0.5, color="#eef1f5", linewidth=0)
    for height, spans in enumerate(rows):
        for start, end, *name in spans[:_MOST_MARKS]:
            new = name and class_key(*name) not in colours and len(colours) < 10
            colour = colours.setdefault(class_key(*name), f"C{len(colours) % 10}")
            label = canvas.plain(*name) if new else None
            ax.barh(height, end - start, 0.6, start, color=colour, edgecolor="white", label=label)
    names = ["consensus", *(brief(worker, 16) for worker in given.index)]
    ax.set_yticks(range(len(rows)), names, **LITERAL)
    ax.set(xlabel="Position in the text", xlim=(0, max(ax.get_xlim()[1], 1) * 1.03))
    ax.set_ylim(len(rows) - 0.5, -0.5 - 0.15 * len(rows) * any(colours))
    canvas.as_counts(ax.xaxis)
    if any(colours):
        canvas.legend(ax, "upper center", 5)


def _boxes(ax: "Axes", consensus: list[Any], given: pd.Series) -> None:
    drawn = [box for boxes in given for box in boxes[:_MOST_MARKS]]
    each = (consensus[:_MOST_MARKS], ORANGE, 2.5, "consensus"), (drawn, BLUE, 0.6, "workers")
    for boxes, colour, width, name in each:
        corners = np.array([[*box[:4], np.nan] for box in boxes]).reshape(-1, 5)
        x, y = (corners[:, path].ravel() for path in ([0, 2, 2, 0, 0, 4], [1, 1, 3, 3, 1, 4]))
        ax.plot(x, y, color=colour, linewidth=width, label=name)
    for x1, y1, _, _, *named in consensus[:_MOST_ANSWERS]:
        ax.text(x1, y1, brief(str(*named), 16), color=INK, fontsize="small", va="bottom", **LITERAL)
    ax.set_aspect("equal", "datalim")
    ax.invert_yaxis()
    canvas.legend(ax)


def _masks(ax: "Axes", consensus: np.ndarray, given: pd.Series) -> None:
    from matplotlib.colors import ListedColormap

    (height, width), step = np.maximum(consensus.shape, 1), max(consensus.shape) // _MOST_PIXELS + 1
    shown = consensus[::step, ::step] if consensus.size else np.zeros((1, 1))
    colours, extent = ListedColormap(["white", "#f3c3ab"]), (0, width, height, 0)
    ax.imshow(shown, colours, vmin=0, vmax=1, extent=extent, interpolation="none")
    for mask in (own[::step, ::step] for own in given):
        y, x = ((np.arange(-1, n + 1) + 0.5) * step for n in mask.shape)
        if mask.any():  # a speckled mask would be megabytes of lines, so they are drawn as pixels
            lines = ax.contour(x, y, np.pad(1.0 * mask, 1), [0.5], colors=BLUE, linewidths=0.7)
            lines.set_zorder(-1)
    ax.images[0].set_zorder(-2)
    ax.set_rasterization_zorder(0)
    ax.set(xlim=(0, width), ylim=(height, 0), xlabel="Shaded: the consensus. Lines: the workers.")


_DRAWN: dict[type, Any] = {Spans: _spans, Boxes: _boxes, Mask: _masks}
