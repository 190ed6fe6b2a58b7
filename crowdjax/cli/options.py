"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[Path, Argument(metavar="FILE", help="The labels; - for standard input.")]
ModelName = Annotated[
    str, Option("--model", help="A name such as m-cbs, or FILE.py, or FILE.py:NAME.")
]
Method = Annotated[str, Option(help="map, vb, svi, nuts or gibbs. By default, the model's own.")]
Seed = Annotated[int, Option(help="Seed for every random choice.")]
Gold = Annotated[Path | None, Option(help="Known truths by task, which inform the fit.")]
Truth = Annotated[Path | None, Option(help="Known truths by task, only to score by.")]
Neutralise = Annotated[
    bool, Option(help="Put an apostrophe before text that a spreadsheet would run as a formula.")
]
