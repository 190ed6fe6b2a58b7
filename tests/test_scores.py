"""Which model a policy reads, and scores, models and kinds that the package does not have."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.active import beliefs
from crowdjax.core.protocols import registry
from crowdjax.core.protocols.kind import LabelKind
from crowdjax.core.protocols.score import Score
from crowdjax.core.units import Units
from tests.helpers import frame, ratings, votes


class Degrees(LabelKind):
    name = "degrees"

    def decode(self, data, values):
        return values % 360

    def distance(self, a, b):
        return np.abs((a - b + 180) % 360 - 180)

    def units(self, problem, observed_range, log):
        return Units(np.array(0.0), np.degrees(1.0))


@dataclass(frozen=True, kw_only=True)
class Heading(cj.Model):
    rate: float = 0.1

    name = "heading"
    kind = "degrees"

    def __call__(self, data):
        with data.worker_plate:
            steadiness = numpyro.sample("steadiness", dist.Gamma(3.0, self.rate))
        with data.task_plate:
            truth = numpyro.sample("truth", dist.Normal(np.pi, 10.0))
        with data.label_plate:
            answer = dist.VonMises(truth[data.task], steadiness[data.worker], validate_args=False)
            numpyro.sample("label", answer, obs=data.label)


@dataclass(frozen=True)
class Steadiest(Score):
    weight: float = 1.0

    name = "steadiest"
    models = (Heading,)

    def gain(self, belief, task, worker):
        ratio = belief.workers["steadiness"][worker] / belief.tasks["precision"][task]
        return self.weight * jnp.log1p(ratio)


class Lists(LabelKind):
    name = "lists"

    def parse(self, cell):
        return cell


class Pairs(LabelKind):
    name = "pairs"
    by_task = False


@pytest.fixture(autouse=True)
def known(monkeypatch):
    for protocol in (LabelKind, cj.Model, Score):
        registry.registered(protocol)
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))
    for extension in (Degrees, Heading, Steadiest, Lists, Pairs):
        cj.register(extension)
    return registry._REGISTERED


def headings():
    """Simulated, with truths on both sides of north. The later workers are the steadier."""
    random, truth = np.random.default_rng(0), pd.Series([1.0, 359, 40, 120, 200, 300])
    noise = {"a": 30, "b": 20, "c": 4, "d": 3}
    rows = [(t, w, random.normal(x, sd) % 360) for t, x in truth.items() for w, sd in noise.items()]
    return frame(rows), truth


def test_auto_asks_by_the_model_that_it_is_given():
    labels = ratings()[0][::2]
    asked = {
        model: cj.Campaign(labels=labels, scale=(0, 100), model=model).ask(20)
        for model in ("auto", "mean", "m-cbs")
    }
    assert len({tuple(frame.task + frame.worker) for frame in asked.values()}) == 3
    # Under the mean, a label beside n others is worth log2(1 + 1 / n) / 2 bits, whoever gives it.
    assert np.allclose(asked["mean"].score, np.log2(1.5) / 2, atol=1e-4)

    def broken(data):
        raise RuntimeError("not written yet")

    with pytest.raises(cj.ModelError, match=r"broken.*not written yet"):
        cj.Campaign(labels=labels, scale=(0, 100), model=broken).ask(20)


@pytest.mark.parametrize(
    ("model", "attributes", "score", "warm"),
    [
        (None, True, "Cautious", True),
        (cj.models.MAH(precision_rate=2.0), False, "Kara", True),
        (cj.models.MAH(), True, "Information", False),
        (cj.models.OneCoin(accuracy_prior=(5, 1)), False, "Lindley", True),
        (cj.models.HonestyMixture(noise=0.3), False, "Honesty", True),
        (cj.models.CautiousNumbers(half_life=3.0), True, "Cautious", True),
        (cj.models.DawidSkene(), False, "Information", False),
        (Heading(rate=1.0), False, "Steadiest", False),
    ],
)
def test_auto_keeps_the_model_and_finds_its_score(model, attributes, score, warm):
    kind = model.kind if model else "continuous"
    bound = beliefs.bind(cj.active.policy(), kind, model, attributes=attributes)
    assert (type(bound.policy.score).__name__, bound.algorithm is not None) == (score, warm)
    assert bound.model == (model or cj.models.CautiousNumbers())


def test_a_warm_start_learns_the_prevalence_as_the_fit_does():
    labels, truth = votes(n_classes=2)
    labels = labels[(truth[labels.task] == 0).to_numpy() | (labels.task < 12)]
    model = cj.models.OneCoin(prevalence_prior=1.0)
    live = cj.Campaign(labels=labels, classes=[0, 1], model=model)
    belief, n = live._cache.belief(live._state)[1], labels.task.nunique()
    assert np.allclose(belief.consensus[:n], live.fit.probabilities, atol=5e-3)
    assert belief.consensus[-1, 0] > 0.7


@pytest.mark.slow
def test_a_campaign_runs_on_an_outside_kind_model_and_score(tmp_path, known):
    (labels, truth), path = headings(), tmp_path / "campaign.db"
    policy = cj.active.policy("steadiest", weight=2.0, epsilon=0, tau=None)
    live = cj.Campaign(truth.index, list("abcd"), model=Heading(rate=0.2), policy=policy, path=path)
    live.tell(live.ask(6).merge(labels))
    live.tell(labels[labels.task > 0])
    again = cj.Campaign(path=path)
    assert (again._cache.policy, again._cache.model) == (policy, Heading(rate=0.2))
    fit, (task, worker, score) = again.fit, again.ask(1).iloc[0]
    ratio = fit.workers.steadiness[worker] * np.radians(fit.tasks.sd[task]) ** 2
    assert (task, score) == (0, pytest.approx(2 * np.log1p(ratio)))
    assert worker in "cd"
    assert fit.score(truth)["mae"] < 12

    del known[next(key for key, own in known.items() if own is Steadiest)]
    with pytest.raises(cj.ModelError, match=r"Steadiest.*register"):
        cj.Campaign(path=path)


@pytest.mark.slow
def test_a_replay_measures_an_outside_kind_by_its_own_distance():
    labels, truth = headings()
    policy = cj.active.policy("steadiest", tau=None)
    result = cj.replay(labels, policy, truth=truth + 720, batch=24)
    errors = Degrees().distance(result.consensus[0], truth)
    assert result.stops.error[0] == pytest.approx(errors.mean())
    assert errors.mean() < 6


def test_a_campaign_keeps_labels_of_any_length_and_refuses_those_of_several_items(tmp_path):
    labels = frame([(0, "a", [1.0, 2.0]), (1, "a", [3.0])])
    cj.Campaign([0, 1], ["a"], kind="lists", path=tmp_path / "campaign.db").tell(labels)
    again = cj.Campaign(path=tmp_path / "campaign.db")
    again.tell(labels)
    assert again.labels.label.tolist() == labels.label.tolist()
    with pytest.raises(cj.DataError, match="pairs have no campaigns"):
        cj.Campaign([0, 1], kind="pairs")
