"""What `crowdjax fit` says, prints and writes. It imports JAX, so only that command loads it."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from crowdjax.cli import output
from crowdjax.core.annotations import Annotations
from crowdjax.core.protocols.kind import LabelKind, UnsupportedError
from crowdjax.errors import DataError, count
from crowdjax.io.notes import muted
from crowdjax.kinds.structured import writing
from crowdjax.kinds.structured.base import as_json
from crowdjax.models.catalogue import ModelLike, shared_kind
from crowdjax.results import scoring, storage
from crowdjax.results.fitted import Fit
from crowdjax.wording import INTERVALS

_USUAL = "workers.csv", "fit.crowdjax", "report.html"
_STRUCTURED = {"consensus.jsonl": writing.as_lines, "consensus.coco.json": writing.as_coco}
FILES = ("tasks.csv", "items.csv", *_USUAL, *_STRUCTURED)


def check_truth(
    data: Annotations, model: ModelLike, truth: Path, gold: Path | None, prior: Path | None
) -> None:
    """Refuse truths that cannot be scored before the fit, which they would otherwise cost."""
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


def _peek(data: Annotations, file: Path, kind: LabelKind) -> pd.DataFrame | None:
    """A file's known answers, without notices. None for a pipe, which can be read only once."""
    if str(file) == "-" or (file.exists() and not file.is_file()):
        return None
    with muted():
        return scoring.read_known(data, file, kind).table


def announce(fit: Fit) -> None:
    """Say what was fitted, with its notes."""
    data, narrow = fit.data, fit.interval_kind == "conditional" and not fit.notes
    output.say(
        f"Fitted {fit.model} by {fit.method} to {count(data.n_labels, 'label')} of "
        f"{count(data.n_tasks, data.noun)} from {count(data.n_workers, 'worker')}."
        + (f" {INTERVALS['conditional']}" if narrow else "")
    )
    for note in fit.notes:
        output.say(note)


def deliver(
    fit: Fit,
    source: Path,
    truth: Path | None,
    out: Path | None,
    neutralise: bool,
    more: dict[str, pd.DataFrame] | None = None,
) -> None:
    """Say what was fitted, print the tasks or write the `FILES` and `more`, and say the scores."""
    announce(fit)
    if out is None:
        output.print_table(_main_table(fit), neutralise=neutralise)
        scores = None if truth is None else fit.score(truth)
    else:
        scores = _write(fit, source, truth, out, neutralise, more or {})
    with suppress(UnsupportedError):
        output.say(fit.expected_error.sentence)
    if scores is not None:
        figures = ", ".join(f"{name} {value:.6g}" for name, value in scores.items())
        output.say(f"Against {truth}: {figures}")


def _write(
    fit: Fit,
    source: Path,
    truth: Path | None,
    out: Path,
    neutralise: bool,
    more: dict[str, pd.DataFrame],
) -> pd.Series | None:
    """Write the files, and give any scores. All that can fail is done before one is replaced."""
    from crowdjax.report.page import read_truths_of, render

    known = read_truths_of(fit, truth)
    with muted():
        scores = None if known is None else fit.score(known.table)
    page = render(fit, known, None if str(source) == "-" else f"Consensus of {source.name}")
    workers = fit.workers.copy()
    with suppress(UnsupportedError):
        workers.insert(workers.shape[1], "flag", fit.contents.flags.array, allow_duplicates=True)
    main = _main_table(fit)
    names = "items.csv" if main.index.name == "item" else "tasks.csv", *_USUAL
    files: list[Any] = [main, workers, partial(storage.write, fit.contents), page]
    every = dict(zip(names, files, strict=True))
    for name, as_text in _STRUCTURED.items():
        with suppress(UnsupportedError):
            every[name] = as_text(fit.contents.result)
    output.write_folder(out, every | more, neutralise)
    output.say(f"Wrote {', '.join([*every, *more])} in {out}.")
    return scores


def _main_table(fit: Fit) -> pd.DataFrame:
    if fit.data.answers is not None:  # as JSON, since a list of words joined by | would be tags
        plain = writing.plain_tasks(fit.contents.result)
        return plain.assign(
            consensus=[a if isinstance(a, str) else as_json(a) for a in plain["consensus"]]
        )
    return fit.items if "ranks" in fit.contents.result.kind.shows else fit.tasks
