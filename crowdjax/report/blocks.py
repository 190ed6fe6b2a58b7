"""What a page is made of. Every string in these is plain text, which the template escapes."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Cell:
    """A cell that is more than text: `style` is a class, and `bar` a share of its width."""

    text: str
    style: str = ""
    bar: float | None = None


@dataclass(frozen=True)
class Grid:
    """A table on the page. `align` has `l` or `r` for each column."""

    header: Sequence[str]
    align: str
    rows: Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class Picture:
    svg: Markup
    caption: str
    wide: bool


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Points:
    lines: Sequence[str]


Block = str | Grid | Gallery | Points


@dataclass(frozen=True)
class Tile:
    """A headline figure. `tone` is `good`, `bad` or empty."""

    value: str
    name: str
    tone: str = ""


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    tile: Tile | None
    blocks: Sequence[Block]


def picture(
    caption: str, draw: Callable[..., Any], *args: Any, wide: bool = False, **kwargs: Any
) -> Picture:
    """Draw without pyplot and whatever the user's own style, as SVG to stand in a page."""
    try:
        from matplotlib import figure, style
    except ImportError:  # a bare machine should not lose its fit for want of figures
        return Picture(Markup(), "Install matplotlib to see this figure.", wide)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        drawing = figure.Figure((10.0, 3.2) if wide else (5.0, 3.6), layout="constrained")
        draw(*args, **kwargs, ax=drawing.subplots())
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        drawing.savefig(text := io.StringIO(), format="svg", metadata=blank, transparent=True)
    root, body = text.getvalue()[text.getvalue().index("<svg") :].split(">", 1)
    box = root[root.index('viewBox="') :].split('"')[1]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # the same in every figure, and never referred to
    body = re.sub(r"<style.*?</style>", "", body, count=1, flags=re.DOTALL)  # it is not scoped
    # Matplotlib has escaped the text within.
    return Picture(Markup(f'<svg viewBox="{box}" aria-hidden="true">{body}'), caption, wide)
