"""`pooled` and `ordinal`, what the default shares with them, and competence that drifts."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowdjax as cj
from experiments.ours import default
from experiments.sets import CLASSES
from tests.helpers import (
    arrays,
    frame,
    joint_density,
    never_falls,
    real,
    real_sets,
    reference,
    votes,
)

PLAIN = cj.models.Pooled(shared_error=0)
BOTH = pytest.mark.parametrize("model", ["auto", "pooled"])


def levels(seed=0, n_tasks=60):
    """Simulated ratings from 1 to 5."""
    random = np.random.default_rng(seed)
    truth = random.integers(1, 6, n_tasks)
    rows = [
        (t, f"w{w}", int(np.clip(round(truth[t] + random.normal(0, 0.7)), 1, 5)))
        for t in range(n_tasks)
        for w in range(4)
    ]
    return frame(rows), pd.Series(truth)


@pytest.mark.parametrize(
    "model", [PLAIN, cj.models.Ordinal(shared_error=0)], ids=["pooled", "ordinal"]
)
def test_the_bound_is_that_of_the_program(model, x64):
    data, n = cj.read(votes()[0] if model is PLAIN else levels()[0], kind=model.kind), 2000
    fit = cj.fit(data, model)
    assert never_falls(fit.trace)
    bound, given, posterior = (
        fit.contents.program,
        arrays(data, model),
        fit.contents.parts[0].posterior,
    )
    draws = {name: site[0] for name, site in posterior.sample(n, 0).items()}
    heights = np.array(jax.jit(jax.vmap(lambda values: joint_density(bound, given, values)))(draws))
    entropy = stats.entropy(posterior.probabilities, axis=1).sum()
    for factor in posterior.factors[:-1]:
        rows = factor.parameters[0].reshape(-1, given.n_classes)
        entropy += sum(stats.dirichlet(row).entropy() for row in rows)
    assert heights.mean() + entropy == pytest.approx(fit.trace[-1], abs=4 * heights.std() / n**0.5)


def test_pooled_tempers_the_posterior_and_says_so():
    labels, truth = votes()
    fit, plain = cj.fit(labels, "pooled"), cj.fit(labels, PLAIN)
    assert "correlate" in fit.notes[-1]
    assert fit.tasks.confidence.mean() < plain.tasks.confidence.mean()
    assert fit.score(truth)["accuracy"] >= cj.fit(labels, "majority").score(truth)["accuracy"]
    np.testing.assert_allclose(fit.probabilities.sum(axis=1), 1)


@BOTH
def test_gold_shows_that_simulated_errors_are_independent(model):
    labels, truth = votes()
    fit, usual = cj.fit(labels, model, gold=truth[:40]), cj.fit(labels, model)
    assert fit.tasks.confidence[40:].mean() > usual.tasks.confidence[40:].mean()
    assert (fit.tasks.consensus[:40] == truth[:40]).all()
    assert "40 gold tasks" in fit.notes[-1]


@BOTH
def test_an_expert_among_guessers_keeps_their_weight(model):
    labels, truth = votes(n_tasks=300, n_classes=2, accuracy=(0.98, *[0.5] * 8), per_task=9)
    fit = cj.fit(labels, model, gold=truth[:40])
    assert fit.score(truth)["accuracy"] > 0.95
    assert fit.score(truth)["confidence"] > 0.85


def test_auto_gives_way_to_a_method_that_its_model_lacks():
    fit = cj.fit(votes()[0], method="map")
    assert fit.notes[0] == "auto chose dawid-skene, because caseload has no method map."


@BOTH
def test_five_copies_in_a_group_weigh_about_as_one(model):
    labels, _ = votes(accuracy=(0.7, 0.8, 0.8, 0.8))
    judge = labels.query("worker == 'w0'")
    copies = [f"copy{i}" for i in range(4)]
    copied = pd.concat([labels, *(judge.assign(worker=name) for name in copies)])
    grouped = cj.fit(cj.read(copied, groups=dict.fromkeys(["w0", *copies], "judge")), model)

    def gap(fit):
        return (fit.probabilities - cj.fit(labels, model).probabilities).abs().mean(axis=None)

    assert gap(grouped) < min(0.04, gap(cj.fit(copied, model)) / 3)


@pytest.mark.parametrize("others", [0, 60])
@pytest.mark.parametrize("model", ["auto", "ordinal"])
def test_votes_either_side_of_a_level_give_it_real_weight(others, model):
    split = frame([("split", f"w{w}", y) for w, y in enumerate([5, 5, 3, 3])])
    labels = pd.concat([levels()[0], split]) if others else split
    fit = cj.fit(cj.read(labels, kind="ordinal", scale=(1, 5)), model)
    assert fit.probabilities.loc["split", 4] > 0.25
    assert fit.tasks.consensus["split"] == pytest.approx(4, abs=0.5)


@pytest.mark.slow
def test_the_four_added_raters_rank_last():
    fit = cj.fit(cj.read(real("sureal-nflx-outliers", "labels.csv"), kind="ordinal"))
    assert set(fit.workers.competence.nsmallest(4).index) == set(sorted(fit.workers.index)[-4:])


def falling(numbers=False, n_tasks=1500, n_workers=100):
    """Simulated: worker 0 falls from 95% right to chance halfway through. The others are steady."""
    random = np.random.default_rng(0)
    truth, accuracy = random.integers(0, 2, n_tasks), random.uniform(0.7, 0.95, n_workers)
    task = np.repeat(np.arange(n_tasks), 5)
    worker = np.concatenate([random.choice(n_workers, 5, replace=False) for _ in truth])
    right = np.where(worker == 0, np.where(task < n_tasks / 2, 0.95, 0.5), accuracy[worker])
    label = truth[task] ^ (random.random(len(task)) > right)
    if numbers:
        label = random.normal(size=n_tasks)[task] + random.normal(0, 3 * (1 - right))
    return cj.read(
        pd.DataFrame({"task": task, "worker": worker, "label": label, "time": task}), time="time"
    )


@pytest.mark.parametrize("model", ["dawid-skene", "mean"])
def test_a_worker_who_falls_to_chance_is_flagged_and_few_steady_ones_are(model):
    fit = cj.fit(falling(numbers=model == "mean"), model)
    assert fit.workers.drifted[0]
    assert fit.workers.drifted.drop(0).mean() <= 0.05
    assert "over time" in cj.flag_workers(fit)[0]


def test_equal_times_show_no_drift():
    labels = falling().to_frame().assign(time=1.0)
    assert not cj.fit(cj.read(labels, time="time"), "majority").workers.drifted.any()


@pytest.mark.slow
def test_the_drift_models_follow_the_fall():
    size = {"n_tasks": 200, "n_workers": 8}
    workers = cj.fit(falling(**size), "one-coin-drift").workers
    change = workers.last_accuracy - workers.first_accuracy
    assert change[0] < -0.25 < change.drop(0).min()
    workers = cj.fit(falling(numbers=True, **size), "hierarchical-drift").workers
    ratio = workers.last_precision / workers.first_precision
    assert ratio[0] < 0.1 < ratio.drop(0).min()


def test_a_drift_model_asks_for_times():
    with pytest.raises(cj.ModelError, match="--time"):
        cj.fit(votes()[0], "one-coin-drift")


@pytest.mark.slow
def test_yes_or_no_labels_give_a_degree():
    crowd = cj.simulate("m-binary", n_tasks=100, n_workers=20, labels_per_task=10)
    fit = cj.fit(crowd.data, "m-binary")
    share = crowd.data.to_frame().groupby("task").label.mean()
    assert fit.score(crowd.truth)["mae"] < (share - crowd.truth).abs().mean()
    assert fit.score(crowd.truth)["coverage"] > 0.8


@pytest.mark.slow
def test_the_nine_real_sets():
    vote = reference("categorical-accuracy.csv").set_index("name")["majority"]
    found = default.classes(map(real_sets().classes, CLASSES))
    assert found["accuracy"].mean() >= 0.868
    assert (found["accuracy"] >= vote[found.index] - 0.01).all()
    assert abs(found["overconfidence"].mean()) <= 0.05


@pytest.mark.slow
def test_three_labels_a_task():
    found = default.sparse(real_sets().classes("snow-rte")).mean()
    assert found["accuracy"] >= 0.84
    assert found["log loss"] < 0.45


@pytest.mark.slow
@pytest.mark.optimised
def test_the_real_ordinal_sets():
    found = pd.concat(default.levels(real_sets(), name) for name in ("web", "llm-judge"))
    assert found.loc["web", "accuracy"] >= 0.83
    assert found.loc["llm-judge, groups", "mae"] <= 0.611
