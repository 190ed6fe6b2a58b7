import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.engines.runtime import packing, rows, shards
from crowdjax.engines.runtime.loop import to_device
from crowdjax.models import MABS, MAH, MCBS, MSH, Raykar
from crowdjax.models.kara import updates as kara
from crowdjax.models.kara.program import SMALLEST_SCALE, Worker
from tests.helpers import (
    arrays,
    by_worker,
    frame,
    joint_density,
    never_falls,
    ratings,
    real,
    reference,
)

NAMES = ["raykar", "m-ah", "m-sh", "m-abs", "m-cbs"]
SETTINGS = {"precision_shape": 2.0, "scale_strength": 10.0, "bias_mean": 0.1, "bias_sd": 0.4}
MODELS = [Raykar(), MAH(), MSH(), MABS(), MCBS(), MABS(**SETTINGS), MCBS(**SETTINGS)]


@pytest.mark.parametrize("model", NAMES[1:])
@pytest.mark.parametrize(
    ("name", "scale"), [("snow-anger", (0, 100)), ("snow-valence", (-100, 100))]
)
def test_matches_the_authors_implementation(model, name, scale):
    fit = cj.fit(cj.read(real(name, "labels.csv"), scale=scale), model)
    tasks = reference(f"{name}.tasks.csv").query("model == @model").set_index("task")
    workers = reference(f"{name}.workers.csv").query("model == @model").set_index("worker")
    assert fit.tasks.consensus[tasks.index].to_numpy() == pytest.approx(tasks.consensus, abs=1e-3)
    for column in ["precision", "sign", "scale", "bias", "kara_score"]:
        ours = fit.workers[column][workers.index].to_numpy()
        assert ours == pytest.approx(workers[column], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_updates_climb_the_numpyro_density_to_a_stationary_point(model, x64):
    labels = cj.read(ratings()[0], scale=(0, 100))
    data, fit = arrays(labels, model), cj.fit(labels, model)
    density = jax.jit(lambda free, signs: joint_density(model, data, free | signs))
    names = [name for name in ("truth", "precision", "scale", "bias") if name in fit.sites]

    one = shards.Shards(host := jax.tree.map(np.array, data))
    inputs = to_device(kara.prepare(host, one))
    state, heights, sweep = to_device(kara.start(host, one)), [], jax.jit(kara.Sweep(model))
    for _ in range(25):
        state = sweep(inputs, state).state
        worker = {k: np.array(v)[: data.n_workers] for k, v in state.worker._asdict().items()}
        values = worker | {"truth": np.array(state.truth)[: data.n_tasks]}
        signs = {"adverse": (worker["sign"] < 0).astype(int)}
        heights.append(float(density({name: values[name] for name in names}, signs)))
    assert never_falls(np.array(heights))
    assert fit.trace[:3] == pytest.approx(heights[:3])  # later sweeps are accelerated
    assert never_falls(fit.trace)

    free = {name: jnp.array(fit.sites[name].values) for name in names}
    signs = {"adverse": (fit.workers["sign"].to_numpy() < 0).astype(int)}
    slopes = jax.tree.map(np.array, jax.jit(jax.grad(density))(free, signs))
    outward = (np.abs(free["truth"]) == 3) & (slopes["truth"] * free["truth"] > 0)
    slopes["truth"][outward] = 0
    assert max(np.abs(slope).max() for slope in slopes.values()) < 1e-5
    for flipped in np.eye(data.n_workers, dtype=int) if "adverse" in fit.sites else []:
        assert density(free, {"adverse": signs["adverse"] ^ flipped}) < density(free, signs)


def test_the_opinion_scale_is_the_best_on_a_fine_grid(x64):
    random = np.random.default_rng(0)
    n = random.integers(1, 400, 500).astype(float)
    square = n * 10 ** random.uniform(-5, 2, 500)
    cross = np.sqrt(square * n) * random.uniform(-3, 3, 500)
    sums = kara.Sums(n, 0 * n, square, 0 * n, 0 * n, cross)
    best = np.array(jax.jit(kara._best_opinion_scale)(40.0, Worker(1.0, 1.0, 1.0, 0.0), sums))

    def height(w):
        return (40 - n) * np.log(w) - 40 * w + cross / w - square / (2 * w**2)

    grid = height(np.geomspace(SMALLEST_SCALE, 100, 4000)[:, None])
    assert (height(best) >= grid.max(axis=0) - 1e-8).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["mean", "median", *NAMES])
class TestInvariance:
    def test_row_order_and_spelling(self, model, seed):
        labels, _ = ratings(seed)
        random = np.random.default_rng(seed)
        ids = pd.unique(pd.concat([labels.task, labels.worker]))
        names = dict(zip(ids, (f"é, {n:03}" for n in random.permutation(len(ids))), strict=True))
        other = labels.sample(frac=1, random_state=seed).replace(names)
        first, second = cj.fit(labels, model), cj.fit(other, model)
        for a, b in [(first.tasks, second.tasks), (first.workers, second.workers)]:
            np.testing.assert_allclose(a, b.loc[a.index.map(names)], atol=1e-6)

    @pytest.mark.parametrize("declared", [True, False])
    def test_units(self, model, seed, declared):
        labels, _ = ratings(seed)
        factor, shift = 10.0 ** (4 * seed - 4), -7.0 * 10.0 ** (4 * seed - 3)
        moved = labels.assign(label=labels.label * factor + shift)
        scales = [(0, 100), (shift, 100 * factor + shift)] if declared else [None, None]
        first = cj.fit(cj.read(labels, scale=scales[0]), model)
        second = cj.fit(cj.read(moved, scale=scales[1]), model)
        ends = ["consensus", "lower", "upper"]
        np.testing.assert_allclose(
            (second.tasks[ends] - shift) / factor, first.tasks[ends], atol=1e-6
        )
        np.testing.assert_allclose(second.tasks.sd / factor, first.tasks.sd, atol=1e-6)
        np.testing.assert_allclose(second.workers, first.workers, atol=1e-6)


def test_padding_changes_nothing(monkeypatch):
    labels, _ = ratings()
    usual = cj.fit(labels, "m-cbs")
    for module in (rows, shards):
        monkeypatch.setattr(module, "bucket", lambda n, least=0: n)
    monkeypatch.setattr(packing, "best_width", lambda counts, widest: 1)
    bare = cj.fit(labels, "m-cbs")
    np.testing.assert_allclose(bare.tasks, usual.tasks, atol=1e-9)
    np.testing.assert_allclose(bare.workers, usual.workers, atol=1e-9)
    np.testing.assert_allclose(bare.trace[:20], usual.trace[:20])


@pytest.mark.parametrize(
    "model", [MCBS(), *(pytest.param(own, marks=pytest.mark.slow) for own in (MSH(), MODELS[-2]))]
)
def test_realigning_reaches_the_same_mode_in_fewer_sweeps(model, monkeypatch):
    data = cj.read(ratings(n_tasks=300, n_workers=20, per_task=12)[0], scale=(0, 100))
    plain = cj.fit(data, model)
    monkeypatch.setattr(kara, "_REALIGNED_FROM", 0)
    realigned = cj.fit(data, model)
    assert never_falls(realigned.trace)
    assert realigned.n_iterations < plain.n_iterations
    np.testing.assert_allclose(realigned.tasks, plain.tasks, atol=1e-3)


def with_worker(labels):
    crowd = ratings(n_tasks=100)[0]
    return pd.concat([crowd, frame([(f"t{i}", "odd", y) for i, y in enumerate(labels)])])


AWKWARD = {
    "one label": (frame([("t", "w", 40.0)]), None),
    "one worker": (by_worker(a=[10.5, 60, 90]), (0, 100)),
    "one task": (by_worker(a=[10.5], b=[60], c=[90]), (0, 100)),
    "everyone agrees": (by_worker(a=[7.5] * 5, b=[7.5] * 5), None),
    "everyone at the midpoint": (by_worker(a=[50] * 100, b=[50] * 100), (0, 100)),
    "a worker at the midpoint": (with_worker([50.0] * 100), (0, 100)),
    "one wild label": (with_worker([1e12]), None),
    "near 1e18": (ratings()[0].assign(label=lambda t: 1e18 + t.label * 1e15), None),
}


@pytest.mark.parametrize("model", ["mean", "median", *NAMES])
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.filterwarnings("ignore::crowdjax.ConsensusWarning")  # the published models may stray
def test_awkward_crowds_give_finite_results(case, model):
    labels, scale = AWKWARD[case]
    fit = cj.fit(cj.read(labels, scale=scale, kind="continuous"), model)
    tasks = fit.tasks
    if fit.interval_kind == "standard error":
        assert (tasks.sd.isna() == (tasks.n_labels == 1)).all()
        tasks = tasks.fillna({"sd": 0, "lower": 0, "upper": 0})
    assert np.isfinite(tasks).all(axis=None)
    assert np.isfinite(fit.workers).all(axis=None)
    if labels.label.nunique() == 1:
        assert tasks.consensus.to_numpy() == pytest.approx(labels.label.iloc[0])


def test_a_midpoint_worker_stops_at_the_bound():
    fit = cj.fit(cj.read(with_worker([50.0] * 100), scale=(0, 100)), "m-cbs")
    assert fit.workers.scale["odd"] == SMALLEST_SCALE
    assert fit.workers.competence.idxmin() == "odd"


def test_finds_the_adverse_worker_and_beats_the_mean():
    labels, truth = ratings()
    fit = cj.fit(cj.read(labels, scale=(0, 100)), "m-cbs")
    assert fit.workers.query("sign < 0").index.tolist() == ["w0"]
    assert fit.score(truth)["mae"] < 0.7 * cj.fit(labels, "mean").score(truth)["mae"]


def test_most_workers_come_out_honest_even_if_one_gives_most_labels():
    truth = np.linspace(5, 95, 30)
    busy = frame([(t, "busy", 100 - y) for t, y in enumerate(truth) for _ in range(4)])
    labels = pd.concat([busy, by_worker(a=truth + 1, b=truth - 1)])
    fit = cj.fit(cj.read(labels, scale=(0, 100)), "m-abs")
    assert fit.workers["sign"].to_dict() == {"busy": -1, "a": 1, "b": 1}
    assert fit.tasks.consensus.to_numpy() == pytest.approx(truth, abs=3)


def test_gold_overrules_an_adverse_majority():
    truth = np.linspace(5, 95, 30)
    labels = by_worker(a=truth + 1, b=100 - truth, c=101 - truth)
    fit = cj.fit(cj.read(labels, scale=(0, 100)), "m-abs", gold={0: 5.0, 29: 95.0})
    assert fit.workers["sign"].tolist() == [1, -1, -1]
    assert fit.tasks.consensus.to_numpy() == pytest.approx(truth, abs=3)
    assert fit.tasks.loc[0, ["consensus", "sd", "lower", "upper"]].tolist() == [5, 0, 5, 5]
    assert fit.score(pd.Series(truth))["n_tasks"] == 28


def test_a_prior_mean_removes_a_shared_bias():
    truth = np.linspace(5, 80, 30)
    data = cj.read(by_worker(a=truth + 10, b=truth + 10), scale=(0, 100))
    assert cj.fit(data, MABS(bias_mean=0.6)).tasks.consensus.to_numpy() == pytest.approx(
        truth, abs=2
    )


@pytest.mark.parametrize(("model", "power"), [("m-ah", 0), ("m-sh", 2), ("m-abs", 2), ("m-cbs", 0)])
def test_task_scores(model, power):
    labels, _ = ratings()
    fit = cj.fit(labels, model)
    weight = labels.worker.map(fit.workers.precision * fit.workers.scale**power)
    expected = weight.groupby(labels.task).sum()[fit.tasks.index]
    np.testing.assert_allclose(fit.task_scores, expected, rtol=1e-6)


def test_the_cap_is_a_warning_and_never_success():
    with pytest.warns(cj.ConvergenceWarning, match="after 3 iterations"):
        fit = cj.fit(ratings()[0], "m-cbs", max_iterations=3)
    assert (fit.converged, fit.stop_reason, fit.n_iterations) == (False, "max_iterations", 3)


@pytest.mark.parametrize(
    "setting", [{"bias_sd": 0}, {"precision_rate": "1"}, {"bias_mean": np.nan}]
)
def test_bad_priors_are_named(setting):
    with pytest.raises(cj.ModelError, match=next(iter(setting))):
        MCBS(**setting)
