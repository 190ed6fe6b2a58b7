"""The commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import crowdjax as cj
from crowdjax.cli import environment, options as shared, outcome, output
from crowdjax.cli.model_files import find_model
from crowdjax.cli.reading import Reading, files_in, read_labels, takes_reading_options
from crowdjax.errors import DataError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main() -> None:
    """Run the command line. A refusal is one line on standard error, and exit status 2."""
    environment.configure()
    try:
        app(prog_name="crowdjax")
    except DataError as error:
        output.say(f"Error: {error}")
        sys.exit(2)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"crowdjax {cj.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn noisy crowd labels into a consensus, with its uncertainty."""


@app.command()
@takes_reading_options
def fit(
    file: shared.File,
    model: shared.ModelName = "auto",
    method: shared.Method = "auto",
    gold: shared.Gold = None,
    truth: shared.Truth = None,
    prior: Annotated[Path | None, Option(help="A saved fit of the same workers.")] = None,
    same_tasks: Annotated[
        bool | None,
        Option("--same-tasks/--other-tasks", help="Whether ids shared with --prior are one task."),
    ] = None,
    seed: shared.Seed = 0,
    max_iterations: Annotated[int | None, Option(help="Stop after this many.")] = None,
    draws: Annotated[
        int | None, Option(help="Draws to keep; for samplers, from each chain.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="For svi, the tasks in each step.")] = None,
    precision: Annotated[str, Option(help="float64, or float32 for speed.")] = "float64",
    device: Annotated[str | None, Option(help="cpu or gpu. By default, a GPU if found.")] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Save progress here, and resume from it.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables, the fit and a report here.")
    ] = None,
    neutralise: shared.Neutralise = True,
    *,
    reading: Reading,
) -> None:
    """Infer each task's consensus, and print it as CSV."""
    if out is not None:
        output.check_folder(out, outcome.FILES, [file, gold, truth, prior, *files_in(reading)])
    chosen = find_model(model)
    data = read_labels(file, reading, [chosen])
    if truth is not None:
        outcome.check_truth(data, chosen, truth, gold, prior)
    result = cj.fit(
        data,
        chosen,
        method=method,
        gold=gold,
        prior=None if prior is None else cj.load(prior),
        same_tasks=same_tasks,
        seed=seed,
        max_iterations=max_iterations,
        draws=draws,
        batch_size=batch_size,
        precision=precision,
        device=device,
        checkpoint=checkpoint,
    )
    outcome.announce(result)
    if out is None:
        outcome.print_fit(result, truth, neutralise)
    else:
        outcome.write_fit(result, file, truth, out, neutralise)


@app.command()
@takes_reading_options
def compare(
    file: shared.File,
    models: Annotated[
        list[str], Option("--model", help="A name, or FILE.py[:NAME]; repeat for each model.")
    ],
    method: shared.Method = "auto",
    folds: Annotated[int, Option(help="How many times each model is fitted.")] = 5,
    gold: shared.Gold = None,
    seed: shared.Seed = 0,
    neutralise: shared.Neutralise = True,
    *,
    reading: Reading,
) -> None:
    """Rank models by how well they predict held-out labels, and print the ranking as CSV."""
    chosen = [find_model(model) for model in models]
    data = read_labels(file, reading, chosen)
    ranking = cj.compare(data, chosen, method=method, folds=folds, gold=gold, seed=seed)
    output.print_table(ranking, neutralise=neutralise)


@app.command()
def simulate(
    model: shared.ModelName = "m-cbs",
    n_tasks: Annotated[int, Option(help="How many tasks.")] = 100,
    n_workers: Annotated[int, Option(help="How many workers.")] = 15,
    labels_per_task: Annotated[int, Option(help="How many workers label each task.")] = 5,
    n_classes: Annotated[int | None, Option(help="How many classes or levels.")] = None,
    n_attributes: Annotated[int | None, Option(help="How many attributes a label has.")] = None,
    scale: Annotated[
        tuple[float, float] | None, Option(metavar="LO HI", help="Stretch and clip to this scale.")
    ] = None,
    seed: shared.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write labels.csv, truth.csv and workers.csv here.")
    ] = None,
) -> None:
    """Simulate a crowd from a model, and print its labels as CSV."""
    names = ["labels.csv", "truth.csv", "workers.csv"]
    if out is not None and (taken := [name for name in names if (out / name).exists()]):
        raise DataError(
            f"{out / taken[0]} exists and may be real data. Remove it, or change --out."
        )
    crowd = cj.simulate(
        find_model(model),
        n_tasks=n_tasks,
        n_workers=n_workers,
        labels_per_task=labels_per_task,
        n_classes=n_classes,
        n_attributes=n_attributes,
        scale=scale,
        seed=seed,
    )
    if out is None:
        output.print_table(crowd.data.to_frame(), index=False)
        return
    import pandas as pd

    tables = [crowd.data.to_frame(), pd.DataFrame(crowd.truth), crowd.workers]
    output.write_tables(out, dict(zip(names, tables, strict=True)))
    output.say(f"Wrote a simulated crowd to {', '.join(names)} in {out}.")


@app.command()
def demo(seed: shared.Seed = 0) -> None:
    """Simulate a crowd with adverse, biased and careless workers, and see through it."""
    from crowdjax.cli.demonstration import show

    show(seed)
