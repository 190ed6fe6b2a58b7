"""A kind of label, a model, its closed form, a calibrator, an engine and a score, from outside.

This file uses public names alone. The labels are simulated angles, in degrees.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from jax.ops import segment_sum
from jax.scipy.special import i0e, i1e

import crowdjax as cj
from crowdjax import testing
from crowdjax.extend import (
    Calibrated,
    Engine,
    Factor,
    Posterior,
    Start,
    Stepped,
    Units,
    normal_spread,
)


class Angle(cj.LabelKind):
    name = "angle"

    def decode(self, data, values):
        return values % 360

    def distance(self, a, b):
        return np.abs((a - b + 180) % 360 - 180)

    def units(self, problem, observed_range, log):
        return Units(np.array(0.0), np.degrees(1.0))

    def first_guess(self, data):
        sines, cosines = (np.bincount(data.task, f(data.label)) for f in (np.sin, np.cos))
        return np.arctan2(sines, cosines)

    def task_columns(self, solution):
        sd = np.degrees(solution.posterior.spread.sd)
        return {"consensus": solution.consensus % 360, "sd": sd}


@dataclass(frozen=True, kw_only=True)
class VonMises(cj.Model):
    rate: float = 0.05

    name = "von-mises"
    kind = "angle"

    def __call__(self, data):
        with data.worker_plate:
            concentration = numpyro.sample("concentration", dist.Gamma(2.0, self.rate))
        with data.task_plate:
            truth = numpyro.sample("truth", dist.Normal(0.0, 1e3))
        with data.label_plate:
            noise = dist.VonMises(truth[data.task], concentration[data.worker], validate_args=False)
            numpyro.sample("label", noise, obs=data.label)


class Resultant(cj.Algorithm):
    """EM: a truth is von Mises about its labels' resultant, whose length is its concentration."""

    name = "map"
    models = (VonMises,)

    def init(self, job):
        blank = np.zeros(job.data.n_tasks)
        return Start(job.data, [(np.ones(job.data.n_workers), blank, blank)], tolerance=1e-7)

    def step(self, data, state):
        kappa, n = state[0], segment_sum(jnp.ones(data.n_labels), data.worker, data.n_workers)
        total = segment_sum(kappa[data.worker] * jnp.exp(1j * data.label), data.task, data.n_tasks)
        truth, length = jnp.angle(total), jnp.abs(total)
        cosines = jnp.cos(data.label - truth[data.task]) * (i1e(length) / i0e(length))[data.task]
        misfit = n - segment_sum(cosines, data.worker, data.n_workers) + self.model.rate
        new = (1 + n * kappa * (1 - i1e(kappa) / i0e(kappa))) / misfit
        evidence = (jnp.log(i0e(length)) + length).sum() - n @ (jnp.log(i0e(kappa)) + kappa)
        evidence += (jnp.log(kappa) - self.model.rate * kappa).sum()
        return Stepped((new, truth, length), evidence, jnp.abs(new / kappa - 1).max())

    def finish(self, job, start, state, run):
        concentration, truth, length = map(np.array, state)
        values, sd = {"truth": truth, "concentration": concentration}, length**-0.5
        factors = (Factor(("truth",), "normal", (truth, sd)),)
        return Posterior("conditional", run, values, normal_spread(truth, sd), factors=factors)


class Turn(cj.Calibrator):
    """A crowd may share a wrong north."""

    name = "turn"
    models = (VonMises,)
    withholds_gold = True

    def calibrate(self, solution, subject):
        problem, posterior = solution.problem, solution.posterior
        if problem.gold is None:
            return Calibrated(solution)
        gold, known = np.radians(problem.gold), problem.is_gold
        turn = np.angle(np.exp(1j * (gold - posterior.reported))[known].sum())
        mean, sd = np.where(known, gold, posterior.reported + turn), posterior.spread.sd * ~known
        moved = posterior.with_consensus(mean, sd, np.array(100.0), np.array([-np.inf, np.inf]))
        note = f"The gold turned the consensus by {np.degrees(turn):.0f} degrees."
        return Calibrated(replace(solution, posterior=moved), (note,))


class Langevin(Engine):
    """Unadjusted Langevin dynamics, scaled by the curvature at the start."""

    name = "langevin"

    def init(self, job):
        first = self.first_point(job)
        flat, unravel = ravel_pytree(first)
        bend = jax.jit(jax.hessian(lambda z: self.log_density(job.data, unravel(z))))(flat)
        state = flat, jnp.zeros((2000, len(flat))), 0, jax.random.key(job.options.seed)
        return Start((job.data, first, 0.1 / jnp.abs(bend.diagonal())), [state], 2000, None)

    def step(self, inputs, state):
        (data, first, size), (z, kept, i, key) = inputs, state
        unravel = ravel_pytree(first)[1]
        height, slope = jax.value_and_grad(lambda z: self.log_density(data, unravel(z)))(z)
        noise = jax.random.normal(jax.random.fold_in(key, i), z.shape)
        z += size * slope + jnp.sqrt(2 * size) * noise
        return Stepped((z, kept.at[i].set(z), i + 1, key), height, jnp.inf)

    def finish(self, job, start, state, run):
        data, first, _ = start.inputs
        each = jax.vmap(lambda z: self.constrain(data, ravel_pytree(first)[1](z)))
        return self.posterior(job, jax.jit(jax.vmap(each))(state[1][None, 500:]), run)


@dataclass(frozen=True)
class Sharpest(cj.Score):
    power: float = 1.0

    name = "sharpest"
    models = (VonMises,)

    def gain(self, belief, task, worker):
        ratio = belief.workers["concentration"][worker] / belief.tasks["precision"][task]
        return jnp.log1p(ratio) ** self.power


@pytest.fixture(scope="module", autouse=True)
def extensions(own_registry):
    for extension in (Angle, VonMises, Resultant, Turn, Langevin, Sharpest):
        cj.register(extension)


RANDOM = np.random.default_rng(0)
TRUTH = pd.Series(RANDOM.normal(0, 25, 40) % 360)  # about north, where the plain mean fails
NOISE = {"ann": 3, "bo": 6, "cy": 8, "di": 10, "ed": 45}
EVERY_PAIR = pd.DataFrame(
    [
        (task, worker, (angle + RANDOM.normal(0, sd)) % 360)
        for task, angle in TRUTH.items()
        for worker, sd in NOISE.items()
    ],
    columns=["task", "worker", "label"],
)
LABELS = EVERY_PAIR[np.arange(200) % 5 != EVERY_PAIR.task % 5]


@pytest.fixture(scope="module")
def data(extensions):
    return cj.read(LABELS, kind="angle")


def test_fit_save_load_and_report(data, tmp_path):
    fit = cj.fit(data)
    assert (fit.model, fit.method, fit.converged) == ("von-mises", "map", True)
    assert (np.diff(fit.trace) > -1e-9).all()
    assert Angle().distance(LABELS.groupby("task").label.mean(), TRUTH).mean() > 25
    assert fit.score(TRUTH)["mae"] < 3.5
    assert list(fit.workers.competence.sort_values().index[:2]) == ["ed", "di"]
    fit.save(tmp_path / "fit")
    saved = cj.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(saved.tasks, fit.tasks)
    pd.testing.assert_series_equal(saved.score(TRUTH), fit.score(TRUTH))
    cj.write_report(saved, tmp_path / "report.html", TRUTH)
    page = (tmp_path / "report.html").read_text()
    assert "von-mises" in page
    assert "kind angle" in page


def test_the_calibrator_corrects_a_shared_error(data):
    truth = (TRUTH + 30) % 360
    fit = cj.fit(data, gold=truth[:8])
    assert fit.score(truth)["mae"] < 4
    assert any("turned the consensus" in note for note in fit.notes)


def test_a_campaign_asks_the_best_worker_and_opens_again(tmp_path):
    first, path = (
        EVERY_PAIR[EVERY_PAIR.eval("task < 25 or worker in ['cy', 'di']")],
        tmp_path / "db",
    )
    policy = cj.active.Policy(Sharpest(power=2.0), cj.active.BestPair())
    campaign = cj.Campaign(labels=first, kind="angle", model="von-mises", policy=policy, path=path)
    before, asked = campaign.fit.score(TRUTH)["mae"], campaign.ask(10)
    assert asked.worker.iloc[0] == campaign.fit.workers.concentration.idxmax()
    assert "ed" not in set(asked.worker)
    assert (asked.task >= 25).all()
    campaign.tell(asked[["task", "worker"]].merge(EVERY_PAIR))
    again = cj.Campaign(path=path)
    assert set(again.ask(3).worker) <= {"ann", "bo"}
    assert again.fit.score(TRUTH)["mae"] < before


@pytest.mark.slow
def test_the_engine_fits_a_built_in_model_too():
    crowd = cj.simulate("raykar", n_tasks=30, n_workers=7, labels_per_task=4)
    testing.check_algorithm(Langevin, "raykar", crowd.data, against="gibbs")


def test_the_authors_checks_pass(data):
    testing.check_kind(Angle, LABELS)
    testing.check_algorithm(Resultant, "von-mises", data, against="langevin")
    testing.check_calibrator("von-mises", data, (TRUTH[:8] + 30) % 360)
    testing.check_score(Sharpest(), "von-mises", data)


def test_the_checks_find_faults(data, monkeypatch):
    def moves_only_the_tables(self, solution, subject):
        posterior = solution.posterior
        moved = replace(posterior, values=posterior.values | {"truth": posterior.reported + 0.5})
        return Calibrated(replace(solution, posterior=moved), ("The gold turned it.",))

    monkeypatch.setattr(Turn, "calibrate", moves_only_the_tables)
    with pytest.raises(AssertionError, match="draws and its tables disagree"):
        testing.check_calibrator("von-mises", data, TRUTH[:8])
    monkeypatch.undo()
    monkeypatch.setattr(Angle, "decode", lambda self, data, values: np.radians(values))
    with pytest.raises(AssertionError, match="does not undo decode"):
        testing.check_kind(Angle, LABELS)
    monkeypatch.undo()
    finish = Resultant.finish
    monkeypatch.setattr(
        Resultant,
        "finish",
        lambda self, job, s, x, run: finish(self, job, s, (x[0], -x[1], x[2]), run),
    )
    with pytest.raises(AssertionError, match="from that of langevin"):
        testing.check_algorithm(Resultant, "von-mises", data, against="langevin")


def test_overriding_the_program_drops_the_closed_form():
    @dataclass(frozen=True, kw_only=True)
    class Vague(VonMises):
        rate: float = 0.001

    class Shifted(VonMises):
        def __call__(self, data):
            super().__call__(replace(data, label=data.label + 1))

    class OtherPrior(cj.models.MCBS):
        def bias_prior(self):
            return dist.Laplace(0.0, 0.1)

    assert Vague.algorithms()["map"] is Resultant
    assert Shifted.algorithms()["map"].models == OtherPrior.algorithms()["map"].models == ()
    assert [*type("Own", (cj.models.Crossed,), {"type_shares": lambda _: 0}).algorithms()][:2] == [
        "svi",
        "nuts",
    ]
    assert "gibbs" in cj.models.MCBS.algorithms().keys() - OtherPrior.algorithms().keys()


def test_a_name_is_not_taken_twice():
    class Impostor(VonMises):
        name = "m-cbs"

    with pytest.raises(cj.ModelError, match="cannot be called 'm-cbs'"):
        cj.register(Impostor)
    with pytest.raises(cj.ModelError, match="subclass of LabelKind"):
        cj.register(len)
