"""`python -m experiments.benchmarks [NAME ...] [--labels N]`, or `make bench`."""

import argparse
import logging
import os
import platform

import jax

from experiments.benchmarks import (
    active,
    classes,
    functions,
    items,
    kara,
    multivariate,
    reading,
    sampling,
    starting,
    structured,
    sweeps,
    wide,
)
from experiments.sets import AbsentError

BENCHMARKS = {
    "kara": kara.speed,
    "sweep-costs": kara.costs,
    "growth": kara.growth,
    "default": kara.default,
    "dawid-skene": classes.speed,
    "dawid-skene-whole": classes.whole,
    "default-classes": classes.default,
    "default-screening": classes.screening,
    "pair-reading": items.reading,
    "comparisons": items.many,
    "transcripts": structured.text,
    "masks": structured.masks,
    "wide": wide.speed,
    "memory-guard": wide.guard,
    "acceleration": sweeps.report,
    "second-run": starting.speed,
    "small-jobs": starting.on_rte,
    "gibbs-nuts": sampling.efficiency,
    "gibbs": sampling.gibbs,
    "function": functions.against_svi,
    "function-growth": functions.growth,
    "function-agreement": functions.agreement,
    "calibration": functions.calibration,
    "multivariate": multivariate.speed,
    "multivariate-growth": multivariate.growth,
    "reading": reading.speed,
    "reading-memory": reading.memory,
    "replay": active.step,
    "ask": active.scale,
    "serve": active.serve,
    "campaign-growth": active.growth,
    "huge": kara.huge,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--labels", type=int, default=1_000_000, help="the usual size")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, "
        f"JAX {jax.__version__} on {jax.default_backend()}"
    )
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}")
        try:
            with jax.enable_x64(True):
                BENCHMARKS[name](arguments.labels)
        except AbsentError as absent:
            print(f"  {absent}")


if __name__ == "__main__":
    main()
