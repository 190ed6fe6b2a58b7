"""Kara's Age and Head Pose sets: the real files if the user has them, and else simulated ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments import simulated
from experiments.lab import Lab
from experiments.sets import Crowd

YEARS, DEGREES = (0, 69), (-90, 90)
_RATINGS = (1, 7)


@dataclass(frozen=True, eq=False)
class Rated(Crowd):
    """Ratings from 1 to 7, mapped linearly to the truth's units, as Kara maps a consensus."""

    is_simulated: bool


def title(crowd: Crowd) -> str:
    return crowd.name + " (simulated)" * getattr(crowd, "is_simulated", False)


def model_for(crowd: Crowd) -> cj.models.MCBS:
    """With the author's own setting for head poses."""
    is_pose = crowd.name in ("head-pose", "tilt", "pan")
    return cj.models.MCBS(scale_strength=40_000) if is_pose else cj.models.MCBS()


def in_units(rating: np.ndarray, scale: tuple[int, int]) -> np.ndarray:
    return scale[0] + (rating - 1) * (scale[1] - scale[0]) / 6


def age(lab: Lab) -> Rated:
    return _attributes(_noted(lab, "age", "age", ("Age",), YEARS, simulated.ages))[0]


def head_pose(lab: Lab) -> Rated:
    return _noted(lab, "head-pose", "headpose", ("Tilt", "Pan"), DEGREES, simulated.head_pose)


def for_active(lab: Lab) -> list[Crowd]:
    """Every set of the active experiments."""
    rated = _attributes(head_pose(lab))
    return [*(rated[:1] if lab.quick else [age(lab), *rated]), *lab.emotions()]


def _noted(lab: Lab, name: str, stem: str, *details: object) -> Rated:
    crowd = _load(lab.sets.folder, lab.seed, name, stem, *details)
    if crowd.is_simulated:
        lab.page.note(
            f"**Simulated, and no reproduction.** {stem}_annotations.csv is not in "
            f"{lab.sets.folder}, so a simulated crowd of its shape stands in. Published values "
            "beside it are of the real set, and agreeing with them would show nothing."
        )
    return crowd


@cache
def _load(
    folder: Path,
    seed: int,
    name: str,
    stem: str,
    columns: tuple[str, ...],
    scale: tuple[int, int],
    simulate: Callable[[int], simulated.Simulated],
) -> Rated:
    files = [folder / f"{stem}_{part}.csv" for part in ("annotations", "groundtruth")]
    if is_real := any(file.exists() for file in files):
        labels, truth = _read(*files, columns)
    else:
        labels, truth, _ = simulate(seed)
        truth = in_units(truth, scale)
    names = [column.lower() for column in columns]
    labels[names] = in_units(labels[names], scale)
    data = cj.read(labels, label=names if len(names) > 1 else names[0], scale=scale)
    return Rated(name, data, truth, not is_real)


def _read(
    annotations: Path, truths: Path, columns: tuple[str, ...]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    label = list(columns) if len(columns) > 1 else columns[0]
    data = cj.read(annotations, label=label, scale=_RATINGS)
    try:
        table = pd.read_csv(truths, sep=";", index_col="SampleID", dtype={"SampleID": str})
        truth = table.loc[data.tasks, list(columns)].astype(float)
    except (OSError, KeyError, ValueError) as error:
        raise cj.DataError(
            f"{truths} must have SampleID and {', '.join(columns)}, separated by ';', for every "
            f"labelled sample: {error}"
        ) from error
    names = {"label": columns[0].lower()} | {column: column.lower() for column in columns}
    return data.to_frame().rename(columns=names), truth.rename(columns=names)


@cache
def _attributes(crowd: Rated) -> list[Rated]:
    if not crowd.data.attributes:
        return [replace(crowd, truth=crowd.truth.squeeze("columns"))]
    labels = crowd.data.to_frame()
    return [
        replace(crowd, name=name, data=cj.read(labels, label=name, scale=DEGREES), truth=truth)
        for name, truth in crowd.truth.items()
    ]
