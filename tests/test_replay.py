import io

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.active.policies.named import NAMED
from crowdjax.engines.runtime import loop
from tests.helpers import anger, python, ratings, real, votes


def numbers():
    labels, truth = ratings(n_tasks=40, n_workers=10, per_task=8)
    return cj.read(labels, scale=(0, 100)), truth


def classes():
    labels, truth = votes(per_task=6)
    return cj.read(labels, kind="categorical"), truth


def test_a_replay_reports_what_it_bought_and_its_error():
    data, truth = numbers()
    result = cj.replay(data, "o-cbs+", truth=truth, runs=3)
    assert result.curve.columns[:3].tolist() == ["run", "labels", "error"]
    assert result.stops.reason.tolist() == ["settled"] * 3
    assert len(result.bought.merge(data.to_frame())) == len(result.bought)
    assert not result.bought.duplicated(["run", "task", "worker"]).any()
    assert result.bought.groupby("run").size().tolist() == result.stops.labels.tolist()
    assert np.allclose(result.consensus.sub(truth, axis=0).abs().mean(), result.stops.error)
    fit = cj.fit(result.data(run=1), "m-cbs")
    assert np.allclose(fit.tasks.consensus, result.consensus[1], atol=0.5)
    assert fit.task_scores.min() > 9.8
    first, second = (result.data(run).task[:20] for run in (0, 1))
    assert (first != second).any()
    # Unlabelled tasks go first, except that a new worker also gets one that has a label.
    bought = result.bought[result.bought.run == 0].reset_index()
    again = bought.task.duplicated()[: bought.task.drop_duplicates().index[-1]]
    assert 0 < again.sum() <= data.n_workers
    assert (bought.groupby("worker").cumcount()[again.index[again]] == 1).all()


def test_settings_and_a_threshold_take_effect_without_compiling_again():
    data, truth = numbers()
    usual = cj.replay(data, "o-cbs+", truth=truth, runs=3)
    compiled = loop._chunk._cache_size()
    stricter = cj.active.policy("o-cbs+", tau=14, suppression=2, exploration=0.3)
    result = cj.replay(data, stricter, truth=truth, runs=3, threshold=40)
    assert loop._chunk._cache_size() == compiled
    assert cj.fit(result.data(), "m-cbs").task_scores.min() > 13.7
    assert cj.fit(usual.data(), "m-cbs").task_scores.min() < 12
    assert result.bought.worker[:12].nunique() < usual.bought.worker[:12].nunique()
    wrong = (result.consensus > 40).ne(truth > 40, axis=0).mean()
    assert result.stops.error.tolist() == pytest.approx(wrong.tolist())
    with pytest.raises(cj.DataError, match="threshold must be a number"):
        cj.replay(data, "o-cbs+", truth=truth, threshold="high")
    with pytest.raises(cj.DataError, match="threshold is for numbers"):
        cj.replay(classes()[0], threshold=1)


def test_the_labels_needed_to_reach_an_error():
    data, truth = numbers()
    result = cj.replay(data, "o-cbs+", truth=truth, runs=3)
    means = {n: result.error_at(n).mean() for n in range(data.n_tasks, data.n_labels)}
    for target in (means[100], min(means.values())):
        assert result.labels_to_reach(target) == min(n for n in means if means[n] <= target + 1e-9)
    assert result.labels_to_reach(1000) == data.n_tasks
    assert np.isnan(result.labels_to_reach(0))


@pytest.mark.parametrize("policy", ["auto", pytest.param("o-cbs+", marks=pytest.mark.slow)])
def test_a_policy_never_sees_a_label_that_it_has_not_bought(policy):
    labels, truth = ratings(n_tasks=60, n_workers=10, per_task=8)
    policy = cj.active.policy(policy, tau=None)
    before = cj.replay(labels, policy, truth=truth, budget=130)
    bought = labels.merge(before.bought, "left", ["task", "worker"]).run.notna()
    changed = labels.assign(label=labels.label.where(bought, 7 * labels.label + 1000))
    after = cj.replay(changed, policy, truth=-truth, budget=130)
    assert after.bought.equals(before.bought)
    assert before.stops.loc[0, ["labels", "reason"]].tolist() == [130, "budget"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMED)
def test_every_policy_learns_and_stops(name):
    data, truth = numbers() if NAMED[name].score.kind == "continuous" else classes()
    model = "one-coin" if name == "information" else "auto"
    result = cj.replay(data, name, truth=truth, model=model)
    assert result.stops.error[0] < result.curve.error[0] / 3
    assert (result.stops.labels[0] < data.n_labels) == (name != "random")
    assert not result.bought.duplicated(["task", "worker"]).any()
    if name == "fixed-k":
        assert set(result.bought.task.value_counts()) == {5}
    if name == "welinder-perona":
        assert (result.bought.task != result.bought.task.shift()).sum() < 1.5 * data.n_tasks
        assert result.bought.worker.value_counts().idxmin() == "w0"  # the adverse one


@pytest.mark.slow
def test_starts_costs_and_caps():
    data, truth = classes()
    costs = dict(zip(data.workers, [1, 1, 2, 2, 3, 3], strict=True))
    result = cj.replay(data, truth=truth, start=2, costs=costs, budget=50, runs=2, batch=7)
    given, paid = (result.bought[result.bought.start == start] for start in (True, False))
    assert set(given.groupby(["run", "task"]).size()) == {2}
    assert paid.worker.map(costs).groupby(paid.run).sum().tolist() == [50, 50]
    assert result.stops.cost.tolist() == [50, 50]
    start = given[given.run == 0]
    capped = cj.replay(data, start=start, max_per_worker=30, model="majority")
    assert capped.curve.labels[0] == 120
    assert set(capped.bought.worker.value_counts()) == {30}
    with pytest.raises(cj.DataError, match="no recorded label"):
        cj.replay(data, truth=truth, start=start.assign(worker="nobody"))


@pytest.mark.slow
def test_o_cbs_plus_stops_near_the_published_count():
    result = cj.replay(anger(), "o-cbs+", truth=real("snow-anger", "truth.csv"), runs=8)
    assert result.stops.labels.mean() == pytest.approx(386, rel=0.15)


@pytest.mark.slow
@pytest.mark.optimised
def test_auto_beats_least_confident_on_entailment():
    labels, truth = (real("snow-rte", name) for name in ("labels.csv", "truth.csv"))
    auto, baseline = (
        cj.replay(labels, name, truth=truth, budget=3200, runs=3, batch=20)
        for name in ("auto", "least-confident")
    )
    assert all(auto.error_at(n).mean() <= baseline.error_at(n).mean() for n in (1600, 2400, 3200))
    assert auto.stops.error.mean() <= 0.085
    assert cj.replay(labels, truth=truth, budget=2000, runs=10).stops.error.mean() <= 0.08


@pytest.mark.slow
def test_the_commands(tmp_path):
    labels, truth = votes()
    labels.to_csv(file := tmp_path / "labels.csv", index=False)
    truth.rename_axis("task").to_csv(known := tmp_path / "truth.csv")
    (more := tmp_path / "more.csv").write_text("task\nfresh\n")

    done = python("-m", "crowdjax", "next", file, "-n", 12, "--tasks", more)
    asked = pd.read_csv(io.StringIO(done.stdout))
    assert asked.columns.tolist() == ["task", "worker", "score"]
    assert asked.task.nunique() == 12
    assert "fresh" in set(asked.task)
    assert asked.merge(labels.astype({"task": str})).empty

    options = ["--policy", "fixed-k", "--set", "max_labels=2", "--runs", 2, "--truth", known]
    done = python("-m", "crowdjax", "replay", file, *options)
    assert pd.read_csv(io.StringIO(done.stdout)).groupby("run").labels.max().tolist() == [120, 120]
    assert "stopped at 120 of 240" in done.stderr

    done = python("-m", "crowdjax", "next", file, "--set", "tau")
    assert (done.returncode, done.stdout) == (2, "")
    assert "NAME=VALUE" in done.stderr
