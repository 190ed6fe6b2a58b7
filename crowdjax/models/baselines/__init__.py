"""The mean and the median."""

from crowdjax.models.baselines import updates
