"""Confusion matrices drawn toward the crowd's."""

from crowdjax.models.pooled import calibration, updates
