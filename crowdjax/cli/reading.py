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


# For each argument of `crowdjax.read`, its type on the command line and its help.
_OPTIONS: dict[str, tuple[Any, str]] = {
    "task": (str, "The column of task ids."),
    "worker": (str, "The column of worker ids."),
    "label": (list[str], "The column of labels; repeat for attributes. With --wide, such as Q*."),
    "kind": (str, "The kind of label, such as ordinal. By default the model's own, or a guess."),
    "scale": (tuple[float, float], "The lowest and highest label."),
    "classes": (list[str], "A class or level; repeat for each, in order."),
    "outside": (str, "Labels outside the scale: error (the default), drop or clip."),
    "repeats": (str, "A worker's repeats on a task: keep (the default), first or last."),
    "features": (Path, "A file of numeric features by task."),
    "groups": (Path, "A file with each worker's group."),
    "time": (str, "The column of times."),
    "wide": (str, "What the columns of a wide table stand for: workers or tasks."),
    "sheet": (str, "The sheet of a workbook."),
    "decimal": (str, "The labels' decimal mark, if unclear: . or ,"),
    "encoding": (str, "The encoding of a text file, such as cp1251. By default it is detected."),
}


def _parameter(name: str) -> inspect.Parameter:
    (value, text), flag = _OPTIONS[name], "--class" if name == "classes" else f"--{name}"
    metavar = "LO HI" if name == "scale" else None
    option = Option(flag, help=text, metavar=metavar, rich_help_panel="Reading")
    hint = Annotated[value | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)


def takes_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all the options in place of its parameter `reading`, which gets them."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        command(**arguments, reading={k: v for k, v in given.items() if v not in (None, (), [])})

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    parameters = [*own, *map(_parameter, _OPTIONS)]
    vars(gather)["__signature__"] = inspect.Signature(parameters)
    gather.__annotations__ = {p.name: p.annotation for p in parameters}
    return gather


def files_in(reading: Reading) -> list[Path]:
    """The input files that the options name."""
    return [value for value in reading.values() if isinstance(value, Path)]


def read_labels(
    file: Path, reading: Reading, models: list[Any], kind: Any = None
) -> "cj.Annotations":
    """Read with the options given, expecting the kind that the models share, or else `kind`."""
    from crowdjax.io.cells import class_value
    from crowdjax.io.reading import expecting
    from crowdjax.models.catalogue import shared_kind

    if "classes" in reading:
        reading = reading | {"classes": [class_value(value) for value in reading["classes"]]}
    return cj.read(expecting(shared_kind(models) or kind, file), **reading)
