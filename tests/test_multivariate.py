from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import crowdjax as cj
from crowdjax.core.program import analyse
from crowdjax.engines import density
from crowdjax.models import Multivariate
from experiments.simulated import head_pose
from tests.helpers import arrays, joint_density, never_falls, real
from tests.test_summing_out import brute_force

BOTH = ["a", "b"]


def crowd(seed=0, n_tasks=30, n_workers=5, correlation=0.0, noise=0.5):
    """Every worker labels every task. Worker 0 reverses b, and correlations alternate in sign."""
    random = np.random.default_rng(seed)
    truth, tables = random.uniform(-2, 2, (n_tasks, 2)), []
    for worker in range(n_workers):
        rho = correlation * (-1) ** worker
        errors = random.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n_tasks) * noise
        labels = (truth + errors).clip(-3, 3) * [1, -1 if worker == 0 else 1]
        tables.append(pd.DataFrame(labels, columns=BOTH).assign(task=range(n_tasks), worker=worker))
    return pd.concat(tables, ignore_index=True), pd.DataFrame(truth, columns=BOTH)


def read(labels):
    return cj.read(labels, label=BOTH, scale=(-3, 3))


def with_gaps(labels):
    return labels.assign(
        a=labels.a.mask(labels.index % 5 == 1), b=labels.b.mask(labels.index % 5 == 3)
    )


@pytest.mark.parametrize("spammer_prior", [0.0, 0.2])
def test_the_summed_out_density_equals_brute_force_and_scipy(spammer_prior, x64):
    model = Multivariate(mapping_variance=1.0, spammer_prior=spammer_prior)
    labels = read(with_gaps(crowd(n_tasks=3, n_workers=2)[0]))
    data, random = arrays(labels, model), np.random.default_rng(0)
    program = analyse(model, data)
    values = {
        "truth": random.normal(size=(3, 2)),
        "mapping": random.normal(size=(2, 2, 3)),
        "precision": stats.wishart.rvs(4, np.eye(2), size=2, random_state=random),
    }
    expected = stats.norm.logpdf(values["truth"], 0, 3).sum()
    for j, (mapping, precision) in enumerate(
        zip(values["mapping"], values["precision"], strict=True)
    ):
        covariance, terms = np.linalg.inv(precision), []
        for signs in [(1, 1), (-1, 1), (1, -1), (-1, -1), (0, 0)]:
            term = stats.matrix_normal.logpdf(mapping, np.c_[np.diag(signs), [0, 0]], covariance)
            for task, y in zip(
                labels.task[labels.worker == j], labels.label[labels.worker == j], strict=True
            ):
                mean, o = abs(signs[0]) * mapping @ [*values["truth"][task], 1], ~np.isnan(y)
                term += stats.multivariate_normal.logpdf(y[o], mean[o], covariance[o][:, o])
            terms.append(term)
        chances = [(1 - spammer_prior) / 4] * 4 + [spammer_prior]
        expected += logsumexp(terms, b=chances) + stats.wishart.logpdf(
            precision, 4, 0.5 * np.eye(2)
        )
    ours = jax.jit(lambda values: density.log_density(program, data, values))(values)
    assert ours == pytest.approx(expected, abs=1e-8)
    on_device = jax.tree.map(jax.numpy.array, values)
    assert ours == pytest.approx(logsumexp(brute_force(program, data, on_device)[1]), abs=1e-8)


def log_q(draws, factors):
    (means, covariances), (chance, mapping, spread, scale, freedom) = (
        f.parameters for f in factors
    )
    total = sum(
        stats.multivariate_normal.logpdf(draws["truth"][:, i], mean, covariance)
        for i, (mean, covariance) in enumerate(zip(means, covariances, strict=True))
    )
    for j, c in np.ndindex(chance.shape):
        if (own := draws["pattern"][:, j] == c).any():
            precisions = draws["precision"][own, j].T
            total[own] += stats.wishart.logpdf(precisions, freedom[j], scale[j, c])
            total[own] += np.log(chance[j, c])
    for (n, j), c in np.ndenumerate(draws["pattern"]):
        covariance = np.linalg.inv(draws["precision"][n, j])
        total[n] += stats.matrix_normal.logpdf(
            draws["mapping"][n, j], mapping[j, c], covariance, spread[j, c]
        )
    return total


def fill_gaps(labels, draws, factors):
    """Draws of the missing attributes from their best q given the rest, and their log q."""
    chance, mapping, _, scale, freedom = factors[1].parameters
    weights = (chance * freedom[:, None])[..., None, None] * scale
    precision, pull = weights.sum(axis=1), (weights @ mapping).sum(axis=1)
    random, n = np.random.default_rng(1), len(draws["truth"])
    filled, logs = np.tile(labels.label, (n, 1, 1)), np.zeros(n)
    for k, m in np.argwhere(np.isnan(labels.label)):
        j, chi = labels.worker[k], np.c_[draws["truth"][:, labels.task[k]], np.ones(n)]
        mean = chi @ pull[j, m] - precision[j, m, 1 - m] * labels.label[k, 1 - m]
        q = stats.norm(mean / precision[j, m, m], precision[j, m, m] ** -0.5)
        filled[:, k, m] = q.rvs(random_state=random)
        logs += q.logpdf(filled[:, k, m])
    return filled, logs


@pytest.mark.parametrize(("spammer_prior", "gaps"), [(0.0, False), (0.3, True)])
def test_the_bound_never_falls_and_is_that_of_the_numpyro_program(spammer_prior, gaps, x64):
    model, table = Multivariate(spammer_prior=spammer_prior), crowd(n_tasks=4, n_workers=3)[0]
    labels = read(with_gaps(table) if gaps else table)
    fit, whole = cj.fit(labels, model), arrays(read(table), model)
    posterior = fit.contents.parts[0].posterior
    drawn = posterior.sample(1500, 0)
    draws = {name: drawn[name][0] for name in ("truth", "pattern", "mapping", "precision")}
    filled, logs = fill_gaps(labels, draws, posterior.factors)
    joint = jax.jit(jax.vmap(lambda y, at: joint_density(model, replace(whole, label=y), at)))
    terms = np.array(joint(filled, draws)) - log_q(draws, posterior.factors) - logs
    assert never_falls(fit.trace)
    assert abs(fit.trace[-1] - terms.mean()) < 4 * stats.sem(terms) < 0.3


@pytest.mark.slow
@pytest.mark.optimised
def test_vb_agrees_with_nuts():
    labels = read(with_gaps(crowd(correlation=0.5)[0]))
    vb, nuts = (
        cj.fit(labels, "multivariate", method=m, warmup=300, draws=300) for m in ("vb", "nuts")
    )
    gap = (vb.tasks.consensus - nuts.tasks.consensus) / nuts.tasks.sd
    assert np.sqrt(np.mean(gap**2)) < 0.25
    np.testing.assert_allclose(vb.sites["adverse"], nuts.sites["adverse"], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_of_the_head_pose_shape(seed):
    labels, truth, adverse = head_pose(seed)
    fit = cj.fit(cj.read(labels, label=["tilt", "pan"], scale=(1, 7)), "multivariate")
    assert (fit.data.n_tasks, fit.data.n_workers, fit.data.n_labels) == (555, 189, 5399)
    busy = fit.workers.query("n_labels >= 10")
    found = busy[["adverse[tilt]", "adverse[pan]"]].to_numpy() > 0.5
    assert (found == adverse.loc[busy.index]).all(axis=None)
    coverage = fit.score(truth).filter(like="coverage")
    assert coverage.between(0.82, 0.95).all()
    assert coverage["coverage"] == pytest.approx(coverage.filter(like="[").mean())
    assert never_falls(fit.trace)


def test_beats_m_cbs_where_errors_are_correlated():
    labels, truth = crowd(n_tasks=300, correlation=0.9)
    joint, apart = (cj.fit(read(labels), model).score(truth) for model in ("multivariate", "m-cbs"))
    assert joint["mae"] < 0.75 * apart["mae"]


def test_a_label_with_an_attribute_missing_contributes_the_rest():
    labels, truth = crowd(n_tasks=100)
    gappy = labels.assign(b=labels.b.where(labels.worker < 2))
    fit, without = cj.fit(read(gappy), "multivariate"), cj.fit(read(gappy.dropna()), "multivariate")
    assert fit.tasks.n_labels.loc[0].to_dict() == {"a": 5, "b": 2}
    assert fit.score(truth)["mae[a]"] < 0.8 * without.score(truth)["mae[a]"]
    assert fit.tasks.sd.loc[0, "b"] == pytest.approx(without.tasks.sd.loc[0, "b"], rel=0.2)


def test_a_spammers_labels_are_disregarded():
    labels, _ = crowd(n_tasks=100)
    noise = np.random.default_rng(1).uniform(-3, 3, (100, 2))
    spam = [
        pd.DataFrame(y, columns=BOTH).assign(task=range(100), worker=w)
        for w, y in [(8, noise), (9, 0 * noise + 2)]
    ]
    clean, fit = (
        cj.fit(read(table), "multivariate-spammer")
        for table in (labels, pd.concat([labels, *spam]))
    )
    assert fit.workers.spammer.round(3).tolist() == [0] * 5 + [1] * 2
    np.testing.assert_allclose(
        fit.tasks[["consensus", "sd"]], clean.tasks[["consensus", "sd"]], atol=1e-4
    )


def test_each_attribute_is_oriented_by_its_own_majority_or_by_gold():
    labels, truth = crowd(n_workers=3)
    labels = pd.concat([labels, *[labels.query("worker == 0")] * 3])  # the adverse one is busiest
    assert cj.fit(read(labels), "multivariate").workers["adverse[b]"].round().tolist() == [1, 0, 0]
    fit = cj.fit(read(labels), "multivariate", gold=truth[:5].assign(a=np.nan, b=-truth.b))
    assert fit.workers["adverse[b]"].round().tolist() == [0, 1, 1]
    assert (fit.tasks.sd.loc[0] > 0).to_dict() == {"a": True, "b": False}


def test_draws_are_oriented_consistently():
    simulated = [
        cj.simulate("multivariate", n_tasks=9, n_workers=5, labels_per_task=5, seed=s)
        for s in range(6)
    ]
    for sites in (simulation.sites for simulation in simulated):
        assert (sites["adverse"].sum(axis=0) <= 2).all()
        assert (sites["adverse"] @ [1, 2] == sites["pattern"]).all()
        assert ((np.diagonal(sites["mapping"], axis1=1, axis2=2) < 0) == sites["adverse"]).all()


def test_each_attribute_has_its_own_scale_and_covariance(tmp_path):
    labels, _ = crowd(correlation=0.5)
    stretched = cj.read(
        labels.assign(b=100 * labels.b + 7), label=BOTH, scale={"a": (-3, 3), "b": (-293, 307)}
    )
    cj.fit(stretched, "multivariate").save(tmp_path / "fit")
    plain, fit = cj.fit(read(labels), "multivariate"), cj.load(tmp_path / "fit")
    np.testing.assert_allclose(
        fit.covariance.loc[3], plain.covariance.loc[3] * np.outer([1, 100], [1, 100]), rtol=1e-6
    )
    np.testing.assert_allclose(np.diag(fit.covariance.loc[3]), fit.tasks.sd.loc[3] ** 2)
    np.testing.assert_allclose(fit.workers.precision_det, np.linalg.det(fit.sites["precision"]))
    assert fit.sites["mapping"].sel(worker=0, attribute="b", term="b") < -0.8


def test_a_single_attribute_model_takes_each_in_turn(tmp_path):
    labels = with_gaps(crowd()[0])
    cj.fit(read(labels), "m-cbs").save(tmp_path / "fit")
    fit, alone = (
        cj.load(tmp_path / "fit"),
        cj.fit(cj.read(labels, label="b", scale=(-3, 3)), "m-cbs"),
    )
    ours = fit.tasks.xs("b", level="attribute")
    np.testing.assert_allclose(ours.loc[alone.tasks.index], alone.tasks, atol=1e-6)
    np.testing.assert_allclose(fit.workers["precision[b]"], alone.workers.precision, rtol=1e-6)


@pytest.mark.slow
def test_compare_sees_the_correlation():
    ranking = cj.compare(
        read(with_gaps(crowd(n_tasks=60, correlation=0.9)[0])), ["m-ah", "multivariate"], folds=2
    )
    assert ranking.index[0] == "multivariate"


@pytest.mark.parametrize("model", ["multivariate", "multivariate-published", "m-cbs"])
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(b=5.0),
        lambda t: t.assign(b=t.a),
        lambda t: pd.concat([t, t[:1].assign(worker=99)]),
        lambda t: t[:1],
    ],
    ids=["constant", "identical", "one-label worker", "one label"],
)
def test_awkward_crowds_give_finite_results(change, model):
    fit = cj.fit(cj.read(change(crowd()[0]), label=BOTH), model)
    for table in (fit.tasks, fit.workers, fit.covariance):
        assert np.isfinite(table).all(axis=None)


@pytest.mark.parametrize("d", [1, 9])
def test_the_limit_on_attributes(d):
    labels = crowd()[0].assign(**{f"y{i}": 0.5 * i for i in range(d)})
    with pytest.raises(cj.ModelError, match=f"from 2 to 8 attributes .* not {d}"):
        cj.fit(cj.read(labels, label=[f"y{i}" for i in range(d)]), "multivariate")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "scale"), [("snow-affect", (0, 100)), ("height-weight", None)])
def test_real_sets(name, scale):
    labels = pd.read_csv(real(name, "labels.csv"))
    data = cj.read(labels, label=list(labels.columns[2:]), scale=scale)
    ours, mean = (cj.fit(data, m).score(real(name, "truth.csv")) for m in ("multivariate", "mean"))
    assert ours["mae"] < 1.5 * mean["mae"]
