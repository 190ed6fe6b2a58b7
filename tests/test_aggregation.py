import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import crowdjax as cj
from tests.helpers import (
    arrays,
    by_worker,
    comparisons,
    frame,
    joint_density,
    never_falls,
    python,
    votes,
)

LABELS = (
    votes(n_tasks=200, per_task=5)[0]
    .astype(str)
    .replace({"label": {"0": "cat", "1": "dog", "2": "eel"}})
)
pytestmark = pytest.mark.filterwarnings("ignore:::crowdkit.*")

ATTRIBUTES = {
    "MajorityVote": ["probas_", "skills_"],
    "DawidSkene": ["probas_", "errors_", "priors_"],
    "OneCoinDawidSkene": ["probas_", "errors_", "priors_", "skills_"],
}


@pytest.fixture(scope="module")
def crowdkit():
    from crowdkit import aggregation

    return aggregation


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_results_have_crowd_kits_layout_and_values(name, crowdkit):
    options = {} if name == "MajorityVote" else {"n_iter": 60, "tol": -np.inf}
    labels = LABELS if options else LABELS.replace("eel", "dog")  # five votes on two never tie
    theirs = getattr(crowdkit, name)(**options).fit(labels)
    ours = getattr(cj.aggregation, name)(**(options and {"smoothing": 0, "tol": 1e-14})).fit(labels)
    # The two one-coin models agree only roughly; ours is tied to its program elsewhere.
    tolerance = {"MajorityVote": 1e-12, "DawidSkene": 1e-4, "OneCoinDawidSkene": 0.15}[name]
    assert (ours.labels_.name, ours.labels_.index.name) == (theirs.labels_.name, "task")
    assert ours.labels_.eq(theirs.labels_).mean() > 0.96
    for attribute in ATTRIBUTES[name]:
        mine, other = (getattr(side, attribute).sort_index() for side in (ours, theirs))
        assert mine.index.equals(other.index)
        assert mine.index.names == other.index.names
        assert getattr(mine, "name", None) == getattr(other, "name", None)
        assert np.abs((mine - other).to_numpy()).max() < tolerance


@pytest.mark.slow
def test_glad_agrees_with_crowd_kit(crowdkit):
    ours, theirs = cj.aggregation.GLAD().fit(LABELS), crowdkit.GLAD().fit(LABELS)
    assert ours.labels_.eq(theirs.labels_).mean() > 0.95
    assert ours.alphas_.corr(theirs.alphas_) > 0.95
    assert ours.betas_.index.equals(ours.labels_.index)


def test_skills_weigh_the_vote_as_in_crowd_kit(crowdkit):
    skills = pd.Series({"w0": 0.9, "w1": 0.8, "w2": 0.7, "w3": 0.2, "w4": 0.1})
    options = {"default_skill": 0.3, "on_missing_skill": "value"}
    ours = cj.aggregation.MajorityVote(**options).fit_predict_proba(LABELS, skills)
    theirs = crowdkit.MajorityVote(**options).fit_predict_proba(LABELS, skills)
    pd.testing.assert_frame_equal(ours, theirs, check_like=True)
    with pytest.raises(cj.DataError, match="w5"):
        cj.aggregation.MajorityVote().fit(LABELS, skills)


def test_true_labels_and_the_usual_call():
    labels = cj.aggregation.DawidSkene(n_iter=100).fit_predict(
        LABELS, true_labels=pd.Series({"0": "eel", "1": "eel"})
    )
    assert labels[["0", "1"]].tolist() == ["eel", "eel"]


def test_one_class_alone_has_one_column():
    estimator = cj.aggregation.DawidSkene().fit(by_worker(a=[1, 1], b=[1, 1]))
    assert estimator.probas_.to_dict("list") == {1: [1, 1]}
    assert estimator.labels_.dtype == int
    assert estimator.errors_.shape == (2, 1)


def test_what_is_not_offered_is_refused():
    with pytest.raises(cj.ModelError, match="prior="):
        cj.aggregation.DawidSkene(initial_error_strategy="assign")
    with pytest.raises(cj.ModelError, match="labels_priors"):
        cj.aggregation.GLAD(labels_priors=pd.Series([0.5, 0.5])).fit(LABELS)


TWO = LABELS.replace("eel", "dog")
GOLD = votes(n_tasks=200, per_task=5)[1].map({0: "cat", 1: "dog", 2: "dog"}).rename(str)[:60]
OF_CLASSES = [*ATTRIBUTES, "GLAD", "MACE", "KOS", "MMSR", "Wawa", "ZeroBasedSkill"]


@pytest.fixture
def predicting(crowdkit, monkeypatch):
    """crowd-kit 1.4's `predict` fails under scikit-learn 1.8, in its check that it was fitted."""
    for name in ("wawa", "zero_based_skill", "gold_majority_vote", "m_msr"):
        module = getattr(crowdkit.classification, name)
        monkeypatch.setattr(module, "check_is_fitted", lambda *a, **k: None, raising=False)
    return crowdkit


def same(ours, theirs, tolerance=1e-9):
    check = pd.testing.assert_frame_equal if ours.ndim == 2 else pd.testing.assert_series_equal
    check(ours, theirs, check_like=True, atol=tolerance)


@pytest.mark.parametrize("name", ["Wawa", "ZeroBasedSkill", "GoldMajorityVote"])
def test_learned_skills_weigh_the_vote_as_in_crowd_kit(name, predicting):
    gold, options = [GOLD] * name.startswith("Gold"), {"n_iter": 21} if "Zero" in name else {}
    ours, theirs = (
        getattr(side, name)(**options).fit(TWO, *gold) for side in (cj.aggregation, predicting)
    )
    same(ours.skills_, theirs.skills_)
    same(ours.predict_proba(TWO[:500]), theirs.predict_proba(TWO[:500]))
    same(ours.predict(TWO), theirs.predict(TWO))
    with pytest.raises(cj.DataError, match="no skill for the workers 'new'"):
        ours.predict(TWO.replace("w0", "new"))


def test_kos_and_mmsr_agree_with_crowd_kit(predicting):
    ours, theirs = cj.aggregation.KOS().fit_predict(TWO), predicting.KOS().fit_predict(TWO)
    assert ours.eq(theirs).mean() > 0.98
    ours, theirs = cj.aggregation.MMSR().fit(LABELS), predicting.MMSR().fit(LABELS)
    assert ours.labels_.eq(theirs.predict(LABELS)).mean() > 0.97
    same(ours.skills_, theirs.skills_, 0.35)
    same(ours.predict_score(LABELS), theirs.predict_score(LABELS), 0.1)
    with pytest.raises(cj.ModelError, match="two classes"):
        cj.aggregation.KOS().fit(LABELS)


@pytest.mark.parametrize("name", ["KOS", "MMSR"])
def test_spectral_methods_turn_an_adversary_round(name):
    labels, truth = votes(
        n_tasks=400, n_classes=2, accuracy=(0.85, 0.85, 0.8, 0.8, 0.1), per_task=3
    )
    vote = cj.aggregation.MajorityVote().fit_predict(labels).eq(truth).mean()
    assert getattr(cj.aggregation, name)().fit_predict(labels).eq(truth).mean() > vote + 0.05


@pytest.mark.parametrize("method", ["vb", "em"])
def test_mace_agrees_with_crowd_kit(method, crowdkit):
    ours = cj.aggregation.MACE(1, method=method, smoothing=0.01 / 3).fit(LABELS)
    theirs = crowdkit.MACE(1, n_iter=20, method=method).fit(LABELS)
    assert ours.labels_.eq(theirs.labels_).mean() > 0.96
    assert (ours.probas_ - theirs.probas_).abs().mean(axis=None) < 0.02
    np.testing.assert_allclose(ours.spamming_, theirs.spamming_, atol=0.07)  # theirs is cut short
    assert ours.thetas_.shape == theirs.thetas_.shape
    if method == "vb":
        np.testing.assert_equal(ours.theta_priors_, theirs.theta_priors_)
        np.testing.assert_equal(ours.strategy_priors_, theirs.strategy_priors_)


@jax.enable_x64(True)
def test_maces_em_climbs_its_programs_density_in_log_odds():
    model = cj.models.MACE(care_prior=(2, 1.5), strategy_prior=3, n_starts=1)
    fit = cj.fit(LABELS[:20], model, method="em")
    sites, data = fit.contents.parts[0].posterior.values, arrays(fit.data, model)
    each = [
        joint_density(model, data, sites | {"truth": np.array(truth)})
        for truth in itertools.product(range(3), repeat=4)
    ]
    assert never_falls(fit.trace)
    jacobian = np.log(sites["care"] * (1 - sites["care"])).sum() + np.log(sites["strategy"]).sum()
    assert fit.trace[-1] == pytest.approx(np.logaddexp.reduce(each) + jacobian, abs=1e-6)


def test_scores_of_items_agree_with_crowd_kit(crowdkit):
    duels, truth = comparisons(n_items=10, n_workers=4, n=600, habit=[0, 0, 0, 0.8])
    # crowd-kit 1.4 always stops after two iterations, so choix checks the maximum itself.
    ours, theirs = cj.aggregation.BradleyTerry(2).fit(duels), crowdkit.BradleyTerry(100).fit(duels)
    same(ours.scores_, theirs.scores_)
    loser = duels.left.where(duels.left != duels.label, duels.right)
    pairs = [(int(a[1:]), int(b[1:])) for a, b in zip(duels.label, loser, strict=True)]
    best = softmax(pytest.importorskip("choix").ilsr_pairwise(10, pairs))
    np.testing.assert_allclose(cj.aggregation.BradleyTerry(100).fit_predict(duels), best, atol=1e-4)
    ours, theirs = (side.NoisyBradleyTerry(30).fit(duels) for side in (cj.aggregation, crowdkit))
    assert ours.scores_.corr(theirs.scores_, "spearman") > 0.9
    assert ours.scores_.corr(truth, "spearman") > 0.9
    assert ours.skills_.idxmin() == theirs.skills_.idxmin() == "w3"
    assert ours.biases_["w3"] > 0.85
    for name in ("scores_", "skills_", "biases_"):
        mine, other = getattr(ours, name), getattr(theirs, name)
        assert (mine.name, mine.index.name) == (other.name, other.index.name)


@pytest.mark.parametrize("base", ["MajorityVote", "Wawa"])
def test_binary_relevance_agrees_with_crowd_kit(base, predicting):
    lists = LABELS.assign(label=LABELS.label.map({"cat": ["a", "b"], "dog": ["b"], "eel": []}))
    ours, theirs = (
        side.BinaryRelevance(getattr(side, base)()).fit(lists)
        for side in (cj.aggregation, predicting)
    )
    same(ours.labels_, theirs.labels_.map(sorted))
    assert ours.aggregators_.keys() == theirs.aggregators_.keys()
    with pytest.raises(cj.DataError, match=r"row 0.* is no list"):
        ours.fit(LABELS)


@pytest.mark.parametrize("skills", [None, pd.Series(np.linspace(0.9, 0.4, 6)).rename("w{}".format)])
def test_measures_are_crowd_kits(skills):
    from crowdkit import postprocessing
    from crowdkit.metrics import data, workers

    ours, few = cj.aggregation, LABELS[:200]
    same(ours.consistency(TWO, skills, by_task=True), data.consistency(TWO, skills, by_task=True))
    for by in ("task", "worker"):
        options = {"compute_by": by, "aggregate": False}
        same(ours.uncertainty(few, skills, **options), data.uncertainty(few, skills, **options))
    same(ours.entropy_threshold(few, skills, 30), postprocessing.entropy_threshold(few, skills, 30))
    weighed = TWO.assign(weight=TWO.index % 3 + 1.0)
    for options in ({"by": "worker"}, {"by": "worker", "aggregates": GOLD}):
        mine, other = (side.accuracy_on_aggregates(weighed, **options) for side in (ours, workers))
        same(mine, other)
    assert ours.accuracy_on_aggregates(TWO) == pytest.approx(workers.accuracy_on_aggregates(TWO))
    for distance in ([], [lambda a, b: abs(ord(a[0]) - ord(b[0])) / 2]):
        alpha = data.alpha_krippendorff(few[1:-4], *distance)
        assert ours.alpha_krippendorff(few[1:-4], *distance) == pytest.approx(alpha)


@pytest.mark.parametrize("name", ["MajorityVote", "DawidSkene", "Wawa"])
def test_a_frame_is_taken_as_it_is(name):
    labels = pd.DataFrame({"task": ["t", " t", "u"] * 3, "worker": np.repeat(["w", "w ", "v"], 3)})
    labels = labels.assign(label=["a", "A", ""] * 3, AssignmentStatus="Rejected")
    labels = labels.assign(HITId=1, WorkerId=2, AssignmentId=3)
    estimator = getattr(cj.aggregation, name)().fit(labels)
    assert estimator.labels_.to_dict() == {"t": "a", " t": "A", "u": ""}
    assert list(estimator.skills_.index) == ["w", "w ", "v"]
    if name != "Wawa":
        estimator.fit(labels, true_labels=pd.Series({" t": "b"}))
        assert estimator.labels_.to_dict() == {"t": "a", " t": "b", "u": ""}


@pytest.mark.parametrize(
    "name", [*OF_CLASSES, "BinaryRelevance", "BradleyTerry", "NoisyBradleyTerry"]
)
def test_an_empty_frame_gives_empty_results(name):
    estimator = getattr(cj.aggregation, name)()
    assert estimator.fit_predict(LABELS[:0]).empty
    for attribute in ATTRIBUTES.get(name, ()):
        assert getattr(estimator, attribute).empty


def test_measures_of_an_empty_frame_are_undefined():
    for name in ("consistency", "uncertainty", "accuracy_on_aggregates", "alpha_krippendorff"):
        assert np.isnan(getattr(cj.aggregation, name)(LABELS[:0]))


@pytest.mark.parametrize("name", ["DawidSkene", "OneCoinDawidSkene", "GLAD", "MACE"])
def test_no_iteration_and_no_gold_leave_the_vote(name):
    estimator = getattr(cj.aggregation, name)(n_iter=0).fit(LABELS, pd.Series(dtype=object))
    same(estimator.probas_, cj.aggregation.MajorityVote().fit_predict_proba(LABELS))
    assert estimator.loss_history_ == []
    assert estimator.skills_.between(0, 1).all()


def test_a_class_that_nobody_chose_never_wins():
    labels = frame([(1, "a", "no"), (1, "b", "yes"), (2, "b", "yes"), (2, "c", "yes")])
    vote = cj.aggregation.MajorityVote(on_missing_skill="ignore")
    assert vote.fit_predict(labels, pd.Series({"a": 1})).tolist() == ["no", "yes"]
    assert vote.fit_.tasks.consensus.tolist() == ["no", "yes"]
    assert vote.fit_predict(labels, pd.Series({"a": -2, "b": -1})).tolist() == ["yes", "yes"]
    assert vote.probas_.to_numpy().tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("settings", [{}, {"smoothing": 0.0}, {"smoothing": 2.0}])
def test_a_small_dawid_skene_in_numpy_is_the_model_s_own_fit(settings):
    estimator = cj.aggregation.DawidSkene(tol=1e-18, **settings).fit(LABELS)
    assert "_fit" not in vars(estimator)
    wanted = cj.fit(LABELS, cj.models.DawidSkene(**settings), tolerance=1e-9).probabilities
    np.testing.assert_allclose(estimator.probas_, wanted, atol=1e-6)
    np.testing.assert_allclose(estimator.fit_.probabilities, wanted, atol=1e-6)


def test_a_small_dawid_skene_does_not_import_jax():
    done = python(
        "-c",
        "import sys, pandas; from crowdjax.aggregation import DawidSkene\n"
        "labels = pandas.DataFrame({'task': 1, 'worker': list('abc'), 'label': list('xyy')})\n"
        "print(*DawidSkene().fit_predict(labels), 'jax' in sys.modules)",
    )
    assert done.stdout == "y False\n", done.stderr
