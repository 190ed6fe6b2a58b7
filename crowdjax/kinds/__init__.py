"""The built-in kinds of label, and what all kinds share: gold, model inputs and earlier fits."""

from crowdjax.kinds import continuous, ordinal, categorical, items, tags  # noqa: F401  # isort: skip
from crowdjax.kinds import structured  # noqa: F401  # isort: skip
