"""Welinder and Perona's mixture of honest and random numbers."""

from crowdjax.models.honesty import updates
