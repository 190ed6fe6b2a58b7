"""Which unconstrained values share a Gaussian, and the fixed points at which it is averaged.

Every block is moved at once, so one run of the program serves them all. The points of different
plates come from orthogonal columns of one design. Any quadratic in a task's, a worker's and the
global values therefore has its exact expectation, however few the points.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.linalg import hadamard
from scipy.special import ndtri

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS
from crowdjax.core.options import Options
from crowdjax.core.program import Program

GLOBAL, PARAMS = "global", "params"
LOCAL = (TASKS, LABELS)
"""The groups that are dealt to the shards of a mesh. Every shard has the whole of the others."""

# A full covariance needs a column for each value. Wider blocks, such as confusion matrices, have
# independent values, as a Dirichlet's stick-breaking coordinates are, and share a few columns.
_WIDEST, _SHARED_COLUMNS = 12, 6
# Terms that a sweep may evaluate before its points are cut to the fewest: about 0.1 s of them.
_AFFORDABLE = 2_000_000
_COLUMNS = 16  # in a Normal design. Twice as many move the truths by under 0.02 of their sd.
_AT_ONCE = 100_000  # terms: points are evaluated together while their arrays stay in cache
_ROWS_AT_ONCE = 1 << 20


class Group(NamedTuple):
    """The continuous sites of one plate, as an array of element by block by value."""

    key: str
    sites: tuple[tuple[str, int | None, tuple[int, ...]], ...]  # name, plate's axis, own shape
    size: int

    @property
    def width(self) -> int:
        return self.size if self.size <= _WIDEST and self.key != PARAMS else 1

    @property
    def n_columns(self) -> int:
        return 0 if self.key == PARAMS else self.size if self.size <= _WIDEST else _SHARED_COLUMNS


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """What the compiled sweep knows of a fit: the program as one shard sees it, and its groups."""

    program: Program
    groups: tuple[Group, ...]

    def pack(self, free: Values) -> dict[str, np.ndarray]:
        packed = {}
        for group in self.groups:
            parts = [
                free[name][None] if axis is None else np.moveaxis(free[name], axis, 0)
                for name, axis, _ in group.sites
            ]
            rows = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
            packed[group.key] = rows.reshape(len(rows), -1, group.width)
        return packed

    def unpack(self, packed: dict[str, Any]) -> Values:
        free = {}
        for group in self.groups:
            rows, end = packed[group.key].reshape(-1, group.size), 0
            for name, axis, shape in group.sites:
                start, end = end, end + math.prod(shape)
                part = rows[:, start:end].reshape(len(rows), *shape)
                free[name] = part[0] if axis is None else jax.numpy.moveaxis(part, 0, axis)
        return free


def groups_of(program: Program, free: Values) -> tuple[Group, ...]:
    found: dict[str, list[tuple[str, int | None, tuple[int, ...]]]] = {}
    for site in program.having("continuous"):
        axis = site.axis if site.plate else None
        shape = tuple(n for i, n in enumerate(np.shape(free[site.name])) if i != axis)
        key = PARAMS if site.point else site.plate or GLOBAL
        found.setdefault(key, []).append((site.name, axis, shape))
    sized = (
        Group(key, tuple(found[key]), sum(math.prod(shape) for *_, shape in found[key]))
        for key in (GLOBAL, PARAMS, WORKERS, TASKS, LABELS)
        if key in found
    )
    return tuple(sized)


def design(groups: tuple[Group, ...], work: int) -> np.ndarray:
    """Batch by point by column. `work` is how many terms one run of the program evaluates.

    The columns are orthonormal and have mean 0. They are followed by their negatives, and by zeros.
    """
    needed = sum(group.n_columns for group in groups)
    if 2 * max(needed, _COLUMNS) * work <= _AFFORDABLE:
        half = _normal_columns(max(needed, _COLUMNS))
        points = np.concatenate([half, -half])
    else:
        points = hadamard(1 << needed.bit_length(), float)[:, 1:]
    n = len(points)
    batch = max(size for size in range(1, n + 1) if n % size == 0 and (size - 1) * work <= _AT_ONCE)
    return np.column_stack([points, -points, np.zeros(n)]).reshape(n // batch, batch, -1)


@cache
def _normal_columns(n: int) -> np.ndarray:
    """Orthogonal columns whose sizes are close to a Normal's quantiles, by alternate projection."""
    sizes = ndtri(0.5 + (np.arange(n) + 0.5) / (2 * n))
    sizes[-1] = math.sqrt(n - (sizes[:-1] ** 2).sum())  # the last takes the tail's variance
    columns = np.random.default_rng(0).normal(size=(n, n))
    for _ in range(200):
        ranks = np.abs(columns).argsort(axis=0).argsort(axis=0)
        left, _, right = np.linalg.svd(np.sign(columns) * sizes[ranks])
        columns = math.sqrt(n) * left @ right
    return columns


def choose_columns(
    groups: tuple[Group, ...], means: dict[str, np.ndarray], points: np.ndarray, options: Options
) -> dict[str, np.ndarray]:
    """For each value, its column of the design. Signs are random, so that errors do not add up."""
    n_columns, needed = points.shape[-1] // 2, sum(group.n_columns for group in groups)
    chosen, first = {}, 0
    for number, group in enumerate(groups):
        shape = means[group.key].shape
        if not (pool := group.n_columns and group.n_columns * n_columns // needed):
            chosen[group.key] = np.full(shape, 2 * n_columns, np.int16)
            continue
        places = (options.places or {}).get(group.key, np.arange(shape[0]))
        random = _rows_at(
            places, np.random.default_rng([options.seed, number]), 2 * pool, group.size
        )
        column = first + (random[:, :1] // 2 + np.arange(group.size)) % pool
        chosen[group.key] = (column + n_columns * (random % 2)).reshape(shape).astype(np.int16)
        first += pool
    return chosen


def _rows_at(places: np.ndarray, random: np.random.Generator, high: int, width: int) -> np.ndarray:
    """The rows at these rising places, in a table of random integers too long to hold."""
    rows, end = [np.zeros((0, width), int)], int(places.max(initial=-1)) + 1
    for first in range(0, end, _ROWS_AT_ONCE):
        block = random.integers(high, size=(min(_ROWS_AT_ONCE, end - first), width))
        start, stop = np.searchsorted(places, [first, first + _ROWS_AT_ONCE])
        rows.append(block[places[start:stop] - first])
    return np.concatenate(rows)
