"""What `crowdjax fit` says, prints and writes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crowdjax.cli import output
from crowdjax.errors import DataError, count
from crowdjax.results.wording import INTERVALS

if TYPE_CHECKING:
    import pandas as pd

    from crowdjax import Annotations, Fit

FILES = ("tasks.csv", "workers.csv", "fit.crowdjax", "report.html")


def check_truth(data: "Annotations", truth: Path) -> None:
    """Refuse a faulty file of truths before the fit, which it would otherwise cost."""
    from crowdjax.data.kinds import own_numbers
    from crowdjax.results import views

    if str(truth) == "-" or (truth.exists() and not truth.is_file()):
        return  # a pipe can be read only once
    with views.muted():
        try:
            views.read_known(data, truth)
        except DataError:
            if not data.guessed or data.classes is None or own_numbers(data.classes) is None:
                raise
            views.read_known(replace(data, kind="ordinal"), truth)  # a model may take numbers


def announce(fit: "Fit") -> None:
    data = fit.data
    narrow = fit.interval_kind == "conditional" and not fit.notes
    output.say(
        f"Fitted {fit.model} by {fit.method} to {count(data.n_labels, 'label')} of "
        f"{count(data.n_tasks, 'task')} from {count(data.n_workers, 'worker')}."
        + (f" {INTERVALS['conditional']}" if narrow else "")
    )
    for note in fit.notes:
        output.say(note)


def print_fit(fit: "Fit", truth: Path | None, neutralise: bool) -> None:
    output.print_table(fit.tasks, neutralise=neutralise)
    if truth is not None:
        _say_scores(truth, fit.score(truth))


def write_fit(fit: "Fit", source: Path, truth: Path | None, folder: Path, neutralise: bool) -> None:
    """Whatever can fail is done before the first file is replaced."""
    from crowdjax.report.page import render
    from crowdjax.results import views
    from crowdjax.results.flags import flag_workers

    known = None if truth is None else views.read_known(fit.data, truth)
    with views.muted():
        scores = None if known is None else fit.score(known)
    flags = flag_workers(fit)
    title = None if str(source) == "-" else f"Consensus of {source.name}"
    page = render(fit, flags, known, title)
    workers = fit.workers.copy()
    workers.insert(workers.shape[1], "flag", flags.array, allow_duplicates=True)
    tasks_file, workers_file, fit_file, report_file = FILES
    output.write_tables(
        folder,
        {tasks_file: fit.tasks, workers_file: workers},
        neutralise=neutralise,
        others={fit_file: fit.save, report_file: partial(output.write_text, page)},
    )
    output.say(f"Wrote {', '.join(FILES)} in {folder}.")
    if truth is not None and scores is not None:
        _say_scores(truth, scores)


def _say_scores(truth: Path, scores: "pd.Series") -> None:
    figures = ", ".join(f"{name} {value:.6g}" for name, value in scores.items())
    output.say(f"Against {truth}: {figures}")
