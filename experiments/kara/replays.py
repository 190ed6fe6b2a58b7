"""What Kara's active experiments share: replays, and their tables and curves."""

from functools import cache
from typing import Any

import pandas as pd

import crowdjax as cj
from crowdjax.active import Policy
from experiments.kara.data import Rated, model_for, title
from experiments.lab import Lab, rows
from experiments.sets import Crowd

Replays = dict[Crowd, dict[str, cj.Replay]]
"""By set, and then by what is compared."""


def replay(lab: Lab, crowd: Crowd, policy: Policy, **options: Any) -> cj.Replay:
    large = isinstance(crowd, Rated)
    runs = lab.pick(5 if large else 20, 2)
    lab.page.note(
        f"Means of {runs} runs on age, tilt and pan, which refit after every 6 to 11 labels."
        if large
        else f"Means of {runs} runs on the emotions, which refit after every label."
    )
    return _replay(crowd, policy, runs=runs, seed=lab.seed, **options)


@cache
def _replay(crowd: Crowd, policy: Policy, **options: Any) -> cj.Replay:
    return cj.replay(crowd.data, policy, truth=crowd.truth, model=model_for(crowd), **options)


def unending(name: str, **settings: Any) -> Policy:
    return cj.active.policy(name, tau=None, **settings)


def errors_at(replays: Replays, labels_a_task: int) -> pd.DataFrame:
    table = {
        title(crowd): {
            name: found.error_at(labels_a_task * crowd.data.n_tasks).mean()
            for name, found in by_name.items()
        }
        for crowd, by_name in replays.items()
    }
    return rows(table, "set")


def draw(lab: Lab, replays: Replays, caption: str, fewest: float = 0) -> None:
    """Error curves from `fewest` labels a task, before which the errors dwarf the differences."""
    with lab.page.figure("curves", caption, [title(crowd) for crowd in replays]) as panels:
        for (crowd, by_name), ax in zip(replays.items(), panels, strict=True):
            start = fewest * crowd.data.n_tasks
            curves = {name: r.curve[r.curve.labels >= start] for name, r in by_name.items()}
            cj.plot.error_curves(curves, band=len(curves) < 3, ax=ax)
            ax.set_ylabel("mean absolute error")
