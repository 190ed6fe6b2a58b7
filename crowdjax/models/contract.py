"""What a model is given, and what it declares about itself."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeVar, overload

import jax
import numpy as np
import numpyro
from numpyro.distributions import Distribution

from crowdjax.data.annotations import KINDS, Annotations, Kind
from crowdjax.errors import ModelError, listing

TASKS, WORKERS, LABELS = "tasks", "workers", "labels"
"""The names of the three plates."""

BY_LABEL = ("worker", "label", "observed", "time", "weight", "worth")
"""The fields of `ModelData`, beside `task`, that have a row for each label."""

Values = dict[str, Any]
"""A value for each site, by name."""

Function = TypeVar("Function", bound=Callable[..., Any])


def _static(default: Any) -> Any:
    return field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelData:
    """The one argument of a model.

    Attributes:
        task, worker: each label's task and worker, as indices.
        label: standardised numbers, or indices of classes or levels. None when simulating.
        observed: for multivariate labels, which attributes each has. The others read 0.
        features: a standardised row for each task.
        time: each label's time, from 0 for the first to 1 for the last.
        group: each worker's group, as an index.
        weight: where there are groups, what each label counts for beside its group's others.
        worth: likewise, beside its group's others and its own worker's repeats. None if all are 1.
        resolution: the standardised step to which numbers are rounded.
        bounds: the standardised floor and ceiling of numbers, infinite if open; None if both are.
        gold: each task's known truth, or NaN. Inference applies it; a model need not.
        n_classes, n_groups: 0 where there are none.
    """

    task: Any
    worker: Any
    label: Any = None
    observed: Any = None
    features: Any = None
    time: Any = None
    group: Any = None
    gold: Any = None
    weight: Any = field(default=None, kw_only=True)
    worth: Any = field(default=None, kw_only=True)
    resolution: Any = field(default=None, kw_only=True)
    bounds: Any = field(default=None, kw_only=True)
    n_tasks: int = _static(0)
    n_workers: int = _static(0)
    n_classes: int = _static(0)
    n_attributes: int = _static(1)
    n_groups: int = _static(0)

    @property
    def n_labels(self) -> int:
        return int(self.task.shape[0])

    @property
    def task_plate(self) -> numpyro.plate:
        return numpyro.plate(TASKS, self.n_tasks)

    @property
    def worker_plate(self) -> numpyro.plate:
        return numpyro.plate(WORKERS, self.n_workers)

    @property
    def label_plate(self) -> numpyro.plate:
        return numpyro.plate(LABELS, self.n_labels)


class Configured:
    """Something whose fields are settings that a user may get wrong."""

    def _require(self, name: str, holds: Callable[[Any], bool], wanted: str, size: int = 1) -> None:
        value = getattr(self, name)
        numbers = value if size > 1 and isinstance(value, tuple) else (value,)
        if len(numbers) != size or not all(
            isinstance(n, int | float | np.number) and holds(n) for n in numbers
        ):
            raise ModelError(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Model(Configured):
    """A NumPyro program whose fields are its priors. Call it with a `ModelData`."""

    name: ClassVar[str]
    kind: ClassVar[Kind] = "continuous"
    # The methods that suit it, the default first.
    _methods: ClassVar[tuple[str, ...]] = ("map", "svi", "nuts")
    # Whether numbers without a declared scale are standardised by their range.
    _observed_range: ClassVar[bool] = False
    # Whether it takes exactly two classes.
    _binary: ClassVar[bool] = False
    _uses_features: ClassVar[bool] = False
    _uses_groups: ClassVar[bool] = False
    _uses_time: ClassVar[bool] = False
    # Whether, on a log scale, it gives negative labels no `worth` and does not refuse them.
    _skips_negatives: ClassVar[bool] = False
    # Values to simulate with, for sites whose priors are too vague to draw from.
    _usual_sites: ClassVar[Mapping[str, float]] = {}
    # How many attributes to simulate unless told.
    _usual_attributes: ClassVar[int] = 1
    # The settings that must be numbers, by what else they must be.
    _finite: ClassVar[tuple[str, ...]] = ()
    _positive_pairs: ClassVar[tuple[str, ...]] = ()
    _positive: ClassVar[tuple[str, ...]] = ()
    _non_negative: ClassVar[tuple[str, ...]] = ()
    _shares: ClassVar[tuple[str, ...]] = ()
    # Names for the axes of sites, after the plate's.
    _axes: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(value, list | np.ndarray | np.generic):  # settings must hash and save
                object.__setattr__(self, setting.name, _plain(np.asarray(value).tolist()))
        for name in self._finite:
            self._require(name, math.isfinite, "a number")
        for name in self._positive_pairs:
            self._require(name, lambda value: 0 < value < math.inf, "two numbers above 0", size=2)
        for name in self._positive:
            self._require(name, lambda value: 0 < value < math.inf, "above 0")
        for name in self._non_negative:
            self._require(name, lambda value: 0 <= value < math.inf, "0 or more")
        for name in self._shares:
            self._require(name, lambda value: 0 < value < 1, "between 0 and 1")

    def __call__(self, data: ModelData) -> None:
        raise NotImplementedError

    @property
    def _log_scale(self) -> bool:
        """Whether numbers are standardised after taking their logs."""
        return False

    def _bind(self, data: Annotations) -> "Model":
        """The model, with any settings that depend on the labels worked out."""
        return self

    def _confusion(self, values: Values, n_classes: int) -> np.ndarray | None:
        """Worker by true class by label, if the model has such matrices."""
        return None

    def _orient(self, values: Values) -> Values:
        """Of the equally good mirror images of `values`, the one to report.

        Values are NumPy arrays and may have leading axes of draws.
        """
        return values

    def _worker_columns(self, values: Values) -> Values:
        """Columns for the workers' table, derived from the fitted values. None hides a site."""
        return {}

    def _task_columns(self, values: Values) -> Values:
        """Likewise for the tasks' table."""
        return {}


def _plain(value: Any) -> Any:
    return tuple(map(_plain, value)) if isinstance(value, list) else value


class FunctionModel(Model):
    """A user's function, seen as a `Model`.

    It compares by identity and is made anew for each fit, so compiled code is never reused for a
    function whose global variables may have changed since.
    """

    _methods = ("svi", "map", "nuts")
    _uses_features = _uses_groups = True
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, function: Callable[[ModelData], Any]) -> None:
        self.function = function
        vars(self).update(
            name=getattr(function, "__name__", type(function).__name__),
            kind=getattr(function, "_crowdjax_kind", "continuous"),
        )

    def __call__(self, data: ModelData) -> None:
        self.function(data)


@overload
def model(function: Function, /) -> Function: ...
@overload
def model(*, kind: Kind = ...) -> Callable[[Function], Function]: ...
def model(function: Any = None, /, *, kind: Kind = "continuous") -> Any:
    """Say which kind of label a model function takes: `@cj.model(kind="categorical")`."""
    if kind not in KINDS or not (function is None or callable(function)):
        raise ModelError(f"Write @cj.model(kind=...) with one of {listing(KINDS)}.")

    def declare(function: Function) -> Function:
        vars(function)["_crowdjax_kind"] = kind
        return function

    return declare if function is None else declare(function)


def weighing(data: ModelData) -> AbstractContextManager[Any]:
    """Within the label plate: count each label for `data.weight`."""
    return nullcontext() if data.weight is None else numpyro.handlers.scale(scale=data.weight)


def sample(name: str, distribution: Distribution, obs: Any = None) -> jax.Array:
    """`numpyro.sample`, with a result that type checkers let one index."""
    value: Any = numpyro.sample(name, distribution, obs=obs)
    return value
