"""Simulated crowds that no model of the package generated."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Of Kara's Head Pose set: how many workers gave so many labels, and how many tasks got so many.
POSE_WORKLOADS = {5: 1, 10: 61, 17: 1, 20: 45, 24: 1, 30: 26, 39: 1, 40: 15, 45: 2, 50: 13, 55: 1}
POSE_WORKLOADS |= {60: 7, 70: 5, 75: 1, 80: 4, 84: 1, 90: 2, 100: 2}
POSE_TASK_LOADS = {7: 10, 8: 10, 9: 475, 15: 6, 16: 34, 17: 20}
# The Age set's three commonest workloads, and a tail that makes up its totals.
_AGE_WORKLOADS = {10: 208, 15: 292, 20: 82, 40: 15, 60: 22}


class Simulated(NamedTuple):
    """Labels and truths from 1 to 7, and which workers are adverse in which attribute."""

    labels: pd.DataFrame
    truth: pd.DataFrame
    adverse: pd.DataFrame


def head_pose(seed: int) -> Simulated:
    """555 poses and 189 workers, who rate tilt and pan from 1 to 7.

    Thirty workers reverse pan, and one reverses both. Noise has an sd of 0.4 to 1 level.
    """
    random = np.random.default_rng(seed)
    task, worker = _assign(POSE_WORKLOADS, POSE_TASK_LOADS, random)
    adverse = np.zeros((worker.max() + 1, 2), dtype=bool)
    chosen = random.choice(len(adverse), 31, replace=False)
    adverse[chosen, 1] = adverse[chosen[0], 0] = True
    truth = random.uniform(-3, 3, (task.max() + 1, 2))
    noise = random.uniform(0.4, 1.0, adverse.shape)[worker] * random.normal(size=(len(task), 2))
    opinion = np.where(adverse[worker], -1, 1) * truth[task] + noise
    return _rated(["tilt", "pan"], task, worker, opinion, truth, adverse)


def ages(seed: int) -> Simulated:
    """1,002 faces, mostly young, and 619 workers, who rate age from 1 to 7.

    Workers have their own scale, bias and noise, and on average rate 0.4 of a level too old. One
    in twenty reverses the scale, and one in ten answers at random.
    """
    random = np.random.default_rng(seed)
    task, worker = _assign(_AGE_WORKLOADS, {10: 1002}, random)
    truth = random.gamma(1.5, 1.0, (task.max() + 1, 1)).clip(max=6) - 3
    habit = random.random(each := (worker.max() + 1, 1))
    adverse, guessing = habit < 0.05, habit > 0.9
    scale, bias = random.lognormal(0, 0.15, each), random.normal(0.4, 0.3, each)
    noise = random.uniform(0.3, 1.0, each)[worker] * random.normal(size=(len(task), 1))
    opinion = (np.where(adverse, -1, 1) * scale)[worker] * (truth[task] + bias[worker] + noise)
    opinion = np.where(guessing[worker], random.uniform(-3.5, 3.5, opinion.shape), opinion)
    return _rated(["age"], task, worker, opinion, truth, adverse)


def panel(
    truth: np.ndarray, sensitivity: np.ndarray, specificity: np.ndarray, random: np.random.Generator
) -> pd.DataFrame:
    """Every worker says 0 or 1 about every task."""
    task, worker = (index.ravel() for index in np.indices((len(truth), len(sensitivity))))
    right = np.where(truth[task], sensitivity[worker], specificity[worker])
    label = truth[task] ^ (random.random(len(task)) > right)
    return pd.DataFrame({"task": task, "worker": worker, "label": label})


def _assign(
    workloads: dict[int, int], task_loads: dict[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each worker takes the tasks that still want most labels."""
    given, wanted = (np.repeat(list(n), list(n.values())) for n in (workloads, task_loads))
    tasks = []
    for workload in given:
        tasks.append(np.argsort(-wanted + random.random(len(wanted)))[:workload])
        wanted[tasks[-1]] -= 1
    return np.concatenate(tasks), np.repeat(np.arange(len(given)), given)


def _rated(
    attributes: list[str],
    task: np.ndarray,
    worker: np.ndarray,
    opinion: np.ndarray,
    truth: np.ndarray,
    adverse: np.ndarray,
) -> Simulated:
    levels = pd.DataFrame((4 + opinion).round().clip(1, 7), columns=attributes)
    return Simulated(
        levels.assign(task=task, worker=worker),
        pd.DataFrame(4 + truth, columns=attributes),
        pd.DataFrame(adverse, columns=attributes),
    )
