"""Estimates by group: the maths against brute force, and the coverage in simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import crowdjax as cj
from crowdjax.results.estimates import intervals, regression, sharing
from crowdjax.results.estimates.design import Design
from crowdjax.results.estimates.means import Means, Outcome, Terms
from experiments.ours import estimates
from tests.helpers import frame, ratings, real_sets, votes

COLUMNS = ["estimate", "lower", "upper", "n_tasks", "n_gold"]
Z = stats.norm.ppf(0.95)


def reach(values, limit):
    centred, one = values - values.mean(), np.zeros(len(values), int)
    given = np.array([limit - values.mean()]), np.array([Z**2 / len(values)])
    return intervals.score_reach(centred, one, *given)[0]


@pytest.mark.parametrize("k", [0, 1, 7, 30])
def test_the_score_interval_of_a_proportion_is_wilsons(k):
    values, wilson = 1.0 * (np.arange(30) < k), stats.binomtest(k, 30).proportion_ci(0.9, "wilson")
    assert k / 30 + reach(values, 1) == pytest.approx(wilson.high, abs=1e-8)
    assert k / 30 - reach(-values, 0) == pytest.approx(wilson.low, abs=1e-8)


@pytest.mark.parametrize(("up", "down"), [(0, 0), (0, 4), (3, 2)])
def test_that_of_paired_proportions_is_tangos(up, down):
    n = 50

    def statistic(d):
        b = -up - down + (2 * n - up + down) * d
        chance = (np.sqrt(b**2 + 8 * n * down * d * (1 - d)) - b) / (4 * n)
        return (up - down - n * d) / np.sqrt(n * (2 * chance + d * (1 - d))) + Z

    values = np.r_[np.ones(up), -np.ones(down), np.zeros(n - up - down)]
    tango = optimize.brentq(statistic, values.mean() + 1e-6, 0.9)
    assert values.mean() + reach(values, 1) == pytest.approx(tango, abs=1e-7)


def test_a_prediction_never_sees_its_own_gold():
    random = np.random.default_rng(0)
    predictors, known = random.normal(size=(4, 60)), np.arange(0, 60, 2)
    truth = (predictors[0] + predictors[2])[known] + random.normal(size=30) / 2
    design = Design(np.arange(60) % 3, 3, known, np.ones(30))
    moved = truth + 5 * (np.arange(30) == 4)
    before, after = (
        regression.adjust(y, predictors, 1, 0, design).values - y for y in (truth, moved)
    )
    assert after[4] == pytest.approx(before[4], abs=1e-9)
    assert np.abs(after - before).max() > 0.05


@pytest.mark.parametrize("members", [[0], [4], [1, 2], [3, 4]])
def test_shared_strength_equals_the_posterior_by_brute_force(members):
    direct, variance = (
        np.array([1.5, 0, 0.3, -0.2, 0, 0.1]),
        np.array([0.3, 0.6, 0.4, 0.9, np.inf, 0.5]),
    )
    crowd, seen, random = np.arange(6) / 4, np.isfinite(variance), np.random.default_rng(0)
    n, tau = 1_000_000, sharing._TAU
    prior = tau / (sharing._USUAL_TAU**2 + tau**2)
    bias = random.choice(tau, (n, 1), p=prior / prior.sum()) * random.normal(size=(n, 6))
    bias += random.uniform(-4, 4, (n, 1)) + random.normal(size=(n, 1)) * (
        crowd - crowd[seen].mean()
    )
    shape = n, len(members)
    bias[:, members] += (random.random(shape) < sharing._APART) * random.normal(size=shape)
    weight = np.exp(-((bias - direct) ** 2 / variance).sum(axis=1) / 2)
    drawn = bias[:, members] @ [1, -1][: len(members)]
    expected = np.quantile(drawn, [0.5, 0.05, 0.95], weights=weight, method="inverted_cdf")
    found = sharing.share(direct, variance, crowd, np.array([members]), 0.9)[:, 0]
    assert found == pytest.approx(expected, abs=0.06)


def judged(rates, sensitivity, specificity, n_each=150, seed=0):
    """Five simulated judges who copy one shared verdict four times in five."""
    random = np.random.default_rng(seed)
    group = pd.Series(np.repeat(range(len(rates)), n_each))
    truth = random.random(len(group)) < np.array(rates)[group]
    shared = np.where(
        truth, random.random(len(group)) < sensitivity, random.random(len(group)) > specificity
    )
    said = shared ^ (random.random((5, len(group))) < 0.1)
    rows = [(task, judge, label) for (judge, task), label in np.ndenumerate(said.astype(int))]
    return cj.fit(cj.read(frame(rows), classes=[0, 1])), pd.Series(truth.astype(int)), group


def covers(table, target):
    return (table.lower.to_numpy() <= target) & (target <= table.upper.to_numpy())


@pytest.mark.parametrize(
    ("rates", "sensitivity", "specificity"),
    [([0.3] * 4, 0.95, 0.6), ([0.3] * 4, 0.5, 0.5), ([0.02] * 4, 0.3, 0.98)],
    ids=["a shared bias", "useless judges", "a rare class"],
)
def test_class_shares_hold_however_wrong_the_judges(rates, sensitivity, specificity):
    fit, truth, _ = judged(rates, sensitivity, specificity)
    tables = pd.concat(fit.estimate(gold=truth.sample(50, random_state=s))[1:] for s in range(200))
    assert covers(tables, truth.mean()).mean() >= 0.86
    assert (tables.upper - tables.lower).mean() < 0.24
    assert tables.estimate.mean() == pytest.approx(truth.mean(), abs=0.012)


def test_a_group_with_no_gold_borrows_from_the_others_or_admits_everything():
    fit, truth, group = judged([0.1, 0.2, 0.3, 0.5], 0.9, 0.7)
    golds = [truth[group < 3].sample(50, random_state=seed) for seed in range(100)]
    tables = [fit.estimate(group, gold=gold).xs(1, level="class") for gold in golds]
    assert (np.mean([covers(t, truth.groupby(group).mean()) for t in tables], axis=0) >= 0.86).all()
    assert tables[0].n_gold[3] == 0
    assert "no gold in '3'" in tables[0].attrs["notes"][1]
    alone = fit.estimate(group, gold=golds[0], holds="each").loc[3, 1]
    assert (alone.lower, alone.upper) == (0, 1)


def test_weights_undo_a_sample_that_favours_one_class(caplog):
    fit, truth, _ = judged([0.3] * 4, 0.9, 0.7)
    chance = 0.05 + 0.3 * (fit.tasks.consensus == 1) * (1 + truth) / 2
    golds = [truth[np.random.default_rng(seed).random(600) < chance] for seed in range(100)]
    tables = pd.concat(fit.estimate(gold=gold, weights=1 / chance)[1:] for gold in golds)
    assert covers(tables, truth.mean()).mean() >= 0.86
    assert tables.estimate.mean() == pytest.approx(truth.mean(), abs=0.015)
    assert caplog.text.count("more than chance") <= 1  # of a hundred random samples
    caplog.clear()
    assert fit.estimate(gold=golds[0]).lower.iloc[1] > truth.mean()
    assert "more than chance" in caplog.text


def scored(seed, n_groups=8, favour=0.0):
    random, group = np.random.default_rng(seed), np.repeat(range(n_groups), 100)
    centre = random.normal(size=n_groups)
    truth = centre[group] + random.normal(size=len(group))
    crowd = truth + random.normal(size=len(group)) / 2 + favour * (group == 0)
    known = np.flatnonzero(np.arange(len(group)) % 10 == 0)
    outcome = Outcome(truth[known], crowd[None], (-np.inf, np.inf), indicator=False)
    design = Design(group, n_groups, known, np.ones(len(known)))
    return outcome, design, design.mean(truth), centre


@pytest.mark.parametrize("generalise", [False, True])
def test_each_interval_holds_for_a_group_that_the_judges_favour(generalise):
    hits, widths = [], []
    for seed in range(150):
        outcome, design, *targets = scored(seed, favour=0.7)
        target = targets[generalise]
        each = [Means(outcome, design, Terms(0.9, own, generalise)) for own in (False, True)]
        found = np.array([np.c_[means.by_group(), means.contrast(1, 2)] for means in each])
        target = np.r_[target, target[1] - target[2]]
        hits.append((found[:, 1] <= target) & (target <= found[:, 2]))
        widths.append(found[:, 2] - found[:, 1])
    shared, alone = np.mean(hits, axis=0)
    assert 0.86 <= shared[:-1].mean() <= 0.95
    assert min(shared[-1], alone[0], alone[:-1].mean(), alone[-1]) >= 0.86
    assert np.mean(widths, axis=(0, 2)) @ [1, -0.9] < 0


@pytest.fixture(scope="module")
def numbers():
    labels, truth = ratings(n_tasks=120)
    by = pd.Series(np.tile(list("dcba"), 30), truth.index)
    data = cj.read(labels.assign(label=0.5 * labels.label + 40), scale=(0, 100))
    return cj.fit(data), truth, by


def test_the_table_and_a_fits_own_gold(numbers, tmp_path):
    blind, truth, by = numbers
    fit = cj.fit(blind.data, gold=truth[:40])
    table = fit.estimate(by)
    assert (list(table), list(table.index)) == (COLUMNS, list("abcd"))
    assert (table[["n_tasks", "n_gold"]] == [30, 10]).all(axis=None)
    assert "on average" in table.attrs["notes"][0]
    pd.testing.assert_frame_equal(table, blind.estimate(by, gold=truth[:40]), atol=1e-3)
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(table, cj.load(tmp_path / "fit").estimate(by))
    contrast = fit.contrast(by, "A", "b")
    assert contrast.loc["a - b", ["estimate", "n_gold"]].tolist() == pytest.approx(
        [table.estimate["a"] - table.estimate["b"], 20]
    )
    assert np.ptp(fit.estimate(level=0.99).iloc[0, :3]) > np.ptp(fit.estimate().iloc[0, :3])


def test_with_all_the_gold_the_answer_is_exact(numbers):
    fit, truth, by = numbers
    expected = truth.groupby(by).mean()
    for column in COLUMNS[:3]:
        assert fit.estimate(by, gold=truth)[column].tolist() == pytest.approx(expected.tolist())
    general = fit.estimate(gold=truth, generalise=True).iloc[0]
    assert general.upper - general.lower == pytest.approx(2 * Z * truth.sem(), rel=0.1)


def test_quantiles_hold(numbers):
    fit, truth, _ = numbers
    golds = (truth.sample(30, random_state=seed) for seed in range(12))
    tables = pd.concat(fit.estimate(gold=gold, quantile=0.25) for gold in golds)
    target = np.quantile(truth, 0.25, method="inverted_cdf")
    assert covers(tables, target).sum() >= 10
    assert (tables.upper - tables.lower).mean() < 20
    assert abs(fit.estimate(quantile=0.25).estimate["all"] - target) > 15


def test_without_gold_it_is_the_crowds_opinion(numbers, caplog):
    fit, _, by = numbers
    table, tasks = fit.estimate(by), fit.tasks.groupby(by)
    assert table.estimate.tolist() == pytest.approx(tasks.consensus.mean().tolist())
    reach = Z * np.sqrt((fit.tasks.sd**2).groupby(by).sum()) / 30
    assert (table.upper - table.estimate).tolist() == pytest.approx(reach.tolist(), rel=0.1)
    assert "crowd's opinion" in caplog.text


@pytest.mark.parametrize("n_gold", [0, 1, 2, 20])
def test_prevalence_is_the_estimate(n_gold):
    labels, truth = votes()
    fit = cj.fit(cj.read(labels, kind="categorical"), gold=truth[:n_gold] if n_gold else None)
    table = fit.estimate()
    assert table.index.names == ["group", "class"]
    assert fit.prevalence.to_numpy() == pytest.approx(table[COLUMNS[:3]].to_numpy())
    assert table.estimate.sum() == pytest.approx(1)
    assert table.eval("0 <= lower <= estimate <= upper <= 1").all()
    by = pd.Series(truth.index % 2)
    groups = fit.estimate(by).estimate
    assert fit.contrast(by, 1, 0).estimate.tolist() == pytest.approx(
        (groups[1] - groups[0]).tolist()
    )


def test_attributes_have_a_row_each():
    labels, truth = ratings()
    data = cj.read(labels.assign(twice=2 * labels.label), label=["label", "twice"])
    fit = cj.fit(data, "mean", gold=pd.DataFrame({"label": truth[:12], "twice": np.nan}))
    table = fit.estimate().loc["all"]
    assert table.n_gold.to_dict() == {"label": 12, "twice": 0}
    assert "no gold for 'twice'" in table.attrs["notes"][-1]
    assert table.lower["label"] < truth.mean() < table.upper["label"]


def test_groups_keep_their_names_and_order(numbers, caplog):
    fit, _, by = numbers
    versions = by.map({"a": "3.1", "b": "3.10", "c": "3.2"})
    assert list(fit.estimate(versions).index) == ["3.1", "3.10", "3.2"]
    assert "Left out 30 tasks with no group" in caplog.text
    assert list(fit.estimate(by.astype(pd.CategoricalDtype(list("cxabd")))).index) == list("cabd")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 90}, "between 0 and 1"),
        ({"holds": "all"}, "holds must be"),
        ({"by": "system"}, "no file and no covariate"),
        ({"by": [1, 2]}, "needs task ids"),
        ({"by": {"x": 1}}, "names none of the labelled tasks"),
        ({"shares": True}, "needs a model of classes"),
        ({"weights": {"t0": 1}}, "there is no gold"),
        ({"gold": {"t0": 1, "t1": 2}, "weights": {"t0": 1}}, "no weight above 0 for 1 gold task"),
    ],
)
def test_refusals(numbers, options, message):
    with pytest.raises(cj.DataError, match=message):
        numbers[0].estimate(**options)


def test_a_contrast_needs_two_groups(numbers):
    for other, message in (("z", "no group 'z'"), ("a", "two different groups")):
        with pytest.raises(cj.DataError, match=message):
            numbers[0].contrast(numbers[2], "a", other)


@pytest.mark.parametrize("model", ["auto", "caseload-ordinal", "majority"])
def test_gold_may_lie_between_levels(model, tmp_path):
    labels, truth = ratings()
    labels["label"], gold = (labels.label // 25).clip(0, 3) * 2, (truth[:10] / 15).round(2)
    fit = cj.fit(cj.read(labels, classes=[0, 2, 4, 6], kind="ordinal"), model, gold=gold)
    fit.save(tmp_path / "fit")
    more = labels.head(3).assign(worker="new")
    for own in (fit, cj.load(tmp_path / "fit").update(more, gold={"t11": 0.5})):
        assert (
            own.tasks.level[gold.index].tolist() == cj.metrics.quantise(gold, [0, 2, 4, 6]).tolist()
        )
        if model != "majority":
            assert own.tasks.consensus[gold.index].tolist() == pytest.approx(gold.tolist())
    assert fit.model == model.replace("auto", "crossed")
    assert fit.estimate().eval("lower <= estimate <= upper").all()
    with pytest.raises(cj.DataError, match="not one of the levels"):
        cj.fit(fit.data, model, gold={"t0": 6.5})


def test_gold_between_guessed_classes_shows_that_they_are_levels():
    labels = ratings()[0].eval("label = label // 25")
    fit = cj.fit(labels, gold={"t0": 1.33, "t1": 2})
    assert (fit.data.kind, fit.tasks.consensus["t0"]) == ("ordinal", pytest.approx(1.33))
    with pytest.raises(cj.DataError, match=r"Give it to cj\.fit"):
        cj.fit(labels, "majority").estimate(gold={"t0": 1.33})


@pytest.mark.slow
@pytest.mark.optimised
def test_the_targets_on_summeval():
    randoms = np.random.default_rng(0).spawn(200)
    crowds = map(real_sets().as_stated, estimates.SUMMEVAL)
    found = pd.DataFrame(estimates.systems(c, randoms, False).loc["on average"] for c in crowds)
    assert found.coverage.between(0.86, 0.95).all()
    assert found.relative.max() <= 1
    assert found.relative.mean() <= 0.75


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("name", estimates.SHARES)
def test_the_targets_for_class_shares(name):
    crowd = estimates.with_truths(real_sets().classes(name))
    found = estimates.shares(crowd, np.random.default_rng(0).spawn(200), False)
    assert found.least["ours"] >= 0.86
