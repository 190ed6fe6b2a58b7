"""The defaults for classes and levels."""

from crowdjax.models.caseload import calibration, updates
