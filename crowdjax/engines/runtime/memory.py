"""Refuse a fit that would not fit in memory, before it starts."""

import math
import os
from pathlib import Path

from crowdjax.core.model_data import TASKS, ModelData
from crowdjax.core.program import Program
from crowdjax.errors import DataError
from crowdjax.models import EBCC, Caseload, Crossed, Hierarchical

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_MOST_STORED_VALUES = 50_000_000
_PROCESS = 5e8  # bytes that Python, the libraries and the compiler take


def available() -> float:
    """Bytes: `CROWDJAX_MEMORY_GB` if it is set, or else what the machine or its container has."""
    if stated := os.environ.get("CROWDJAX_MEMORY_GB"):
        try:
            return float(stated) * 1e9
        except ValueError:
            raise DataError(f"CROWDJAX_MEMORY_GB must be a number, not {stated!r}.") from None
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def _latent_values(program: Program) -> int:
    return sum(math.prod(site.shape) for site in program.having("continuous", "discrete"))


def affordable_draws(program: Program) -> int:
    """How many draws SVI keeps unless told."""
    return max(100, min(2000, _MOST_STORED_VALUES // _latent_values(program)))


def needed(program: Program, data: ModelData, closed_form: bool, n_draws: int) -> float:
    """The peak of the process in bytes: the large arrays, times the copies that an engine holds.

    The benchmark `memory-guard` holds this against measured peaks.
    """
    model, values, states = program.model, _latent_values(program), program.n_joint_values
    if closed_form and isinstance(model, Caseload):
        states = data.n_classes  # its opinion alone; the truth follows from that
    units = next((site.shape[site.axis] for site in program.having("discrete")), 0)
    size = _PROCESS + 100 * data.label.size + 64 * states * units * data.n_attributes**2
    if not closed_form:
        per_label = max(data.n_classes, data.n_attributes**2)
        return size + 8 * (4 * states * data.n_labels * per_label + (50 + 4 * n_draws) * values)
    shared = sum(math.prod(s.shape) for s in program.having("continuous") if s.plate != TASKS)
    # Anderson's method and L-BFGS keep a history of these, 75 floats in all. EBCC uses neither.
    size += 64 * values + (200 if isinstance(model, EBCC) else 600) * shared
    if isinstance(model, Crossed | Hierarchical):
        return size + 170 * data.n_labels
    lures = isinstance(model, Caseload) and model._lures
    return size + (80 * data.n_labels * data.n_classes if lures else 0)
