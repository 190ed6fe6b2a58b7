import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.stats import entropy

import crowdjax as cj
from crowdjax.active import beliefs
from crowdjax.active.policies import market
from crowdjax.core.protocols.score import Sizes
from tests.helpers import frame, ratings, votes, workbench


def believed(live):
    return live._cache.belief(live._state)


def all_gains(score, belief, n_tasks, n_workers):
    task, worker = (index.ravel() for index in np.indices((n_tasks, n_workers)))
    with jax.enable_x64(True):
        gains = jax.jit(market.gains, static_argnums=0)(score, belief, task, worker)
        return np.array(gains).reshape(n_tasks, n_workers)


def derived_gains(fit, draws=32):
    shape = fit.data.n_tasks, fit.data.n_workers
    with jax.enable_x64(True):
        score = cj.active.Information(draws)
        belief = beliefs.of_fit(score, fit, Sizes(*shape, 0, 0), 0)
    return all_gains(score, belief, *shape)


def one_coin_posteriors(prior, accuracy):
    """By Bayes' rule: each answer's chance, and the posterior after it."""
    for answer in range(len(prior)):
        wrong = (1 - accuracy) / (len(prior) - 1)
        joint = prior * np.where(np.arange(len(prior)) == answer, accuracy, wrong)
        yield joint.sum(), joint / joint.sum()


def one_coin_gain(prior, accuracy):
    after = sum(p * entropy(q, base=2) for p, q in one_coin_posteriors(prior, accuracy))
    return entropy(prior, base=2) - after


def test_lindleys_gains_follow_from_bayes_rule_and_the_variational_fit():
    data = cj.read(votes(n_tasks=12)[0], kind="categorical")
    rules, belief = believed(cj.Campaign(labels=data, policy="lindley-avg"))
    fit = cj.fit(data, "one-coin")
    priors, accuracies = belief.consensus[:12], belief.workers["score"][:6]
    assert np.allclose(priors, fit.probabilities, atol=5e-3)
    assert np.allclose(accuracies, fit.workers.accuracy, atol=5e-3)
    average = [[one_coin_gain(p, a) for a in accuracies] for p in priors]
    assert np.allclose(all_gains(rules.score, belief, 12, 6), average, atol=1e-12)
    best = [
        [entropy(p) - min(entropy(q) for _, q in one_coin_posteriors(p, a)) for a in accuracies]
        for p in priors
    ]
    assert np.allclose(all_gains(cj.active.Lindley(True), belief, 12, 6) * np.log(2), best)


def test_the_derived_gain_is_the_closed_form_for_one_coin(monkeypatch):
    monkeypatch.setattr(market, "_NUMBERS_A_CHUNK", 1 << 16)  # several chunks, and a remainder
    data = cj.read(votes(n_tasks=12, per_task=2)[0], kind="categorical")
    for method, draws, tolerance in (("map", 1, 1e-9), ("vb", 4000, 0.02)):
        fit = cj.fit(data, cj.models.OneCoin(accuracy_prior=(4, 2)), method=method)
        priors, accuracies = fit.probabilities.to_numpy(), fit.workers.accuracy
        closed = [[one_coin_gain(p, a) for a in accuracies] for p in priors]
        assert np.allclose(derived_gains(fit, draws), closed, atol=tolerance)


def test_the_derived_gain_is_the_closed_form_for_a_gaussian_model():
    fit = cj.fit(cj.read(ratings(n_tasks=12)[0], scale=(0, 100)), "m-abs")
    precision = fit.workers.precision * fit.workers.scale**2
    closed = np.log2(1 + np.outer(1 / fit.task_scores, precision)) / 2
    assert np.allclose(derived_gains(fit), closed, atol=1e-4)


def gaussian(data):
    with data.worker_plate:
        precision = numpyro.sample("precision", dist.Gamma(400.0, 100.0))
    with data.task_plate:
        truth = numpyro.sample("truth", dist.Normal(0.0, 2.0))
    with data.label_plate:
        noise = precision[data.worker] ** -0.5
        numpyro.sample("label", dist.Normal(truth[data.task], noise), obs=data.label)


@pytest.mark.slow
def test_a_users_function_drives_a_campaign():
    labels, _ = ratings(n_tasks=12)
    labels = (
        labels[labels.worker != "w0"]
        .drop_duplicates("task", keep="last")
        .pipe(
            lambda few: pd.concat(
                [few[:3], labels[labels.task.isin(few.task[3:]) & (labels.worker != "w0")]]
            )
        )
    )
    rules = cj.active.policy("information", epsilon=0)
    live = cj.Campaign(labels=labels, model=gaussian, scale=(0, 100), policy=rules)
    asked = live.ask(3)
    assert set(asked.task) == {"t0", "t1", "t2"}
    precision = live.fit.workers.precision[asked.worker].to_numpy()
    closed = np.log2(1 + precision / live.fit.task_scores[asked.task].to_numpy()) / 2
    assert np.allclose(asked.score, closed, rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["multivariate", "ebcc", "thresholds"])
def test_information_is_derived_for_other_shapes_of_model(model):
    model = workbench(model) if model == "thresholds" else model
    crowd = cj.simulate(model, n_tasks=20, n_workers=6, labels_per_task=3)
    rules = cj.active.policy("information", epsilon=0)
    live = cj.Campaign(labels=crowd.data, model=model, policy=rules)
    live.add(tasks=["fresh"])
    asked = live.ask(3)
    assert (asked.score > 0).all()
    if (classes := live.fit.probabilities) is None:
        assert asked.task[0] == "fresh"
    else:  # a label cannot tell more than is unknown
        assert (asked.score < entropy(classes.loc[asked.task], base=2, axis=1)).all()


def test_karas_scores_are_those_of_the_fit_and_follow_warm_refits():
    labels, _ = ratings()
    live = cj.Campaign(labels=labels[:100], scale=(0, 100), policy="o-cbs")
    believed(live)
    live.tell(labels[100:])
    belief, fit = believed(live)[1], cj.fit(cj.read(labels, scale=(0, 100)), "m-cbs")
    assert np.allclose(belief.tasks["precision"][:30], fit.task_scores, rtol=0.02)
    assert np.allclose(belief.workers["score"][:7], fit.workers.kara_score, rtol=0.02)

    live = cj.Campaign(labels=labels, scale=(0, 100), policy=cj.active.policy("o-cbs", tau=99))
    task, worker, _ = live.ask(1).iloc[0]
    assert task == fit.task_scores.idxmin()
    suppressed = fit.workers.kara_score * fit.workers.n_labels ** (-5 * 7 / 120)
    assert worker == suppressed.drop(labels.worker[labels.task == task]).idxmax()


@pytest.mark.slow
def test_users_own_scores():
    rules = cj.active.policy(
        "o-cbs",
        tau=None,
        suppression=0,
        task_score=lambda tasks: tasks["consensus"],
        worker_score=lambda workers: jnp.exp(-workers["precision"]),
    )
    labels, _ = ratings()
    live = cj.Campaign(labels=labels, scale=(0, 100), policy=rules, model="m-cbs")
    task, worker, _ = live.ask(1).iloc[0]
    assert task == live.fit.tasks.consensus.idxmin()
    assert worker == live.fit.workers.precision.drop(labels.worker[labels.task == task]).idxmin()
    broken = cj.active.policy(rules, task_score=lambda tasks: tasks["nonsense"])
    with pytest.raises(cj.ModelError, match=r"nonsense.*consensus"):
        cj.Campaign(labels=labels, scale=(0, 100), policy=broken).ask(1)


@pytest.mark.parametrize("policy", ["lindley-avg", pytest.param("auto", marks=pytest.mark.slow)])
def test_a_rarely_accepting_or_expensive_worker_loses_to_a_slightly_worse_one(policy):
    labels, _ = votes(n_classes=2, accuracy=(0.97, 0.87, 0.8, 0.8, 0.8), per_task=5)
    rules = cj.active.policy(policy, epsilon=0)

    def first(**terms):
        live = cj.Campaign(["new"], ["w0", "w1"], labels=labels, policy=rules, **terms)
        return live.ask(1).worker[0]

    assert first() == "w0"
    assert first(acceptance={"w0": 0.2}) == "w1"
    assert first(costs={"w0": 0.6, "w1": 0.1}) == "w1"
    assert first(costs=5, acceptance={"w0": 0.2}) == "w1"  # though Lindley's rewards are negative


@pytest.mark.slow
@pytest.mark.parametrize("numbers", [False, True])
def test_auto_does_not_trust_a_worker_whom_nobody_has_checked(numbers):
    if numbers:
        labels, alone = ratings(n_tasks=40)[0], 50 + np.arange(200) % 3
    else:
        labels, alone = votes(n_classes=2, accuracy=(0.95, 0.9, 0.9, 0.7))[0], np.arange(200) % 2
    labels = pd.concat([labels, frame([(f"x{i}", "loner", y) for i, y in enumerate(alone)])])
    kind, rules = "continuous" if numbers else "categorical", cj.active.policy(epsilon=0)
    live = cj.Campaign(["new"], labels=labels, kind=kind, policy=rules)
    assert live.ask(1).worker[0] != "loner"


@pytest.mark.slow
def test_auto_follows_recent_competence_where_there_are_times():
    labels, truth = votes(
        n_tasks=400, n_classes=2, accuracy=(0.99, 0.82, 0.8, 0.8, 0.8), per_task=5
    )
    tired = (labels.worker == "w0") & (labels.task >= 340)
    labels.loc[tired, "label"] = np.random.default_rng(0).integers(2, size=60)
    assert (labels.label == truth[labels.task].to_numpy()).groupby(
        labels.worker
    ).mean().idxmax() == "w0"
    rules = cj.active.policy(epsilon=0)
    assert cj.Campaign(["new"], labels=labels, policy=rules).ask(1).worker[0] == "w0"
    timed = labels.assign(time=labels.task).sample(frac=1, random_state=0)
    assert cj.Campaign(["new"], labels=timed, policy=rules).ask(1).worker[0] != "w0"


@pytest.mark.slow
def test_auto_selects_on_the_covariance_of_several_attributes():
    labels = ratings()[0].assign(other=ratings(1)[0].label).rename(columns={"label": "one"})
    labels["other"] = labels.groupby("task").other.transform("first") + labels.index % 3
    labels.loc[labels.task == "t5", "other"] = np.nan
    live = cj.Campaign(labels=labels, scale=(0, 105), policy=cj.active.policy(epsilon=0))
    asked = live.ask(1)
    assert asked.task[0] == "t5"
    live.tell(asked.assign(one=np.nan, other=40))
    assert live.labels.columns.tolist() == ["task", "worker", "one", "other"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "o-cbs+", "exploration": 2}, "from 0 to 1"),
        ({"name": "o-cbs+", "epsilon": 0.1}, "no setting 'epsilon'"),
        ({"name": "o-cbs+", "model": "mean"}, "need m-cbs"),
        ({"name": "lindley", "delta": 0.01}, "below 0"),
        ({"name": "lindley", "accuracy_prior": (0, 1)}, "above 0"),
        ({"name": "fixed-k", "max_labels": "3"}, "whole number"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(cj.ModelError, match=message):
        cj.active.policy(**settings)
