"""The options that commands share, or hand to the library as they are."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import crowdjax as cj

Command = Callable[..., None]
Reading = dict[str, Any]
"""The reading options that were given, by their names in `crowdjax.read`."""

File = Annotated[Path, Argument(metavar="FILE", help="The labels; - for standard input.")]
ModelName = Annotated[str, Option(help="A name such as m-cbs, or FILE.py, or FILE.py:NAME.")]
Truth = Annotated[Path | None, Option(help="Known truths by task, only to score by.")]
Neutralise = Annotated[
    bool, Option(help="Put an apostrophe before text that a spreadsheet would run as a formula.")
]

# For each argument of `crowdjax.read`, its type on the command line and its help.
_READING: dict[str, tuple[Any, str]] = {
    "task": (str, "The column of task ids."),
    "worker": (str, "The column of worker ids."),
    "label": (list[str], "The column of labels; repeat for attributes. With --wide, such as Q*."),
    "items": (list[str], "A column of the items that were compared or ranked; repeat for each."),
    "kind": (str, "The kind of label, such as ordinal. By default the model's own, or a guess."),
    "scale": (tuple[float, float], "The lowest and highest label."),
    "classes": (list[str], "A class or level; repeat for each, in order."),
    "outside": (str, "Labels outside the scale: error (the default), drop or clip."),
    "repeats": (str, "A worker's repeats on a task: keep (the default), first or last."),
    "features": (Path, "A file of numeric features by task."),
    "worker_features": (Path, "A file of numeric features by worker."),
    "covariates": (list[str], "A column with a number or category for each label; repeat it."),
    "groups": (Path, "A file with each worker's group."),
    "time": (str, "The column of times."),
    "length": (Path, "For spans, a file with each task's length."),
    "wide": (str, "What the columns of a wide table stand for: workers or tasks."),
    "sheet": (str, "The sheet of a workbook."),
    "decimal": (str, "The labels' decimal mark, if unclear: . or ,"),
    "encoding": (str, "The encoding of a text file, such as cp1251. By default it is detected."),
    "missing": (list[str], "A value that means no label, such as -1; repeat for each."),
    "file_gold": (
        bool,
        "Whether to use the gold that a platform's export holds. By default it is.",
    ),
}
# The same for the arguments of other functions, with a default where that is not None.
_FORWARDED: dict[str, tuple[Any, ...]] = {
    "method": (str, "map, vb, svi, nuts or gibbs. By default, the model's own.", "auto"),
    "gold": (Path, "Known truths by task, which inform the fit."),
    "same_tasks": (bool, "Whether ids shared with --prior are one task."),
    "exclude": (list[str], "A worker whose labels are left out; repeat for each."),
    "target": (float, "Stop at this accuracy for classes, or mean absolute error for numbers."),
    "top": (int, "For comparisons and rankings, find this many of the best items."),
    "set_size": (int, "How many items each ranking has. By default 4."),
    "min_batch": (int, "The fewest requests that are worth a round."),
    "ban_below": (float, "Ban workers once they prove to be under this accuracy or correlation."),
    "acceptance": (Path, "A file of each worker's chance of taking a request up."),
    "seed": (int, "Seed for every random choice.", 0),
    "max_iterations": (int, "Stop after this many."),
    "draws": (int, "Draws to keep; for samplers, from each chain."),
    "batch_size": (int, "For svi, the tasks in each step."),
    "precision": (str, "float64, or float32 for speed.", "float64"),
    "device": (str, "cpu or gpu. By default, a GPU if found."),
    "checkpoint": (Path, "Save progress here, and resume from it."),
    "checkpoint_seconds": (float, "The time between checkpoints.", 60.0),
    "tolerance": (float, "Stop when an iteration changes the fit by less than this."),
    "folds": (int, "How many times each model is fitted.", 5),
    "n_tasks": (int, "How many tasks.", 100),
    "n_workers": (int, "How many workers.", 15),
    "labels_per_task": (int, "How many workers label each task.", 5),
    "n_classes": (int, "How many classes or levels."),
    "n_attributes": (int, "How many attributes a label has."),
    "available": (Path, "A file of the pairs on offer."),
    "budget": (float, "The most labels to buy; with --costs, money."),
    "costs": (Path, "A file of worker and cost, or task, worker and cost."),
    "max_per_worker": (int, "The most labels that one worker gives in all."),
    "runs": (int, "How many runs, each with a seed of its own.", 1),
    "start": (int, "Begin with this many random labels for each task.", 0),
    "batch": (int, "Labels bought between refits."),
    "level": (float, "The probability that an interval holds the truth.", 0.9),
    "quantile": (float, "This quantile in place of the mean; 0.5 is the median."),
    "shares": (bool, "For ordinal labels, each level's share in place of the mean.", False),
    "holds": (str, "'on average' over the groups, or for 'each' by itself.", "on average"),
    "generalise": (bool, "Make intervals for new tasks like these, not these alone.", False),
    "weights": (Path, "For each gold task, 1 / its chance of being drawn."),
    "accuracy": (float, "The target for classes, such as 0.9."),
    "mae": (float, "The target for numbers: a mean absolute error."),
    "width": (float, "The target for the width of each estimate's interval."),
    "settle": (tuple[str, str], "Two groups to tell apart, in place of --width."),
    "label_cost": (float, "The price of a worker's label.", 1.0),
    "gold_cost": (float, "The price of an expert's answer.", 10.0),
    "most_labels": (int, "The most labels that a task can get.", 30),
}
_FLAGS = {
    "classes": "--class",
    "covariates": "--covariate",
    "file_gold": "--file-gold/--no-file-gold",
    "items": "--item",
    "same_tasks": "--same-tasks/--other-tasks",
}
_METAVARS = {"scale": "LO HI", "checkpoint": "DIR", "settle": "A B"}


def _parameter(
    name: str, value: Any, text: str, default: object = None, *, panel: str | None = None
) -> inspect.Parameter:
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    option = Option(flag, help=text, metavar=_METAVARS.get(name), rich_help_panel=panel)
    hint = Annotated[value | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def forwards(names: str) -> Callable[[Command], Command]:
    """Give a command the options named, which it gets as `**options`.

    A command with the parameter `reading` also has every reading option, and gets them there.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        reads = _READING if "reading" in own else {}

        @functools.wraps(command)
        def gather(**arguments: Any) -> None:
            given = {k: v for k in reads if (v := arguments.pop(k)) not in (None, (), [])}
            command(**arguments, **({"reading": given} if reads else {}))

        parameters = [p for p in own.values() if p.name not in ("reading", "options")]
        parameters += [_parameter(name, *_FORWARDED[name]) for name in names.split()]
        parameters += [_parameter(name, *about, panel="Reading") for name, about in reads.items()]
        vars(gather)["__signature__"] = inspect.Signature(parameters)
        gather.__annotations__ = {p.name: p.annotation for p in parameters}
        return gather

    return decorate


def default_of(name: str) -> Any:
    """That of an option which `forwards` adds."""
    return _FORWARDED[name][2]


def files_in(options: dict[str, Any]) -> list[Path]:
    """The files that the options name."""
    return [value for value in options.values() if isinstance(value, Path)]


def typed_classes(texts: list[str]) -> list[Any]:
    """Classes from the command line, as numbers where they spell them."""
    from crowdjax.io.cells import class_value

    values = [class_value(text) for text in texts]
    return values if len(set(values)) == len(set(texts)) else texts  # as with 1.1 and 1.10


def typed_reading(reading: Reading) -> Reading:
    """The reading options, as `crowdjax.read` takes them."""
    return reading | {k: typed_classes(v) for k, v in reading.items() if k == "classes"}


def read_labels(
    file: os.PathLike[str],
    reading: Reading,
    models: list[Any],
    kind: str | None = None,
    words: tuple[str, ...] = (),
) -> "cj.Annotations":
    """Read with the options given, expecting the kind that the models share, or else `kind`."""
    from crowdjax.io.reading import expecting
    from crowdjax.models.catalogue import shared_kind

    return cj.read(expecting(shared_kind(models) or kind, file, words), **typed_reading(reading))
