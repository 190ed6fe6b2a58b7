"""Labels with a structure of their own: spans, boxes, text, masks, and any other answer."""

from crowdjax.kinds.structured import answer, boxes, masks, spans, text  # noqa: F401
