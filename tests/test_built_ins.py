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


@pytest.mark.parametrize(
    ("name", "method", "tolerance"),
    [("m-cbs", "map", 0.5), ("m-cbs", "gibbs", 0.3), ("one-coin", "vb", 0.3)],
)
def test_algorithms(name, method, tolerance):
    model = by_name(cj.Model)[name]()
    algorithm, data = model.algorithms()[method], crowd(model)[0]
    cj.testing.check_algorithm(algorithm, name, data, tolerance=tolerance)
