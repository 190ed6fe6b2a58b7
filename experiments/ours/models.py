"""Every built-in model on every real set that it can take, with its default settings."""

import numpy as np
import pandas as pd
from matplotlib import colors
from scipy.stats import gmean

import crowdjax as cj
from experiments.lab import Lab, rows
from experiments.ours import peers
from experiments.scoring import accuracy
from experiments.sets import CLASSES, NUMBERS, Crowd

OF_NUMBERS = ["mean", "median", "raykar", "m-ah", "m-sh", "m-abs", "m-cbs"]
OF_NUMBERS += ["hierarchical", "hierarchical-difficulty", "hierarchical-spammer", "crossed"]
OF_NUMBERS += ["cautious-numbers", "honesty"]
OF_LEVELS = ["ordinal", "caseload-ordinal"]
OF_CLASSES = ["majority", "weighted-majority", "one-coin", "dawid-skene", "glad", "ebcc", "pooled"]
OF_CLASSES += ["caseload", "caseload-full", "caseload-lean", "cautious-classes", "mace"]
OF_TWO_CLASSES = ["two-coin", "welinder", "m-binary"]
OF_ATTRIBUTES = ["multivariate", "multivariate-spammer", "multivariate-published"]
OF_OTHER_KINDS = ["hierarchical-bt", "bradley-terry", "thurstone", "crowd-bt", "plackett-luce"]
OF_OTHER_KINDS += ["hierarchical-tags", "majority-tags"]
"""These are in `kinds.py`."""
OF_STRUCTURES = ["span-sequence", "box-matching", "word-alignment", "staple", "distance"]
"""These are in `structured.py`."""
UNTRIED = ["hierarchical-drift", "one-coin-drift", "regressor", "classifier"]
"""They need times or features, which no real set has."""


def numbers(lab: Lab) -> None:
    """Every model of numbers and levels on every real set."""
    models = [*lab.pick(OF_NUMBERS, ["mean", "m-cbs"]), "auto"]
    crowds = lab.present(lab.sets.numbers, lab.pick(NUMBERS, NUMBERS[:1])).values()
    errors = pd.DataFrame({crowd.name: _scores(lab, crowd, models)["mae"] for crowd in crowds})
    lab.page.note(f"No real set has the times or features that these need: {', '.join(UNTRIED)}.")
    if not errors.empty:
        ratios = errors / errors.loc["mean"]
        table = errors.assign(**{"times the mean's": gmean(ratios, axis=1)})
        caption = "Mean absolute error, and the geometric mean of its ratio to the plain mean's."
        lab.page.table("errors", table, f"{caption} crowd-kit has no model of numbers.")
        _grid(lab, ratios, "Error, as a multiple of the plain mean's; blue is better.", 1, 0.3)
    if lab.quick:
        return
    for crowd in lab.present(lab.sets.numbers, ["population"]).values():
        close = {m: within_a_tenth(lab.fit(crowd.data, m), crowd.truth) for m in models}
        caption = "population: the share of tasks within 10% of the census."
        lab.page.table("population", pd.Series(close).to_frame("within 10%"), caption, 3)
    crowds = lab.present(lab.sets.levels, ["web", "llm-judge"]).values()
    levels = {c.name: _scores(lab, c, OF_NUMBERS + OF_LEVELS)["level_mae"] for c in crowds}
    caption = "Ordinal sets: the mean absolute error of the level."
    lab.page.table("levels", pd.DataFrame(levels), caption, 3)


def classes(lab: Lab) -> None:
    """Every model of classes on every real set, beside crowd-kit and published figures."""
    names = lab.pick([*CLASSES, "snow-temp", "fact-eval", "llm-judge"], ["snow-rte"])
    others, table = peers.estimators(lab), {}
    for name, crowd in lab.present(lab.sets.classes, names).items():
        models = OF_CLASSES + OF_TWO_CLASSES * (len(crowd.data.classes) == 2)
        ours = {m: _accuracy(lab, crowd, m) for m in lab.pick(models, ["majority", "two-coin"])}
        table[name] = ours | {peer: score(crowd) for peer, score in others.items()}
    if not table:
        return
    found = pd.concat([pd.DataFrame(table), peers.published(lab).reindex(columns=list(table))])
    found = found.loc[sorted(found.index, key=lambda name: name not in OF_CLASSES + OF_TWO_CLASSES)]
    shown = found.copy()
    if set(CLASSES) <= set(found):
        shown.insert(len(CLASSES), "mean of nine", found[CLASSES].mean(axis=1, skipna=False))
        shown["mean of all"] = found.mean(axis=1, skipna=False)
    caption = "Accuracy. Exact duplicate rows are dropped, and ties are split evenly."
    lab.page.table("accuracy", shown, caption, 3)
    gain = 100 * (found - found.loc["majority"])
    _grid(lab, gain, "Points of accuracy over the vote; blue is better.", 0, -10)


def attributes(lab: Lab) -> None:
    """Every model of several attributes on both real sets."""
    models = lab.pick(["mean", "m-cbs", "auto", *OF_ATTRIBUTES], ["mean", "multivariate"])
    names = lab.pick(["snow-affect", "height-weight"], ["height-weight"])
    for name, crowd in lab.present(lab.sets.numbers, names).items():
        fits = {model: lab.fit(crowd.data, model) for model in models}
        table = rows({m: fit.score(crowd.truth).filter(like="mae") for m, fit in fits.items()})
        caption = f"{name}: the mean Euclidean distance, and each attribute's mean absolute error."
        lab.page.table(name, table, caption)
        with lab.page.figure(name, "Cumulative match curves.", [name]) as (ax,):
            cj.plot.cumulative_match(fits, crowd.truth, ax=ax)


def without_truth(lab: Lab) -> None:
    """Every model on the real sets that have no truth."""
    models = lab.pick(OF_NUMBERS + OF_LEVELS, ["mean", "m-cbs"])
    panels = lab.present(lab.sets.levels, ["sureal-nflx", "sureal-nflx-outliers"])
    if len(panels) == 2:
        clean, spoilt = panels.values()
        added, table = spoilt.data.workers.difference(clean.data.workers), {}
        for model in models:
            before, after = (lab.fit(crowd.data, model) for crowd in (clean, spoilt))
            last = after.workers.competence.nsmallest(len(added)).index
            table[model] = {
                "consensus moves by": after.score(before.tasks.consensus)["mae"],
                "bad raters ranked last": last.isin(added).sum(),
            }
        caption = f"sureal-nflx, on a scale of 1 to 5, when {len(added)} bad raters are added."
        lab.page.table("outliers", rows(table), caption, 3)
    table = {}
    for name, crowd in lab.present(lab.sets.classes, ["anaesthesia", "caries"]).items():
        models = OF_CLASSES + OF_TWO_CLASSES * (len(crowd.data.classes) == 2)
        vote = cj.fit(crowd.data, "majority").tasks.query("not tied").consensus
        chosen = lab.pick(models, ["majority"])
        table[name] = {m: _accuracy(lab, Crowd(name, crowd.data, vote), m) for m in chosen}
    caption = "The share of tasks on which a model agrees with an untied vote."
    lab.page.table("agreement", pd.DataFrame(table), caption, 3)


def within_a_tenth(fit: cj.Fit, truth: pd.Series) -> float:
    return float(((fit.tasks.consensus[truth.index] - truth).abs() <= 0.1 * truth).mean())


def _scores(lab: Lab, crowd: Crowd, models: list[str]) -> pd.DataFrame:
    return rows({model: lab.fit(crowd.data, model).score(crowd.truth) for model in models})


def _accuracy(lab: Lab, crowd: Crowd, model: str) -> float:
    if model != "m-binary":
        return accuracy(lab.fit(crowd.data, model), crowd.truth)
    levels = cj.read(crowd.data.to_frame(), kind="ordinal")
    return lab.fit(levels, model).score(crowd.truth)["level_accuracy"]


def _grid(lab: Lab, table: pd.DataFrame, caption: str, level: float, worse: float) -> None:
    """A colour for each model and set: white at `level`, and full red `worse` from it."""
    with lab.page.figure("grid", caption, [""]) as (ax,):
        ax.figure.set_size_inches(4 + 0.55 * table.shape[1], 2 + 0.3 * len(table))
        shades = {"cmap": "RdBu_r" if worse > 0 else "RdBu", "aspect": "auto", "alpha": 0.6}
        ax.imshow(table, norm=colors.CenteredNorm(level, abs(worse)), **shades)
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            text = "" if np.isnan(value) else format(value, ".2f" if level else "+.1f")
            ax.text(column, row, text, ha="center", va="center", fontsize="small")
        ax.set_xticks(range(table.shape[1]), table.columns, rotation=40, ha="right")
        ax.set_yticks(range(len(table)), table.index)
