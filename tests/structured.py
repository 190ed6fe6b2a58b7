"""Simulated spans, boxes, transcripts, masks and vectors, which owe nothing to the package.

Each function gives the labels and the truth. `slips` has each worker's chance of each error.
"""

import numpy as np
import pandas as pd

from experiments.ours import outlines
from tests.helpers import frame

SLIPS = 0.03, 0.06, 0.1, 0.1, 0.15, 0.45
WORDS = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "lmnst"]


def _crowd(true, answer, seed=0, n_tasks=30, slips=SLIPS, per_task=5):
    random = np.random.default_rng(seed)
    truth = pd.Series([true(random) for _ in range(n_tasks)], dtype=object)
    rows = [
        (task, f"w{w}", answer(random, own, slips[w]))
        for task, own in truth.items()
        for w in random.choice(len(slips), per_task, replace=False)
    ]
    return frame(rows), truth


def spans(types=("LOC", "PER"), **options):
    """A span starts at a multiple of 6. Workers miss it, run it on, mistype it or add another."""

    def named(random):
        return [str(random.choice(types))] if types else []

    def true(random):
        starts = [at for at in range(0, 24, 6) if random.random() < 0.5]
        return [[at, at + int(random.integers(1, 4)), *named(random)] for at in starts]

    def answer(random, truth, slip):
        kept = [
            [a, b + (random.random() < slip), *(named(random) if random.random() < slip else name)]
            for a, b, *name in truth
            if random.random() > slip
        ]
        at = 6 * int(random.integers(4)) + 4
        return kept + [[at, at + 1, *named(random)]] * (random.random() < slip)

    return _crowd(true, answer, **options)


def boxes(**options):
    """Boxes of side 40. An edge's sd is 1 + 8 times the worker's slip."""

    def true(random):
        places = [(x, y) for x in (0, 100) for y in (0, 100) if random.random() < 0.6]
        return [[x, y, x + 40, y + 40, "cat" if x else "dog"] for x, y in places]

    def answer(random, truth, slip):
        drawn = [
            [*(box[:4] + random.normal(0, 1 + 8 * slip, 4)).round(2).tolist(), box[4]]
            for box in truth
            if random.random() > slip
        ]
        x, y = random.uniform(200, 900, 2).round().tolist()
        return drawn + [[x, y, x + 30, y + 30, "cat"]] * (random.random() < slip)

    return _crowd(true, answer, **options)


def transcripts(n_words=12, **options):
    def answer(random, truth, slip):
        def heard(word):
            other = random.choice(WORDS)
            wrong = ["", other, other, f"{word} {other}"][random.integers(4)]
            return wrong if random.random() < slip else word

        return " ".join(" ".join(map(heard, truth.split())).split())

    return _crowd(lambda random: " ".join(random.choice(WORDS, n_words)), answer, **options)


def masks(n_tasks=12, seed=0):
    """Workers w0 and w1 are careless."""
    return outlines.simulate("careless", n_tasks, 32, seed)


def vectors(**options):
    def answer(random, truth, slip):
        return (truth + random.normal(0, slip, 8)).round(3).tolist()

    return _crowd(lambda random: random.normal(size=8).tolist(), answer, **options)


CROWDS = {"spans": spans, "boxes": boxes, "text": transcripts, "mask": masks}


def given(data):
    """Every label, indexed by task."""
    return data.to_frame().set_index("task")["label"]


def errors(data, answers, truth):
    return pd.Series(data.label_kind.distance(answers, truth[answers.index]), answers.index)
