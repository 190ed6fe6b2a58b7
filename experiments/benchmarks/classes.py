"""Dawid-Skene and the default, on simulated crowds with 5 classes and 10 labels a task."""

import logging
import warnings

import numpy as np

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.engines import tallies
from crowdjax.engines.runtime.shards import Shards
from crowdjax.models.confusion import updates as confusion
from experiments.benchmarks import crowds, measuring

SWEEPS, FEW = 12, 2
MODEL = cj.models.DawidSkene(smoothing=0)


def time_sweeps(data: cj.ModelData, precision: str) -> measuring.Timing:
    """The result is the probabilities."""
    shards = Shards(data, Options(precision=precision))
    inputs, packing = measuring.seconds(lambda: confusion.prepare(data, shards))
    start = next(confusion.starts(data, shards, ["worker", "prevalence"]))
    timing = measuring.time_compiled(confusion.EM(MODEL), inputs, start, SWEEPS)
    print(f"  {precision}: {crowds.describe(data)}, packed once in {packing:.2f} s.")
    return timing._replace(result=timing.result.belief[: data.n_tasks])


def speed(n_labels: int) -> None:
    from crowdkit.aggregation import DawidSkene

    data = crowds.classes(n_labels)
    ours = time_sweeps(data, "float64")

    # The difference between a long run and a short one leaves out crowd-kit's set-up.
    frame = crowds.as_frame(data)
    long, short = (
        measuring.time_baseline(lambda n=n: DawidSkene(n_iter=n, tol=-np.inf).fit(frame), 1)
        for n in (SWEEPS, FEW)
    )
    theirs = measuring.Timing(long.result, (long.per_sweep - short.per_sweep) / (SWEEPS - FEW))
    probabilities = theirs.result.probas_.sort_index().sort_index(axis=1).to_numpy()
    gap = np.abs(ours.result - probabilities).max()
    measuring.report(ours, theirs, "crowd-kit", gap)


def whole(n_labels: int) -> None:
    """From a DataFrame to the classes, each in a new process, with compilation."""
    (ours, fast), (theirs, slow) = (
        measuring.in_fresh_process(f, n_labels) for f in (_ours, _theirs)
    )
    if (same := np.mean(ours == theirs)) < 0.9999:
        raise SystemExit(f"Only {same:.2%} of the classes are the same.")
    print(
        f"  {n_labels:,} labels, {_iterations(n_labels)} iterations: crowdjax {fast:.1f} s, "
        f"crowd-kit {slow:.1f} s, {slow / fast:.1f} times faster. "
        f"{same:.3%} of the classes are the same."
    )


def _iterations(n_labels: int) -> int:
    """crowd-kit's default of 100, or down to 20 where that would take it too long."""
    return int(np.clip(10**8 // n_labels, 20, 100))


def _ours(n_labels: int) -> tuple[np.ndarray, float]:
    frame, fit = crowds.as_frame(crowds.classes(n_labels)), cj.fit
    with warnings.catch_warnings(action="ignore", category=cj.ConvergenceWarning):
        tasks, taken = measuring.seconds(
            lambda: fit(frame, MODEL, max_iterations=_iterations(n_labels), tolerance=0).tasks
        )
    return tasks["consensus"].sort_index().to_numpy(), taken


def _theirs(n_labels: int) -> tuple[np.ndarray, float]:
    from crowdkit.aggregation import DawidSkene

    frame, model = (
        crowds.as_frame(crowds.classes(n_labels)),
        DawidSkene(n_iter=_iterations(n_labels), tol=-np.inf),
    )
    found, taken = measuring.seconds(lambda: model.fit_predict(frame))
    return found.sort_index().to_numpy(), taken


def default(n_labels: int) -> None:
    """The default against crowd-kit's Dawid-Skene, each at its own settings in a new process."""
    for design in crowds.DESIGNS[:2]:
        (ours, first, second), (theirs, slow, _) = (
            measuring.in_fresh_process(_at_defaults, n_labels, design, peer)
            for peer in (False, True)
        )
        print(
            f"  {design}: crowdjax {first:.1f} s with compilation and {second:.1f} s without, "
            f"crowd-kit {slow:.1f} s: {slow / first:.1f} and {slow / second:.1f} times faster. "
            f"Accuracy {ours:.4f} against {theirs:.4f}."
        )


def _at_defaults(n_labels: int, design: str, peer: bool) -> tuple[float, float, float]:
    data, truth = crowds.classes_with_truth(n_labels, design)
    frame, fit = crowds.as_frame(data), cj.fit
    if peer:
        from crowdkit.aggregation import DawidSkene

        found, first = measuring.seconds(lambda: DawidSkene().fit_predict(frame))
        return float(np.mean(found.sort_index() == truth)), first, first
    logging.getLogger("crowdjax").setLevel(logging.ERROR)
    (_, first), (found, second) = (
        measuring.seconds(lambda: fit(frame).tasks["consensus"]) for _ in range(2)
    )
    return float(np.mean(found.sort_index() == truth)), first, second


def screening(n_labels: int) -> None:
    """What it changes to go on from the best start alone. A given tolerance turns that off."""
    for design in crowds.DESIGNS:
        data, truth = crowds.classes_with_truth(n_labels, design)
        labels = cj.read(crowds.as_frame(data), kind="categorical", classes=range(data.n_classes))
        usual, tight = cj.fit(labels), cj.fit(labels, tolerance=1e-7)
        found = [fit.probabilities.sort_index().to_numpy() for fit in (usual, tight)]
        right = [np.mean(own.argmax(axis=1) == truth) for own in (*found, tallies.tally(data))]
        sure = [own.max(axis=1).mean() for own in found]
        print(
            f"  {design}: {usual.n_iterations} iterations against {tight.n_iterations}. Accuracy "
            f"{right[0]:.4f} against {right[1]:.4f}, and {right[2]:.4f} for the vote. Mean "
            f"confidence {sure[0]:.3f} against {sure[1]:.3f}."
        )
