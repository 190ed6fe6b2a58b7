"""The options that say how to read a file of labels, shared by every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import crowdjax as cj

Reading = dict[str, Any]
"""The reading options that were given, by their names in `crowdjax.read`."""


def _option(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Reading", **more)


_OPTIONS: dict[str, Any] = {
    "task": Annotated[str | None, _option("The column of task ids.")],
    "worker": Annotated[str | None, _option("The column of worker ids.")],
    "label": Annotated[
        list[str] | None,
        _option("The column of labels; repeat for attributes. With --wide, a pattern such as Q*."),
    ],
    "kind": Annotated[str | None, _option("continuous, ordinal or categorical.")],
    "scale": Annotated[
        tuple[float, float] | None, _option("The lowest and highest label.", metavar="LO HI")
    ],
    "classes": Annotated[
        list[str] | None, _option("A class or level; repeat for each, in order.", "--class")
    ],
    "outside": Annotated[
        str | None, _option("Labels outside the scale: error (the default), drop or clip.")
    ],
    "repeats": Annotated[
        str | None, _option("A worker's repeats on a task: keep (the default), first or last.")
    ],
    "features": Annotated[Path | None, _option("A file of numeric features by task.")],
    "groups": Annotated[Path | None, _option("A file with each worker's group.")],
    "time": Annotated[str | None, _option("The column of times.")],
    "wide": Annotated[
        str | None, _option("What the columns of a wide table stand for: workers or tasks.")
    ],
    "sheet": Annotated[str | None, _option("The sheet of a workbook.")],
    "decimal": Annotated[str | None, _option("The labels' decimal mark, if unclear: . or ,")],
}


def takes_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all the options in place of its parameter `reading`, which gets them."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        command(**arguments, reading={k: v for k, v in given.items() if v not in (None, (), [])})

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _OPTIONS.items()
    ]
    vars(gather)["__signature__"] = inspect.Signature([*own, *added])
    gather.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
    return gather


def files_in(reading: Reading) -> list[Path]:
    """The input files that the options name."""
    return [value for value in reading.values() if isinstance(value, Path)]


def read_labels(file: Path, reading: Reading, models: list[Any]) -> "cj.Annotations":
    """Read with the options given, expecting the kind that the models share."""
    from crowdjax.io.cells import class_value
    from crowdjax.io.reading import expecting
    from crowdjax.models.catalogue import shared_kind

    if "classes" in reading:
        reading = reading | {"classes": [class_value(value) for value in reading["classes"]]}
    return cj.read(expecting(shared_kind(models), file), **reading)
