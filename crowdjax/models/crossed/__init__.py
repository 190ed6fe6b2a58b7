"""The default for numbers."""

from crowdjax.models.crossed import calibration, updates
