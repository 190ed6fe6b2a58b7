"""Run an `Algorithm`: its `init`, its steps under the loop, and its `finish`."""

from functools import partial

import numpy as np

from crowdjax.core.arrays import PyTree
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior, Run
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
    runs = (drive(algorithm, start.inputs, state, options=options) for state in start.states)
    return max(runs, key=lambda run: round(np.nan_to_num(run[1].trace[-1], nan=-1e300), 6))
