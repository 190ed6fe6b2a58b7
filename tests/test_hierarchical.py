"""The hierarchical models, and what the default for numbers shares with them."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import integrate, stats

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, Posterior, Run
from crowdjax.engines.runtime.loop import repeat, to_host
from crowdjax.models.hierarchical import moments, updates as hierarchical
from crowdjax.models.hierarchical.censoring import ClippedT
from experiments.ours import default
from experiments.ours.models import within_a_tenth
from experiments.sets import NUMBERS
from tests.helpers import arrays, frame, joint_density, never_falls, ratings, real_sets

BOTH = pytest.mark.parametrize("model", ["auto", "hierarchical-spammer"])


def crowd(seed=0, n_tasks=100, per_task=5, n_workers=12, noise=5.0, middle=170.0):
    """Simulated heights with no scale, and biased workers."""
    random = np.random.default_rng(seed)
    truth, bias = random.normal(middle, 10, n_tasks), random.normal(0, 4, n_workers)
    bias -= bias.mean()
    rows = [
        (t, w, truth[t] + bias[w] + noise * random.normal())
        for t in range(n_tasks)
        for w in random.choice(n_workers, per_task, replace=False)
    ]
    return frame(rows), pd.Series(truth)


def error(fit, truth):
    return fit.score(truth)["mae"]


def test_auto_beats_the_mean_says_what_it_did_and_repeats_itself():
    labels, truth = crowd()
    fit = cj.fit(labels)
    assert error(fit, truth) < 0.92 * error(cj.fit(labels, "mean"), truth)
    assert never_falls(fit.trace)
    assert fit.notes[0].startswith(f"auto chose {fit.model}")
    assert "the crowd's opinion" in fit.notes[-1]
    pd.testing.assert_frame_equal(cj.fit(labels).tasks, fit.tasks, rtol=1e-12)


def test_the_units_do_not_matter():
    labels, _ = crowd()
    moved = cj.fit(labels.assign(label=labels.label * 1e-3 - 50)).tasks
    np.testing.assert_allclose((moved.consensus + 50) * 1e3, cj.fit(labels).tasks.consensus)


@BOTH
def test_wild_values_are_set_aside(model):
    labels, truth = crowd()
    wild = labels.copy()
    wild.loc[::23, "label"] = np.resize([6.6e18, -1e9, 1700.0], len(wild.loc[::23]))
    assert error(cj.fit(wild, model), truth) < 1.1 * error(cj.fit(labels, model), truth)


@BOTH
def test_a_split_task_has_an_interval_that_holds_both_sides(model):
    labels, _ = crowd()
    fit = cj.fit(pd.concat([labels, frame([(100, 0, 170.0), (100, 1, 900.0)])]), model)
    lower, upper = fit.tasks.loc[100, ["lower", "upper"]]
    assert lower < 170 < 899 < upper


@BOTH
def test_adverse_workers_and_spammers_are_found(model):
    labels, truth = crowd()
    noise = np.random.default_rng(1).normal(170, 10, len(labels))
    labels["label"] = np.select(
        [labels.worker == 0, labels.worker == 1, labels.worker == 2],
        [340 - labels.label, noise, 175.0],
        labels.label,
    )
    fit = cj.fit(labels, model)
    assert fit.workers.query("adverse > 0.5").index.tolist() == [0]
    assert sorted(fit.workers.query("spammer > 0.5").index) == [1, 2]
    assert error(fit, truth) < 0.7 * error(cj.fit(labels, "mean"), truth)


@BOTH
def test_a_worker_who_always_answers_the_floor_is_not_thought_precise(model):
    labels, truth = crowd(middle=0.0)
    labels["label"] = labels.label.clip(0).where(labels.worker != 0, 0.0)
    for scale in (None, (0, 100)):
        fit = cj.fit(cj.read(labels, scale=scale), model)
        assert fit.workers.precision[0] < 2 * fit.workers.precision.median()
        assert fit.tasks.lower.min() == pytest.approx(0, abs=1e-9)
        assert fit.tasks.consensus.corr(truth.clip(0)) > 0.93


def test_counts_get_a_log_scale():
    labels, truth = crowd()
    counts, truth = labels.assign(label=np.exp(labels.label / 8 - 12)), np.exp(truth / 8 - 12)
    fit = cj.fit(counts)
    assert "log scale" in fit.notes[0]
    assert "log scale" not in cj.fit(labels).notes[0]
    assert np.log(fit.tasks.consensus / truth).abs().mean() < 0.3
    assert 0.8 < fit.score(truth)["coverage"] < 0.98
    with pytest.raises(cj.DataError, match="negative"):
        cj.fit(labels.assign(label=-labels.label), cj.models.Hierarchical(log=True))


def test_hard_tasks_get_low_ease_and_wide_intervals():
    labels, _ = crowd(per_task=5, noise=2.0)
    hard = labels.task < 20
    labels.loc[hard, "label"] += np.random.default_rng(2).normal(0, 8, hard.sum())
    fit = cj.fit(labels, "hierarchical-difficulty")
    assert never_falls(fit.trace)
    assert fit.tasks.ease[:20].mean() < 0.6 * fit.tasks.ease[20:].mean()
    assert fit.tasks.sd[:20].mean() > 1.3 * fit.tasks.sd[20:].mean()


@BOTH
def test_five_copies_in_a_group_weigh_about_as_one(model):
    labels, _ = crowd(n_tasks=60, per_task=4, n_workers=4)
    judge = labels.query("worker == 0")
    copied = pd.concat([labels, *(judge.assign(worker=10 + i) for i in range(4))])
    once = cj.fit(labels, model).tasks
    grouped = cj.fit(cj.read(copied, groups=dict.fromkeys([0, 10, 11, 12, 13], "judge")), model)

    def gap(fit):
        return (fit.tasks.consensus - once.consensus).std()

    assert gap(grouped) < 0.25 * gap(cj.fit(copied, model))
    assert grouped.tasks.sd.mean() == pytest.approx(once.sd.mean(), rel=0.2)
    assert any("count as" in note for note in grouped.notes)


def test_unlike_workers_in_a_group_weigh_more_than_copies():
    labels, _ = crowd(per_task=6, n_workers=6)
    data = cj.read(labels, groups={0: "a", 1: "a", 2: "a"})
    weight = arrays(data, cj.models.Hierarchical()).weight
    np.testing.assert_allclose(weight[labels.worker.to_numpy() < 3], 1 / (1 + 2 * 0.4), atol=0.06)
    assert (weight[labels.worker.to_numpy() >= 3] == 1).all()


@pytest.mark.parametrize(("offset", "scale"), [(12, 1), (0, 1.8), (0, -1)])
@BOTH
def test_gold_removes_what_the_whole_crowd_gets_wrong(offset, scale, model):
    labels, truth = crowd()
    truth = 170 + offset + scale * (truth - 170)
    fit, rest = cj.fit(labels, model, gold=truth[:20]), truth[20:]
    assert error(fit, rest) < 0.7 * error(cj.fit(labels, model), rest)
    assert fit.score(rest)["coverage"] >= 0.8
    assert fit.tasks.sd[20:].mean() < 2 * fit.score(rest)["rmse"]
    pd.testing.assert_series_equal(
        fit.tasks.consensus[:20], truth[:20], check_names=False, check_index=False
    )
    assert "20 gold tasks moved" in fit.notes[-1]


@BOTH
def test_gold_leaves_a_right_crowd_nearly_alone(model):
    labels, truth = crowd()
    for n in (1, 20):
        rest = truth[n:]
        assert error(cj.fit(labels, model, gold=truth[:n]), rest) < 1.1 * error(
            cj.fit(labels, model), rest
        )


@pytest.mark.parametrize(
    "rows",
    [
        [(0, "a", 1.5)],
        [(0, "a", 1.5), (0, "b", 1.5), (1, "a", 1.5)],
        [(t, "a", t * 1.5) for t in range(9)],
        [(t, t, t * 1.5) for t in range(9)],
        [(t, w, t * 1.5) for t in range(9) for w in "abc"],
    ],
    ids=["one label", "all equal", "one worker", "one label each", "all agree"],
)
@BOTH
def test_degenerate_crowds_give_their_labels_back(rows, model):
    labels = frame(rows)
    tasks, means = cj.fit(labels, model).tasks, labels.groupby("task").label.mean()
    np.testing.assert_allclose(
        tasks.consensus, means, atol=0.1 * (means.std() if means.std() > 0 else 1)
    )
    assert tasks.eval("lower <= consensus <= upper").all()


def test_the_clipped_distribution_has_all_the_mass(x64):
    clipped = ClippedT(dist.StudentT(8.0, 0.3, 0.7), np.array([-0.5, 1.0]))
    reference = stats.t(8, 0.3, 0.7)
    found = np.exp(jax.jit(clipped.log_prob)(np.array([-0.5, 0.2, 1.0])))
    np.testing.assert_allclose(found, [reference.cdf(-0.5), reference.pdf(0.2), reference.sf(1)])


def test_hidden_values_match_scipy(x64):
    cut = stats.truncnorm(-np.inf, (0.5 - 1.2) / 0.5, 1.2, 0.5)
    entropy = integrate.quad(lambda y: -cut.pdf(y) * cut.logpdf(y), -5, 0.5)[0]
    found = jax.jit(moments.beyond)(0.5, -1.0, 1.2, 4.0)
    np.testing.assert_allclose(found, [cut.mean(), cut.var(), entropy], rtol=1e-6)


def test_the_bound_is_that_of_the_program(x64):
    """With Normal noise, only the truths' t prior stands between it and a Monte Carlo estimate."""
    model, n = cj.models.HierarchicalSpammer(freedom=1e6), 3000
    data = replace(jax.tree.map(np.array, arrays(cj.read(ratings()[0]), model)), bounds=None)
    _, inputs, state = hierarchical.prepare(model, data, Options())
    state, run = repeat(hierarchical.Sweep(model), inputs, state, 200, None)
    state = to_host(state)
    lines, precision, rate = jax.tree.map(
        lambda x: x[:7], (state.lines, state.precision, state.rate)
    )
    mean, sd = state.truth[:30], state.variance[:30] ** 0.5
    factors = (
        Factor(("truth",), "normal", (mean, sd)),
        Factor(("precision",), "gamma", precision),
        Factor(("precision_rate",), "gamma", rate),
        Factor(
            ("adverse", "spammer", "bias", "scale"),
            "typed-line",
            (hierarchical._flags(model), *lines),
        ),
    )
    draws = Posterior("posterior", Run(), state.crowd._asdict(), factors=factors).sample(n, 0)
    heights = jax.jit(jax.vmap(lambda values: joint_density(model, data, values)))(
        {name: site[0] for name, site in draws.items()}
    )
    volume = np.log((2 * np.pi * np.e) ** 2 * (lines.bb * lines.ss - lines.bs**2)) / 2
    entropy = stats.norm(mean, sd).entropy().sum() + stats.entropy(lines.chance, axis=1).sum()
    entropy += sum(
        stats.gamma(g.shape, scale=1 / g.rate).entropy().sum() for g in (precision, rate)
    )
    estimate = heights.mean() + entropy + (lines.chance * volume).sum()
    assert 0 < estimate - run.trace[-1] + 4 * heights.std() / n**0.5 < 1.2


@pytest.mark.slow
@pytest.mark.optimised
def test_vb_agrees_with_nuts_on_clipped_labels():
    labels, _ = crowd(n_tasks=40, n_workers=8, middle=8.0)
    data = cj.read(labels.assign(label=labels.label.clip(0)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crowdjax.fitting.consensus.warn_if_unsettled", lambda *_: None)
        exact = cj.fit(data, "hierarchical", method="nuts", chains=1, warmup=200, draws=500).tasks
    fast = cj.fit(data, "hierarchical").tasks
    assert ((fast.consensus - exact.consensus) / exact.sd).abs().mean() < 0.3
    assert (fast.sd / exact.sd).median() == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_coverage_in_simulation():
    assert default.simulated().coverage.between(0.87, 0.93).all()


@pytest.mark.slow
@pytest.mark.parametrize("scales", [True, False])
def test_the_ten_real_problems(scales):
    options = {} if scales else {"scale": None}
    ratios = default.numbers(real_sets().numbers(name, **options) for name in NUMBERS)["ratio"]
    assert stats.gmean(ratios) <= (0.94 if scales else 0.95)
    assert ratios.max() <= 1.10


@pytest.mark.slow
def test_the_ten_real_problems_with_gold():
    found = default.gold(map(real_sets().numbers, NUMBERS))
    assert stats.gmean(found["ratio"]) < 1
    assert 0.85 <= found["coverage"].mean() <= 0.95


@pytest.mark.slow
def test_population():
    crowd = real_sets().numbers("population")
    close = {m: within_a_tenth(cj.fit(crowd.data, m), crowd.truth) for m in ("auto", "median")}
    assert close["auto"] >= close["median"]
