"""Masks in COCO's run-length encoding. A fault raises `ValueError`, with words to follow a cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crowdjax.io.formats.limits import PIXELS

Encoding = dict[str, list[int]]
"""`size` is the height and width. `counts` are of pixels off and on in turn, down each column."""

_FORM = 'is not a mask: a 2-D array of booleans, or {"size": [height, width], "counts": [...]}'


def shape_of(size: Any) -> tuple[int, int]:
    """A height and a width, within the limit."""
    try:
        height, width = (int(float(side)) for side in size)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_FORM) from None
    if min(height, width) < 0 or max(height, 1) * max(width, 1) > PIXELS:
        raise ValueError(f"is {height:,} by {width:,}, outside the limit of {PIXELS:,} pixels")
    return height, width


def of_edges(shape: Sequence[int], edges: np.ndarray) -> Encoding:
    """From the pixels at which the mask turns on or off."""
    return {"size": list(shape), "counts": np.diff(np.r_[0, edges, np.prod(shape)]).tolist()}


def of_runs(shape: Sequence[int], lengths: np.ndarray, on: np.ndarray) -> Encoding:
    """From runs that may be empty, or alike."""
    starts, on = (np.cumsum(lengths) - lengths)[lengths > 0], on[lengths > 0]
    return of_edges(shape, starts[np.diff(on, prepend=False)])


def of_pixels(given: Any) -> Encoding:
    """From an array, or a list of rows. Numbers must be 0 and one other value, such as 255."""
    if isinstance(given, list) and not given:
        return of_edges((0, 0), np.zeros(0, int))
    try:
        pixels = np.asarray(given)
        pixels = pixels.astype(float) if pixels.dtype.kind in "UO" else pixels
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_FORM) from None
    if pixels.ndim != 2 or pixels.dtype.kind not in "biuf":
        raise ValueError(_FORM)
    shape, on = shape_of(pixels.shape), pixels != 0
    if pixels.dtype != bool and not (pixels[on] == max(pixels.max(initial=0), 1)).all():
        raise ValueError("has values other than off and on. Give each class a mask of its own")
    return of_edges(shape, np.flatnonzero(np.diff(on.ravel("F"), prepend=False)))


def checked(given: dict[str, Any]) -> Encoding:
    """From an encoding, whose counts may be COCO's compressed text."""
    shape, counts = shape_of(given.get("size")), given.get("counts")
    counts = counts.decode("latin-1") if isinstance(counts, bytes) else counts
    try:
        lengths = np.array(_unpacked(counts) if isinstance(counts, str) else counts, float)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_FORM) from None
    whole = lengths.ndim == 1 and ((lengths >= 0) & (lengths == lengths.round())).all()
    if not whole or lengths.sum() != np.prod(shape):
        raise ValueError(f"has counts that do not add up to its {np.prod(shape):,} pixels")
    return of_runs(shape, lengths.astype(int), np.arange(len(lengths)) % 2 == 1)


def _unpacked(text: str) -> list[int]:
    """Each character from "0" up holds five bits of a signed number, the lowest first, and a sixth
    that says more follow. From the fourth on, a count is relative to the one two before it."""
    counts: list[int] = []
    value = bits = 0
    for code in (ord(char) - ord("0") for char in text):
        if not 0 <= code < 64 or bits > 60:
            raise ValueError
        value, bits = value + (code % 32 << bits), bits + 5
        if code < 32:
            signed = value - (1 << bits) * (code >= 16)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            value = bits = 0
    return counts
