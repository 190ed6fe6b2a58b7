"""Whose parameters to reset after a new label.

Campaigns and replays always reset the new label's worker alone. To try the other choices, this
drives the package's internal m-cbs sweep by itself.
"""

from collections.abc import Callable

import jax
import numpy as np
import pandas as pd

from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.engines.runtime.loop import iterate, to_host
from crowdjax.engines.runtime.shards import Shards
from crowdjax.fitting.preparing import prepare
from crowdjax.kinds.inputs import model_data
from crowdjax.models import MCBS
from crowdjax.models.kara import updates as kara
from experiments.kara.data import age, title
from experiments.lab import Lab, rows
from experiments.sets import Crowd

_TOLERANCE = 1e-3
_OPTIONS = Options(progress=False)

# From the labels so far, of which the last is new: the workers to reset.
RESETS: dict[str, Callable[[ModelData], np.ndarray]] = {
    "every worker": lambda data: data.worker,
    "the task's workers": lambda data: data.worker[data.task == data.task[-1]],
    "the label's worker": lambda data: data.worker[-1:],
}


def warm_starts(lab: Lab) -> None:
    """Warm starts: the sweeps that a refit takes, by whose parameters are reset."""
    crowds = [age(lab), *lab.emotions()[:1]]
    with jax.enable_x64(True):
        found = {
            crowd: {name: _refits(lab, crowd, reset) for name, reset in RESETS.items()}
            for crowd in crowds
        }
    table = {
        (title(crowd), name): refits.mean()
        for crowd, by_name in found.items()
        for name, refits in by_name.items()
    }
    lab.page.table(
        "sweeps",
        rows(table, "set", "reset"),
        f"Sweeps until no parameter moves by {_TOLERANCE}, and the mean absolute error then, as "
        "random labels are added one by one to 3 a task. Published, as a figure: resetting only "
        "the label's worker takes far fewer, with the same error.",
    )
    with lab.page.figure("sweeps", "Sweeps a refit.", [title(c) for c in crowds]) as panels:
        for by_name, ax in zip(found.values(), panels, strict=True):
            sweeps = pd.DataFrame({name: refits.sweeps for name, refits in by_name.items()})
            sweeps.plot(ax=ax, xlabel="labels", ylabel="sweeps", linewidth=1, ylim=(0, None))


def _refits(lab: Lab, crowd: Crowd, reset: Callable[[ModelData], np.ndarray]) -> pd.DataFrame:
    problem = prepare(crowd.data, model := MCBS(), None)
    whole, truth = model_data(problem), crowd.truth.reindex(crowd.data.tasks).to_numpy()
    order = np.random.default_rng(lab.seed).permutation(whole.n_labels)
    is_later = pd.Series(order).groupby(whole.task[order]).cumcount() >= 3
    order, first = order[np.argsort(is_later, kind="stable")], int((~is_later).sum())
    found, worker = {}, None
    for n in range(first, first + lab.pick(200, 5) + 1):
        columns = (column[order[:n]] for column in (whole.task, whole.worker, whole.label))
        data = ModelData(*columns, n_tasks=whole.n_tasks, n_workers=whole.n_workers)
        shards = Shards(data, _OPTIONS)
        state = kara.start(data, shards)
        if worker is not None:
            fresh = np.isin(np.arange(shards.n_workers), reset(data))
            state = state._replace(worker=worker._make(np.where(fresh, state.worker, worker)))
        inputs, limits = kara.prepare(data, shards), {"cap": 2000, "tolerance": _TOLERANCE}
        state, run = iterate(kara.Sweep(model), inputs, state, _OPTIONS, **limits)
        worker, consensus = (
            to_host(state.worker),
            problem.units.restore(shards.collect(state.truth)),
        )
        found[n] = {"sweeps": len(run.trace), "error": np.nanmean(np.abs(consensus - truth))}
    return rows(found).iloc[1:]  # the first has nothing to start from
