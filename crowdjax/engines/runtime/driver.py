"""Run an `Algorithm`: its `init`, its steps under the loop, and its `finish`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from crowdjax.core.arrays import PyTree
from crowdjax.core.options import Options
from crowdjax.core.posterior import CAPPED, CONVERGED, Posterior, Run
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start
from crowdjax.engines.runtime.acceleration import accelerate
from crowdjax.engines.runtime.loop import iterate, repeat


def solve(kind: type[Algorithm], job: Job) -> Posterior:
    algorithm = kind.build(job)
    start = algorithm.init(job)
    return algorithm.finish(job, start, *converge(algorithm, start, job.options))


def converge(algorithm: Algorithm, start: Start, options: Options) -> tuple[PyTree, Run]:
    """The last state of the run that ended highest; the first of those that differ by rounding."""
    if not start.cap:
        return None, Run()
    if start.tolerance is None:
        title = "Sampling" if options.progress else None
        drive = partial(repeat, times=start.cap, title=title)
    else:
        loop = accelerate if "acceleration" in algorithm.supports else iterate
        drive = partial(loop, cap=start.cap, tolerance=start.tolerance)
    run_from = partial(drive, algorithm, start.inputs)
    if start.screening is None or options.tolerance is not None:
        return _highest(run_from(state, options=options) for state in start.states)
    rough = replace(options, tolerance=start.screening)
    state, first = _highest(run_from(state, options=rough) for state in start.states)
    left = (options.max_iterations or start.cap) - len(first.trace)
    if first.stop_reason != CONVERGED or not left:
        return state, first._replace(stop_reason=CAPPED) if not left else first
    state, run = run_from(state, options=replace(options, max_iterations=left))
    return state, run._replace(trace=np.append(first.trace, run.trace))


def _highest(runs: Iterable[tuple[PyTree, Run]]) -> tuple[PyTree, Run]:
    return max(runs, key=lambda run: round(np.nan_to_num(run[1].trace[-1], nan=-1e300), 6))
