"""How `auto` does: `python -m experiments.default [numbers] [gold] [classes] [levels] ...`.

Real data is read from `$CROWDJAX_DATA`, as in `experiments.accuracy`.
"""

import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments.accuracy import CLASS_SETS

EMOTIONS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]


def tables(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    truth = pd.read_csv(folder / name / "truth.csv", index_col="task")
    return pd.read_csv(folder / name / "labels.csv"), truth


def number_problems(folder: Path, scales: bool) -> Iterator[tuple[str, cj.Annotations, pd.Series]]:
    known = {f"snow-{name}": (0, 100) for name in EMOTIONS} | {"snow-valence": (-100, 100)}
    for name in [*known, "movie-reviews"]:
        labels, truth = tables(folder, name)
        scale = known.get(name) if scales else None
        yield name, cj.read(labels, kind="continuous", scale=scale), truth["truth"]
    labels, truth = tables(folder, "height-weight")
    for column in truth:
        yield column, cj.read(labels, label=column, kind="continuous"), truth[column]


def covered(fit: cj.Fit, truth: pd.Series) -> float:
    tasks = fit.tasks.loc[truth.index]
    return float(truth.between(tasks["lower"], tasks["upper"]).mean())


def numbers(folder: Path, model: Any = "auto", scales: bool = True) -> pd.DataFrame:
    """The error as a multiple of the plain mean's, and how often the interval holds the truth."""
    rows = {}
    for name, data, truth in number_problems(folder, scales):
        fit = cj.fit(data, model)
        error, plain = fit.score(truth)["mae"], cj.fit(data, "mean").score(truth)["mae"]
        rows[name] = {"mae": error, "ratio": error / plain, "coverage": covered(fit, truth)}
    return pd.DataFrame(rows).T


def gold(folder: Path, draws: int = 5) -> pd.DataFrame:
    """With 20 gold tasks: the error on the others as a multiple of that without, and coverage."""
    rows = []
    for name, data, truth in number_problems(folder, scales=True):
        without = cj.fit(data)
        for seed in range(draws):
            known = truth.sample(20, random_state=seed)
            fit, rest = cj.fit(data, gold=known), truth.drop(known.index)
            ratio = fit.score(rest)["mae"] / without.score(rest)["mae"]
            rows.append({"set": name, "ratio": ratio, "coverage": covered(fit, rest)})
    return pd.DataFrame(rows).groupby("set", sort=False).mean()


def population(folder: Path) -> pd.DataFrame:
    labels, truth = tables(folder, "population")
    data, census = cj.read(labels, kind="continuous"), truth["truth"]
    found = {m: cj.fit(data, m).tasks["consensus"][census.index] for m in ("median", "auto")}
    close = {m: (abs(value - census) <= 0.1 * census).mean() for m, value in found.items()}
    return pd.Series(close).to_frame("within 10%")


def _class_scores(fit: cj.Fit, truth: pd.Series) -> dict[str, float]:
    tasks, probabilities = fit.tasks.loc[truth.index], fit.probabilities.loc[truth.index]
    right = probabilities.to_numpy()[truth.to_numpy()[:, None] == probabilities.columns.to_numpy()]
    accuracy = (tasks["consensus"] == truth).mean()
    return {
        "accuracy": accuracy,
        "overconfidence": tasks["confidence"].mean() - accuracy,
        "log loss": -np.log(right).mean(),
    }


def classes(folder: Path, model: Any = "auto") -> pd.DataFrame:
    rows = {}
    for name in CLASS_SETS:
        labels, truth = tables(folder, name)
        rows[name] = _class_scores(cj.fit(labels.drop_duplicates(), model), truth["truth"])
    return pd.DataFrame(rows).T


def sparse(folder: Path, model: Any = "auto") -> pd.DataFrame:
    """snow-rte, cut ten ways to 3 labels a task."""
    labels, truth = tables(folder, "snow-rte")
    cuts = (labels.sample(frac=1, random_state=seed).groupby("task").head(3) for seed in range(10))
    return pd.DataFrame([_class_scores(cj.fit(cut, model), truth["truth"]) for cut in cuts])


def levels(folder: Path, model: Any = "auto") -> pd.DataFrame:
    judges = {"scale": (0, 3), "outside": "clip"}
    problems = {
        "web": ("web", {}),
        "llm-judge": ("llm-judge", judges),
        "llm-judge, groups": ("llm-judge", judges | {"groups": folder / "llm-judge/groups.csv"}),
    }
    rows = {}
    for title, (name, options) in problems.items():
        labels, truth = tables(folder, name)
        level = cj.fit(cj.read(labels, kind="ordinal", **options), model).tasks["level"]
        gap = (level[truth.index] - truth["truth"]).abs()
        rows[title] = {"accuracy": (gap == 0).mean(), "mae": gap.mean()}
    return pd.DataFrame(rows).T


def simulated(_: Path | None = None, crowds: int = 10) -> pd.DataFrame:
    """Coverage on simulated crowds of 300 tasks and 40 workers, by labels a task."""
    rows = []
    for labels in (3, 5, 10):
        for seed in range(crowds):
            size = {"n_tasks": 300, "n_workers": 40, "labels_per_task": labels}
            crowd = cj.simulate("hierarchical", **size, seed=seed)
            rows.append({"labels": labels, "coverage": covered(cj.fit(crowd.data), crowd.truth)})
    return pd.DataFrame(rows).groupby("labels").mean()


def summarised(table: pd.DataFrame) -> pd.DataFrame:
    """With a last row of means, which is geometric for ratios."""
    mean = table.mean()
    if "ratio" in table:
        mean["ratio"] = np.exp(np.log(table["ratio"]).mean())
    return pd.concat([table, mean.to_frame("mean").T])


if __name__ == "__main__":
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    parts = (numbers, gold, population, classes, sparse, levels, simulated)
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            found = part(Path(os.environ.get("CROWDJAX_DATA", "../shared/data")))
            print(part.__name__, summarised(found).round(4).to_string(), "", sep="\n", flush=True)
