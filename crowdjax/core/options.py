"""What a user may tell an engine."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from jax.sharding import Mesh

from crowdjax.errors import ModelError, listing

# With four chains, the ends of a 90% interval each rest on 200 draws.
DRAWS_A_CHAIN = 1000

AXIS = "tasks"
"""The one axis of `Options.mesh`."""

_INTERNAL = {"start", "places"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """See `crowdjax.fit`. None leaves a setting to the engine.

    `start` is from `Fit.update`: the earlier fit's `Posterior.values`, with a discrete truth's
    probabilities, and NaN where a task, worker or label is new. An algorithm may start there.

    `places` is set among several processes: by plate, where this one's tasks and labels would stand
    if one process had them all. What is random by task follows it, so that the answer is the same.
    """

    seed: int = 0
    max_iterations: int | None = None
    tolerance: float | None = None
    chains: int = 4
    warmup: int = 500
    draws: int | None = None
    target_accept: float = 0.9
    guide: Callable[..., Any] | None = None
    progress: bool = True
    batch_size: int | None = None
    precision: str = "float64"
    accelerate: bool = True
    mesh: Mesh | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_seconds: float = 60.0
    start: dict[str, Any] | None = None
    places: dict[str, np.ndarray] | None = None

    def __post_init__(self) -> None:
        least = {"seed": 0, "max_iterations": 1, "chains": 1, "warmup": 1, "draws": 4}
        least["batch_size"] = 1
        for name, smallest in least.items():
            if (value := getattr(self, name)) is not None or name in ("seed", "chains", "warmup"):
                check_whole(name, value, smallest)
        if self.tolerance is not None and not (
            isinstance(self.tolerance, Real) and self.tolerance >= 0
        ):
            raise ModelError(f"tolerance must be 0 or more, not {self.tolerance!r}.")
        if self.precision not in ("float64", "float32"):
            raise ModelError(f"precision must be 'float64' or 'float32', not {self.precision!r}.")
        if not (isinstance(self.checkpoint_seconds, Real) and self.checkpoint_seconds >= 0):
            raise ModelError(
                f"checkpoint_seconds must be 0 or more, not {self.checkpoint_seconds!r}."
            )
        if not 0 < self.target_accept < 1:
            raise ModelError(f"target_accept must be between 0 and 1, not {self.target_accept!r}.")

    @classmethod
    def named(cls, caller: str, /, **keywords: Any) -> "Options":
        """From a user's keywords. Raises `ModelError` for any that `fit` does not have."""
        if unknown := keywords.keys() - ({field.name for field in fields(cls)} - _INTERNAL):
            raise ModelError(f"{caller} has no option {listing(sorted(unknown))}.")
        return cls(**keywords)

    def old(self, site: str, otherwise: Any) -> Any:
        """An array site's value in `start`, or else `otherwise`, which may be padded."""
        if not self.start or site not in self.start:
            return otherwise
        value, own = self.start[site], np.array(otherwise, float)
        np.copyto(own[tuple(map(slice, value.shape))], value, where=~np.isnan(value))
        return own

    def chosen(self) -> dict[str, Any]:
        """Those that are not at their defaults, and that bear on more than this one run."""
        usual = {
            f.name: f.default for f in fields(self) if f.name not in {*_INTERNAL, "checkpoint"}
        }
        given = {name: own for name in usual if (own := getattr(self, name)) != usual[name]}
        return {k: own.item() if isinstance(own, np.generic) else own for k, own in given.items()}

    @property
    def wants_svi(self) -> bool:
        """Whether an option is set that only SVI can use."""
        return bool(self.guide or self.batch_size)


def check_whole(name: str, value: Any, smallest: int) -> None:
    if not isinstance(value, Integral) or not smallest <= int(value) < 2**63:
        raise ModelError(f"{name} must be a whole number, {smallest} or more, not {value!r}.")
