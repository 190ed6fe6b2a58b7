"""Kara's models of numbers."""

from crowdjax.models.kara import sampler, updates
