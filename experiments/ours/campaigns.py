"""Campaigns with a target, the default policy against chance, and flags, on the real sets."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.results.flags import is_fault
from experiments.lab import Lab, rows
from experiments.sets import ALL_CLASSES, MORE_NUMBERS, NUMBERS, Crowd

_TARGET, _GOLD, _MOST_TASKS, _GUESSES = 0.9, 20, 800, 50


def answered(crowd: Crowd, most: int = _MOST_TASKS) -> tuple[pd.DataFrame, pd.Series]:
    """One label for each pair, and the truths, of some of the tasks that have one."""
    labels = crowd.data.to_frame().drop_duplicates(["task", "worker"])
    truth = crowd.truth[crowd.truth.index.isin(labels.task)].dropna()
    truth = truth.sample(most, random_state=0) if len(truth) > most else truth
    return labels[labels.task.isin(truth.index)], truth


def campaign(labels: pd.DataFrame, truth: pd.Series, seed: int) -> dict[str, Any]:
    """Run to its end, with the recorded labels as the answers."""
    gold, classes = truth.sample(_GOLD, random_state=seed), sorted({*labels.label, *truth})
    options = {"classes": classes, "gold": gold, "target": _TARGET, "seed": seed}
    live, rounds = cj.Campaign(available=labels[["task", "worker"]], **options), 0
    while len(asked := live.ask(len(labels))):
        rounds += bool(live.tell(asked.merge(labels)))
    status = live.status
    found = {"reason": status.stop_reason, "rounds": rounds, "share": status.spent / len(labels)}
    with warnings.catch_warnings(action="ignore", category=cj.ConsensusWarning):
        real = live.fit.score(truth)["accuracy"]
    return found | {"expected": status.expected_accuracy, "real": real}


def targets(lab: Lab) -> None:
    """Campaigns for an accuracy of 0.9 with 20 gold tasks, on sets with five labels a task."""
    found = {}
    for name, crowd in lab.present(lab.sets.classes, lab.pick(ALL_CLASSES, ["snow-rte"])).items():
        labels, truth = answered(crowd)
        if round(len(labels) / len(truth)) >= 5 and len(truth) >= 3 * _GOLD:
            # The first 30 draws of gold were in view when the campaign's constants were set.
            first = 30 + lab.seed
            seeds = range(first, first + lab.pick(20 if name == "snow-rte" else 3, 1))
            found |= {(name, seed): campaign(labels, truth, seed) for seed in seeds}
            jax.clear_caches()  # or XLA runs out of memory maps
    caption = "Why each ended, its share of the recorded labels, and its accuracy without the gold."
    lab.page.table("targets", rows(found, "set", "seed"), caption, 3)


def _each(lab: Lab, measure: Callable[[Crowd], dict[str, Any]]) -> pd.DataFrame:
    crowds = lab.present(lab.sets.classes, lab.pick(ALL_CLASSES, ["snow-rte"]))
    crowds |= lab.present(lab.sets.numbers, lab.pick([*NUMBERS, *MORE_NUMBERS], NUMBERS[:1]))
    found = {}
    for name, crowd in crowds.items():
        found[name] = {"kind": crowd.data.kind} | measure(crowd)
        jax.clear_caches()
    return rows(found, "set")


def against_chance(lab: Lab) -> None:
    """The default policy against buying at random, on every real set."""

    def measure(crowd: Crowd) -> dict[str, Any]:
        labels, truth = answered(crowd, 400)
        data = cj.read(labels, kind=crowd.data.kind, scale=crowd.data.scale)
        budget = int(np.clip(0.25 * len(labels), 2 * len(truth), 5 * len(truth)))
        options = {"truth": truth, "budget": budget, "runs": lab.pick(5, 2), "seed": lab.seed}
        options["batch"] = max(budget // 100, 1)
        each = {name: cj.replay(data, name, **options).stops.error for name in ("auto", "random")}
        found = {"labels a task": budget / len(truth)} | {k: v.mean() for k, v in each.items()}
        return found | {"standard error": float(np.hypot(*(v.sem() for v in each.values())))}

    lab.page.table("errors", _each(lab, measure), "The error at the same budget.", 3)


def flagged(crowd: Crowd, seed: int = 0) -> dict[str, Any]:
    """Flags on those who are truly better than the median, and on simulated guessers among them."""
    random, labels, truth = np.random.default_rng(seed), crowd.data.to_frame(), crowd.truth.dropna()
    known, of_classes = labels[labels.task.isin(truth.index)], crowd.data.classes is not None
    right = truth[known.task].to_numpy()
    gaps = known.label != right if of_classes else (known.label - right).abs()
    errors = gaps.groupby(known.worker).agg(["mean", "size"])
    errors = errors["mean"][errors["size"] >= 5]
    n = int(np.clip(crowd.data.n_workers // 10, 1, 10)) * (crowd.data.n_tasks >= _GUESSES)
    guessers = [f"guesser {i}" for i in range(n)]
    answers = crowd.data.classes if of_classes else labels.label
    guesses = [
        pd.DataFrame({"task": random.choice(crowd.data.tasks, _GUESSES, replace=False)}).assign(
            worker=name, label=random.choice(answers, _GUESSES)
        )
        for name in guessers
    ]
    data = cj.read(pd.concat([labels, *guesses]), kind=crowd.data.kind)
    flags = cj.flag_workers(cj.fit(data, "majority" if of_classes else "median"))
    good = flags[errors.index[errors < errors.median()]]
    found = {"good": len(good), "good flagged": is_fault(good).sum()}
    return found | {"guessers": n, "guessers flagged": is_fault(flags[guessers]).sum()}


def flags(lab: Lab) -> None:
    """Flags on real workers judged by the truth, with simulated guessers of 50 labels added."""
    table = _each(lab, lambda crowd: flagged(crowd, lab.seed))
    lab.page.table("flags", table, "Workers, and how many are flagged.")
    lab.page.table("totals", table.groupby("kind").sum(), "The same, over the sets.")
