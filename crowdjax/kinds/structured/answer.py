"""The kind `answer`: anything that JSON can hold, such as a translation, a parse or a vector."""

import math
from typing import Any

import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.protocols.registry import register
from crowdjax.io.formats.limits import CELL_BYTES, NESTING
from crowdjax.io.platforms.answers import Numeral, parsed
from crowdjax.kinds.structured.base import ANY, Structured, as_json


@register
class Answer(Structured):
    """Unless a model is given another distance, vectors are compared by the length of their
    difference, and anything else by the edit distance of its text."""

    name = ANY
    noun = "answers that are compared by a distance"
    blank = ""
    default_model = "distance"

    def parse(self, cell: Any) -> Any:
        plain = _plain(parsed(cell), NESTING)
        if len(as_json(plain)) > CELL_BYTES:
            raise ValueError(f"is longer than the limit of {CELL_BYTES:,} characters")
        return plain.strip() if isinstance(plain, str) else plain

    def prepared(self, plain: Any) -> Any:
        """Its text, and its numbers if it is one or a list of them."""
        each = plain if isinstance(plain, list) else [plain]
        numeric = all(type(own) in (int, float) for own in each)
        return plain if isinstance(plain, str) else as_json(plain), np.array(each * numeric, float)

    def gap(self, a: Any, b: Any) -> float:
        from rapidfuzz.distance import Levenshtein

        if len(a[1]) == len(b[1]) > 0:
            apart, *sizes = np.linalg.norm([a[1] - b[1], a[1], b[1]], axis=1)
            return float(apart and apart / sum(sizes))
        return float(Levenshtein.normalized_distance(a[0], b[0]))

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        gaps = np.array(list(map(self.gap, truths, found)))
        return {"distance": gaps.mean(), "accuracy": np.mean(gaps == 0)}


def _plain(value: Any, depth: int) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if not depth:
        raise ValueError(f"is nested deeper than the limit of {NESTING} levels")
    if isinstance(value, list | tuple):
        return [_plain(own, depth - 1) for own in value]
    if isinstance(value, dict):
        return {str(key): _plain(own, depth - 1) for key, own in value.items()}
    if isinstance(value, Numeral):
        value = int(value) if value.lstrip("-").isdigit() else float(value)
    if type(value) in (int, float) and (abs(value) > 1e150 or math.isnan(value)):
        raise ValueError("has a number that is too large, or is NaN")
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"is a {type(value).__name__}, and not text, a number, a list or a dict")
    return value
