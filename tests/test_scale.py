"""Acceleration, float32, minibatches, devices, shards and checkpoints."""

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh

import crowdjax as cj
from crowdjax.engines.runtime import loop, packing, rows
from experiments.benchmarks import sweeps
from tests.helpers import python, ratings, real_sets, votes, workbench


def test_acceleration_saves_sweeps_and_keeps_the_answer():
    plain, fast, gap = sweeps.both_ways(cj.read(ratings()[0], scale=(0, 100)), "m-cbs")
    assert fast <= plain / 2
    assert gap < 1e-5


@pytest.mark.slow
def test_acceleration_halves_the_sweeps_on_the_real_sets():
    found = sweeps.on_real_sets(real_sets())
    assert found["accelerated"].sum() <= found["plain"].sum() / 2
    assert found["gap"].max() < 1e-3


@pytest.mark.parametrize("model", ["m-cbs", pytest.param("pooled", marks=pytest.mark.slow)])
def test_float32_is_close(model):
    data = cj.read(ratings()[0], scale=(0, 100)) if model == "m-cbs" else votes()[0]
    single, double = (cj.fit(data, model, precision=p).tasks for p in ("float32", "float64"))
    column = "consensus" if model == "m-cbs" else "confidence"
    assert 0 < (single[column] - double[column]).abs().max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("source", ["m-cbs", "one-coin", "hierarchical-bt"])
def test_the_defaults_are_close_in_float32(source):
    data = cj.simulate(source, n_tasks=60, n_workers=10, labels_per_task=8).data
    single, double = (cj.fit(data, precision=p).tasks for p in ("float32", "float64"))
    column = "confidence" if source == "one-coin" else "consensus"
    assert 0 < (single[column] - double[column]).abs().max() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "mean", "precision": "float32"}, "cannot run in float32"),
        ({"precision": "half"}, "'float64' or 'float32'"),
        ({"device": "abacus"}, "'cpu' or 'gpu'"),
        ({"mesh": 2}, "jax.sharding.Mesh"),
        ({"model": "m-cbs", "method": "map", "batch_size": 5}, "is for method 'svi'"),
        ({"model": "m-cbs", "batch_size": 5}, "'adverse'.*Leave out batch_size"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(cj.ModelError, match=message):
        cj.fit(ratings()[0], **options)


@pytest.mark.parametrize("sorts", ["host", "device", "sorted file"])
def test_packed_rows_sum_as_bincount_does(sorts, monkeypatch, x64):
    random, n_owners, device = np.random.default_rng(0), 2048, jax.devices()[0]
    owner = random.integers(n_owners, size=8 * n_owners).astype(np.int32)
    owner = np.repeat(np.arange(n_owners, dtype=np.int32), 8) if sorts == "sorted file" else owner
    index, value = random.integers(50, size=len(owner)), random.normal(size=len(owner))
    counts, table, own = np.bincount(owner, minlength=n_owners), *map(random.random, (50, n_owners))
    shape = packing.Shape(n_owners, 4, packing.rows_needed(counts, 4), 50)
    columns, sorter = (owner, index, value), device if sorts == "device" else None
    packed = packing.arrange(shape, counts, columns, np.dtype(float), sorter)
    monkeypatch.setattr(rows, "_BLOCK_SLOTS", 256)
    (found,) = packed.sums_of(lambda values, mine, theirs: [values[0] * mine * theirs], own, table)
    np.testing.assert_allclose(found, own * np.bincount(owner, value * table[index], n_owners))


def test_only_fast_paths_take_a_mesh():
    with pytest.raises(cj.ModelError, match="cannot be sharded"):
        cj.fit(ratings()[0], "m-cbs", method="nuts", mesh=Mesh(jax.devices()[:1], ("any",)))


@pytest.mark.slow
def test_a_missing_gpu_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    ratings()[0].to_csv(tmp_path / "labels.csv", index=False)
    done = python("-m", "crowdjax", "fit", tmp_path / "labels.csv", "--device", "gpu")
    assert done.returncode == 2
    assert "JAX finds no GPU" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_interrupted_fit_resumes_to_the_same_answer(tmp_path, monkeypatch, caplog):
    data = cj.read(ratings()[0], scale=(0, 100))
    whole, options = cj.fit(data, "m-cbs"), {"checkpoint": tmp_path, "checkpoint_seconds": 0}
    save = loop.Checkpoints.save

    def save_then_stop(self, progress):
        save(self, progress)
        if len(progress.trace) > 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop.Checkpoints, "save", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            cj.fit(data, "m-cbs", **options)
    latest = max(tmp_path.iterdir(), key=lambda path: int(path.stem.split("-")[-1]))
    latest.write_bytes(latest.read_bytes()[:500])  # as if the power failed while writing it
    resumed = cj.fit(data, "m-cbs", **options)
    assert "Resuming from the checkpoint after 1 iteration" in caplog.text
    pd.testing.assert_frame_equal(resumed.tasks, whole.tasks, check_exact=True)
    np.testing.assert_array_equal(resumed.trace, whole.trace)
    caplog.clear()
    cj.fit(cj.read(ratings(seed=1)[0], scale=(0, 100)), "m-cbs", **options)
    assert "Resuming" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["heavy_tailed", "guessing"])
def test_minibatches_agree_with_whole_batches(name):
    if name == "heavy_tailed":
        labels, truth = ratings(n_tasks=100)
        labels = labels.query("worker != 'w0'")
    else:
        labels, truth = votes(n_tasks=100)
    whole, batched = (
        cj.fit(labels, workbench(name), gold=truth[:3], batch_size=n) for n in (None, 30)
    )
    if name == "heavy_tailed":
        gaps = ((batched.tasks.consensus - whole.tasks.consensus) / whole.tasks.sd).dropna()
        assert gaps.abs().mean() < 0.15
        assert (batched.tasks.sd / whole.tasks.sd).median() == pytest.approx(1, abs=0.1)
    else:
        np.testing.assert_allclose(batched.probabilities, whole.probabilities, atol=0.08)


SHARDED = """
import jax, numpy as np, crowdjax as cj
from tests.helpers import real_sets, ratings, votes
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("devices",))
assert mesh.size == 3
numbers, classes = ratings(n_tasks=50), votes()
for model in ("m-cbs", "hierarchical-spammer", "dawid-skene", "one-coin", "pooled"):
    numeric = model[0] in "mh"
    labels, truth = numbers if numeric else classes
    data = cj.read(labels, scale=(0, 100) if numeric else None, groups={"w1": "g", "w2": "g"})
    one, many = (cj.fit(data, model, gold=truth[-2:], mesh=m) for m in (None, mesh))
    column = "consensus" if numeric else "confidence"
    np.testing.assert_allclose(many.tasks[column], one.tasks[column], atol=1e-7, err_msg=model)
    np.testing.assert_allclose(many.trace[-1], one.trace[-1], rtol=1e-10, err_msg=model)
pairs = cj.simulate("hierarchical-bt", n_tasks=30, n_workers=24, labels_per_task=20).data
for data, column in ((numbers[0], "consensus"), (classes[0], "confidence"), (pairs, "consensus")):
    one, many = (cj.fit(data, mesh=m).tasks[column] for m in (None, mesh))
    np.testing.assert_allclose(many, one, atol=1e-6)
for labels in (numbers[0], classes[0]):
    one, many = (cj.Campaign(labels=labels[::3], mesh=m).ask(9) for m in (None, mesh))
    assert len(one) and one[["task", "worker"]].equals(many[["task", "worker"]])
    np.testing.assert_allclose(many.score, one.score)
"""


@pytest.mark.slow
def test_three_devices_match_one(monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "3")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = python("-c", SHARDED)
    assert done.returncode == 0, done.stderr[-3000:]
