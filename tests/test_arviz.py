import functools
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowdjax as cj
from crowdjax.results import export
from tests.helpers import ROOT, ratings, workbench

pytestmark = pytest.mark.arviz


@pytest.fixture
def az():
    import arviz
    import matplotlib

    matplotlib.use("agg")
    return arviz


@functools.cache
def fitted(method):
    labels = cj.read(ratings()[0].query("worker != 'w0'"), scale=(0, 100))
    options = {"draws": 400, "warmup": 300} if method == "nuts" else {}
    return cj.fit(labels, workbench("heavy_tailed"), method=method, **options)


@pytest.mark.slow
def test_a_sampled_fit(az, tmp_path):
    fit = fitted("nuts")
    tree, labels = fit.to_arviz(), fit.data.to_frame()
    posterior = tree["posterior"]
    assert posterior["truth"].dims == ("chain", "draw", "task")
    assert posterior["truth"].shape[:2] == tree["sample_stats"]["diverging"].shape == (4, 400)
    assert list(posterior["worker"].values) == list(fit.workers.index)
    np.testing.assert_allclose(posterior["truth"].mean(["chain", "draw"]), fit.tasks.consensus)
    np.testing.assert_allclose(tree["observed_data"]["label"], labels.label)
    predicted = tree["posterior_predictive"]["label"].mean(["chain", "draw"])
    assert np.abs(predicted - labels.label.to_numpy()).mean() < 10

    def drawn(site, **at):
        return posterior[site].isel(chain=1, draw=7).sel({k: list(v) for k, v in at.items()}).values

    step = 100 / 6
    mean = drawn("truth", task=labels.task) + step * drawn("bias", worker=labels.worker)
    noise = step * drawn("precision", worker=labels.worker) ** -0.5
    expected = stats.t.logpdf(labels.label, 4, mean, noise)
    np.testing.assert_allclose(tree["log_likelihood"]["label"][1, 7], expected)

    ours, names = fit.diagnostics(), ["truth", "bias", "precision"]
    assert ours.r_hat == pytest.approx(max(float(az.rhat(tree)[n].max()) for n in names), abs=1e-3)
    assert ours.ess == pytest.approx(min(float(az.ess(tree)[n].min()) for n in names), rel=0.1)
    assert az.plot_trace(tree, var_names=["bias"]) is not None

    fit.save(tmp_path / "fit")
    bare = cj.load(tmp_path / "fit")
    assert bare.to_arviz()["posterior"].equals(posterior)
    assert bare.diagnostics().r_hat == ours.r_hat
    with pytest.raises(cj.ModelError, match="holds no code"):
        bare.to_arviz(log_likelihood=True)
    with pytest.raises(cj.ModelError, match="is not the model"):
        cj.load(tmp_path / "fit", model="m-cbs")
    again = cj.load(tmp_path / "fit", model=workbench("heavy_tailed")).to_arviz()
    assert again["log_likelihood"].equals(tree["log_likelihood"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("method", ["map", "svi", "nuts"])
def test_summary_and_loo(method, az):
    fit = fitted(method)
    tree = fit.to_arviz()
    means = pd.to_numeric(az.summary(tree, var_names=["truth"])["mean"]).to_numpy()
    assert means == pytest.approx(fit.tasks.consensus.to_numpy(), abs=1.5)
    loo = az.loo(tree)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert -5 < elpd / fit.data.n_labels < -3


def test_large_groups_wait_to_be_asked_for(monkeypatch, az):
    monkeypatch.setattr(export, "_LARGE", 1000)
    fit = cj.fit(ratings()[0], "m-cbs")
    assert "log_likelihood" not in fit.to_arviz()
    tree = fit.to_arviz(log_likelihood=True, draws=50)
    assert tree["log_likelihood"]["label"].shape == (1, 50, 120)
    assert "posterior_predictive" not in tree
    assert (tree["posterior"]["sign"].sel(worker="w0") == -1).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.optimised
def test_the_recipe(az, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "inference/arviz_checks.py"), run_name="__main__")
    assert (tmp_path / "trace.png").stat().st_size > 10_000
