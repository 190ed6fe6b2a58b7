import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import crowdjax as cj
from tests.helpers import frame, never_falls, ratings, votes


def with_features(n=300, seed=0):
    random = np.random.default_rng(seed)
    features = pd.DataFrame(random.normal(size=(n, 2)) * [1, 50] + [0, 1000], columns=["a", "b"])
    return features, 2 * features.a - (features.b - 1000) / 50, random


@pytest.mark.slow
@pytest.mark.parametrize("model", ["classifier", "auto"])
def test_a_classifier_is_learned_with_the_workers_and_predicts_new_tasks(model):
    features, signal, random = with_features(600)
    truth = np.where(2 * signal + random.logistic(size=600) > 0, 1, 0)
    rows = [
        (t, w, ["no", "yes"][truth[t] ^ (random.random() < 0.3)]) for t in range(400) for w in "abc"
    ]
    truth, data = pd.Series(np.array(["no", "yes"])[truth]), cj.read(frame(rows), features=features)
    fit = cj.fit(data, model)
    assert fit.score(truth)["accuracy"] > cj.fit(data, "majority").score(truth)["accuracy"] + 0.08
    predicted = fit.predict(features[400:][["b", "a"]])
    assert (predicted.consensus == truth[400:]).mean() > 0.8
    assert np.corrcoef(predicted["probability[yes]"], signal[400:])[0, 1] > 0.8


@pytest.mark.parametrize("model", ["regressor", "auto"])
def test_a_regression_predicts_new_tasks_in_the_users_units(model, tmp_path):
    features, signal, random = with_features()
    truth = 100 + 10 * (signal + random.normal(0, 0.7, 300))
    rows = [
        (t, w, truth[t] + random.normal(0, sd))
        for t in range(200)
        for w, sd in enumerate([5, 10, 30])
    ]
    cj.fit(cj.read(frame(rows), features=features), model).save(tmp_path / "fit")
    fit = cj.load(tmp_path / "fit")
    predicted = fit.predict(features[200:])
    assert fit.workers.precision.is_monotonic_decreasing
    assert (predicted.consensus - 100 - 10 * signal[200:]).abs().mean() < 1.5
    assert 0.8 < truth[200:].between(predicted.lower, predicted.upper).mean() < 0.98
    with pytest.raises(cj.DataError, match="no column 'b'"):
        fit.predict(features[["a"]])


def test_the_regressors_em_finds_the_mode_with_the_truths_integrated_out():
    labels, truth = ratings(n_tasks=8, n_workers=4, per_task=3)
    feature = truth + np.arange(8) % 3 * 10
    fit = cj.fit(cj.read(labels, scale=(0, 100), features=feature.to_frame("f")), "regressor")
    data, x = fit.data, stats.zscore(feature.to_numpy())

    def height(v):
        tau, precision = v[2], v[3:]
        covariance = (data.task[:, None] == data.task) / tau + np.diag(1 / precision[data.worker])
        mean = v[0] + v[1] * x[data.task]
        priors = (
            stats.norm.logpdf(v[:2], 0, [3, 1]).sum() + stats.gamma.logpdf(v[2:], 2, scale=2).sum()
        )
        return priors + stats.multivariate_normal.logpdf((data.label - 50) * 0.06, mean, covariance)

    at = np.hstack(
        [fit.sites[name] for name in ("intercept", "weights", "truth_precision", "precision")]
    )
    assert never_falls(fit.trace)
    assert fit.trace[-1] == pytest.approx(height(at))
    assert np.abs(optimize.approx_fprime(at, height)).max() < 1e-4


def test_features_are_optional(caplog):
    labels, truth = ratings()
    assert cj.fit(labels, "regressor").score(truth)["mae"] < 6
    fit = cj.fit(cj.read(votes()[0], features=with_features()[0]), "one-coin")
    assert "does not use the features" in caplog.text
    with pytest.raises(cj.DataError, match="a model that uses them"):
        fit.predict(with_features()[0])


@pytest.mark.parametrize("n_new", [7, 120])
def test_classes_are_predicted_for_any_number_of_new_tasks(n_new):
    features, signal, _ = with_features(60 + n_new)
    rows = [(t, w, int(signal[t] > 0)) for t in range(60) for w in "abc"]
    predicted = cj.fit(cj.read(frame(rows), features=features)).predict(features[60:])
    assert (predicted.consensus == (signal[60:] > 0)).mean() > 0.8
