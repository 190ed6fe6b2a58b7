"""What `crowdjax fit` says, prints and writes."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crowdjax.cli import output
from crowdjax.errors import DataError, count
from crowdjax.io.notes import muted
from crowdjax.wording import INTERVALS

if TYPE_CHECKING:
    import pandas as pd

    from crowdjax import Annotations, Fit
    from crowdjax.core.protocols.kind import LabelKind

FILES = ("tasks.csv", "workers.csv", "fit.crowdjax", "report.html")


def check_truth(
    data: "Annotations", model: Any, truth: Path, gold: Path | None, prior: Path | None
) -> None:
    """Refuse truths that cannot be scored before the fit, which they would otherwise cost."""
    from crowdjax.models.catalogue import shared_kind

    # An earlier fit may bring more levels, so with one the truths are held to less.
    own = data.label_kind
    kind = (prior is None and own.under(shared_kind([model]) or data.kind)) or own
    if (known := _peek(data, truth, kind)) is None or gold is None:
        return
    try:
        given = _peek(data, gold, kind)
    except DataError:
        return  # the fit will say what is wrong with its gold, before any work
    if given is not None and known.mask(given.reindex(known.index).notna()).isna().all(axis=None):
        raise DataError(
            f"There is nothing to score: every task in {truth} is also gold. Keep some of the "
            "known answers out of --gold, or leave out --truth."
        )


def _peek(data: "Annotations", file: Path, kind: "LabelKind") -> "pd.DataFrame | None":
    """A file's known answers, without notices. None for a pipe, which can be read only once."""
    from crowdjax.results.scoring import read_known

    if str(file) == "-" or (file.exists() and not file.is_file()):
        return None
    with muted():
        return read_known(data, file, kind).table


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
    from crowdjax.core.protocols.kind import UnsupportedError
    from crowdjax.report.page import read_truths_of, render

    known = read_truths_of(fit, truth)
    with muted():
        scores = None if known is None else fit.score(known.table)
    title = None if str(source) == "-" else f"Consensus of {source.name}"
    page = render(fit, known, title)
    workers = fit.workers.copy()
    with suppress(UnsupportedError):
        workers.insert(workers.shape[1], "flag", fit.contents.flags.array, allow_duplicates=True)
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
