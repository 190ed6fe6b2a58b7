"""Many classes, or many workers: the default's cost, and how near the memory guard comes."""

import warnings
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.core.program import analyse
from crowdjax.engines import dispatch
from crowdjax.fitting.preparing import prepare
from crowdjax.kinds.inputs import model_data
from experiments.benchmarks import measuring


class Shape(NamedTuple):
    labels: int
    workers: int
    classes: int  # 0 for numbers


class Cost(NamedTuple):
    seconds: float
    peak: float
    estimate: float
    accuracy: float


LARGE = [Shape(30_000, 100, 200), Shape(500_000, 100_000, 5)]


def speed(_: int) -> None:
    """From a DataFrame to the classes, each in a new process, with compilation."""
    for shape in LARGE:
        ours, plain = (measuring.in_fresh_process(_cost, shape, m) for m in ("auto", "one-coin"))
        print(
            f"  {shape}: auto {ours.seconds:.1f} s and {ours.peak / 1e9:.2f} GB, one-coin "
            f"{plain.seconds:.1f} s: {ours.seconds / plain.seconds:.1f} times as long. "
            f"Accuracy {ours.accuracy:.3f} against {plain.accuracy:.3f}."
        )


def guard(n_labels: int) -> None:
    """The estimate by which a fit is refused, against the peak of its process."""
    models = "auto", "caseload", "one-coin", "dawid-skene", "pooled"
    jobs = [(shape, m) for shape in [*LARGE, Shape(n_labels, 5000, 20)] for m in models]
    jobs += [(Shape(n_labels // 2, 5000, 8), m) for m in ("ebcc", "majority")]
    jobs += [(Shape(5 * n_labels, 5000, 0), m) for m in ("auto", "hierarchical", "m-cbs")]
    for shape, model in jobs:
        cost = measuring.in_fresh_process(_cost, shape, model, 5)
        print(
            f"  {shape}, {model}: {cost.estimate / 1e9:.2f} GB for a peak of "
            f"{cost.peak / 1e9:.2f}, or {cost.estimate / cost.peak:.2f} times."
        )


def _crowd(shape: Shape) -> tuple[pd.DataFrame, pd.Series]:
    """Simulated: five labels a task, from workers who are 60 to 95% right."""
    random, (n, n_workers, k) = np.random.default_rng(0), shape
    task, worker = np.arange(n) // 5, random.permutation(n) % n_workers
    truth, right = (
        random.integers(0, k or 100, n // 5),
        random.uniform(0.6, 0.95, n_workers)[worker],
    )
    if k:
        label = (truth[task] + random.integers(1, k, n) * (random.random(n) > right)) % k
    else:
        label = truth[task] + random.normal(0, 5 / right)
    return pd.DataFrame({"task": task, "worker": worker, "label": label}), pd.Series(truth)


def _cost(shape: Shape, model: str, sweeps: int | None = None) -> Cost:
    labels, truth = _crowd(shape)
    kind = "categorical" if shape.classes else "continuous"

    def job() -> cj.Fit:
        found = cj.fit(cj.read(labels, kind=kind), model, max_iterations=sweeps)
        assert len(found.tasks) == len(truth)
        return found

    with warnings.catch_warnings(action="ignore" if sweeps else "default"):
        found, taken = measuring.seconds(job)
    peak, program = measuring.peak_bytes(), found.contents.program
    data = model_data(prepare(found.data, program, None))
    with jax.enable_x64(True):
        estimate = dispatch.bytes_needed(analyse(program, data), data, found.method, Options())
    return Cost(taken, peak, estimate, float(found.tasks.consensus.eq(truth).mean()))
