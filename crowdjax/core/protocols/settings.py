"""Settings that a user may get wrong. A field's annotation says what it must be."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np

from crowdjax.errors import ModelError


class Constraint(NamedTuple):
    """What a numeric setting must be, for use as `Annotated[float, Constraint(...)]`.

    Attributes:
        holds: whether one number will do.
        wanted: the same in words, to follow "must be".
        size: how many numbers the setting has.
    """

    holds: Callable[[float], bool]
    wanted: str
    size: int = 1

    def check(self, owner: object, name: str) -> None:
        """Raise `ModelError` unless the setting `name` of `owner` meets this."""
        value = getattr(owner, name)
        numbers = value if self.size > 1 and isinstance(value, tuple) else (value,)
        if len(numbers) != self.size or not all(
            isinstance(n, int | float) and self.holds(n) for n in numbers
        ):
            owner = type(owner).__name__
            raise ModelError(f"{owner}: {name} must be {self.wanted}, not {value!r}.")


_POSITIVE = Constraint(lambda x: 0 < x < math.inf, "above 0")

Positive = Annotated[float, _POSITIVE]
PositivePair = Annotated[tuple[float, float], Constraint(_POSITIVE.holds, "two numbers above 0", 2)]
NonNegative = Annotated[float, Constraint(lambda x: 0 <= x < math.inf, "0 or more")]
Finite = Annotated[float, Constraint(math.isfinite, "a number")]
Share = Annotated[float, Constraint(lambda x: 0 < x < 1, "between 0 and 1")]
Probability = Annotated[float, Constraint(lambda x: 0 <= x <= 1, "from 0 to 1")]
Count = Annotated[int, Constraint(lambda n: n >= 1 and n % 1 == 0, "a whole number, 1 or more")]


@dataclass(frozen=True)
class Configured:
    """Frozen, hashable settings, each checked against any `Constraint` in its annotation."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(value, list | np.ndarray | np.generic):  # settings must hash and save
                object.__setattr__(self, setting.name, _hashable(np.asarray(value).tolist()))
        for base in type(self).__mro__:
            for name, hint in inspect.get_annotations(base).items():
                if type(None) in get_args(hint) and getattr(self, name, None) is not None:
                    hint = get_args(hint)[0]
                for constraint in getattr(hint, "__metadata__", ()):
                    if isinstance(constraint, Constraint):
                        constraint.check(self, name)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
