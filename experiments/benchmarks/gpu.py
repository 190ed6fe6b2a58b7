"""`python -m experiments.benchmarks.gpu`: a GPU's results against the CPU's, and its speed.

It needs no data and no package beyond crowdjax's own, with the extra `cuda`.
"""

import argparse
import logging
from typing import Any

import jax
import numpy as np

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.fitting.placement import find_device
from crowdjax.models.hierarchical import updates as hierarchical
from experiments.benchmarks import classes, crowds, kara, measuring

# Each with the largest gap allowed in a consensus on 0 to 100, or in a confidence.
CHECKS: list[tuple[str, dict[str, Any], float]] = [
    ("m-cbs", {}, 1e-5),
    ("m-cbs", {"precision": "float32"}, 1e-2),
    ("hierarchical-spammer", {}, 1e-5),
    ("dawid-skene", {}, 1e-5),
    ("pooled", {}, 1e-3),
    ("m-cbs", {"method": "gibbs"}, 1.0),
]


def check(_: list[int]) -> None:
    size = {"n_tasks": 2000, "n_workers": 50, "labels_per_task": 7}
    numbers = cj.simulate("hierarchical", **size, scale=(0, 100)).data
    votes = cj.simulate(cj.models.OneCoin(accuracy_prior=(6, 3)), **size, n_classes=4).data
    for model, options, allowed in CHECKS:
        data, column = (numbers, "consensus") if model[0] in "mh" else (votes, "confidence")
        gpu, cpu = (cj.fit(data, model, device=d, **options).tasks[column] for d in ("gpu", "cpu"))
        print(f"  {model} {options or ''}: within {(gap := (gpu - cpu).abs().max()):.0e}")
        if not gap < allowed:
            raise SystemExit(f"That is over the {allowed:g} allowed.")


def speed(sizes: list[int]) -> None:
    for n_labels in sizes:
        data, sweeps = crowds.numbers(n_labels), int(np.clip(2e8 // n_labels, 2, 30))
        print(f"\nM-CBS, {crowds.describe(data)}")
        truth, taken = measuring.seconds(
            lambda d=data, n=sweeps: kara.numpy_sweeps(d, cj.models.MCBS(), n)
        )
        for precision, allowed in (("float64", 1e-6), ("float32", kara.FLOAT32_ERROR)):
            ours = kara.time_sweeps(data, precision, compared=sweeps)
            theirs, gap = measuring.Timing(truth, taken / sweeps), np.abs(ours.result - truth).max()
            measuring.report(ours, theirs, "NumPy", gap, allowed)
        model = cj.models.HierarchicalSpammer()
        _, inputs, state = hierarchical.prepare(model, data, Options())
        timing = measuring.time_compiled(hierarchical.Sweep(model), inputs, state, 20)
        print(f"{model.name}: {timing.per_sweep * 1e3:.3g} ms a sweep.\nDawid-Skene")
        del inputs, state
        timing = classes.time_sweeps(crowds.classes(n_labels), "float32")
        print(f"  {timing.per_sweep * 1e3:.3g} ms a sweep.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["check", "speed"], help="check, speed or both")
    parser.add_argument("--labels", type=int, nargs="+", default=[10**6, 10**7, 10**8])
    given, parts = parser.parse_args(), {"check": check, "speed": speed}
    if unknown := set(given.parts) - set(parts):
        parser.error(f"no part {', '.join(unknown)}")
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    try:
        device = find_device("gpu")
    except cj.ModelError as error:
        raise SystemExit(str(error)) from None
    print(f"{device.device_kind}, JAX {jax.__version__}")
    for name in given.parts:
        with jax.enable_x64(True):
            parts[name](given.labels)


if __name__ == "__main__":
    main()
