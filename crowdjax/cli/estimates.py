"""The commands about the tasks as a whole: estimates by group, and plans."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import crowdjax as cj
from crowdjax.cli import options as shared, output
from crowdjax.cli.commands import app
from crowdjax.cli.model_files import find_model
from crowdjax.cli.options import Reading, files_in, forwards, read_labels
from crowdjax.errors import DataError, count

By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Each task's group: a column of FILE, or a file by task."),
]
Gold = Annotated[Path | None, Option(help="Known truths of some tasks, drawn at random.")]


@app.command()
@forwards("level quantile shares holds generalise weights method seed")
def estimate(
    file: shared.File,
    reading: Reading,
    gold: Gold = None,
    by: By = None,
    contrast: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Give group A minus group B.")
    ] = None,
    model: shared.ModelName = "auto",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write estimates.csv and report.html here.")
    ] = None,
    neutralise: shared.Neutralise = True,
    **options: Any,
) -> None:
    """Estimate each group's mean or class shares, with intervals, and print them as CSV."""
    from crowdjax.report.page import render

    names = ["estimates.csv", "report.html"]
    inputs = [file, gold, by and Path(by), *files_in(reading | options)]
    output.check_folder(out, names, [path or None for path in inputs])
    if contrast and by is None:
        raise DataError("--contrast compares two groups, so name their column with --by.")
    fit, groups = _fit(file, reading, model, gold, by, options.pop("method"), options.pop("seed"))
    if contrast:
        table = fit.contrast(groups, *contrast, **options)
    else:
        table = fit.estimate(groups, **options)
    if out is None:
        output.print_table(table, neutralise=neutralise)
        return
    page = render(fit, None, None if str(file) == "-" else f"Estimates from {file.name}", table)
    output.write_folder(out, dict(zip(names, [table, page], strict=True)), neutralise)
    output.say(f"Wrote {', '.join(names)} in {out}.")


@app.command()
@forwards(
    "accuracy mae width settle label_cost gold_cost most_labels level holds generalise weights "
    "method seed"
)
def plan(
    file: shared.File,
    reading: Reading,
    gold: Gold = None,
    by: By = None,
    n_tasks: Annotated[
        int | None, Option(help="How many tasks the whole job has. By default, as many as FILE.")
    ] = None,
    next_gold: Annotated[
        int | None,
        Option(metavar="N", help="Print N tasks to send to an expert, with sampling weights."),
    ] = None,
    model: shared.ModelName = "auto",
    neutralise: shared.Neutralise = True,
    **options: Any,
) -> None:
    """From a pilot, forecast what each number of labels gives and costs, and print that as CSV."""
    fit, groups = _fit(file, reading, model, gold, by, options.pop("method"), options["seed"])
    found = cj.plan(fit, by=groups, n_tasks=n_tasks, **options)
    table = found.options if next_gold is None else found.next_gold(next_gold)
    output.say("\n".join([f"Plan: {found.notes[0]}.", *found.notes[1:]]))
    if next_gold is not None:
        output.say(f"Send the first {count(next_gold, 'task')}, and keep this table for --weights.")
    output.print_table(table, neutralise=neutralise)


def _fit(
    file: Path,
    reading: Reading,
    model: str,
    gold: Path | None,
    by: str | None,
    method: str,
    seed: int,
) -> tuple["cj.Fit", Any]:
    """The fit, and `by` as `Fit.estimate` takes it."""
    from crowdjax.cli.outcome import announce
    from crowdjax.results.estimates.design import covariate_by_task

    chosen, own = find_model(model), reading.get("covariates", [])
    groups: Any = by
    if by is None or by in own or Path(by).is_file():
        data = read_labels(file, reading, [chosen])
    else:
        data = read_labels(file, reading | {"covariates": [*own, by]}, [chosen], words=(by,))
        assert data.covariates is not None
        groups = covariate_by_task(data, by)
        data = replace(data, covariates=data.covariates[own] if own else None)
    fit = cj.fit(data, chosen, gold=gold, method=method, seed=seed)
    announce(fit)
    return fit, groups
