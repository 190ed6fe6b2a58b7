"""How a `Fit` shows itself, in a terminal and in a notebook."""

from html import escape

import pandas as pd

from crowdjax.core.posterior import CONVERGED
from crowdjax.errors import count
from crowdjax.results.storage import Contents
from crowdjax.wording import brief, number, printable

_ROWS, _LONGEST = 5, 24
_COLUMNS = ("consensus", "level", "sd", "lower", "upper", "confidence", "n_labels")
_MORE = "See .tasks and .workers, or cj.write_report(fit, 'report.html')."


def text(contents: Contents, stop_reason: str) -> str:
    """For a terminal."""
    table = _first_tasks(contents).to_string(index=False).splitlines()
    lines = [*table, *map(printable, contents.notes), _footer(contents)]
    return "\n  ".join([f"<Fit: {_headline(contents, stop_reason)}>", *lines])


def html(contents: Contents, stop_reason: str) -> str:
    """For a notebook, which typesets what stands between dollar signs except in these classes."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>Fit:</strong> {escape(_headline(contents, stop_reason))}</p>"
        f"{_first_tasks(contents).to_html(index=False, border=0)}"
        f"{''.join(f'<p>{escape(printable(note))}</p>' for note in contents.notes)}"
        f"<p>{escape(_footer(contents))}</p></div>"
    ).replace("$", "<span>$</span>")


def _headline(contents: Contents, stop_reason: str) -> str:
    problem = contents.problem
    return (
        f"{printable(contents.name)} by {contents.method}; {count(problem.n_labels, 'label')}, "
        f"{count(problem.n_tasks, 'task')}, {count(problem.n_workers, 'worker')}; "
        f"{'converged' if stop_reason == CONVERGED else f'NOT converged ({stop_reason})'}"
    )


def _footer(contents: Contents) -> str:
    hidden = len(contents.result.tasks) - _ROWS
    return f"... and {count(hidden, 'more row')}. {_MORE}" if hidden > 0 else _MORE


def _first_tasks(contents: Contents) -> pd.DataFrame:
    head = contents.result.tasks.head(_ROWS).filter(_COLUMNS)
    spelled = ["level", *["consensus"] * ("classes" in contents.result.kind.shows)]
    measured = head.select_dtypes(float).columns.difference(spelled)
    shown = head.reset_index().map(brief, longest=_LONGEST)
    return shown.assign(**{name: [number(v, 4) for v in head[name]] for name in measured})
