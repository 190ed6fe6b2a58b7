"""The default's tables, draws and saved fits agree, and its options work together."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import ratings, real_sets, votes

OPTIONS = ("gold", "groups", "features", "time", "prior")
DRAWS = 400


@pytest.mark.slow
@pytest.mark.arviz
@pytest.mark.parametrize("n_gold", [0, 20])
@pytest.mark.parametrize("name", ["snow-anger", "snow-rte"])
def test_draws_agree_with_the_tables(name, n_gold, tmp_path):
    numbers = name == "snow-anger"
    crowd = (real_sets().numbers if numbers else real_sets().classes)(name)
    gold = crowd.truth.sample(n_gold, random_state=0) if n_gold else None
    cj.fit(crowd.data, gold=gold).save(tmp_path / "fit")
    fit = cj.load(tmp_path / "fit")
    tree = fit.to_arviz(draws=DRAWS, log_likelihood=False, posterior_predictive=False)
    draws = np.asarray(tree["posterior"]["consensus" if numbers else "truth"])[0]
    mean = fit.tasks.consensus if numbers else fit.probabilities[1]
    sd = fit.tasks.sd if numbers else np.sqrt(mean * (1 - mean))
    scores = (draws.mean(axis=0) - mean) / (sd / DRAWS**0.5 + 1e-9)
    assert np.sqrt((scores**2).mean()) < 1.2
    assert (draws.std(axis=0) / sd)[sd > 0].median() == pytest.approx(1, abs=0.05)
    if numbers:
        return
    share = fit.prevalence.loc[1]
    assert share.lower < draws.mean() < share.upper
    # Gold corrects a share for the model's errors, which the posterior's draws know nothing of.
    expected = fit.estimate().estimate.iloc[1] if n_gold else draws.mean()
    assert share.prevalence == pytest.approx(expected, abs=0.005)


def fitted(kind, options):
    labels, truth = ratings(n_tasks=60) if kind == "continuous" else votes(per_task=5)
    hint = truth + np.random.default_rng(0).normal(0, truth.std(), 60)
    reading = {
        "groups": {"w1": "a", "w2": "a"},
        "features": hint.to_frame("hint"),
        "time": "at",
    }
    reading = {name: value for name, value in reading.items() if name in options}
    labels, late = labels.assign(at=labels.index), labels.task.isin(truth.index[20:])
    prior = cj.fit(cj.read(labels[~late], kind=kind, **reading)) if "prior" in options else None
    gold = truth[20:30] if "gold" in options else None
    return cj.fit(cj.read(labels[late], kind=kind, **reading), gold=gold, prior=prior), truth


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["continuous", "categorical", "ordinal"])
def test_each_option_still_counts_beside_all_the_others(kind):
    fit, truth = fitted(kind, OPTIONS)
    np.testing.assert_allclose(fit.tasks.consensus[truth.index[20:30]], truth[20:30])
    assert "drift_p" in fit.workers
    assert any("does not weigh labels by them" in note for note in fit.notes)
    for others in combinations(OPTIONS, 4):
        if "time" in others:
            less = fitted(kind, others)[0]
            sure = "confidence" if kind == "categorical" else "sd"
            assert (less.tasks[sure] - fit.tasks[sure])[10:].abs().max() > 1e-3, others


@pytest.mark.parametrize("option", ["features", "groups"])
def test_a_model_says_what_it_could_not_use(option):
    labels, truth = ratings()
    given = {"features": pd.DataFrame({"hint": truth}), "groups": {"w1": "a", "w2": "a"}}
    fit = cj.fit(cj.read(labels, **{option: given[option]}), "mean")
    assert f"mean does not use the {option}; the default does." in fit.notes
