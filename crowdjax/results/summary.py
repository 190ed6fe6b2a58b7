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


def text(contents: Contents, tasks: pd.DataFrame, stop_reason: str) -> str:
    table = _first_tasks(tasks).to_string(index=False).splitlines()
    lines = [*table, *map(printable, contents.notes), _footer(tasks)]
    return "\n  ".join([f"<Fit: {_headline(contents, stop_reason)}>", *lines])


def html(contents: Contents, tasks: pd.DataFrame, stop_reason: str) -> str:
    # A notebook typesets whatever stands between dollar signs, except under these classes.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>Fit:</strong> {escape(_headline(contents, stop_reason))}</p>"
        f"{_first_tasks(tasks).to_html(index=False, border=0)}"
        f"{''.join(f'<p>{escape(printable(note))}</p>' for note in contents.notes)}"
        f"<p>{escape(_footer(tasks))}</p></div>"
    ).replace("$", "<span>$</span>")


def _headline(contents: Contents, stop_reason: str) -> str:
    problem = contents.problem
    return (
        f"{printable(contents.name)} by {contents.method}; {count(problem.n_labels, 'label')}, "
        f"{count(problem.n_tasks, 'task')}, {count(problem.n_workers, 'worker')}; "
        f"{'converged' if stop_reason == CONVERGED else f'NOT converged ({stop_reason})'}"
    )


def _footer(tasks: pd.DataFrame) -> str:
    hidden = len(tasks) - _ROWS
    return f"... and {count(hidden, 'more row')}. {_MORE}" if hidden > 0 else _MORE


def _first_tasks(tasks: pd.DataFrame) -> pd.DataFrame:
    head = tasks.head(_ROWS)
    measured = {"sd", "lower", "upper", "confidence"} | ({"consensus"} if "sd" in head else set())
    head = head[[name for name in _COLUMNS if name in head]].reset_index()
    return pd.DataFrame(
        {
            name: [number(v, 4) if name in measured else brief(v, _LONGEST) for v in column]
            for name, column in head.items()
        }
    )
