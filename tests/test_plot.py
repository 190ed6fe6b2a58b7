import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import crowdjax as cj
from crowdjax import plot
from tests.helpers import ratings, votes

MATHS = r"$\nonsense{$"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def rated():
    labels, truth = ratings()
    return cj.fit(labels.replace({"worker": {"w0": MATHS}}), "m-cbs"), truth


@pytest.fixture(scope="module")
def voted():
    labels, truth = votes()
    names = {0: "cat", 1: "dog", 2: MATHS}
    labels = labels.assign(label=labels.label.map(names))
    return cj.fit(labels, "dawid-skene"), truth.map(names)


def texts(ax):
    """What is drawn; taken as maths, `MATHS` could not be."""
    with pyplot.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawn := io.StringIO(), format="svg")
    return drawn.getvalue()


def test_consensus_against_truth_leaves_gold_out(ax):
    labels, truth = ratings()
    fit = cj.fit(labels, "mean", gold=truth[:5])
    assert plot.consensus(fit, truth[::-1], ax=ax) is ax
    expected = np.c_[truth[5:], fit.tasks.consensus[5:]]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), expected)


def test_classes_against_truth(voted, ax):
    fit, truth = voted
    plot.consensus(fit, truth, ax=ax)
    expected = pd.crosstab(truth, fit.tasks.consensus, normalize="index")
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)
    assert f">{MATHS}<" in texts(ax)


def test_cumulative_match(rated, ax):
    fit, truth = rated
    plot.cumulative_match({MATHS: fit, "_hidden": fit}, truth, ax=ax)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(x[1:], np.sort((fit.tasks.consensus - truth).abs()))
    np.testing.assert_allclose(y, np.linspace(0, 1, 31))
    assert f">{MATHS}<" in texts(ax)
    assert "_hidden" in texts(ax)


def test_a_worker_and_the_fitted_band(rated, ax):
    fit = rated[0]
    plot.worker(fit, MATHS, ax=ax)
    own = fit.data.to_frame().query("worker == @MATHS")
    slope, intercept = np.polyfit(fit.tasks.consensus[own.task], own.label, 1)
    x, y = ax.lines[1].get_data()
    np.testing.assert_allclose(y, intercept + slope * x)
    band = ax.collections[1].get_paths()[0]
    assert 0.7 < band.contains_points(ax.collections[0].get_offsets()).mean() <= 1
    assert slope < 0
    assert f">{MATHS}<" in texts(ax)


def test_competence_is_ranked_with_reasons(rated, ax):
    fit = rated[0]
    plot.competence(fit, ax=ax)
    bars = sorted(ax.patches, key=lambda bar: bar.get_y())
    ranked = fit.workers.competence.sort_values(ascending=False)
    assert [bar.get_width() for bar in bars] == pytest.approx(ranked.tolist())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ranked.index.tolist()
    assert "answers in reverse" in texts(ax)


def test_a_workers_confusion(voted, ax):
    plot.confusion(voted[0], "w2", ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_array(), voted[0].confusion.loc["w2"])


def test_sensitivity_against_specificity(ax):
    fit = cj.fit(votes(n_classes=2)[0], "dawid-skene")
    plot.sensitivity_specificity(fit, ax=ax)
    drawn = sorted(tuple(point) for dots in ax.collections for point in dots.get_offsets())
    expected = sorted(tuple(np.diag(fit.confusion.loc[w])) for w in fit.workers.index)
    np.testing.assert_allclose(drawn, expected)


def test_the_area_under_the_roc_curve_is_the_score(rated, voted, ax):
    for (fit, truth), cut in [(rated, {"threshold": 50}), (voted, {"positive": "dog"})]:
        x, y = plot.roc(fit, truth, **cut, ax=ax).lines[-1].get_data()
        assert np.trapezoid(y, x) == pytest.approx(fit.score(truth, **cut)["auc"])


def test_error_curves_average_runs_that_measure_at_different_counts(ax):
    rows = [(0, 10, 4.0), (0, 30, 2.0), (1, 10, 6.0), (1, 20, 1.0)]
    curve = pd.DataFrame(rows, columns=["run", "labels", "error"])
    plot.error_curves({"a": curve, MATHS: SimpleNamespace(curve=curve)}, ax=ax)
    plot.error_curves(curve, band=False, ax=ax)
    assert len(ax.collections) == 2
    for line in ax.lines:
        assert line.get_xydata().tolist() == [[10, 5], [20, 2], [30, 1.5]]
    assert f">{MATHS}<" in texts(ax)


def test_workloads(rated, ax):
    plot.workloads(rated[0], ax=ax)
    plot.workloads(rated[0].data.to_frame(), ax=ax)
    expected = sorted(rated[0].workers.n_labels, reverse=True)
    assert [bar.get_height() for bar in ax.patches] == expected * 2
    assert f">{MATHS}<" in texts(ax)


def test_the_trace_on_a_figure_of_its_own(rated):
    ax = plot.trace(rated[0])
    pyplot.close(ax.figure)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), rated[0].trace)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r, v: plot.worker(r[0], "nobody"), "no worker 'nobody'"),
        (lambda r, v: plot.consensus(r[0], attribute="tilt"), "attribute must be left out"),
        (lambda r, v: plot.consensus(*v, attribute="tilt"), "attribute must be left out"),
        (lambda r, v: plot.confusion(r[0]), "model of classes"),
        (lambda r, v: plot.roc(*r), "threshold"),
        (lambda r, v: plot.roc(*r, threshold=1000), "both positive and negative"),
        (lambda r, v: plot.roc(*v), "Name the positive class"),
        (lambda r, v: plot.cumulative_match(*v), "no distance"),
        (lambda r, v: plot.trace(cj.fit(r[0].data, "mean")), "no trace"),
        (lambda r, v: plot.error_curves(r[1]), "run, labels and error"),
        (lambda r, v: plot.competence(r[1]), "cj.fit"),
    ],
)
def test_a_refusal_opens_no_figure(rated, voted, draw, message):
    before = pyplot.get_fignums()
    with pytest.raises(cj.DataError, match=message):
        draw(rated, voted)
    assert pyplot.get_fignums() == before
