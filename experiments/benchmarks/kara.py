"""M-CBS on simulated crowds."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.engines.runtime.loop import repeat
from crowdjax.engines.runtime.shards import Shards
from crowdjax.models.crossed import updates as crossed
from crowdjax.models.kara import updates as kara
from experiments.benchmarks import crowds, measuring

SWEEPS = 100
FLOAT32_ERROR = 1e-4


def numpy_sweeps(data: cj.ModelData, model: cj.models.MCBS, sweeps: int = SWEEPS) -> np.ndarray:
    """The same updates on the same five sums. It leaves out the objective, which ours computes."""
    task, worker, y = data.task.astype(np.intp), data.worker.astype(np.intp), data.label
    n, sum_y, sum_yy = (np.bincount(worker, y**k, data.n_workers) for k in range(3))
    precision, a, w, b = np.ones_like(n), np.ones_like(n), np.ones_like(n), np.zeros_like(n)
    beta = model.scale_strength
    for _ in range(sweeps):
        total = np.bincount(task, (precision * a / w)[worker] * y - (precision * b)[worker])
        truth = np.clip(total / np.bincount(task, precision[worker]), -3, 3)
        x = truth[task]
        sum_x, sum_xx, sum_xy = (np.bincount(worker, v, len(n)) for v in (x, x * x, x * y))
        b = (a * sum_y / w - sum_x) / (n + 1 / (precision * model.bias_sd**2))
        cross, square = sum_xy + b * sum_y, precision * sum_yy
        w = np.full_like(n, 4.0)
        for _ in range(15):  # Newton's method, down to the largest root of the cubic
            value = ((beta * w + n - beta) * w + precision * a * cross) * w - square
            w -= value / ((3 * beta * w + 2 * (n - beta)) * w + precision * a * cross)
        a = np.where(cross < 0, -1.0, 1.0)
        error = sum_yy / w**2 - 2 * a * cross / w + sum_xx + 2 * b * sum_x + n * b**2
        precision = (2 * (model.precision_shape - 1) + n) / (2 * model.precision_rate + error)
    return truth


def time_sweeps(
    data: cj.ModelData, precision: str, sweeps: int = SWEEPS, compared: int = SWEEPS
) -> measuring.Timing:
    """The result is the truths after `compared` sweeps. Prints the distance from the floor too."""
    shards = Shards(data, Options(precision=precision))
    inputs, packing = measuring.seconds(lambda: kara.prepare(data, shards))
    step, start = kara.Sweep(cj.models.MCBS()), kara.start(data, shards)
    timing = measuring.time_compiled(step, inputs, start, sweeps)
    floor = sum(leaf.nbytes for leaf in jax.tree.leaves((inputs[:2], start[:2])))
    floor /= measuring.bandwidth()
    print(
        f"  {precision}: packed once in {packing:.2f} s. A sweep takes "
        f"{timing.per_sweep / floor:.1f} times the bandwidth floor of {floor * 1e3:.2g} ms."
    )
    return timing._replace(
        result=shards.collect(repeat(step, inputs, start, compared, None)[0].truth)
    )


def speed(n_labels: int) -> None:
    for shape in ("even", "skewed"):
        data = crowds.numbers(n_labels, skewed=shape == "skewed")
        print(f" {shape}: {crowds.describe(data)}")
        theirs = measuring.time_baseline(lambda d=data: numpy_sweeps(d, cj.models.MCBS()), SWEEPS)
        for precision, allowed in (("float64", 1e-6), ("float32", FLOAT32_ERROR)):
            ours = time_sweeps(data, precision)
            gap = np.abs(ours.result - theirs.result).max()
            measuring.report(ours, theirs, "NumPy", gap, allowed)


def costs(n_labels: int) -> None:
    """Packing, and a sweep of the default, each in sweeps of M-CBS."""
    data, model = (
        replace(crowds.numbers(n_labels), bounds=np.array([-3.0, 3.0])),
        cj.models.Crossed(),
    )
    shards = Shards(data)
    packing = measuring.time_baseline(lambda: kara.prepare(data, shards), 1)
    step, start = kara.Sweep(cj.models.MCBS()), kara.start(data, shards)
    sweep = measuring.time_compiled(step, packing.result, start, 30).per_sweep
    _, inputs, state, _ = crossed.prepare(model, data, Options())
    default = measuring.time_compiled(crossed.VB(model), inputs, state, 5).per_sweep
    print(
        f"  A sweep of M-CBS takes {sweep * 1e3:.1f} ms. Packing takes as long as "
        f"{packing.per_sweep / sweep:.1f} of them, and one of the default {default / sweep:.1f}."
    )


def growth(n_labels: int) -> None:
    """With the usual crowd, and with one in which no worker is far more precise than the rest."""
    for alike in (False, True):
        for size in (n_labels, 10 * n_labels):
            from_parquet(size, alike=alike)


def huge(n_labels: int) -> None:
    from_parquet(100 * n_labels, cap=10)  # further sweeps allocate nothing new


def from_parquet(
    n_labels: int, model: str = "m-cbs", cap: int | None = None, alike: bool = False
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        measuring.in_fresh_process(crowds.write_parquet, n_labels, Path(folder), alike)
        print(f"  {measuring.in_fresh_process(_whole_fit, folder, model, cap)}")


def default(n_labels: int) -> None:
    for size in (n_labels, 10 * n_labels):
        from_parquet(size, "auto")


def _whole_fit(folder: str, model: str, cap: int | None) -> str:
    data, reading = measuring.seconds(lambda: cj.read(folder, scale=(0, 100)))
    with warnings.catch_warnings(action="ignore", category=cj.ConvergenceWarning):
        fit, fitting = measuring.seconds(lambda: cj.fit(data, model, max_iterations=cap))
    tabling, peak = measuring.seconds(lambda: fit.tasks)[1], measuring.peak_bytes()
    total, n = reading + fitting + tabling, data.n_labels
    return (
        f"{n:,} labels from Parquet to fit.tasks by {fit.model}: {total:.1f} s, or "
        f"{total / n * 1e9:,.0f} ns a label ({reading:.1f} s to read; {fit.stop_reason} after "
        f"{fit.n_iterations} sweeps). The process peaks at {peak / 1e9:.2f} GB, or "
        f"{peak / n:.0f} bytes a label."
    )
