"""The command line. Commands import what they need when they run, so that `--help` is quick."""

from crowdjax.cli import active, estimates  # noqa: F401 (importing them registers their commands)
from crowdjax.cli.commands import main

__all__ = ["main"]
