"""Every built-in model under every method that it supports."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.engines.dispatch import methods_of
from tests import structured
from tests.helpers import comparisons, rankings, ratings, ticks, votes

METHODS = ["map", "vb", "svi", "nuts", "gibbs", "bp", "em"]
DEEP_TREES = ["ebcc", "multivariate-published", "hierarchical-spammer"]
SUPPORTED = [
    pytest.param(
        name,
        method,
        marks=[pytest.mark.slow] * (not algorithm.models or method == "gibbs")
        + [pytest.mark.optimised] * (method == "nuts" and name in DEEP_TREES),
    )
    for name, model in by_name(Model).items()
    for method, algorithm in model.algorithms().items()
]


OTHERS = {
    "comparison": partial(comparisons, n_items=14, n=500, ties=0.3),
    "ranking": partial(rankings, n_items=8, n=120),
    "tags": partial(ticks, n_tasks=40, n_tags=2),
    "answer": structured.vectors,
    **structured.CROWDS,
}


def crowd(model):
    """Labels of the model's kind, and their truth."""
    if model.kind in OTHERS:
        labels, truth = OTHERS[model.kind]()
        return cj.read(labels, kind=model.kind), truth
    time = "at" if "time" in model.uses else None
    if model.kind != "continuous":
        labels, truth = votes(n_classes=2, accuracy=(0.95, 0.9, 0.85, 0.8, 0.8), per_task=5)
        hint = truth.to_frame("hint") if "features" in model.uses else None
        return cj.read(
            labels.assign(at=labels.index), kind=model.kind, features=hint, time=time
        ), truth
    labels, truth = ratings()
    labels = labels.query("worker != 'w0'")
    if model.typical_attributes == 1:
        return cj.read(labels.assign(at=labels.index), scale=(0, 100), time=time), truth
    both = labels.assign(other=100 - labels.label * np.linspace(0.9, 1, len(labels)))
    truths = pd.DataFrame({"label": truth, "other": 100 - 0.95 * truth})
    return cj.read(both, label=["label", "other"], scale=(0, 100)), truths


@pytest.mark.filterwarnings("ignore:.* by (nuts|gibbs) did not converge")  # the runs are short
@pytest.mark.parametrize(("name", "method"), SUPPORTED)
def test_fits_reports_and_saves(name, method, tmp_path):
    model = by_name(Model)[name]()
    data, truth = crowd(model)
    fit = cj.fit(data, name, method=method, chains=1, warmup=80, draws=80)
    assert (type(fit), fit.model, fit.method) == (cj.Fit, name, method)
    assert list(fit.workers.columns[:2]) == ["n_labels", "competence"]
    assert np.isfinite(fit.workers).all(axis=None)
    if model.kind == "categorical":
        assert list(fit.tasks.columns[:3]) == ["consensus", "confidence", "n_labels"]
        assert fit.score(truth)["accuracy"] > 0.9
        np.testing.assert_allclose(fit.confusion.sum(axis=1), 1)
        assert fit.prevalence.eval("lower <= prevalence <= upper").all()
    elif model.kind == "tags":
        assert fit.score(truth)["micro_f1"] > 0.9
    elif data.answers is not None:
        assert list(fit.tasks.columns) == ["consensus", "confidence", "n_labels"]
        errors = structured.errors(data, fit.tasks.consensus, truth)
        assert errors.mean() < 0.6 * structured.errors(data, structured.given(data), truth).mean()
    elif model.kind in OTHERS:
        assert fit.score(truth)["spearman"] > 0.9
        assert fit.items.eval("lower < score < upper and rank_lower <= rank <= rank_upper").all()
    elif model.kind == "ordinal":
        assert (fit.tasks.level == truth).mean() > 0.9
    else:
        assert list(fit.tasks.columns[:5]) == ["consensus", "sd", "lower", "upper", "n_labels"]
        assert fit.score(truth)["mae"] < 7 * model.typical_attributes
        assert fit.tasks.eval("lower <= consensus <= upper").all()
    fit.save(tmp_path / "fit")
    loaded = cj.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.tasks, fit.tasks)
    assert loaded.sites.equals(fit.sites)


@pytest.mark.slow
@pytest.mark.arviz
@pytest.mark.parametrize(
    "name",
    [
        "median",
        "majority",
        "one-coin",
        "ebcc",
        "hierarchical-spammer",
        "ordinal",
        "multivariate-spammer",
        "caseload-lean",
        "caseload-full",
        "hierarchical-bt",
        "plackett-luce",
        "hierarchical-tags",
    ],
)
def test_exports_to_arviz(name):
    data, _ = crowd(by_name(Model)[name]())
    tree = cj.fit(data, name).to_arviz(draws=20)
    assert tree["log_likelihood"]["label"].shape == (1, 20, data.n_labels)
    assert np.isfinite(tree["log_likelihood"]["label"]).mean() > 0.99
    assert tree["posterior_predictive"]["label"].shape == (1, 20, *data.label.shape)


@pytest.mark.parametrize("name", by_name(Model))
def test_an_unsupported_method_is_refused_with_those_that_work(name):
    working = methods_of(by_name(Model)[name]())
    for method in set(METHODS) - set(working):
        with pytest.raises(cj.ModelError, match=f"Its methods are {', '.join(working)}[.]"):
            cj.fit(crowd(by_name(Model)[name]())[0], name, method=method)
