"""The figures in docs/active.md: `python -m experiments.active [NAME ...]`."""

import argparse
import logging
import os

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from experiments import active_speed

KARA_COUNTS = {
    "anger": 386,
    "disgust": 393,
    "fear": 366,
    "joy": 353,
    "sadness": 391,
    "surprise": 371,
}


def files(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    labels, truth = (
        pd.read_csv(active_speed.DATA / name / f"{file}.csv") for file in ("labels", "truth")
    )
    return labels, truth.set_index("task")


def kara() -> None:
    """O-CBS+ on the six emotions, 20 runs."""
    for emotion, published in KARA_COUNTS.items():
        labels, truth = files(f"snow-{emotion}")
        result = cj.replay(cj.read(labels, scale=(0, 100)), "o-cbs+", truth=truth, runs=20)
        used = result.stops.labels.mean()
        print(
            f"  {emotion}: {used:.0f} labels; published {published} ({used / published - 1:+.1%})"
        )


def lindley() -> None:
    """The six emotions, binarised at 50, 10 runs: labels and accuracy."""
    rows = {}
    for emotion in KARA_COUNTS:
        labels, truth = files(f"snow-{emotion}")
        data, truth = cj.read(labels.assign(label=labels.label > 50)), truth.truth > 50
        row = rows[emotion] = {"always no": 1 - truth.mean()}
        row["all labels"] = cj.fit(data, "one-coin").score(truth)["accuracy"]
        for name in ("lindley-avg", "seq-random"):
            stops = cj.replay(data, name, truth=truth, runs=10).stops
            row |= {f"{name} labels": stops.labels.mean(), name: 1 - stops.error.mean()}
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())


def simulation() -> None:
    """20 simulated crowds of 100 tasks and 20 workers with accuracies uniform on 0.5 to 1."""
    stops = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        truth, accuracy = pd.Series(np.arange(100) % 2), random.uniform(0.5, 1, 20)
        task, worker = (index.ravel() for index in np.indices((100, 20)))
        label = task % 2 ^ (random.random(len(task)) > accuracy[worker])
        data = cj.read(
            pd.DataFrame({"task": task, "worker": worker, "label": label}), classes=[0, 1]
        )
        for name in ("lindley-avg", "lindley-okg", "seq-welinder", "seq-random"):
            result = cj.replay(data, name, truth=truth, seed=seed, batch=1)
            stops.append(result.stops.assign(policy=name))
    table = pd.concat(stops).groupby("policy")[["labels", "error"]].mean()
    print(table.assign(saving=1 - table.labels / table.labels["seq-random"]).round(4).to_string())


def entailment() -> None:
    """Accuracy on snow-rte, 10 runs."""
    labels, truth = files("snow-rte")
    for name in ("auto", "least-confident"):
        result = cj.replay(labels, name, truth=truth, budget=3200, runs=10)
        at = (f"{1 - result.error_at(n).mean():.4f} at {n:,}" for n in (1600, 2400, 3200))
        print(f"  {name}: {', '.join(at)}")


def numbers() -> None:
    """Mean absolute error with a share of the labels, 10 runs."""
    for name, column, share in (("movie-reviews", None, 0.3), ("height-weight", "height_cm", 0.2)):
        labels, truth = files(name)
        data, truth = cj.read(labels, label=column, kind="continuous"), truth[column or "truth"]
        plain = (labels.groupby("task")[column or "label"].mean() - truth).abs().mean()
        result = cj.replay(data, truth=truth, budget=int(share * data.n_labels), runs=10)
        used, error = result.stops[["labels", "error"]].mean()
        print(f"  {name}: auto {error:.3f} with {used:,.0f} labels; the mean of all {plain:.3f}")


FIGURES = {
    figure.__name__: figure
    for figure in (kara, lindley, simulation, entailment, numbers, *active_speed.FIGURES)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FIGURES))
    names = parser.parse_args().names
    if unknown := set(names) - set(FIGURES):
        parser.error(f"no figure {', '.join(unknown)}; choose from {', '.join(FIGURES)}")
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    print(f"{os.cpu_count()} cores, JAX {jax.__version__} on {jax.default_backend()}")
    for name in names or FIGURES:
        print(f"\n{name}: {FIGURES[name].__doc__}", flush=True)
        FIGURES[name]()


if __name__ == "__main__":
    main()
