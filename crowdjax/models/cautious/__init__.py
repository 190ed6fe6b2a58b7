"""The light hierarchical models behind active labelling by default."""

from crowdjax.models.cautious import classes, numbers
