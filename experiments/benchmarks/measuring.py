"""Timing and peak memory."""

import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from crowdjax.core.protocols.algorithm import Step
from crowdjax.engines.runtime.loop import repeat, to_device, to_host

REPEATS = 3


class Timing(NamedTuple):
    result: Any
    per_sweep: float
    compilation: float = 0.0


def seconds(function: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    result = function()
    return result, time.perf_counter() - began


def time_baseline(run: Callable[[], Any], sweeps: int) -> Timing:
    """The best of a few runs of `sweeps` sweeps."""
    result, best = min((seconds(run) for _ in range(REPEATS)), key=lambda pair: pair[1])
    return Timing(result, best / sweeps)


def time_compiled(step: Step, inputs: Any, state: Any, sweeps: int) -> Timing:
    """Likewise under the loop driver, with its returns to the host counted."""
    inputs, state = to_device((inputs, state))
    compilation = seconds(lambda: repeat(step, inputs, state, 1, None))[1]
    result, per_sweep, _ = time_baseline(
        lambda: repeat(step, inputs, state, sweeps, None)[0], sweeps
    )
    return Timing(to_host(result), per_sweep, compilation - per_sweep)


def bandwidth() -> float:
    """Bytes a second at which the device copies an array too large for its caches."""
    array, copy = jnp.ones(1 << 25), jax.jit(lambda x: x + 1, donate_argnums=0)
    best = math.inf
    for _ in range(20):
        array, taken = seconds(lambda given=array: copy(given).block_until_ready())
        best = min(best, taken)
    return 2 * array.nbytes / best


def report(ours: Timing, theirs: Timing, baseline: str, gap: float, allowed: float = 1e-6) -> None:
    if not gap < allowed:
        raise SystemExit(f"The results differ by {gap:.1e}.")
    print(
        f"  crowdjax {ours.per_sweep * 1e3:.3g} ms a sweep, {baseline} "
        f"{theirs.per_sweep * 1e3:.1f} ms: {theirs.per_sweep / ours.per_sweep:.1f} times faster. "
        f"Compilation {ours.compilation:.1f} s. Results within {gap:.0e}."
    )


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status") as status:  # getrusage would count the parent's peak
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
