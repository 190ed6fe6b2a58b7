"""The algorithms of the models made for active labelling, against their own programs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import handlers

import crowdjax as cj
from crowdjax.models.cautious import classes
from tests.helpers import arrays, frame, joint_density

GRID = np.linspace(-3, 3, 49)


def values_of(fit):
    return {name: np.array(v) for name, v in fit.contents.parts[0].posterior.values.items()}


def log_likelihoods(model, data, values, truths):
    """By the program alone: each task's labels and prior, truth by task."""

    def at(truth):
        given = values | {"truth": jnp.full(data.n_tasks, truth)}
        sites = handlers.trace(handlers.substitute(model, given)).get_trace(data)
        labels, prior = (sites[n]["fn"].log_prob(sites[n]["value"]) for n in ("label", "truth"))
        return prior + jax.ops.segment_sum(labels, data.task, data.n_tasks)

    return jax.jit(jax.vmap(at))(truths)


def test_propagation_is_exact_on_a_tree_given_the_other_sites(monkeypatch):
    monkeypatch.setattr(classes, "WORKER_STRENGTH", 1e9)  # leaving a label out then changes nothing
    model = cj.models.CautiousClasses(half_life=1.0)  # compiled afresh
    rows = [(0, "a", 0), (0, "b", 0), (0, "c", 1), (1, "a", 1), (2, "b", 0), (3, "c", 1)]
    fit = cj.fit(cj.read(frame(rows), classes=[0, 1]), model)
    values = values_of(fit)
    care = values.pop("care")
    states = np.array(list(itertools.product(*[range(2)] * 4, *[range(7)] * 3)))
    with jax.enable_x64(True):
        data, values = arrays(fit.data, model), jax.tree.map(jnp.array, values)
        density = jax.vmap(lambda own: joint_density(model, data, values | own))
        chances = np.array(
            jax.nn.softmax(jax.jit(density)({"truth": states[:, :4], "level": states[:, 4:]}))
        )
    assert np.allclose(chances @ states[:, :4], fit.probabilities[1], atol=1e-5)
    assert np.allclose(chances @ classes.CARE[states[:, 4:]], care, atol=1e-5)


def test_the_levels_of_care_are_recovered_and_gold_holds():
    size = {"n_tasks": 200, "n_workers": 12, "labels_per_task": 5}
    crowd = cj.simulate("cautious-classes", **size)
    wrong = 1 - crowd.truth[:2]
    fit = cj.fit(crowd.data, "cautious-classes", gold=wrong)
    assert fit.tasks.consensus[:2].tolist() == wrong.tolist()
    assert (fit.workers.care - crowd.workers.care).abs().mean() < 0.1
    assert fit.score(crowd.truth)["accuracy"] > 0.95


def test_numbers_follow_the_programs_posterior_and_recover_its_workers():
    model = cj.models.CautiousNumbers()
    crowd = cj.simulate(model, n_tasks=200, n_workers=12, labels_per_task=5)
    fit = cj.fit(crowd.data, model)
    for site, gap in {"correlation": 0.1, "mean": 0.15, "spread": 0.2}.items():
        assert (fit.workers[site] - crowd.workers[site]).abs().mean() < gap
    values, grid = values_of(fit), np.linspace(-5, 5, 401)
    del values["correlation"]
    with jax.enable_x64(True):
        logs = log_likelihoods(model, arrays(crowd.data, model), values, grid)
        posterior = np.array(jax.nn.softmax(logs, axis=0))
    mean = grid @ posterior
    sd = np.sqrt(grid**2 @ posterior - mean**2)
    assert np.mean(np.abs(fit.tasks.consensus - mean) / sd) < 0.25
    assert np.median(fit.tasks.sd / sd) == pytest.approx(1, abs=0.15)


def test_honesty_stops_at_the_mode_of_the_program_with_truths_summed_out():
    model = cj.models.HonestyMixture()
    crowd = cj.simulate(model, n_tasks=200, n_workers=12, labels_per_task=5)
    fit = cj.fit(crowd.data, model, tolerance=1e-10)
    with jax.enable_x64(True):
        data = arrays(crowd.data, model)

        def density(log_odds):
            p = jax.nn.sigmoid(log_odds)
            logs = log_likelihoods(model, data, {"honesty": p}, GRID)
            prior = joint_density(model, data, {"honesty": p, "truth": np.zeros(200)})
            prior -= log_likelihoods(model, data, {"honesty": p}, np.zeros(1)).sum()
            return prior + jnp.log(p * (1 - p)).sum() + jax.nn.logsumexp(logs, 0).sum(), logs

        at = jax.scipy.special.logit(fit.workers.honesty.to_numpy())
        slope, logs = jax.jit(jax.grad(density, has_aux=True))(at)
        assert np.abs(slope).max() < 1e-6
        assert np.allclose(GRID @ jax.nn.softmax(logs, axis=0), fit.tasks.consensus)
