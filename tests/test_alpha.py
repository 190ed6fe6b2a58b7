import itertools

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.metrics import krippendorff_alpha
from tests.helpers import anger

LEVELS = ["nominal", "ordinal", "interval"]


def by_definition(task, label, level):
    """Alpha from the matrix of coincidences, pair by pair."""
    values = sorted(set(label))
    coincidences = np.zeros((len(values), len(values)))
    for _, given in pd.Series(label).groupby(np.asarray(task)):
        for a, b in itertools.permutations(given, 2):
            coincidences[values.index(a), values.index(b)] += 1 / (len(given) - 1)
    totals = coincidences.sum(axis=0)

    def distance(c, k):
        c, k = sorted((c, k))
        return {
            "nominal": c != k,
            "ordinal": (totals[c : k + 1].sum() - (totals[c] + totals[k]) / 2) ** 2,
            "interval": (values[c] - values[k]) ** 2,
        }[level]

    gaps = np.array([[distance(c, k) for k in range(len(values))] for c in range(len(values))])
    return 1 - (totals.sum() - 1) * (coincidences * gaps).sum() / (totals @ gaps @ totals)


def ragged(seed, n_tasks=25):
    random = np.random.default_rng(seed)
    task = np.repeat(np.arange(n_tasks), random.integers(1, 6, n_tasks))
    score = random.normal(size=n_tasks)[task] + random.normal(size=len(task))
    return task, np.array([0, 1, 2, 5, 11])[np.digitize(score, [-1, 0, 1, 2])]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seed", range(3))
def test_alpha_equals_its_definition(seed, level):
    task, label = ragged(seed)
    found = krippendorff_alpha(task, label, level=level)
    assert float(found) == pytest.approx(by_definition(task, label, level))
    assert found.lower < found.alpha < found.upper


def test_snow_anger():
    data = anger()
    assert round(krippendorff_alpha(data.task, data.label, level="interval").alpha, 2) == 0.35


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("empty", [np.nan, None, pd.NA, "", " "])
def test_empty_labels_change_nothing(level, empty):
    task, label = ragged(0)
    padded = krippendorff_alpha([*task, 0, 1, 99, 99], [*label.tolist(), *[empty] * 4], level=level)
    assert padded == krippendorff_alpha(task, label, level=level)


def test_levels_in_words_follow_their_order():
    task, label = ragged(1)
    words = {0: "never", 1: "seldom", 2: "at times", 5: "often", 11: "always"}
    spoken = pd.Categorical([words[y] for y in label], list(words.values()), ordered=True)
    for level in ("nominal", "ordinal"):
        expected = by_definition(task, label, level)
        assert krippendorff_alpha(task, spoken, level=level).alpha == pytest.approx(expected)
    with pytest.raises(cj.DataError, match="ordered Categorical"):
        krippendorff_alpha(task, list(spoken), level="ordinal")


@pytest.mark.parametrize("level", LEVELS)
def test_undefined_alpha_has_a_reason(level):
    same = krippendorff_alpha([1, 1, 2, 2, 3], [0.1, 0.1, 0.1, 0.1, 7], level=level)
    assert (np.isnan(same.alpha), same.raw) == (True, 1)
    assert "is the same" in same.reason
    assert krippendorff_alpha([1, 2], [3, 4], level=level).reason == "no task has two labels"
    assert krippendorff_alpha([1, 1, 2, 2], [3, 3, 4, 4], level=level).alpha == pytest.approx(1)


@pytest.mark.parametrize("level", ["nominal", "interval"])
def test_the_interval_covers_the_alpha_of_a_simulated_population(level):
    random, task, covered = np.random.default_rng(0), np.repeat(np.arange(60), 4), []
    for _ in range(400):
        if level == "interval":  # half the variance is the task's
            label, alpha = random.normal(size=60)[task] + random.normal(size=240), 0.5
        else:  # two labels both follow the truth with chance 0.7 squared
            guess = random.integers(0, 3, 240)
            label = np.where(random.random(240) < 0.7, random.integers(0, 3, 60)[task], guess)
            alpha = 0.49
        found = krippendorff_alpha(task, label, level=level)
        covered.append(found.lower < alpha < found.upper)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_a_million_distinct_and_huge_labels():
    random, task = np.random.default_rng(0), np.repeat(np.arange(200_000), 5)
    label = 1e200 * (random.normal(size=200_000)[task] + random.normal(size=len(task)))
    assert krippendorff_alpha(task, label, level="interval").alpha == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize(
    ("task", "label", "level", "message"),
    [
        ([1, 1], [1], "nominal", "one entry for each"),
        ([1, 1], [1, 2], "ratio", "level must be"),
        ([1, 1], [1, np.inf], "interval", "finite"),
        ([1, None], [1, 2], "nominal", "no task"),
    ],
)
def test_refusals(task, label, level, message):
    with pytest.raises(cj.DataError, match=message):
        krippendorff_alpha(task, label, level=level)
