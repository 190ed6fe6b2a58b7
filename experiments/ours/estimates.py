"""Estimates by group, the expected error and plans, against the truth and against ppi_py.

A fit's estimate depends on its gold only through that gold and the fit without it. So each set is
fitted once, and each draw of gold goes to `Fit.estimate`.
"""

from collections.abc import Callable
from importlib import import_module, util
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats

import crowdjax as cj
from crowdjax.io.notes import muted
from experiments.lab import Lab, rows, with_mean
from experiments.sets import ALL_CLASSES, LEVELS, Crowd

SUMMEVAL = [name for name in LEVELS if "summeval" in name]
SHARES = ["llm-judge", "fact-eval", "snow-rte"]
_SYSTEMS, _GOLD_EACH, _GOLD, _FEWEST_TRUTHS = 16, 10, 50, 300
_MOST_LABELS = 12_000  # of a set, for the expected error, which takes 16 fits of each


def report(lab: Lab) -> None:
    """Intervals for means and class shares, from a little gold."""
    if not (has_ppi := util.find_spec("ppi_py") is not None):
        lab.page.note('Left out: ppi_py is not installed. It is in the extra "ppi".')
    crowds = lab.present(lab.sets.as_stated, lab.pick(SUMMEVAL, SUMMEVAL[:1]))
    found = {
        (name, method): figures
        for name, crowd in crowds.items()
        for method, figures in systems(crowd, lab.randoms(200, 10), has_ppi).iterrows()
    }
    caption = f"90% intervals for {_SYSTEMS} systems, from {_GOLD_EACH} gold tasks each."
    lab.page.table("systems", rows(found, "set", "method"), caption, 3)
    crowds = lab.present(lab.sets.classes, lab.pick(SHARES, SHARES[-1:]))
    found = {
        (name, method): figures
        for name, crowd in crowds.items()
        for method, figures in shares(with_truths(crowd), lab.randoms(200, 10), has_ppi).iterrows()
    }
    caption = f"90% intervals for class shares, from {_GOLD} gold tasks."
    lab.page.table("shares", rows(found, "set", "method"), caption, 3)


def with_truths(crowd: Crowd) -> Crowd:
    """Only the tasks that have a truth, as those are no random sample of the others."""
    labels = crowd.data.to_frame()
    labels = labels[labels.task.isin(crowd.truth.dropna().index)]
    data = cj.read(labels, classes=list(crowd.data.classes.union(crowd.truth.dropna().unique())))
    return Crowd(crowd.name, data, crowd.truth[data.tasks])


def systems(crowd: Crowd, randoms: list[np.random.Generator], has_ppi: bool) -> pd.DataFrame:
    """By method: the coverage of each system's mean truth, and the intervals' width."""
    tasks, fit = crowd.data.tasks, cj.fit(crowd.data, "crossed")  # as `auto` does with such gold
    system = pd.Series(np.arange(len(tasks)) % _SYSTEMS, tasks)
    judges = crowd.data.to_frame().groupby("task").label.mean()

    def each(interval: Callable[[pd.Series, pd.Series], Any]) -> Callable[[pd.Series], Any]:
        return lambda gold: [
            interval(own, judges[system.index[system == k]]) for k, own in gold.groupby(system)
        ]

    methods = {
        "on average": lambda gold: _ends(fit.estimate(system, gold=gold)),
        "each": lambda gold: _ends(fit.estimate(system, gold=gold, holds="each")),
        "gold alone": each(lambda gold, _: _t_interval(gold)),
    } | ({"ppi_py": each(_ppi)} if has_ppi else {})
    draws = [system.groupby(system).sample(_GOLD_EACH, random_state=r).index for r in randoms]
    target = crowd.truth.groupby(system).mean()
    return _measured(methods, [crowd.truth[drawn] for drawn in draws], target)


def shares(crowd: Crowd, randoms: list[np.random.Generator], has_ppi: bool) -> pd.DataFrame:
    """The same for each class's share. ppi_py is given its share of each task's votes."""
    fit, classes = cj.fit(crowd.data), crowd.data.classes
    votes = cj.fit(crowd.data, "majority").probabilities
    methods = {
        "ours": lambda gold: _ends(fit.estimate(gold=gold)),
        "gold alone": lambda gold: [_t_interval(1.0 * (gold == k)) for k in classes],
    }
    if has_ppi:
        methods["ppi_py"] = lambda gold: [_ppi(1.0 * (gold == k), votes[k]) for k in classes]
    draws = [crowd.truth.sample(_GOLD, random_state=random) for random in randoms]
    target = crowd.truth.value_counts(normalize=True).reindex(classes, fill_value=0)
    return _measured(methods, draws, target)


def _measured(methods: dict[str, Any], draws: list[pd.Series], target: pd.Series) -> pd.DataFrame:
    found = {}
    for name, method in methods.items():
        with muted():
            lower, upper = np.array([method(gold) for gold in draws], float).transpose(2, 0, 1)
        covered = (lower <= target.to_numpy()) & (target.to_numpy() <= upper)
        found[name] = {"coverage": covered.mean(), "least": covered.mean(axis=0).min()}
        found[name]["width"] = (upper - lower).mean()
    return rows(found).assign(relative=lambda table: table.width / table.width["gold alone"])


def _ends(table: pd.DataFrame) -> np.ndarray:
    return table[["lower", "upper"]].to_numpy()


def _t_interval(gold: pd.Series) -> np.ndarray:
    return gold.mean() + stats.t.ppf([0.05, 0.95], len(gold) - 1) * gold.sem()


def _ppi(gold: pd.Series, predicted: pd.Series) -> np.ndarray:
    """PPI++, at its defaults."""
    given = gold.to_numpy(), predicted[gold.index].to_numpy(), predicted.drop(gold.index).to_numpy()
    return np.ravel(import_module("ppi_py").ppi_mean_ci(*given, alpha=0.1))


def expected_error(lab: Lab) -> None:
    """The expected error against the real one, on the sets of classes with 300 truths or more."""
    found = {}
    for name, crowd in lab.present(lab.sets.classes, lab.pick(ALL_CLASSES, ["snow-rte"])).items():
        if len((crowd := with_truths(crowd)).truth) < _FEWEST_TRUTHS:
            continue
        if (share := _MOST_LABELS / crowd.data.n_labels) < 1:
            some = crowd.truth.sample(frac=share, random_state=lab.seed)
            crowd = with_truths(Crowd(name, crowd.data, some))
        golds = [crowd.truth.sample(_GOLD, random_state=random) for random in lab.randoms(5)]
        blind, *fits = (lab.fit(crowd.data, gold=gold) for gold in (None, *golds))
        real = np.array([1 - fit.score(crowd.truth)["accuracy"] for fit in (blind, *fits)])
        gaps = np.abs(real - [fit.expected_error for fit in (blind, *fits)])
        ends = np.array([(fit.expected_error.lower, fit.expected_error.upper) for fit in fits]).T
        found[name] = {"error": real[1:].mean(), "gap": gaps[1:].mean(), "gap, no gold": gaps[0]}
        found[name]["coverage"] = np.mean((ends[0] <= real[1:]) & (real[1:] <= ends[1]))
        jax.clear_caches()  # or XLA runs out of memory maps
    caption = f"How far the expected error is from the real one, with {_GOLD} gold tasks."
    lab.page.table("expected-error", with_mean(rows(found, "set")), caption, 3)


def plans(lab: Lab) -> None:
    """A plan's forecast from a fifth of snow-rte, against what that many labels give."""
    crowd, depths = lab.sets.classes("snow-rte"), [3, 5, 10]
    labels, randoms = crowd.data.to_frame(), lab.randoms(10, 1)

    def accuracy(k: int, random: np.random.Generator) -> float:
        kept = labels.sample(frac=1, random_state=random).groupby("task").head(k)
        return lab.fit(cj.read(kept, kind="categorical")).score(crowd.truth)["accuracy"]

    real = pd.Series({k: np.mean([accuracy(k, random) for random in randoms]) for k in depths})
    found = {("what the labels give", "accuracy"): real}
    pilots = [crowd.truth.sample(frac=0.2, random_state=random) for random in randoms]
    for n_gold in lab.pick([160, _GOLD, 0], [160]):
        each = []
        for truth in pilots:
            data = cj.read(labels[labels.task.isin(truth.index)], kind="categorical")
            pilot = lab.fit(data, gold=truth.head(n_gold) if n_gold else None)
            each.append(cj.plan(pilot, n_tasks=crowd.data.n_tasks).options.accuracy[depths])
        found[f"{n_gold} gold tasks", "forecast"] = pd.DataFrame(each).mean()
        found[f"{n_gold} gold tasks", "gap"] = (pd.DataFrame(each) - real).abs().mean()
    caption = "Accuracy by labels a task. The gap is a single pilot's mean distance from it."
    lab.page.table("forecast", rows(found, "pilot", "figure"), caption, 3)
