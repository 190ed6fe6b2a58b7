"""Raykar's models that learn a predictor along with the workers."""

from crowdjax.models.features import updates
