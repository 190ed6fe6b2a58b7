"""`write_report`."""

import os
from contextlib import suppress

import jinja2
import pandas as pd

from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.errors import DataError
from crowdjax.installation import VERSION
from crowdjax.io.keyed import Keyed
from crowdjax.io.notes import muted
from crowdjax.plot.canvas import checked
from crowdjax.report import (
    about_answers,
    about_fit,
    about_groups,
    about_labels,
    about_tasks,
    about_workers,
)
from crowdjax.results.files import replace_files
from crowdjax.results.fitted import Fit
from crowdjax.results.scoring import Truths, read_known
from crowdjax.wording import brief, printable

_SECTIONS = (
    about_labels.reading,
    about_tasks.consensus,
    about_groups.expected_error,
    about_tasks.in_need,
    about_answers.answers,
    about_workers.workers,
    about_labels.agreement,
    about_fit.convergence,
)


def write_report(
    fit: Fit,
    path: str | os.PathLike[str],
    truth: Keyed | None = None,
    *,
    title: str | None = None,
    estimates: pd.DataFrame | None = None,
) -> None:
    """Write one HTML page about a fit, atomically. It has no script, and fetches nothing.

    Args:
        fit: what `crowdjax.fit` returned.
        path: the file to write.
        truth: known truths, as `Fit.score` takes them, to add a section on the error.
        title: the page's heading, such as the name of the data.
        estimates: what `Fit.estimate` returned, to add a section with its forest plot.
    """
    checked(fit)
    if estimates is not None and "notes" not in getattr(estimates, "attrs", ()):
        raise DataError("estimates must be the table that fit.estimate returns.")
    with suppress(OSError):
        if isinstance(truth, str | os.PathLike) and os.path.samefile(truth, path):
            raise DataError(f"{path} holds the truths and would be overwritten. Name another file.")
    replace_files({path: render(fit, read_truths_of(fit, truth), title, estimates)})


def read_truths_of(fit: Fit, truth: Keyed | None) -> Truths | None:
    """Truths as `render` takes them. They are read once, as they may come through a pipe."""
    return None if truth is None else read_known(fit.data, truth, fit.contents.result.kind)


def render(
    fit: Fit, known: Truths | None, title: str | None, estimates: pd.DataFrame | None = None
) -> str:
    """The page. A section that the kind of label cannot give is left out."""
    sections = []
    for section in _SECTIONS:
        with suppress(UnsupportedError):
            sections.append(section(fit))
    if estimates is not None:
        sections.insert(1, about_groups.estimates(estimates))
    if known is not None:
        with muted():  # each figure reads the truths again
            sections.append(about_fit.error(fit, known))
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = jinja2.PackageLoader("crowdjax", "report").load(environment, "page.html")
    title = brief(title, 100) if title else "Consensus of crowd labels"
    return page.render(title=title, fit=fit, sections=sections, version=VERSION)
