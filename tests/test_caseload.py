"""The default for classes and levels: its program, and the fast fit of it."""

from itertools import product

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import crowdjax as cj
from crowdjax.core.options import Options
from crowdjax.engines.runtime.shards import Shards
from crowdjax.fitting.choosing import choose
from crowdjax.models.caseload import layout, updates as caseload
from experiments.scoring import accuracy
from tests.helpers import arrays, frame, joint_density, never_falls, votes

MODELS = [cj.models.Caseload(), cj.models.CaseloadLean(), cj.models.CaseloadOrdinal()]
MODELS += [cj.models.CaseloadFull()]


def somewhere(model, labels, gold=None):
    """The data, the fast fit's inputs, and a random point of its ascent."""
    data = arrays(cj.read(labels, kind=model.kind, classes=range(3)), model, gold)
    on_host = jax.tree.map(np.array, data)
    inputs = caseload.prepare(model, on_host, Shards(on_host, Options()))
    size = sum(np.size(part) for part in inputs.curvature.values())
    return data, inputs, np.random.default_rng(0).normal(size=size)


def real_values(model, data, values):
    shapes = model.trait_shapes(data)
    return {k: np.array(v[: shapes[k][0]] if k in shapes else v) for k, v in values.items()}


def joint_by_task(model, data, values):
    """Task by opinion, up to a constant for each task, from NumPyro's density of the program."""
    zeros = np.zeros(data.n_tasks, int)
    density = jax.jit(lambda o: joint_density(model, data, values | {"opinion": o, "truth": o}))
    kept = np.log(1 - values["misled"] + values["misled"] * values["base_rate"])
    tasks = np.eye(data.n_tasks, dtype=int)
    return np.array([[density(zeros + k * task) - kept[k] for k in range(3)] for task in tasks])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_the_fast_fit_sums_the_classes_out_of_the_program(model, x64):
    labels = votes(n_tasks=6)[0]
    data, inputs, position = somewhere(model, pd.concat([labels, labels[:3]]))
    _, (values, _, belief) = jax.jit(caseload.Laplace(model).shard_objective)(inputs, position)
    expected = special.softmax(joint_by_task(model, data, real_values(model, data, values)), axis=1)
    np.testing.assert_allclose(belief[:6], expected, rtol=1e-9)


def test_packed_labels_give_the_value_and_gradient_of_scattered_ones(monkeypatch, x64):
    model, labels, found = cj.models.CaseloadFull(), votes(n_tasks=40)[0], []
    for least in (10**9, 0):
        monkeypatch.setattr(layout, "PACKED_FROM", least)
        _, inputs, position = somewhere(model, pd.concat([labels, labels[:3]]))
        found.append(np.r_[*jax.jit(caseload.Laplace(model).objective)(inputs, position)[:2]])
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-9)


def test_going_on_from_the_best_start_alone_keeps_the_answer(monkeypatch):
    labels, truth = votes(accuracy=(0.7, 0.6, 0.6, 0.5, 0.4, 0.4))
    monkeypatch.setattr(caseload, "_LARGE", 1)
    screened, each = (cj.fit(labels, gold=truth[:5], tolerance=t) for t in (None, 1e-7))
    assert never_falls(screened.trace)
    np.testing.assert_allclose(screened.probabilities, each.probabilities, atol=0.02)


def test_the_program_sums_over_every_lure_and_everyone_who_may_follow_it(x64):
    model, labels = cj.models.Caseload(face_value=0), votes(n_tasks=6)[0]
    data, inputs, position = somewhere(model, labels)
    v = real_values(model, data, jax.jit(caseload.Laplace(model).sites)(inputs, position)[0])
    follows = special.expit(special.logit(v["following"]) - v["skill"])
    expected = np.zeros((6, 3))
    for task, opinion in product(range(6), range(3)):
        worker, label = (np.array(each[data.task == task]) for each in (data.worker, data.label))
        odds = v["mixups"][opinion] + v["leaning"][worker]
        odds[:, opinion] += v["usual_skill"] + v["skill"][worker] + v["knack"][worker, opinion]
        own = special.softmax(odds, axis=1)[range(4), label]
        lured = sum(
            np.where(led, follows[worker] * (label == lure), (1 - follows[worker]) * own).prod() / 3
            for lure in range(3)
            for led in product([False, True], repeat=4)
        )
        prior = special.softmax(np.log(v["base_rate"]) + v["caseload"][worker].mean(axis=0))
        expected[task, opinion] = prior[opinion] * np.interp(
            v["lured"], [0, 1], [own.prod(), lured]
        )
    found = special.softmax(joint_by_task(model, data, v), axis=1)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), rtol=1e-9)


def test_auto_beats_the_vote_and_says_what_it_allowed_for():
    labels, truth = votes(accuracy=(0.95, 0.95, 0.7, 0.5, 0.4, 0.4))
    fit, plain = cj.fit(labels), cj.fit(labels, "majority")
    assert fit.model == "caseload"
    assert never_falls(fit.trace)
    assert "misled" in fit.notes[-1]
    assert accuracy(fit, truth) > accuracy(plain, truth) + 0.03
    np.testing.assert_allclose(fit.probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("n_labels", "n_workers", "n_classes", "name"),
    [
        (3000, 100, 200, "caseload"),
        (30_000, 100, 200, "caseload-lean"),
        (300_000, 1000, 5, "caseload-full"),
        (300_000, 15_000, 5, "caseload"),
        (300_000, 100_000, 5, "caseload-lean"),
        (30_000, 100, 1001, "one-coin"),
    ],
)
def test_auto_takes_a_leaner_model_as_classes_and_workers_grow(
    n_labels, n_workers, n_classes, name
):
    row = np.arange(n_labels)
    labels = frame(np.stack([row // 5, row % n_workers, row // 5 % n_classes], axis=1))
    assert choose(cj.read(labels, kind="categorical")).model.name == name


@pytest.mark.slow
@pytest.mark.optimised
def test_the_fast_fit_agrees_with_nuts():
    labels, _ = votes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crowdjax.fitting.consensus.warn_if_unsettled", lambda *_: None)
        exact = cj.fit(labels, method="nuts", chains=1, warmup=100, draws=200)
    assert (cj.fit(labels).probabilities - exact.probabilities).abs().mean(axis=None) < 0.05
