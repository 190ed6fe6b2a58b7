"""The kind `spans`: stretches of a text, each `[start, end]` or `[start, end, type]`."""

from typing import Any

import numpy as np

from crowdjax.core.annotations import LENGTH, Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.registry import register
from crowdjax.kinds.structured.base import Structured, class_key, f_scores, rows_in, texts_of
from crowdjax.wording import brief

MOST_SPANS = 10_000
"""In one label."""

Span = tuple[int, int, str]
"""Its start, its end, and the `class_key` of its type."""


@register
class Spans(Structured):
    """Positions count tokens or characters from 0, and a span stops short of its end."""

    name = "spans"
    noun = "sets of spans"
    options = ("length",)
    default_model = "span-sequence"

    def parse(self, cell: Any) -> Any:
        spans = rows_in(cell, 2, MOST_SPANS, '[0, 2, "LOC"]')
        for start, end, *_ in spans:
            if start < 0 or start % 1 or end % 1:
                raise ValueError(f"has the span {start} to {end}, but positions are 0, 1, 2...")
            if end <= start:
                fault = (
                    "ends before it starts" if end < start else "is empty, as ends are exclusive"
                )
                raise ValueError(f"has the span {start} to {end}, which {fault}")
        distinct = {(*span[:2], class_key(*span[2:])): span for span in spans}
        return [distinct[key] for key in sorted(distinct)]

    def prepared(self, plain: Any) -> frozenset[Span]:
        return frozenset((start, end, class_key(*name)) for start, end, *name in plain)

    def faulty(self, data: Annotations) -> tuple[np.ndarray, str]:
        if LENGTH not in data.extra:
            return super().faulty(data)
        each = self.unpack(texts_of(data, slice(None)))
        last = np.array([max((span[1] for span in own), default=0) for own in each])
        beyond = last[data.label] > data.extra[LENGTH]
        return beyond, "has a span that ends beyond its text's length. Count both in the same unit"

    def gap(self, a: Any, b: Any) -> float:
        """1 less the F1 of exact spans."""
        return len(a ^ b) / max(len(a) + len(b), 1)

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        """Types count only if both sides have them."""
        if not all(any(span[2] for own in side for span in own) for side in (truths, found)):
            truths, found = (
                [{span[:2] for span in own} for own in side] for side in (truths, found)
            )
        hits = sum(len(a & b) for a, b in zip(truths, found, strict=True))
        return f_scores(hits, sum(map(len, truths)), sum(map(len, found)))

    def summary(self, answer: Any) -> str:
        each = (" ".join(map(str, [f"{start}–{end}", *name])) for start, end, *name in answer)
        return brief(", ".join(each) or "(none)", 60)
