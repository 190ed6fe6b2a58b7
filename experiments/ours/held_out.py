"""The default on all the real sets, and with each source left out of the choice of its settings."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.stats import gmean

import crowdjax as cj
from crowdjax.fitting.choosing import choose
from experiments.lab import Lab, rows, with_mean
from experiments.scoring import accuracy
from experiments.sets import ALL_CLASSES, MORE_NUMBERS, NUMBERS, PROBABILITIES, Crowd, source_of

GRIDS = {
    "caseload": {"face_value": [0.3, 0.65, 1.0], "skill_sd": [0.45, 0.9]},
    "crossed": {"freedom": [7.0, 14.0, 28.0], "likeness": [4.0, 12.0]},
}
"""The settings that move the figures most. Each grid holds the default's own."""

Score = Callable[[Crowd, Any], dict[str, float]]


def report(lab: Lab) -> None:
    """The default on every real set, with its settings chosen without that set's source."""
    crowds = lab.present(lab.sets.classes, lab.pick(ALL_CLASSES, ["snow-rte", "bluebirds"]))
    if crowds:
        table = _held_out(lab, crowds, of_classes, "caseload")
        caption = "Classes. The gap is that between mean confidence and accuracy, of either sign."
        lab.page.table("classes", with_mean(table), caption, 3)
    if lab.quick:
        return
    crowds = lab.present(lab.sets.as_stated, [*NUMBERS, *MORE_NUMBERS, *PROBABILITIES])
    if not crowds:
        return
    table = _held_out(lab, crowds, of_numbers, "crossed").filter(like="ratio")
    groups = {"ten": NUMBERS, "fourteen": MORE_NUMBERS, "probabilities": PROBABILITIES}
    for title, names in groups.items():
        found = table[table.index.isin(names)]
        if len(found):
            found = pd.concat([found, found.apply(gmean).to_frame("geometric mean").T])
            caption = f"{'Squared' if names is PROBABILITIES else 'Absolute'} error"
            lab.page.table(title, found, f"{caption}, as a multiple of the plain mean's.", 3)


def of_classes(crowd: Crowd, model: Any = "auto") -> dict[str, float]:
    fit = cj.fit(crowd.data, model)
    ours, vote = (accuracy(each, crowd.truth) for each in (fit, cj.fit(crowd.data, "majority")))
    score = fit.score(crowd.truth)
    gap = abs(score["confidence"] - score["accuracy"])
    return {"loss": -ours, "vote": vote, "accuracy": ours, "gain": ours - vote, "gap": gap}


def of_numbers(crowd: Crowd, model: Any = "auto") -> dict[str, float]:
    power = 2 if crowd.name in PROBABILITIES else 1
    ours, plain = (
        (cj.fit(crowd.data, each).tasks.consensus - crowd.truth).abs() for each in (model, "mean")
    )
    ratio = (ours**power).mean() / (plain**power).mean()
    # Squared errors are on another footing, so the forecasts take no part in the choice.
    return {"loss": np.log(ratio) * (power == 1), "ratio": ratio}


def _held_out(lab: Lab, crowds: dict[str, Crowd], score: Score, family: str) -> pd.DataFrame:
    """By set: the default's figures, and those of the setting that is best on the other sources."""
    grid = {name: lab.pick(values, values[1:2]) for name, values in GRIDS[family].items()}
    models = {name: choose(crowd.data).model for name, crowd in crowds.items()}
    plain = rows({name: score(crowd, models[name]) for name, crowd in crowds.items()})
    tried = {}
    for values in product(*grid.values()):
        setting = dict(zip(grid, values, strict=True))
        tuned = {n: replace(m, **setting) for n, m in models.items() if m.name == family}
        moved = {n: score(crowds[n], model) for n, model in tuned.items() if model != models[n]}
        tried[str(setting)] = rows({n: moved.get(n, plain.loc[n]) for n in crowds})
        jax.clear_caches()  # each setting compiles anew, and XLA runs out of memory maps
    loss = pd.DataFrame({setting: table.loss for setting, table in tried.items()})
    lab.page.table(f"grid-{family}", with_mean(loss), "The loss of each setting.", 3)
    source = loss.index.map(source_of)
    best = {name: loss[source != source_of(name)].sum().idxmin() for name in crowds}
    left_out = rows({name: tried[setting].loc[name] for name, setting in best.items()})
    left_out = left_out.drop(columns=["loss", "vote"], errors="ignore").add_suffix(", left out")
    return plain.drop(columns="loss").join(left_out).rename_axis("set")
