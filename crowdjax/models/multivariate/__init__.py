"""Kara's model of labels with several attributes."""

from crowdjax.models.multivariate import updates
