import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax import metrics
from tests.helpers import by_worker


def test_errors():
    assert metrics.mae([0, 0], [3, -4]) == 3.5
    assert metrics.rmse([0, 0], [3, -4]) == pytest.approx(12.5**0.5)
    assert metrics.mae([[0, 0]], [[3, -4]]) == 5
    assert metrics.cumulative_match([0] * 4, [1, -2, 2, 5]).to_dict() == {1: 0.25, 2: 0.75, 5: 1}


@pytest.mark.parametrize("seed", range(3))
def test_class_measures_equal_scikit_learn(seed):
    from sklearn import metrics as theirs

    random = np.random.default_rng(seed)
    truth, score = random.integers(0, 2, 50), random.integers(0, 5, 50)
    called = (score + truth > 2).astype(int)
    assert metrics.accuracy(truth, called) == theirs.accuracy_score(truth, called)
    assert metrics.sensitivity(truth, called) == theirs.recall_score(truth, called)
    assert metrics.specificity(truth, called) == theirs.recall_score(truth, called, pos_label=0)
    assert metrics.auc(truth, score) == pytest.approx(theirs.roc_auc_score(truth, score))
    for estimate in (called, score):
        assert metrics.mcc(truth, estimate) == pytest.approx(
            theirs.matthews_corrcoef(truth, estimate)
        )


def test_a_tie_is_right_by_its_share():
    probabilities = np.array([[0.1 + 0.2, 0.3, 0.1], [0.2, 0.7, 0.1], [0.2, 0.7, 0.1]])
    assert metrics.hits(probabilities, np.eye(3, dtype=bool)).tolist() == [0.5, 1, 0]


def test_undefined_measures():
    assert metrics.mcc([0, 1], [0, 0]) == 0
    assert np.isnan(metrics.sensitivity([0, 0], [0, 1]))
    assert np.isnan(metrics.auc([1, 1], [0.2, 0.3]))


def test_misaligned_input_is_refused():
    with pytest.raises(cj.DataError, match="one shape"):
        metrics.mae([1, 2], [1])
    with pytest.raises(cj.DataError, match="different indexes"):
        metrics.mae(pd.Series([1, 2]), pd.Series([2, 1], [1, 0]))


def test_a_fit_is_quantised_and_scored_by_task_id():
    fit = cj.fit(by_worker(a=[10.5, 45, 80, 60]), "mean")
    assert fit.quantise([0, 50, 100]).tolist() == [0, 50, 100, 50]
    assert fit.binarise(50).tolist() == [False, False, True, True]
    scores = fit.score({"3": 40, "2": 90, "0": 10.5, "unlabelled": 1}, threshold=50)
    assert scores[["n_tasks", "mae", "sensitivity", "specificity"]].tolist() == pytest.approx(
        [3, 10, 1, 0.5]
    )


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"x": 1}, "names none of the labelled tasks"),
        ({0: "high"}, "'high' is not a number"),
        (pd.Series([1, 2], [0, 0]), "stands twice"),
        (pd.DataFrame({"task": [0], "a": [1], "b": [2]}), "one column of values"),
    ],
)
def test_bad_truth_is_named(truth, message):
    with pytest.raises(cj.DataError, match=message):
        cj.fit(by_worker(a=[10.5, 45]), "mean").score(truth)
