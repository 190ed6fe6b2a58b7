import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import crowdjax as cj
from crowdjax.core.program import analyse
from crowdjax.engines import density
from crowdjax.models import EBCC, DawidSkene, OneCoin, TwoCoin
from crowdjax.models.confusion import dirichlet
from tests.helpers import (
    arrays,
    by_worker,
    frame,
    joint_density,
    never_falls,
    real,
    votes,
)

BETAS = {"sensitivity_prior": (3, 1.5), "specificity_prior": (2, 1.2)}
EM = [
    (OneCoin(accuracy_prior=(3, 2)), 3),
    (TwoCoin(**BETAS), 2),
    (DawidSkene(prevalence_prior=2), 3),
]


@pytest.mark.parametrize(("model", "n_classes"), EM, ids=lambda x: getattr(x, "name", ""))
def test_em_climbs_the_numpyro_density_to_a_stationary_point(model, n_classes, x64):
    labels, truth = votes(n_classes=n_classes)
    labels, gold = cj.read(labels), truth[:4]
    fit, data = cj.fit(labels, model, method="map", gold=gold), arrays(labels, model, gold)
    program, free = analyse(model, data), {}

    def unconstrain(name, distribution):
        value = jax.numpy.array(fit.sites[name].values)
        free[name] = density.biject_to(distribution.support).inv(value)
        return value

    @jax.jit
    def at_the_fit():
        density.walk(program, data, unconstrain)
        return jax.value_and_grad(density.free_density, 2)(program, data, free, jacobian=False)

    height, slopes = at_the_fit()
    assert never_falls(fit.trace)
    assert fit.trace[-1] == pytest.approx(height)
    assert max(np.abs(slope).max() for slope in slopes.values()) < 1e-5


def sampled_bound(fit, data, n=20_000):
    """E[log p - log q] from the NumPyro program and the fit's own draws, with its error."""
    part = fit.contents.parts[0]
    latent = [site.name for site in part.sites if site.role in ("continuous", "discrete")]
    drawn = part.posterior.sample(n, 0)
    draws = {name: drawn[name][0] for name in latent}
    joint = jax.jit(jax.vmap(lambda values: joint_density(fit.contents.model, data, values)))
    terms = np.array(joint(draws)) - log_q(draws, part.posterior.factors)
    return terms.mean(), terms.std() / np.sqrt(n)


def log_q(draws, factors):
    total = 0
    for sites, family, (parameter,) in factors:
        drawn = [draws[site] for site in sites]
        if family == "beta":
            terms = stats.beta.logpdf(drawn[0], *parameter.T)
        elif family == "dirichlet":
            terms = special.xlogy(parameter - 1, drawn[0]).sum(-1) - dirichlet.log_beta(parameter)
        else:
            terms = np.log(parameter[np.arange(len(parameter)), *drawn])
        total += terms.reshape(len(terms), -1).sum(axis=1)
    return total


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [*EM, (EBCC(n_subtypes=2, subtype_prior=1.0, n_starts=1), 2)],
    ids=lambda x: getattr(x, "name", ""),
)
def test_the_bound_never_falls_and_is_that_of_the_numpyro_program(model, n_classes, x64):
    labels = cj.read(votes(n_tasks=12, n_classes=n_classes)[0])
    fit = cj.fit(labels, model, method="vb", tolerance=1e-9)
    estimate, error = sampled_bound(fit, arrays(labels, model))
    assert never_falls(fit.trace)
    assert abs(fit.trace[-1] - estimate) < 4 * error < 0.15


def test_the_quick_special_functions_equal_scipys(x64):
    x = np.geomspace(1e-6, 1e10, 300)
    for ours, theirs in [
        (dirichlet.digamma, special.digamma),
        (dirichlet.log_gamma, special.gammaln),
    ]:
        np.testing.assert_allclose(jax.jit(ours)(x), theirs(x), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    ("emotion", "accuracy"),
    {
        "anger": 0.96,
        "disgust": 1,
        "fear": 0.91,
        "joy": 0.89,
        "sadness": 0.94,
        "surprise": 0.91,
    }.items(),
)
def test_one_coin_gives_the_published_accuracies(emotion, accuracy):
    labels = pd.read_csv(real(f"snow-{emotion}", "labels.csv"))
    truth = pd.read_csv(real(f"snow-{emotion}", "truth.csv"), index_col="task").truth
    fit = cj.fit(labels.assign(label=labels.label > 50), "one-coin")
    assert fit.score(truth > 50)["accuracy"] == accuracy


def test_dawid_and_skenes_own_table():
    fit = cj.fit(real("anaesthesia", "labels.csv"), DawidSkene(smoothing=0))
    expected = [0.400, 0.422, 0.112, 0.067]
    assert fit.sites["prevalence"].values == pytest.approx(expected, abs=0.01)
    assert fit.prevalence.prevalence.tolist() == pytest.approx(expected, abs=0.01)


CROWD = by_worker(**dict.fromkeys("abc", ["x", "y"] * 4))
UNUSED = pd.CategoricalDtype(["z", "y", "x"])
OBVIOUS = {
    "one task": (frame([(0, w, y) for w, y in enumerate([0, 1, 0, 0, 0])]), {}, [0]),
    "a new worker": (pd.concat([CROWD, frame([(8, "new", "y")])]), {}, ["x", "y"] * 4 + ["y"]),
    "one class": (by_worker(a=["x", "x"], b=["x", "x"]), {}, ["x", "x"]),
    "an unused class": (CROWD, {"classes": ["z", "y", "x"]}, ["x", "y"] * 4),
    "booleans": (by_worker(a=[True, False], b=[True, False]), {}, [True, False]),
    "unused levels": (CROWD.astype({"label": UNUSED, "worker": "category"}), {}, ["x", "y"] * 4),
    "awkward names": (CROWD.replace({"x": "task", "y": "worker"}), {}, ["task", "worker"] * 4),
    "two spellings": (by_worker(a=[1, 2], b=["1", "2"]), {}, [1, 2]),
    "numbers as text": (by_worker(a=["10", "9"], b=["10", "9"]), {}, ["10", "9"]),
    "sixty agree": (frame([(t, w, t) for t in (0, 1) for w in range(60)]), {}, [0, 1]),
}


@pytest.mark.parametrize("model", ["one-coin", "dawid-skene"])
@pytest.mark.parametrize("case", OBVIOUS)
def test_obvious_answers_without_certainty(case, model, tmp_path):
    labels, options, expected = OBVIOUS[case]
    fit = cj.fit(cj.read(labels, **options), model, method="vb")
    assert [(type(c), c) for c in fit.tasks.consensus.tolist()] == [(type(c), c) for c in expected]
    assert ((fit.probabilities > 0) & (fit.probabilities < 1)).all(axis=None)
    np.testing.assert_allclose(fit.probabilities.sum(axis=1), 1)
    for table in (fit.workers, fit.confusion, fit.prevalence):
        assert np.isfinite(table).all(axis=None)
    fit.save(tmp_path / "fit")
    loaded = cj.load(tmp_path / "fit")
    for name in ("tasks", "probabilities", "confusion"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fit, name))


@pytest.mark.parametrize("model", ["one-coin", "dawid-skene"])
@pytest.mark.parametrize("method", ["vb", "map"])
def test_gold_overrules_an_adverse_majority(model, method):
    labels = by_worker(a=[0, 1, 0, 1], b=[1, 0, 1, 0], c=[1, 0, 1, 0])
    fit = cj.fit(labels, model, method=method, gold=pd.Series([0, 1]))
    assert fit.tasks.consensus.tolist() == [0, 1, 0, 1]
    assert (fit.tasks.confidence == 1).tolist() == [True, True, False, False]


def test_gold_may_name_a_class_that_nobody_chose():
    fit = cj.fit(CROWD, "dawid-skene", gold={0: "z"})
    assert fit.probabilities.loc[0].to_dict() == {"x": 0, "y": 0, "z": 1}
    with pytest.raises(cj.DataError, match="Spell them the same way"):
        cj.fit(CROWD, "dawid-skene", gold={0: "ex", 1: "why"})


def test_two_coins_need_two_classes():
    with pytest.raises(cj.ModelError, match="two classes, but there are 3"):
        cj.fit(votes()[0], "two-coin")


@pytest.mark.parametrize("model", ["two-coin", "dawid-skene"])
def test_confusion_matrices_are_recovered(model):
    sites = {"sensitivity": [0.95, 0.6, 0.8, 0.9], "specificity": [0.6, 0.95, 0.8, 0.9]}
    crowd = cj.simulate(
        "two-coin",
        n_tasks=4000,
        n_workers=4,
        labels_per_task=4,
        sites=sites | {"prevalence": [0.7, 0.3]},
    )
    fit = cj.fit(crowd.data, model)
    assert fit.confusion.loc[0].to_numpy() == pytest.approx(
        np.array([[0.6, 0.4], [0.05, 0.95]]), abs=0.03
    )
    assert fit.prevalence.prevalence[1] == pytest.approx(crowd.truth.mean(), abs=0.02)


@pytest.mark.slow
def test_prevalence_intervals_cover():
    covered = []
    for seed in range(100):
        prevalence = cj.fit(votes(seed, n_tasks=120, n_classes=2)[0], "one-coin").prevalence
        covered.append(prevalence.lower[1] < 0.5 < prevalence.upper[1])
    assert 0.8 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("model", ["majority", "dawid-skene"])
def test_twenty_labels_and_eight_hundred_are_not_judged_alike(model):
    labels, truth = votes(n_tasks=800, n_classes=2, accuracy=[0.9] * 5, per_task=5)
    middling = truth.where(np.arange(800) % 5 < 3, 1 - truth)  # right three times in five
    extra = by_worker(
        few=middling[:20],
        many=middling,
        guesser=np.arange(800) % 2,
        stuck=[1] * 800,
        adverse=1 - truth,
    )
    workers = cj.fit(pd.concat([labels, extra]), model).workers
    assert workers.p_chance[["many", "w0"]].max() < 0.01
    assert 0.1 < workers.p_chance["few"] < 0.7
    assert workers.p_chance["guesser"] > 0.7
    assert workers.p_chance[["stuck", "adverse"]].min() > 0.99
    assert workers.competence["w0"] == pytest.approx(
        1 - stats.entropy([0.1, 0.9], base=2), abs=0.08
    )
    assert workers.competence[["guesser", "stuck"]].max() < 0.01


def test_free_text_is_refused_before_any_table_is_made(monkeypatch):
    monkeypatch.setenv("CROWDJAX_MEMORY_GB", "4")
    answers = [f"answer {i}" for i in range(100_000)]
    with pytest.raises(cj.DataError, match=r"column 'label'.*looks like free text"):
        cj.fit(by_worker(a=answers))
    with pytest.raises(cj.ModelError, match="No model would fit"):
        cj.fit(cj.read(by_worker(a=answers), classes=answers))


def test_a_model_too_large_is_refused_naming_one_that_fits(monkeypatch):
    monkeypatch.setenv("CROWDJAX_MEMORY_GB", "4")
    labels, truth = votes(n_tasks=2000, n_classes=1000, accuracy=[0.9] * 1000, per_task=5)
    data = cj.read(labels, classes=range(1000))
    with pytest.raises(
        cj.ModelError, match=r"dawid-skene by map needs about .* one-coin by vb would fit"
    ):
        cj.fit(data, "dawid-skene")
    fit = cj.fit(data, "one-coin")
    assert fit.score(truth)["accuracy"] > 0.99
    assert fit.workers.competence.min() > 1
