"""Kappa and the intraclass correlation, against published examples and brute force."""

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.metrics import cohen_kappa, fleiss_kappa, intraclass_correlation
from crowdjax.metrics.alpha import jackknife

# Shrout and Fleiss (1979), table 2: six targets by four judges.
JUDGED = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
)
TASK, WORKER = np.indices(JUDGED.shape).reshape(2, -1)


def listed(table):
    """A row and a column for each of the things that a table counts."""
    return np.repeat(np.indices(np.shape(table)).reshape(2, -1), np.ravel(table), axis=1)


def test_cohens_own_example():
    assert cohen_kappa(*listed([[88, 14, 18], [10, 40, 10], [2, 6, 12]])) == pytest.approx(
        0.492, abs=5e-4
    )


@pytest.mark.parametrize(
    ("weights", "kappa"), [(None, 0.55), ("linear", 0.61), ("quadratic", 0.67)]
)
def test_sim_and_wrights_ratings_of_pain(weights, kappa):
    a, b = listed([[15, 3, 1, 1], [4, 18, 3, 2], [4, 5, 16, 4], [1, 2, 4, 17]])
    found = cohen_kappa(a, b, weights=weights)
    assert found == pytest.approx(kappa, abs=0.005)
    each = [1 - cohen_kappa(np.delete(a, i), np.delete(b, i), weights=weights) for i in range(100)]
    assert (found.lower, found.upper) == pytest.approx(jackknife(1 - found, np.array(each)))
    words = pd.CategoricalDtype(["none", "mild", "moderate", "severe"], ordered=True)
    named = (pd.Categorical.from_codes(codes, dtype=words) for codes in (a, b))
    assert cohen_kappa(*named, weights=weights) == pytest.approx(found)


def test_fleiss_kappa_of_fourteen_raters():
    """The worked example of Wikipedia's article."""
    counts = [[0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]]
    counts += [[7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]]
    task, label = listed(counts)
    found = fleiss_kappa(task, label)
    assert found == pytest.approx(0.210, abs=5e-4)
    each = [1 - fleiss_kappa(task[task != i], label[task != i]) for i in range(10)]
    assert (found.lower, found.upper) == pytest.approx(jackknife(1 - found, np.array(each)))


@pytest.mark.parametrize(
    ("options", "single", "average"),
    [
        ({}, 0.17, 0.44),
        ({"worker": WORKER}, 0.29, 0.62),
        ({"worker": WORKER, "consistency": True}, 0.71, 0.91),
    ],
)
def test_shrout_and_fleisss_six_correlations(options, single, average):
    found = [intraclass_correlation(TASK, JUDGED.ravel(), average=k, **options) for k in (0, 1)]
    assert found == pytest.approx([single, average], abs=0.005)


@pytest.mark.parametrize(
    ("form", "expected"), [("one-way", 0.5), ("agreement", 1 / 2.25), ("consistency", 0.5)]
)
def test_the_correlations_intervals_cover(form, expected):
    random, (task, worker), covered = (
        np.random.default_rng(0),
        np.indices((20, 6)).reshape(2, -1),
        [],
    )
    for _ in range(400):
        label = random.normal(size=20)[task] + random.normal(size=120)
        if form == "one-way":
            found = intraclass_correlation(task, np.where(random.random(120) < 0.3, np.nan, label))
        else:
            label += random.normal(0, 0.5, 6)[worker]
            found = intraclass_correlation(
                task, label, worker=worker, consistency=form != "agreement"
            )
        covered.append(found.lower <= expected <= found.upper)
    assert 0.86 <= np.mean(covered) <= 0.94


def test_series_are_matched_by_task_and_empty_labels_left_out():
    a, b = pd.Series([*"xxyy", None], list("pqrst")), pd.Series(list("xyyyx"), list("tsrqp"))
    assert (cohen_kappa(a, b), cohen_kappa(a, b).n_tasks) == (0.5, 4)


def test_what_is_undefined_is_nan():
    same = [1, 1, 2, 2], [3, 3, 3, 3]
    found = cohen_kappa([1, 1], [1, 1]), fleiss_kappa(*same), intraclass_correlation(*same)
    assert np.isnan([*found, cohen_kappa([], []), fleiss_kappa([1, 2], [1, 1])]).all()


def test_refusals():
    for call, message in [
        (lambda: cohen_kappa([1], [1, 2]), "one label for each task"),
        (lambda: cohen_kappa(["a"], ["b"], weights="linear"), "must be finite numbers"),
        (lambda: cohen_kappa([1], [1], weights="square"), "weights must be"),
        (lambda: intraclass_correlation(TASK, TASK, consistency=True), "Give worker"),
        (lambda: intraclass_correlation(TASK[1:], TASK[1:], worker=WORKER[1:]), "every task once"),
    ]:
        with pytest.raises(cj.DataError, match=message):
            call()
