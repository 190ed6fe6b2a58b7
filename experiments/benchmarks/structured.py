"""Transcripts beside crowd-kit's ROVER, and the memory that masks take."""

import pandas as pd

import crowdjax as cj
from experiments.benchmarks.measuring import in_fresh_process, peak_bytes, seconds
from experiments.ours import outlines
from experiments.ours.structured import by_rover
from experiments.sets import FOLDER, Sets


def text(n_labels: int) -> None:
    """From text-speech's frame to the transcripts."""
    from crowdkit.aggregation import ROVER

    labels, _ = Sets(FOLDER).tables("text-speech")

    def ours() -> pd.DataFrame:
        return cj.fit(cj.read(labels, kind="text")).tasks

    runs = {
        "the default, with compilation": ours,
        "the default, once compiled": ours,
        "the drop-in ROVER": lambda: by_rover(cj.aggregation.ROVER, labels),
    }
    theirs = seconds(lambda: by_rover(ROVER, labels))[1]
    print(f"  crowd-kit's ROVER: {theirs:.1f} s")
    for name, run in runs.items():
        taken = seconds(run)[1]
        print(f"  {name}: {taken:.1f} s, {theirs / taken:.1f} times faster")


def _outlined(design: str) -> tuple[float, float, int]:
    labels, truth = outlines.simulate(design, 100, 512)
    fit, taken = seconds(lambda: cj.fit(cj.read(labels, kind="mask")))
    assert len(fit.details) == len(truth)  # each pixel's probability is held too
    return outlines.mean_iou(fit.tasks["consensus"], truth), taken, peak_bytes()


def masks(n_labels: int) -> None:
    """100 simulated images of 512 by 512, each from 5 workers. The peak includes the arrays."""
    for design in ("careless", "speckled"):
        iou, taken, peak = in_fresh_process(_outlined, design)
        print(f"  {design}: {taken:.1f} s, a peak of {peak / 1e9:.2f} GB, IoU {iou:.3f}")
