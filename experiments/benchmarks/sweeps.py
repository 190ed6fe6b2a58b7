"""How many sweeps Anderson acceleration saves on real data, and whether the answer is the same."""

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.fitting.consensus import prepare, solve
from experiments.sets import CLASSES, NUMBERS, Sets


def both_ways(data: cj.Annotations, name: str) -> tuple[int, int, float]:
    """The sweeps without and with acceleration, and the largest gap in a standardised truth or a
    probability."""
    model = by_name(Model)[name]()
    problem = prepare(data, model, None)
    with jax.enable_x64(True):
        found = [
            solve(model, problem, "map", Options(accelerate=on))[0].posterior
            for on in (False, True)
        ]
    plain, fast = (one.values.get("truth", one.probabilities) for one in found)
    return len(found[0].run.trace), len(found[1].run.trace), float(np.abs(plain - fast).max())


def on_real_sets(sets: Sets) -> pd.DataFrame:
    rows = {name: both_ways(sets.numbers(name).data, "m-cbs") for name in NUMBERS}
    rows |= {name: both_ways(sets.classes(name).data, "dawid-skene") for name in CLASSES}
    return pd.DataFrame(rows.values(), list(rows), ["plain", "accelerated", "gap"])


def report(_: int) -> None:
    found = on_real_sets(Sets(download=True))
    print(found.to_string())
    print(f"  {found['plain'].sum() / found['accelerated'].sum():.1f} times fewer sweeps in all.")
