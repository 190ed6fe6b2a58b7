"""Plain and weighted voting."""

from crowdjax.models.votes import updates
