"""Run the experiments: all, those of one author, or some by name."""

import argparse
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path

import crowdjax as cj
from experiments.kara import from_scratch, improving, multivariate, passive, warm_starts
from experiments.lab import Lab
from experiments.ours import (
    active,
    campaigns,
    default,
    designs,
    estimates,
    held_out,
    kinds,
    models,
    overview,
    structured,
)
from experiments.page import Page
from experiments.raykar import consolidating, markets, sequential
from experiments.sets import FOLDER, AbsentError, Sets

EXPERIMENTS: dict[str, Callable[[Lab], None]] = {
    "kara-data": passive.sizes,
    "kara-errors": passive.errors,
    "kara-binarised": passive.binarised,
    "kara-global-bias": passive.global_bias,
    "kara-halves": passive.halves,
    "kara-subsets": improving.subsets,
    "kara-task-score": improving.task_score,
    "kara-suppression": improving.suppression,
    "kara-exploration": from_scratch.exploration,
    "kara-rivals": from_scratch.rivals,
    "kara-stopping": from_scratch.stopping,
    "kara-warm-starts": warm_starts.warm_starts,
    "kara-multivariate": multivariate.head_poses,
    "raykar-votes": consolidating.votes,
    "raykar-expert": consolidating.expert,
    "raykar-rte": consolidating.entailment,
    "raykar-simulation": sequential.simulation,
    "raykar-emotions": sequential.emotions,
    "raykar-costs": markets.costs,
    "raykar-acceptance": markets.acceptance,
    "ours-numbers": models.numbers,
    "ours-classes": models.classes,
    "ours-attributes": models.attributes,
    "ours-no-truth": models.without_truth,
    "ours-default": default.report,
    "ours-held-out": held_out.report,
    "ours-designs": designs.report,
    "ours-estimates": estimates.report,
    "ours-expected-error": estimates.expected_error,
    "ours-plans": estimates.plans,
    "ours-active": active.report,
    "ours-targets": campaigns.targets,
    "ours-against-chance": campaigns.against_chance,
    "ours-flags": campaigns.flags,
    "ours-kinds": kinds.real,
    "ours-item-intervals": kinds.intervals,
    "ours-pairs": kinds.active,
    "ours-structured": structured.real,
    "ours-masks": structured.masks,
    "ours-overview": overview.picture,
}


def title(name: str) -> str:
    return EXPERIMENTS[name].__doc__.splitlines()[0].removesuffix(".")


def matching(wanted: str) -> list[str]:
    return [name for name in EXPERIMENTS if wanted in (name, name.partition("-")[0])]


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m experiments",
        description=__doc__,
        epilog="experiments:\n" + "\n".join(f"  {n:<21}{title(n)}" for n in EXPERIMENTS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="or kara, raykar or ours")
    parser.add_argument("--quick", action="store_true", help="few runs, sets and models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: %(default)s")
    parser.add_argument("--data", type=Path, default=FOLDER, help="default: $CROWDJAX_DATA")
    parser.add_argument("--offline", action="store_true", help="download no data")
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.names if not matching(name)]:
        parser.error(f"no experiment {', '.join(unknown)}; choose from {', '.join(EXPERIMENTS)}")
    if given.seed < 0:
        parser.error("--seed must be 0 or more")
    return given


def run(name: str, sets: Sets, given: argparse.Namespace) -> None:
    began, page = time.perf_counter(), Page(given.out / name, f"{name}: {title(name)}")
    mode = "Quick mode, which only shows that it runs" if given.quick else "Full run"
    page.note(f"{mode}; seed {given.seed}; crowdjax {cj.__version__}.")
    try:
        EXPERIMENTS[name](Lab(sets, page, given.seed, given.quick))
    except AbsentError as absent:
        page.note(str(absent))
    print(f"Wrote {page.path} in {time.perf_counter() - began:.0f} s.", flush=True)


def main(arguments: list[str] | None = None) -> int:
    given = parse(arguments)
    sets = Sets(given.data, download=not given.offline)
    names = [name for wanted in given.names for name in matching(wanted)] or EXPERIMENTS
    try:
        for name in dict.fromkeys(names):
            run(name, sets, given)
    except (cj.DataError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    if sets.absent:
        print(f"\nLeft out for want of data: {', '.join(sets.absent)}. See docs/experiments.md.")
    return 0


if __name__ == "__main__":
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    sys.exit(main())
