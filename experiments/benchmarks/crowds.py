"""Large simulated crowds, made with NumPy alone. There are 5,000 workers, or one for every 2,000
labels if that is more."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import crowdjax as cj

N_CLASSES = 5
DESIGNS = "even", "habits", "lures", "weak", "sorted"


def _pairs(n_labels: int, skewed: bool, random: np.random.Generator) -> cj.ModelData:
    """10 labels a task; or if skewed, from 1 to 1,000, and most from a few workers."""
    n_workers = max(5000, n_labels // 2000)
    if skewed:
        sizes = random.zipf(1.7, n_labels).clip(max=1000)
        sizes = sizes[: np.searchsorted(sizes.cumsum(), n_labels)]
        share = np.arange(1, n_workers + 1) ** -1.2
        worker = random.choice(n_workers, sizes.sum(), p=share / share.sum()).astype(np.int32)
    else:
        sizes = np.full(n_labels // 10, 10)
        worker = random.integers(0, n_workers, sizes.sum(), np.int32)
    worker[:n_workers] = np.arange(n_workers)  # nobody is idle
    task = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return cj.ModelData(task, worker, n_tasks=len(sizes), n_workers=n_workers)


def numbers(n_labels: int, skewed: bool = False, alike: bool = False) -> cj.ModelData:
    """Standardised labels from M-CBS, with every tenth worker adverse.

    Precisions are Gamma(3, 1), or if `alike`, even from 1 to 5.
    """
    random = np.random.default_rng(0)
    data = _pairs(n_labels, skewed, random)
    n, worker = data.n_workers, data.worker
    slope = np.where(np.arange(n) % 10 == 9, -1, 1) * random.gamma(41, 1 / 40, n)
    label = random.standard_normal(data.n_labels)
    label *= ((random.uniform(1, 5, n) if alike else random.gamma(3, 1, n)) ** -0.5)[worker]
    label += random.normal(0, 0.05, n)[worker]
    label += random.uniform(-2.5, 2.5, data.n_tasks)[data.task]
    label *= slope[worker]
    return replace(data, label=label.clip(-3, 3, out=label))


def classes(n_labels: int) -> cj.ModelData:
    return classes_with_truth(n_labels)[0]


def classes_with_truth(n_labels: int, design: str = "even") -> tuple[cj.ModelData, np.ndarray]:
    """Workers are right half the time on average, and their slips are even over the classes.

    In the other `DESIGNS`, each worker slips mostly in one way; or a third of the tasks have a lure
    that half the slips go to; or workers are little better than chance; or the tasks are sorted by
    class and each worker sees one stretch of them.
    """
    random = np.random.default_rng(0)
    data = _pairs(n_labels, False, random)
    accuracy = random.beta(4, 4, data.n_workers)
    accuracy = 0.2 + accuracy / 4 if design == "weak" else accuracy
    chance = random.random(data.n_labels)
    slip = random.integers(1, N_CLASSES, data.n_labels, np.int32)
    truth = random.integers(0, N_CLASSES, data.n_tasks, np.int32)
    if design == "habits":
        habit = random.integers(1, N_CLASSES, data.n_workers, np.int32)[data.worker]
        slip = np.where(random.random(data.n_labels) < 0.7, habit, slip)
    if design == "lures":
        lure = random.integers(1, 3 * N_CLASSES - 2, data.n_tasks, np.int32)[data.task]
        slip = np.where((lure < N_CLASSES) & (random.random(data.n_labels) < 0.5), lure, slip)
    if design == "sorted":
        truth.sort()
        near = data.task.astype(np.int64) * data.n_workers // data.n_tasks + data.worker % 50
        data = replace(data, worker=(near % data.n_workers).astype(np.int32))
    label = (truth[data.task] + (chance > accuracy[data.worker]) * slip) % N_CLASSES
    return replace(data, label=label, n_classes=N_CLASSES), truth


def describe(data: cj.ModelData) -> str:
    return f"{data.n_labels:,} labels, {data.n_tasks:,} tasks, {data.n_workers:,} workers"


def as_frame(data: cj.ModelData) -> pd.DataFrame:
    """Numbers are put on a scale of 0 to 100."""
    label = data.label if data.n_classes else (data.label + 3) / 6 * 100
    return pd.DataFrame({"task": data.task, "worker": data.worker, "label": label})


def write_parquet(n_labels: int, folder: Path, alike: bool = False) -> None:
    as_frame(numbers(n_labels, alike=alike)).to_parquet(folder / "labels.parquet", index=False)
