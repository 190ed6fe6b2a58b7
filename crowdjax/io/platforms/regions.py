"""What workers mark or draw, as each platform records it: spans, boxes, and the parts of a mask."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from crowdjax.io.platforms.questions import Control, Region

FAULTS = KeyError, IndexError, TypeError, ValueError, OverflowError, OSError, AttributeError
"""What a record of another shape, or a damaged mask, raises."""


def regions_in(records: Any, decode: Callable[[Any], Region | None]) -> list[Region | None]:
    """Each record's region, or None if it is of no shape that is read."""

    def one(record: Any) -> Region | None:
        try:
            return decode(record)
        except FAULTS:
            return None

    return [one(record) for record in (records if isinstance(records, list) else [])]


def span(start: Any, end: Any, name: Any = None) -> Region | None:
    """A stretch of audio has no whole positions, and is not read."""
    whole = all(str(own).lstrip("-").isdigit() for own in (start, end))
    return Region(Control.SPANS, [start, end], name) if whole else None


def box(left: Any, top: Any, width: Any, height: Any, name: Any) -> Region:
    x, y = float(left), float(top)
    return around([[x, y], [x + float(width), y + float(height)]], name)


def around(points: Any, name: Any) -> Region:
    """The smallest upright box that holds some points."""
    corners = np.array(points, float).reshape(-1, 2).round(6)
    return Region(
        Control.BOXES, [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()], name
    )


def turned(x: float, y: float, width: float, height: float, degrees: float) -> list[list[float]]:
    """The corners of a box that is turned clockwise about its top left one."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = ((a, b) for a in (0, width) for b in (0, height))
    return [[x + a * cos - b * sin, y + a * sin + b * cos] for a, b in corners]


def polygon(points: Any, size: Sequence[Any], name: Any) -> Region:
    """`size` is the image's height and width, and the points are x and y in pixels."""
    return Region(
        Control.MASK, partial(_filled, np.array(points, float).reshape(-1, 2), size), name
    )


def brush(packed: Any, size: Sequence[Any], name: Any) -> Region:
    return Region(Control.MASK, partial(_brushed, packed, size), name)


def picture(encoded: str) -> Region:
    """A PNG in base 64, which is clear or white where nothing is marked."""
    return Region(Control.MASK, partial(_opened, encoded), None)


def _shape(size: Sequence[Any]) -> tuple[int, int]:
    from crowdjax.io.formats.runs import shape_of  # the formats import the platforms

    if any(side is None for side in size):
        raise ValueError("its image has no height and width")
    return shape_of(size)


def _filled(points: np.ndarray, size: Sequence[Any]) -> np.ndarray:
    from PIL import Image, ImageDraw

    image = Image.new("L", _shape(size)[::-1])
    ImageDraw.Draw(image).polygon(points.clip(-1e6, 1e6).ravel().tolist(), fill=1)
    return np.asarray(image) > 0


def _opened(encoded: str) -> np.ndarray:
    from PIL import PngImagePlugin

    try:
        image = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(encoded)))
    except SyntaxError as error:
        raise ValueError(error) from None
    _shape(image.size[::-1])  # before any pixel is unpacked
    pixels = np.asarray(image.convert("RGBA"))
    return np.asarray((pixels[..., 3] > 0) & (pixels[..., :3].min(axis=2) < 255))


def _brushed(packed: Any, size: Sequence[Any]) -> np.ndarray:
    """Label Studio's packing of an RGBA image, as bits with the highest first.

    The header has the count of values in 32 bits, and then five widths, each less 1: a value's in 5
    bits, and four of a run's length in 4 bits each. A run has a bit that says whether one value
    repeats, two that choose its length's width, its length less 1, and then its value or values.
    """
    (height, width), given = _shape(size), bytes(map(int, packed))
    bits = io.StringIO(format(int.from_bytes(given), f"0{8 * len(given)}b"))

    def take(n: int) -> int:
        return int(bits.read(n), 2)

    n, word, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if n != 4 * height * width:
        raise ValueError("it is not of its image's size")
    values, at = np.zeros(n, bool), 0
    while at < n:
        repeats, length = take(1), take(widths[take(2)]) + 1
        values[at : at + length] = [take(word) > 127 for _ in range(1 if repeats else length)]
        at += length
    return values[3::4].reshape(height, width)
