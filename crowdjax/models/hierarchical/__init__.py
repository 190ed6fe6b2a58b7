"""Models of numbers whose priors are learned from the crowd."""

from crowdjax.models.hierarchical import calibration, updates
