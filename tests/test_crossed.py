"""The default for numbers: its program, and the fast fit of it."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import crowdjax as cj
from crowdjax.core.posterior import clipped_t_summary
from crowdjax.models.crossed.program import Noise
from experiments.ours import held_out
from experiments.sets import PROBABILITIES
from tests.helpers import by_worker, ratings, real_sets

SHORT_RUN = pytest.mark.filterwarnings("ignore:.* by nuts did not converge")


def test_the_noise_is_a_mixture_of_a_t_and_a_cauchy(x64):
    labels = np.array([-40.0, 0.1, 0.7, 3.0])
    tame, wild = stats.t(14, 0.5, 0.25).pdf(labels), stats.cauchy(0.2, 3).pdf(labels)
    found = np.exp(Noise(14.0, np.full(4, 0.5), 16.0, 0.0, 0.2).log_prob(labels))
    np.testing.assert_allclose(found, (1 - 1e-4) * tame + 1e-4 * wild)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0.0, np.inf), (0.5, 1.0)])
def test_the_summary_of_a_clipped_t_matches_quadrature(bounds):
    def moment(power):
        density = stats.t(5, 0.3, 0.7).pdf
        return integrate.quad(lambda x: np.clip(x, *bounds) ** power * density(x), -np.inf, np.inf)

    mean, spread = clipped_t_summary(*np.array([[0.3], [0.7], [5.0]]), np.array(bounds))
    first, second = moment(1)[0], moment(2)[0]
    np.testing.assert_allclose([*mean, *spread.sd], [first, (second - first**2) ** 0.5], rtol=1e-5)


@pytest.mark.parametrize("value", [0.0, 7.5, 1e6 + 0.5])
def test_constant_labels_get_a_small_sd(value):
    labels = by_worker(a=[value] * 20, b=[value] * 20, c=[value] * 20)
    tasks = cj.fit(cj.read(labels, kind="continuous")).tasks
    np.testing.assert_allclose(tasks.consensus, value, atol=1e-6)
    assert (tasks.sd < 0.01 * max(value, 1)).all()


def test_one_minus_one_leaves_the_log_scale_on():
    labels, _ = ratings(n_tasks=100)
    sizes = labels.query("worker != 'w0'").assign(label=lambda t: np.exp(t.label / 12))
    coded = sizes.copy()
    coded.iloc[5, 2] = -1
    fit = cj.fit(coded)
    assert "log scale" in fit.notes[0]
    assert any("Set aside 1 negative label" in note for note in fit.notes)
    without = cj.fit(sizes.drop(sizes.index[5])).tasks.consensus
    assert np.log(fit.tasks.consensus / without).abs().max() < 0.05


@pytest.mark.slow
@SHORT_RUN
@pytest.mark.optimised
def test_the_fast_fit_agrees_with_nuts():
    """A chain can settle where an honest worker is a spammer, so this takes the median of five."""
    labels, short = ratings(n_tasks=40)[0], {"chains": 1, "warmup": 200, "draws": 400}
    chains = [cj.fit(labels, method="nuts", seed=seed, **short).tasks for seed in range(5)]
    exact = pd.concat(chains).groupby(level=0, sort=False).median()
    fast = cj.fit(labels).tasks
    assert ((fast.consensus - exact.consensus) / exact.sd).abs().mean() < 0.3
    assert (fast.sd / exact.sd).median() == pytest.approx(1, abs=0.2)


@pytest.mark.slow
@SHORT_RUN
@pytest.mark.optimised
def test_the_program_in_a_plain_function_gives_the_defaults_answer():
    def plain(data):
        cj.models.Crossed()(data)

    crowd = real_sets().numbers("snow-anger")
    sampled = cj.fit(crowd.data, plain, method="nuts", chains=1, warmup=150, draws=100)
    errors = [fit.score(crowd.truth)["mae"] for fit in (sampled, cj.fit(crowd.data))]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


@pytest.mark.slow
def test_a_random_feature_leaves_gold_its_effect():
    sets, name = real_sets(), "llm-summeval-consistency"
    truth = sets.numbers(name).truth
    gold = truth.sample(160, random_state=0)
    noise = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=len(truth))}, truth.index)
    without, given = (
        cj.fit(sets.numbers(name, features=features).data, gold=gold).score(truth)
        for features in (None, noise)
    )
    assert given["mae"] == pytest.approx(without["mae"], rel=0.05)
    assert given["mae"] < 0.42
    assert given["coverage"] >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBABILITIES)
def test_real_forecasts_converge_and_do_no_harm(name):
    assert held_out.of_numbers(real_sets().numbers(name))["ratio"] <= 1.05
