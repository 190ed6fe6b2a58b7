"""How a `Fit` shows itself, in a terminal and in a notebook."""

from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from crowdjax.errors import count
from crowdjax.results.wording import brief, number, printable

if TYPE_CHECKING:
    from crowdjax.results.fitted import Fit

_ROWS, _LONGEST = 5, 24
_COLUMNS = ("consensus", "level", "sd", "lower", "upper", "confidence", "n_labels")
_MORE = "See .tasks and .workers, or cj.write_report(fit, 'report.html')."


def notes(fit: "Fit") -> tuple[str, ...]:
    """What the fit has to say for itself."""
    return tuple(getattr(fit, "notes", ()))


def text(fit: "Fit") -> str:
    table = _first_tasks(fit).to_string(index=False).splitlines()
    lines = [*table, *map(printable, notes(fit)), _footer(fit)]
    return "\n  ".join([f"<Fit: {_headline(fit)}>", *lines])


def html(fit: "Fit") -> str:
    # A notebook typesets whatever stands between dollar signs, except under these classes.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>Fit:</strong> {escape(_headline(fit))}</p>"
        f"{_first_tasks(fit).to_html(index=False, border=0)}"
        f"{''.join(f'<p>{escape(printable(note))}</p>' for note in notes(fit))}"
        f"<p>{escape(_footer(fit))}</p></div>"
    ).replace("$", "<span>$</span>")


def _headline(fit: "Fit") -> str:
    data = fit.data
    return (
        f"{printable(fit.model)} by {fit.method}; {count(data.n_labels, 'label')}, "
        f"{count(data.n_tasks, 'task')}, {count(data.n_workers, 'worker')}; "
        f"{'converged' if fit.converged else f'NOT converged ({fit.stop_reason})'}"
    )


def _footer(fit: "Fit") -> str:
    hidden = len(fit._tasks) - _ROWS
    return f"... and {count(hidden, 'more row')}. {_MORE}" if hidden > 0 else _MORE


def _first_tasks(fit: "Fit") -> pd.DataFrame:
    head = fit._tasks.head(_ROWS)
    measured = {"sd", "lower", "upper", "confidence"} | ({"consensus"} if "sd" in head else set())
    head = head[[name for name in _COLUMNS if name in head]].reset_index()
    return pd.DataFrame(
        {
            name: [number(v, 4) if name in measured else brief(v, _LONGEST) for v in column]
            for name, column in head.items()
        }
    )
