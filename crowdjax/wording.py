"""Users' text and numbers, made fit to show. It imports nothing heavy, as `--help` loads it."""

import math

from crowdjax.errors import printable

INTERVALS = {
    "posterior": "The uncertainty is the model's own, and allows for not knowing the workers.",
    "conditional": "The uncertainty takes the workers' fitted values as known, so is too small.",
    "standard error": "The uncertainty comes from how far each task's labels differ, and no more.",
}
"""What each `interval_kind` means."""


def brief(value: object, longest: int = 60) -> str:
    """An id or a class, on one line. A long one loses its middle, as ends tend to differ."""
    text = printable(value)
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant figures, with no exponent at everyday sizes; a dash for NaN."""
    if not math.isfinite(value):
        return "–"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """Never rounded to all or nothing, unless it is."""
    if 0.995 <= share < 1 or 0 < share <= 0.005:
        return ">99%" if share > 0.5 else "<1%"
    return f"{share:.0%}" if math.isfinite(share) else "–"
