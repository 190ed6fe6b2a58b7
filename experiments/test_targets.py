"""The targets that take a sweep over all the real sets of classes. `make targets` runs them."""

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from experiments.ours import held_out
from experiments.scoring import accuracy
from experiments.sets import ALL_CLASSES, CLASSES, FOLDER, Sets

SETS = Sets(FOLDER)


def test_the_default_on_the_twenty_five_sets() -> None:
    crowds = [SETS.classes(name) for name in ALL_CLASSES]
    found = pd.DataFrame(map(held_out.of_classes, crowds))
    assert found.accuracy.mean() >= 0.795
    assert (found.gain >= [-max(0.02, 1.001 / len(crowd.truth)) for crowd in crowds]).all()
    assert found.gap.mean() <= 0.08


@pytest.mark.parametrize(("model", "target"), [("dawid-skene", 0.858), ("ebcc", 0.860)])
def test_mean_accuracy_on_the_nine_sets(model: str, target: float) -> None:
    crowds = map(SETS.classes, CLASSES)
    assert np.mean([accuracy(cj.fit(c.data, model), c.truth) for c in crowds]) >= target
