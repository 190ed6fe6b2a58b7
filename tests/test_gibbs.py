import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

import crowdjax as cj
from crowdjax.engines import gibbs as chains
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.models.kara import sampler as kara
from tests.helpers import anger, by_worker, ratings, votes


def test_gamma_draws_have_the_right_distribution(x64):
    shapes = np.array([0.1, 1.0, 3.5, 500.0])
    draws = jax.jit(chains.log_gamma_draws)(SplitMix(np.uint64(0)), np.tile(shapes, (5000, 1)))
    for shape, column in zip(shapes, np.exp(draws).T, strict=True):
        assert stats.kstest(column, stats.gamma(shape).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("mean", "sd"), [(0.5, 1), (2.9, 0.3), (-4, 0.5), (9, 0.2), (-9, 0.2), (1, 99)]
)
def test_truncated_quantiles_match_scipy(mean, sd, x64):
    levels = np.array([0.01, 0.3, 0.5, 0.99])
    exact = stats.truncnorm((-3 - mean) / sd, (3 - mean) / sd, mean, sd).ppf(levels)
    found = jax.jit(kara.truncated_normal)(mean / sd**2, sd**-2.0, levels)
    np.testing.assert_allclose(found, exact, atol=1e-3)


@pytest.mark.slow
@pytest.mark.optimised
def test_one_coin_matches_brute_force():
    answers = {"a": [0, 0, 1, 1, 0], "b": [0, 1, 1, 1, 0], "c": [1, 0, 1, 0, 0]}
    truths = np.array(list(itertools.product((0, 1), repeat=5)))
    right = np.stack([(truths == given).sum(axis=1) for given in answers.values()])
    weights = special.softmax(special.betaln(4 + right, 1 + 5 - right).sum(axis=0))
    model = cj.models.OneCoin(accuracy_prior=(4, 1))
    fit = cj.fit(by_worker(**answers), model, method="gibbs", draws=4000)
    np.testing.assert_allclose(fit.probabilities[1], weights @ truths, atol=0.015)
    np.testing.assert_allclose(fit.workers.accuracy, (4 + right) / 10 @ weights, atol=0.015)


@pytest.mark.slow
def test_running_summaries_stand_in_for_draws_that_do_not_fit(monkeypatch):
    labels, truth = ratings()
    data = cj.read(labels, scale=(0, 100))
    whole = cj.fit(data, "m-ah", method="gibbs", gold=truth[:2])
    monkeypatch.setattr(chains, "MOST_KEPT_VALUES", 4000)
    lean = cj.fit(data, "m-ah", method="gibbs", gold=truth[:2])
    assert lean.contents.parts[0].posterior.draws["truth"].shape[1] < 20
    np.testing.assert_allclose(lean.tasks[["consensus", "sd"]], whole.tasks[["consensus", "sd"]])
    np.testing.assert_allclose(lean.tasks.upper, whole.tasks.upper, atol=0.3 * whole.tasks.sd.max())
    assert (lean.tasks.sd[:2] == 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["m-cbs", "m-abs"])
@pytest.mark.optimised
def test_numbers_agree_with_nuts(model):
    data = anger() if model == "m-cbs" else cj.read(ratings()[0], scale=(0, 100))
    exact = cj.fit(data, model, method="nuts", chains=2, warmup=300, draws=1000)
    fit = cj.fit(data, model, method="gibbs")
    assert ((fit.tasks.consensus - exact.tasks.consensus) / exact.tasks.sd).abs().max() < 0.2
    np.testing.assert_allclose(fit.tasks.sd, exact.tasks.sd, rtol=0.15)
    for site in ("precision", "scale", "bias"):
        np.testing.assert_allclose(fit.workers[site], exact.workers[site], rtol=0.06, atol=0.01)
    assert fit.diagnostics().r_hat < 1.02


@pytest.mark.slow
@pytest.mark.optimised
def test_dawid_skene_agrees_with_nuts():
    labels, model = votes()[0], cj.models.DawidSkene(trust=40)
    exact = cj.fit(labels, model, method="nuts", chains=2, warmup=300, draws=1000)
    fit = cj.fit(labels, model, method="gibbs")
    np.testing.assert_allclose(fit.probabilities, exact.probabilities, atol=0.05)
    np.testing.assert_allclose(fit.confusion, exact.confusion, atol=0.03)
