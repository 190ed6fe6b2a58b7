"""Simulated jobs, laid out as people really lay them out, and drawn at random.

None comes from a model in the package. Each is scored beside the mean or the vote, taken once for
each worker so that repeats do not spoil it.
"""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

import crowdjax as cj
from experiments.lab import Lab, rows
from experiments.scoring import accuracy

ASSIGNMENTS = ["random", "shifts", "batches", "teams", "audit"]
NUMBERS = ["normal", "bimodal", "precise", "sizes", "zero-inflated", "probabilities"]
CLASSES = ["even", "uneven", "rare", "rules", "poll"]


class Design(NamedTuple):
    name: str
    labels: pd.DataFrame
    truth: pd.Series


def report(lab: Lab) -> None:
    """The default beside the mean and the vote, on simulated designs."""
    for draw in (numbers, classes):
        drawn = {seed: draw(seed) for seed in range(lab.seed, lab.seed + lab.pick(60, 1))}
        kind = "categorical" if draw is classes else "continuous"
        found = {}
        for seed, design in drawn.items():
            found[seed, design.name] = errors(design, lab.fit(cj.read(design.labels, kind=kind)))
            jax.clear_caches()  # each has its own shapes, and XLA runs out of memory maps
        table = rows(found, "seed", "design")
        safe, ratio = table.eval("error <= most").sum(), table.eval("error / baseline").median()
        caption = (
            f"Of {len(table)} simulated designs of {draw.__name__}, {safe} are within the bound. "
            f"The median error is {ratio:.2f} times the baseline's."
        )
        lab.page.table(draw.__name__, table, caption, 3)


def _assign(
    how: str, rank: np.ndarray, each: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tasks and their workers. `rank` is each task's place in the file, sorted by its truth."""
    n = len(rank)
    task, slot = np.repeat(np.arange(n), each), np.tile(np.arange(each), n)
    pool = int(each * random.uniform(1.5, 8))
    anyone = random.random((n, pool)).argsort(axis=1)[:, :each].ravel()
    run = int(random.choice([20, 50, 100]))
    if how == "shifts":
        return task, (rank[task] + slot * run // each) // run * each + slot
    if how == "batches":
        return task, rank[task] // run * each + slot
    if how == "teams":
        return task, anyone + pool * (rank[task] >= n // 2)
    if how == "audit":  # one more worker sees the top tenth
        top = np.flatnonzero(rank >= 0.9 * n)
        return np.append(task, top), np.append(anyone, np.full(len(top), pool))
    return task, anyone


def _layout(truth: np.ndarray, how: str, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The file is sorted by truth, but for up to 30% of its tasks."""
    rank = (truth + 1e-9 * random.random(len(truth))).argsort().argsort()
    stray = np.flatnonzero(random.random(len(truth)) < random.choice([0, 0, 0.3]))
    rank[stray] = random.permutation(rank[stray])
    return _assign(how, rank, int(random.choice([3, 3, 4, 5, 8])), random)


def _repeats(worker: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The rows to keep: in one job of three, the first worker's stand three or five times."""
    return np.repeat(np.arange(len(worker)), np.where(worker, 1, random.choice([1, 1, 1, 1, 3, 5])))


def numbers(seed: int, n_tasks: int | None = None) -> Design:
    random = np.random.default_rng([seed, 0])
    shape, how = NUMBERS[seed % len(NUMBERS)], ASSIGNMENTS[seed % len(ASSIGNMENTS)]
    z = random.normal(size=n_tasks or random.choice([100, 300, 1000]))
    truth = {
        "normal": 50 + 15 * z,
        "bimodal": 20 + 40 * (random.random(len(z)) < 0.4) + 3 * z,
        "precise": random.uniform(0, 36_000, len(z)),
        "sizes": np.exp(4 + 1.3 * z),
        "zero-inflated": np.exp(3 + z).round() * (random.random(len(z)) < 0.3),
        "probabilities": expit(3 * z),
    }[shape]
    task, worker = _layout(truth, how, random)
    sd = random.lognormal(0, random.choice([0, 0.3, 0.6]), worker.max() + 1)[worker]
    bias = random.normal(0, random.choice([0, 0, 0.7]), worker.max() + 1)[worker]
    error = bias + sd * random.standard_t(random.choice([4, 100]), len(task))
    kept = _repeats(worker, random)
    task, worker, error = task[kept], worker[kept], error[kept] + random.normal(0, 0.1, len(kept))
    label = {
        "sizes": truth[task] * np.exp(0.25 * error),
        "zero-inflated": (truth[task] * (1 + 0.1 * error)).round().clip(0),
        "probabilities": expit(3 * z[task] + 0.7 * error),
    }.get(shape, truth[task] + 6 * error)
    return _design(f"{shape}, {how}", task, worker, label, truth)


def classes(seed: int, n_tasks: int | None = None) -> Design:
    random = np.random.default_rng([seed, 1])
    shape, how = CLASSES[seed % len(CLASSES)], ASSIGNMENTS[seed // 2 % len(ASSIGNMENTS)]
    k, n = int(random.choice([2, 2, 3, 6])), n_tasks or int(random.choice([300, 1000, 2000]))
    shares = {"uneven": 0.4 ** np.arange(k), "rare": np.array([50, *[1] * (k - 1)])}.get(shape)
    truth = random.choice(k, n, p=None if shares is None else shares / shares.sum())
    if shape == "poll":
        how, truth = "everyone", truth[:5]
        task, worker = (index.ravel() for index in np.indices((len(truth), n)))
    elif shape == "rules":  # each names one class, mostly when it is so, or says nothing
        how, named = "by class", np.arange(3 * k) % k
        task, worker = np.nonzero(
            random.random((n, 3 * k)) < 0.05 + 0.5 * (truth[:, None] == named)
        )
        return _design(f"{shape}, {how}", task, worker, named[worker], truth)
    else:
        task, worker = _layout(truth, how, random)
    usual = random.choice([0.7, 0.8, 0.9])
    right = usual + random.choice([0, 0.09]) * random.uniform(-1, 1, worker.max() + 1)
    slip = random.integers(1, k, len(task)) * (random.random(len(task)) > right[worker])
    kept = _repeats(worker, random)
    label = (truth[task] + slip) % k
    return _design(f"{shape}, {how}", task[kept], worker[kept], label[kept], truth)


def _design(
    name: str, task: np.ndarray, worker: np.ndarray, label: np.ndarray, truth: np.ndarray
) -> Design:
    labels = pd.DataFrame({"task": task, "worker": worker, "label": label})
    return Design(name, labels, pd.Series(truth)[np.unique(task)])


def errors(design: Design, fit: cj.Fit) -> dict[str, float]:
    """The fit's error, the baseline's, and the most that still counts as doing no harm."""
    by_worker = design.labels.groupby(["task", "worker"], as_index=False).label
    if fit.data.kind == "categorical":
        vote = cj.fit(cj.read(by_worker.first(), kind="categorical"), "majority")
        ours, plain = (1 - accuracy(each, design.truth) for each in (fit, vote))
        return {"error": ours, "baseline": plain, "most": 1.1 * plain + 0.01}
    answers = fit.tasks.consensus, by_worker.mean().groupby("task").label.mean()
    ours, plain = (float((each - design.truth).abs().mean()) for each in answers)
    return {"error": ours, "baseline": plain, "most": 1.1 * plain}
