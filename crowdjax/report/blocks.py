"""What a page is made of. Every string in these is plain text, which the template escapes."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from crowdjax.plot.canvas import GREY, INK

_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, so any script shows and can be searched
    "svg.hashsalt": "crowdjax",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.titlesize": "medium",
    "xtick.color": "#5b6570",
    "ytick.color": "#5b6570",
}


class Cell(NamedTuple):
    """A cell that is more than text: `style` is a class, and `bar` a share of its width."""

    text: str
    style: str = ""
    bar: float | None = None


class Grid(NamedTuple):
    """A table on the page. `align` has `l` or `r` for each column."""

    header: Sequence[str]
    align: str
    rows: Sequence[Sequence[str | Cell]]


class Picture(NamedTuple):
    svg: Markup
    caption: str
    wide: bool


class Gallery(NamedTuple):
    pictures: Sequence[Picture]


class Points(NamedTuple):
    lines: Sequence[str]


Block = str | Grid | Gallery | Points


class Tile(NamedTuple):
    """A headline figure. `tone` is `good`, `bad` or empty."""

    value: str
    name: str
    tone: str = ""


class Section(NamedTuple):
    key: str
    title: str
    tile: Tile | None
    blocks: Sequence[Block]


def picture(
    caption: str,
    draw: Callable[..., Any],
    *args: Any,
    wide: bool = False,
    height: float | None = None,
    **kwargs: Any,
) -> Picture:
    """Draw without pyplot and whatever the user's own style, as SVG to stand in a page."""
    try:
        from matplotlib import figure, style
    except ImportError:  # a bare machine should not lose its fit for want of figures
        return Picture(Markup(), "Install matplotlib to see this figure.", wide)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        drawing = figure.Figure(
            (10.0, height or 3.2) if wide else (5.0, height or 3.6), layout="constrained"
        )
        draw(*args, **kwargs, ax=drawing.subplots())
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        drawing.savefig(text := io.StringIO(), format="svg", metadata=blank, transparent=True)
    root, body = text.getvalue()[text.getvalue().index("<svg") :].split(">", 1)
    box = root[root.index('viewBox="') :].split('"')[1]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # the same in every figure, and never referred to
    body = re.sub(r"<style.*?</style>", "", body, count=1, flags=re.DOTALL)  # it is not scoped
    # Matplotlib has escaped the text within.
    return Picture(Markup(f'<svg viewBox="{box}" aria-hidden="true">{body}'), caption, wide)
