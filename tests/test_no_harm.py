"""The default against the mean and the vote, and the warning that guards every model."""

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.results.flags import is_fault
from experiments.ours import designs
from tests.helpers import by_worker, frame, ratings, real, real_sets, votes

pytestmark = pytest.mark.filterwarnings("error::crowdjax.ConsensusWarning")

CASES = ["sorted-batches", "specialists", "one-sided-rules", "poll", "numbers-in-shifts"]
CASES += ["two-teams", "precise-wide-range", "judge-sampled-five-times", "one-minus-one"]
CASES += ["probabilities", "zero-inflated"]


def assert_no_harm(design, fit):
    found = designs.errors(design, fit)
    assert found["error"] <= found["most"], (design.name, found)


def case(name):
    labels, truth = (
        pd.read_csv(real("..", "cases", name, f"{n}.csv")) for n in ("labels", "truth")
    )
    return designs.Design(name, labels, truth.set_index("task").squeeze("columns"))


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 101)) for n in range(101, 111)]
)
def test_a_random_design(seed, kind):
    design = (designs.numbers if kind == "continuous" else designs.classes)(seed)
    assert_no_harm(design, cj.fit(cj.read(design.labels, kind=kind)))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_design_that_misleads_a_model(name):
    design = case(name)
    assert_no_harm(design, cj.fit(design.labels))


@pytest.mark.slow
def test_a_rare_class_is_found_and_its_prevalence_is_right():
    _, labels, truth = case("rare-class")
    fit, rare = cj.fit(labels), truth.value_counts().idxmin()
    ours, plain = (
        (each.tasks.consensus[truth.index[truth == rare]] != rare).sum()
        for each in (fit, cj.fit(labels, "majority"))
    )
    assert ours <= plain + 3
    assert fit.prevalence.lower[rare] <= (truth == rare).mean() <= fit.prevalence.upper[rare]


@pytest.mark.slow
def test_real_labels_where_each_half_of_the_workers_sees_one_class():
    crowd = real_sets().classes("snow-rte")
    labels = crowd.data.to_frame()
    kept = pd.factorize(labels.worker)[0] % 2 == pd.factorize(labels.task.map(crowd.truth))[0]
    design = designs.Design("thinned", labels[kept], crowd.truth[labels.task[kept].unique()])
    assert_no_harm(design, cj.fit(design.labels))


def sorted_batches():
    """Simulated: two classes in order, and three new workers, 80% right, for each 100 tasks."""
    task = np.repeat(np.arange(1000), 3)
    label = (task >= 500) ^ (np.random.default_rng(0).random(3000) > 0.8)
    labels = frame(np.stack([task, task // 100 * 3 + np.arange(3000) % 3, label], axis=1))
    return designs.Design("sorted", labels, pd.Series(np.arange(1000) // 500))


def test_a_sorted_file_brings_no_harm_and_few_false_flags():
    design = sorted_batches()
    fit = cj.fit(design.labels)
    assert_no_harm(design, fit)
    assert is_fault(cj.flag_workers(fit)).mean() < 0.05


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("majority", [0.57, 0.65, 0.7])
def test_a_close_poll_goes_to_its_majority(majority):
    truth = pd.Series([1, 0, 1, 0, 0])
    task, worker = (index.ravel() for index in np.indices((5, 1000)))
    label = truth.to_numpy()[task] ^ (np.random.default_rng(0).random(5000) > majority)
    fit = cj.fit(frame(np.stack([task, worker, label], axis=1)))
    assert fit.tasks.consensus.tolist() == truth.tolist()


def test_a_weak_workers_repeated_rows_count_once():
    labels, _ = votes(accuracy=(0.5, 0.9, 0.9, 0.9))
    weak = labels.query("worker == 'w0'")
    once, thrice = cj.fit(labels), cj.fit(pd.concat([labels, weak, weak]))
    assert (thrice.probabilities - once.probabilities).abs().max(axis=None) < 0.05
    assert any("repeats share errors" in note for note in thrice.notes)


def test_a_model_that_overturns_unanimous_tasks_says_so():
    with pytest.warns(cj.ConsensusWarning, match=r"skene overturns .* all workers agree.*majority"):
        fit = cj.fit(sorted_batches().labels, "dawid-skene")
    assert "overturns" in fit.notes[-1]


def test_a_model_that_lands_outside_the_labels_says_so():
    random = np.random.default_rng(0)
    truth = np.repeat([20.0, 60.0], 50) + random.normal(0, 2, 100)
    rows = [(t, t // 50 * 3 + w, truth[t] + random.normal()) for t in range(100) for w in range(3)]
    with pytest.warns(cj.ConsensusWarning, match="well outside the range of their own labels"):
        cj.fit(frame(rows), "hierarchical-spammer")


def test_no_warning_where_gold_bears_the_fit_out():
    labels, truth = ratings()
    fit = cj.fit(labels, gold=truth[:10] + 200)
    assert fit.tasks.consensus.min() > labels.label.max()
    answers = np.arange(60) % 2
    contrary = by_worker(a=1 - answers, b=1 - answers, c=1 - answers)
    fit = cj.fit(contrary, "dawid-skene", gold=pd.Series(answers[:20]))
    assert fit.tasks.consensus.tolist() == answers.tolist()
