"""Large simulated crowds, made with NumPy alone. There are 5,000 workers, or one for every 2,000
labels if that is more."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import crowdjax as cj

N_CLASSES = 5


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


def numbers(n_labels: int, skewed: bool = False) -> cj.ModelData:
    """Standardised labels from M-CBS, with every tenth worker adverse."""
    random = np.random.default_rng(0)
    data = _pairs(n_labels, skewed, random)
    n, worker = data.n_workers, data.worker
    slope = np.where(np.arange(n) % 10 == 9, -1, 1) * random.gamma(41, 1 / 40, n)
    label = random.standard_normal(data.n_labels)
    label *= (random.gamma(3, 1, n) ** -0.5)[worker]
    label += random.normal(0, 0.05, n)[worker]
    label += random.uniform(-2.5, 2.5, data.n_tasks)[data.task]
    label *= slope[worker]
    return replace(data, label=label.clip(-3, 3, out=label))


def classes(n_labels: int) -> cj.ModelData:
    random = np.random.default_rng(0)
    data = _pairs(n_labels, False, random)
    wrong = random.random(data.n_labels) > random.beta(4, 4, data.n_workers)[data.worker]
    slip = wrong * random.integers(1, N_CLASSES, data.n_labels, np.int32)
    truth = random.integers(0, N_CLASSES, data.n_tasks, np.int32)
    return replace(data, label=(truth[data.task] + slip) % N_CLASSES, n_classes=N_CLASSES)


def describe(data: cj.ModelData) -> str:
    return f"{data.n_labels:,} labels, {data.n_tasks:,} tasks, {data.n_workers:,} workers"


def as_frame(data: cj.ModelData) -> pd.DataFrame:
    """Numbers are put on a scale of 0 to 100."""
    label = data.label if data.n_classes else (data.label + 3) / 6 * 100
    return pd.DataFrame({"task": data.task, "worker": data.worker, "label": label})


def write_parquet(n_labels: int, folder: Path) -> None:
    as_frame(numbers(n_labels)).to_parquet(folder / "labels.parquet", index=False)
