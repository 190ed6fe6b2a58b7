"""The expected error, and plans from a pilot."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowdjax as cj
from crowdjax.fitting.planning import audit
from tests.helpers import frame, ratings, votes


def voters(n_tasks=400, per_task=5, misled=0.0, seed=0):
    """Simulated workers who are each right 75% of the time, about an opinion that may be wrong."""
    labels, opinion = votes(seed, n_tasks, 2, (0.75,) * 12, per_task)
    truth = opinion ^ (np.random.default_rng(seed + 1).random(n_tasks) < misled)
    return cj.read(labels, classes=[0, 1]), truth


def test_without_gold_the_expected_error_is_the_models_own():
    fit = cj.fit(voters()[0], "one-coin")
    error = pickle.loads(pickle.dumps(fit.expected_error))
    assert error == pytest.approx(1 - fit.tasks.confidence.mean())
    assert (error.n_gold, np.isnan(error.lower)) == (0, True)
    assert "the model alone" in error.sentence


def test_gold_reveals_an_error_that_the_crowd_shares():
    data, truth = voters(misled=0.25)
    fit = cj.fit(data, "one-coin", gold=truth[:150])
    error, real = fit.expected_error, 1 - fit.score(truth)["accuracy"]
    assert 1 - fit.tasks.confidence.mean() < error.lower < real < error.upper < real + 0.12
    assert "150 gold tasks" in error.sentence


def test_gold_that_turns_the_crowd_round_is_credited():
    data, truth = voters(misled=1.0)
    fit = cj.fit(data, "dawid-skene", gold=truth[:100])
    assert fit.expected_error == pytest.approx(1 - fit.score(truth)["accuracy"], abs=0.07)


def test_for_numbers_it_is_the_mean_absolute_error():
    labels, truth = ratings(n_tasks=120)
    fit = cj.fit(labels.eval("label = label + 15"), "mean", gold=truth[:60])
    assert fit.expected_error.lower < fit.score(truth)["mae"] < fit.expected_error.upper


@pytest.fixture(scope="module")
def pilot():
    data, truth = voters(1500)
    return cj.fit(data, "majority", gold=truth)


def test_the_forecast_of_a_vote_is_the_binomial_one(pilot):
    plan = cj.plan(pilot, accuracy=0.94, n_tasks=5000, label_cost=0.1)
    odd = np.array([1, 3, 5, 9, 15])
    assert plan.options.accuracy[odd].tolist() == pytest.approx(
        stats.binom.sf(odd // 2, odd, 0.75), abs=0.03
    )
    assert plan.options.eval("lower <= accuracy <= upper").all()
    assert plan.labels_per_task == plan.options.index[plan.options.accuracy >= 0.94][0]
    assert (plan.n_gold, plan.cost) == (0, pytest.approx(500 * plan.labels_per_task))
    assert "extrapolated" in repr(plan)


def test_a_target_beyond_the_shared_error_is_out_of_reach():
    data, truth = voters(1500, 9, misled=0.2)
    plan = cj.plan(cj.fit(data, "majority", gold=truth), accuracy=0.9)
    assert (plan.reachable, plan.labels_per_task, plan.cost) == (False, None, None)
    assert plan.limit == pytest.approx(0.8, abs=0.05)
    assert "out of this crowd's reach" in plan.notes[0]


def measurements(n_tasks, per_task, seed=0):
    random = np.random.default_rng(seed)
    truth = pd.Series(random.normal(0, 2, n_tasks))
    seen = (
        truth.to_numpy() + random.normal(0, 0.5, n_tasks) + random.normal(0, 2, (per_task, n_tasks))
    )
    return cj.read(frame([(t, w, y) for (w, t), y in np.ndenumerate(seen)])), truth


def test_the_forecast_for_numbers_is_that_of_a_mean():
    data, truth = measurements(1500, 4)
    plan, k = cj.plan(cj.fit(data, "mean", gold=truth), mae=0.7), np.array([1, 2, 4, 16])
    assert plan.options.mae[k].tolist() == pytest.approx(
        np.sqrt(2 / np.pi * (0.25 + 4 / k)), rel=0.1
    )


def test_the_planned_mix_gives_the_planned_width():
    data, truth = measurements(300, 4)
    fit = cj.fit(data, "mean", gold=truth[:100])
    cheap, dear = (cj.plan(fit, width=0.3, n_tasks=2000, gold_cost=cost) for cost in (1, 200))
    assert cheap.labels_per_task == 0 < dear.labels_per_task
    assert dear.n_gold < cheap.n_gold / 2
    assert dear.cost == dear.options.cost[dear.options.meets].min()
    data, truth = measurements(2000, dear.labels_per_task, seed=1)
    table = cj.fit(data, "mean", gold=truth[: dear.n_gold]).estimate()
    assert (table.upper - table.lower).item() == pytest.approx(0.3, rel=0.2)
    assert "out of reach" in cj.plan(fit, width=0.1, generalise=True).notes[0]


def test_the_next_gold_comes_with_weights_that_keep_the_estimate_valid():
    data, truth = voters(300, 3, misled=0.1)
    fit, by = cj.fit(data, "majority", gold=truth[:20]), pd.Series(truth.index % 2)
    plan, drawn, covered = cj.plan(fit, by=by, width=0.2), [], []
    assert plan.next_gold().new.sum() == plan.n_gold - 20
    for seed in range(100):
        question, groups, _ = plan._asked
        table = audit.next_gold(question, 60, groups, seed)
        drawn.append(table.weight[table.new].reindex(truth.index, fill_value=0))
        found = fit.estimate(gold=truth[table.index], weights=table.weight).iloc[1]
        covered.append(found.lower <= truth.mean() <= found.upper)
    assert by[table.index].value_counts().tolist() == [40, 40]
    assert np.mean(covered) >= 0.86
    # Unbiased: whether or not the crowd is sure of a task, its expected weight is the same.
    split, drawn = fit.tasks.confidence[20:] < 1, pd.DataFrame(drawn).iloc[:, 20:]
    assert drawn.mean().groupby(split).mean().tolist() == pytest.approx([0.75, 0.75], rel=0.1)
    assert (drawn > 0).mean().groupby(split).mean().diff().iloc[1] > 0.1


def test_a_smaller_difference_takes_more_gold_to_settle():
    data, truth = measurements(300, 4)
    fit, rank = cj.fit(data, "mean", gold=truth[:90]), truth.rank(pct=True)
    by = pd.Series(np.where(truth.index % 3, np.where(rank > 0.5, "high", "low"), "mixed"))
    far, near = (cj.plan(fit, by=by, settle=("high", other)) for other in ("low", "mixed"))
    assert (far.options.n_gold <= near.options.n_gold).all()
    assert far.options.n_gold[0] < near.options.n_gold[0]
    assert set(by[far.next_gold(40).query("new").index]) == {"high", "low"}


def test_a_pilot_without_gold_says_what_it_cannot_know():
    plan = cj.plan(cj.fit(voters()[0], "majority"), width=0.1)
    assert plan.options.lower.isna().all()
    assert "may be far more" in repr(plan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accuracy": 90}, "between 0 and 1"),
        ({"mae": 1}, "is an accuracy"),
        ({"width": 0}, "above 0"),
        ({"gold_cost": -1}, "0 or more"),
        ({"n_tasks": 0.5}, "whole number"),
        ({"settle": ("a", "b")}, "groups of by"),
    ],
)
def test_refusals(pilot, options, message):
    with pytest.raises(cj.DataError, match=message):
        cj.plan(pilot, **options)


def test_a_pilot_needs_overlap():
    with pytest.raises(cj.DataError, match="two labels or more"):
        cj.plan(cj.fit(voters(per_task=1)[0], "majority"))
