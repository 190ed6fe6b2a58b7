"""The built-ins pass the checks that `cj.testing` gives to the authors of extensions."""

import pytest

import crowdjax as cj
from crowdjax.active.policies.named import NAMED
from crowdjax.core.protocols.registry import by_name, registered
from tests.helpers import ratings, votes
from tests.test_every_model import crowd

pytestmark = pytest.mark.slow

SCORES = {type(policy.score): policy.score for policy in NAMED.values()}


@pytest.mark.parametrize("name", ["continuous", "categorical", "ordinal"])
def test_kinds(name):
    labels = ratings()[0] if name == "continuous" else votes()[0]
    cj.testing.check_kind(by_name(cj.LabelKind)[name], labels)


@pytest.mark.parametrize("calibrator", registered(cj.Calibrator), ids=lambda one: one.name)
def test_calibrators(calibrator):
    model = calibrator.models[0]()
    data, truth = crowd(model)
    cj.testing.check_calibrator(model, data, truth[:10])


@pytest.mark.parametrize("score", SCORES.values(), ids=lambda one: type(one).__name__)
def test_scores(score):
    if score.kind == "continuous":
        cj.testing.check_score(score, "m-cbs", cj.read(ratings()[0], scale=(0, 100)))
    else:
        cj.testing.check_score(score, "one-coin", cj.read(votes(per_task=3)[0]))


CLOSED = {
    algorithm: name
    for name, model in reversed(by_name(cj.Model).items())
    for algorithm in model.algorithms().values()
    if algorithm.models and "svi" in model.algorithms()
}


@pytest.mark.parametrize(
    ("algorithm", "name"), CLOSED.items(), ids=lambda one: getattr(one, "name", one)
)
def test_closed_forms(algorithm, name):
    cj.testing.check_algorithm(algorithm, name, crowd(by_name(cj.Model)[name]())[0])
