"""How a `Fit` shows itself."""

from typing import TYPE_CHECKING

from crowdjax.errors import count

if TYPE_CHECKING:
    from crowdjax.results.fitted import Fit


def text(fit: "Fit") -> str:
    data = fit.data
    return (
        f"<Fit: {fit.model} by {fit.method}; {count(data.n_labels, 'label')}, "
        f"{count(data.n_tasks, 'task')}, {count(data.n_workers, 'worker')}; "
        f"{'converged' if fit.converged else f'NOT converged ({fit.stop_reason})'}>"
    )


def html(fit: "Fit") -> str | None:
    return None
