"""How `auto` does: its error, its intervals and its confidence. The tests hold it to these too."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.stats import gmean

import crowdjax as cj
from experiments.lab import Lab, rows, with_mean
from experiments.sets import CLASSES, NUMBERS, Crowd, Sets

_GOLD = 20


def report(lab: Lab) -> None:
    """The default: intervals, gold, confidence and groups."""
    crowds = lab.present(lab.sets.numbers, lab.pick(NUMBERS, NUMBERS[:1])).values()
    draws = lab.pick(5, 1)
    if crowds:
        found = numbers(crowds).join(gold(crowds, draws, lab.seed).add_suffix(", with gold"))
        table, ratios = with_mean(found), found.filter(like="ratio")
        table.loc[table.index[-1], list(ratios)] = gmean(ratios)
        caption = (
            "Error as a multiple of the plain mean's, and the coverage of 90% intervals. With "
            f"{_GOLD} gold tasks, drawn {draws} times: the error on the others as a multiple of "
            "that without, and the coverage. The mean of ratios is geometric."
        )
        lab.page.table("numbers", table, caption, 3)
    caption = "Coverage on simulated crowds of 300 tasks and 40 workers, by labels a task."
    lab.page.table("coverage", simulated(lab.pick(10, 1), lab.seed), caption, 3)
    crowds = lab.present(lab.sets.classes, lab.pick(CLASSES, ["snow-rte"]))
    caption = "Classes. Overconfidence is the mean confidence less the accuracy."
    lab.page.table("classes", with_mean(classes(crowds.values())), caption, 3)
    if lab.quick:
        return
    if "snow-rte" in crowds:
        cuts = sparse(crowds["snow-rte"], lab.seed).mean().to_frame("snow-rte").T
        lab.page.table("sparse", cuts, "Cut ten ways to 3 labels a task.", 3)
    found = lab.present(lambda name: levels(lab.sets, name), ["web", "llm-judge"])
    if found:
        lab.page.table("levels", pd.concat(found.values()), "Ordinal sets, by their level.", 3)


def numbers(crowds: Iterable[Crowd]) -> pd.DataFrame:
    table = {}
    for crowd in crowds:
        ours, plain = (cj.fit(crowd.data, model).score(crowd.truth) for model in ("auto", "mean"))
        table[crowd.name] = {"ratio": ours["mae"] / plain["mae"], "coverage": ours["coverage"]}
    return rows(table, "problem")


def gold(crowds: Iterable[Crowd], draws: int = 5, seed: int = 0) -> pd.DataFrame:
    table = {}
    for crowd in crowds:
        without = cj.fit(crowd.data)
        for draw in range(draws):
            known = crowd.truth.sample(_GOLD, random_state=seed + draw)
            rest = crowd.truth.drop(known.index)
            score = cj.fit(crowd.data, gold=known).score(rest)
            ratio = score["mae"] / without.score(rest)["mae"]
            table[crowd.name, draw] = {"ratio": ratio, "coverage": score["coverage"]}
    return rows(table).groupby(level=0, sort=False).mean()


def simulated(crowds: int = 10, seed: int = 0) -> pd.DataFrame:
    def coverage(labels: int, seed: int) -> float:
        size = {"n_tasks": 300, "n_workers": 40, "labels_per_task": labels}
        crowd = cj.simulate("hierarchical", **size, seed=seed)
        return cj.fit(crowd.data).score(crowd.truth)["coverage"]

    means = {n: np.mean([coverage(n, seed + i) for i in range(crowds)]) for n in (3, 5, 10)}
    return pd.Series(means).to_frame("coverage")


def classes(crowds: Iterable[Crowd]) -> pd.DataFrame:
    return rows({crowd.name: _confidence(crowd.data, crowd.truth) for crowd in crowds}, "set")


def sparse(crowd: Crowd, seed: int = 0) -> pd.DataFrame:
    labels = crowd.data.to_frame()
    shuffled = (labels.sample(frac=1, random_state=seed + cut) for cut in range(10))
    return pd.DataFrame([_confidence(s.groupby("task").head(3), crowd.truth) for s in shuffled])


def levels(sets: Sets, name: str) -> pd.DataFrame:
    """Without the workers' groups, and with them if the set has any."""
    crowds = {name: sets.levels(name)}
    if (groups := sets.folder / name / "groups.csv").exists():
        crowds[f"{name}, groups"] = sets.levels(name, groups=groups)
    scores = rows({title: cj.fit(c.data).score(c.truth) for title, c in crowds.items()})
    return scores.filter(like="level_").rename(columns=lambda name: name.removeprefix("level_"))


def _confidence(data: cj.Annotations | pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    score = cj.fit(data).score(truth)
    return {
        "accuracy": score["accuracy"],
        "overconfidence": score["confidence"] - score["accuracy"],
        "log loss": score["log_loss"],
    }
