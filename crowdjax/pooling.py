"""Statistics of all the labels, when several processes each hold some of them.

Within `among`, each of these but `several` and `rank` waits for the other processes. So all must
make the same calls in the same order, and a condition that guards one must itself be pooled.
Otherwise they work on the values given, as NumPy would.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

Gather = Callable[[np.ndarray], np.ndarray]

_company: ContextVar[tuple[int, Gather] | None] = ContextVar("company", default=None)
_SIGN = np.uint64(1 << 63)


@contextmanager
def among(rank: int, gather: Gather) -> Iterator[None]:
    """`gather` stacks an array of one shape from every process, in the order of their ranks."""
    token = _company.set((rank, gather))
    try:
        yield
    finally:
        _company.reset(token)


def several() -> bool:
    return _company.get() is not None


def rank() -> int:
    return (_company.get() or (0,))[0]


def each(values: Any) -> np.ndarray:
    """Every process's array, along a new first axis."""
    company = _company.get()
    return np.asarray(values)[None] if company is None else company[1](np.asarray(values))


def total(sums: Any) -> Any:
    return each(sums).sum(axis=0) if several() else sums


def anywhere(true: Any) -> bool:
    """Whether any element is true in any process."""
    return bool(each(np.any(true)).any())


def before(n: int) -> int:
    """The sum of `n` over the processes of lower rank."""
    return int(each(n)[: rank()].sum())


def joined(rows: np.ndarray) -> np.ndarray:
    """Every process's rows, of which each may have any number."""
    if not several():
        return rows
    lengths = each(len(rows))
    spare = [(0, max(lengths.max(), 1) - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    parts = zip(each(np.pad(rows, spare)), lengths, strict=True)
    return np.concatenate([part[:n] for part, n in parts])


def plain(value: Any) -> list[Any]:
    """Every process's value, of any size, as JSON would return it."""
    if not several():
        return [value]
    text = joined(np.frombuffer(json.dumps(value).encode() + b"\n", np.uint8))
    return [json.loads(line) for line in text.tobytes().splitlines()]


def sample(rows: np.ndarray, most: int) -> np.ndarray:
    """At most that many of the joined rows, evenly spaced."""
    step = int(total(len(rows))) // most + 1
    return joined(rows[-before(len(rows)) % step :: step])


def mean(rows: np.ndarray) -> Any:
    return total(rows.sum(axis=0)) / total(len(rows))


def ends(rows: np.ndarray) -> np.ndarray:
    """The least and the greatest, ignoring NaN."""
    low = each(np.fmin.reduce(rows, axis=0, dtype=float, initial=np.inf))
    high = each(np.fmax.reduce(rows, axis=0, dtype=float, initial=-np.inf))
    return np.stack([low.min(axis=0), high.max(axis=0)])


def median(values: np.ndarray) -> float:
    return float(quantile(values, [0.5])[0] if several() else np.median(values))


def quantile(values: np.ndarray, shares: list[float]) -> np.ndarray:
    """As `np.quantile` of a vector. The values stay where they are, and only counts are sent."""
    if not several():
        return np.asarray(np.quantile(values, shares))
    at = np.array(shares) * (total(len(values)) - 1)
    low, high = np.split(_in_place(values, np.r_[np.floor(at), np.ceil(at)]), 2)
    return np.asarray(low + (high - low) * (at % 1))


def _in_place(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The values at these places in sorted order, found a byte at a time from the highest."""
    bits = (np.sort(values) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # integers in the order of the floats
    found = np.zeros(len(places), np.uint64)
    for shift in range(56, -1, -8):
        edges = found[:, None] + (np.arange(256, dtype=np.uint64) << np.uint64(shift))
        reached = total(np.searchsorted(keys, edges)) <= places[:, None]
        found = edges[np.arange(len(places)), reached.sum(axis=1) - 1]
    return np.where(found & _SIGN, found ^ _SIGN, ~found).view(float)
