"""The command line. Commands import what they need when they run, so that `--help` is quick."""

from crowdjax.cli import active, campaign, estimates  # noqa: F401 (each registers its commands)
from crowdjax.cli.commands import main

__all__ = ["main"]
