"""The commands."""

import atexit
import gc
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import crowdjax as cj
from crowdjax.caching import KEEP_ALL, prepare_cache
from crowdjax.cli import options as shared, output
from crowdjax.cli.model_files import find_model
from crowdjax.cli.options import Reading, files_in, forwards, read_labels
from crowdjax.errors import DataError, listing
from crowdjax.installation import cache_folder

_SIZES = {name: shared.default_of(name) for name in ("n_tasks", "n_workers", "labels_per_task")}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main() -> None:
    """Run the command line. A refusal is one line on standard error, and exit status 2."""
    _configure()
    try:
        app(prog_name="crowdjax")
    except DataError as error:
        output.say(f"Error: {error}")
        sys.exit(2)


def _configure() -> None:
    """Set up the process as a library may not: its warnings, collector and compilation cache."""
    # Importing and tracing make objects that live on, which the collector would keep walking.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    folder = cache_folder("compiled")
    if not folder or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    if prepare_cache(folder):  # a home that cannot be written only makes each run compile anew
        for name, value in {"jax_compilation_cache_dir": folder, **KEEP_ALL}.items():
            os.environ.setdefault(name.upper(), str(value))  # JAX reads these when it is imported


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
@forwards(
    "method gold same_tasks exclude seed max_iterations draws batch_size precision device "
    "checkpoint"
)
def fit(
    file: shared.File,
    reading: Reading,
    model: shared.ModelName = "auto",
    truth: shared.Truth = None,
    prior: Annotated[Path | None, Option(help="A saved fit of the same workers.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables, the fit and a report here.")
    ] = None,
    neutralise: shared.Neutralise = True,
    **options: Any,
) -> None:
    """Infer each task's consensus, and print it as CSV."""
    from crowdjax.cli import outcome

    output.check_folder(out, outcome.FILES, [file, truth, prior, *files_in(reading | options)])
    chosen = find_model(model)
    data = read_labels(file, reading, [chosen])
    if truth is not None:
        outcome.check_truth(data, chosen, truth, options["gold"], prior)
    result = cj.fit(data, chosen, prior=None if prior is None else cj.load(prior), **options)
    outcome.deliver(result, file, truth, out, neutralise)


@app.command()
@forwards("method folds gold seed")
def compare(
    file: shared.File,
    reading: Reading,
    models: Annotated[
        list[str], Option("--model", help="A name, or FILE.py[:NAME]; repeat for each model.")
    ],
    neutralise: shared.Neutralise = True,
    **options: Any,
) -> None:
    """Rank models by how well they predict held-out labels, and print the ranking as CSV."""
    chosen = [find_model(model) for model in models]
    ranking = cj.compare(read_labels(file, reading, chosen), chosen, **options)
    output.print_table(ranking, neutralise=neutralise)


@app.command()
@forwards("n_tasks n_workers labels_per_task n_classes n_attributes seed")
def simulate(
    reading: Reading,
    model: shared.ModelName = "m-cbs",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write labels.csv, truth.csv and workers.csv here.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="FILE", help="Keep this file's tasks, workers and covariates.")
    ] = None,
    **options: Any,
) -> None:
    """Simulate a crowd from a model, and print its labels as CSV.

    Numbers are stretched and clipped to --scale. Without --like, each --covariate is log-normal,
    and the other reading options do not apply.
    """
    import pandas as pd

    names = ["labels.csv", "truth.csv", "workers.csv"]
    if out is not None and (taken := [out / name for name in names if (out / name).exists()]):
        raise DataError(f"{taken[0]} exists and may be real data. Remove it, or change --out.")
    chosen, options["scale"] = find_model(model), reading.get("scale")
    if like is not None:
        options["like"] = read_labels(like, reading, [chosen])
        options |= {name: None for name, usual in _SIZES.items() if options[name] == usual}
    elif unused := reading.keys() - {"scale", "covariates"}:
        raise DataError(f"{listing(sorted(unused))} can only say how to read the file of --like.")
    else:
        options["covariates"] = reading.get("covariates")
    crowd = cj.simulate(chosen, **options)
    if out is None:
        output.print_table(crowd.data.to_frame(), index=False)
    else:
        tables = [crowd.data.to_frame(), pd.DataFrame(crowd.truth), crowd.workers]
        output.write_folder(out, dict(zip(names, tables, strict=True)))
        output.say(f"Wrote a simulated crowd to {', '.join(names)} in {out}.")


@app.command()
@forwards("seed")
def demo(**options: Any) -> None:
    """Simulate a crowd with adverse, biased and careless workers, and see through it."""
    from crowdjax.cli.demonstration import show

    show(**options)
