"""The command line. Commands import what they need when they run, so that `--help` is quick."""

from crowdjax.cli import active, campaign, estimates, inspection, launching  # noqa: F401 (to register)
from crowdjax.cli.commands import main

__all__ = ["main"]
