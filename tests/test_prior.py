import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import by_worker, ratings, votes


@pytest.mark.parametrize(("model", "crowd"), [("dawid-skene", votes), ("m-cbs", ratings)])
def test_a_chain_of_fits_equals_one_fit_of_everything(model, crowd, tmp_path):
    labels, truth = crowd(n_tasks=60)
    batch = pd.factorize(labels.task)[0] // 20
    fit = cj.fit(labels[batch == 0], model, gold=truth[:3])
    for number in (1, 2):
        fit.save(tmp_path / "fit")
        fit = cj.fit(labels[batch == number], model, prior=cj.load(tmp_path / "fit"))
    whole = cj.fit(labels, model, gold=truth[:3])
    pd.testing.assert_frame_equal(fit.tasks, whole.tasks[40:], atol=1e-5)
    expected = whole.workers.loc[fit.workers.index].assign(
        n_labels=labels[batch == 2].worker.value_counts()
    )
    pd.testing.assert_frame_equal(fit.workers, expected, atol=1e-5)
    assert fit.data.n_labels == 80
    assert fit.score(truth)["n_tasks"] == 20


def test_a_known_expert_outvotes_known_guessers_under_reused_task_ids(caplog):
    random = np.random.default_rng(0)
    truth, *guesses = random.choice(["no", "yes"], (3, 100))
    earlier = cj.fit(
        by_worker(expert=truth, b=guesses[0], c=guesses[1]), "one-coin", gold=pd.Series(truth)
    )
    labels = by_worker(c=["no", "maybe"], b=["no", "no"], expert=["yes", "maybe"], new=["no", "no"])
    assert cj.fit(labels, "one-coin").tasks.consensus[0] == "no"
    assert cj.fit(labels, "one-coin", prior=earlier).tasks.consensus.tolist() == ["yes", "maybe"]
    assert "shares 2 task ids" in caplog.text


def test_labels_are_never_counted_twice():
    labels, _ = votes()
    with pytest.raises(cj.DataError, match="count twice"):
        cj.fit(labels, "majority", prior=cj.fit(labels[:100], "majority"))


def test_both_must_be_read_alike():
    earlier = cj.fit(cj.read(ratings()[0], scale=(0, 100)), "mean")
    with pytest.raises(cj.DataError, match="has the scale"):
        cj.fit(cj.read(ratings(1)[0], scale=(0, 200)), "mean", prior=earlier)


def test_a_second_batch_on_the_same_tasks_adds_to_their_labels():
    labels, _ = votes()
    first, second = labels[::2], labels[1::2]
    earlier, whole = cj.fit(first, "one-coin"), cj.fit(labels, "one-coin")
    for same_tasks in (None, True):
        fit = cj.fit(second, "one-coin", prior=earlier, same_tasks=same_tasks)
        pd.testing.assert_frame_equal(fit.probabilities, whole.probabilities, atol=1e-4)
        assert "one task with the labels of both" in fit.notes[0]
    apart = cj.fit(second, "one-coin", prior=earlier, same_tasks=False)
    assert apart.tasks.confidence.mean() < whole.tasks.confidence.mean() - 0.05


@pytest.mark.parametrize(("model", "crowd"), [("majority", votes), ("mean", ratings)])
def test_row_numbers_used_again_are_other_tasks(model, crowd):
    first, second = (crowd(seed, n_tasks=60)[0] for seed in (0, 1))
    fit = cj.fit(second, model, prior=cj.fit(first, model))
    assert fit.tasks.consensus.tolist() == pytest.approx(cj.fit(second, model).tasks.consensus)
    assert "same_tasks=True" in fit.notes[0]
    with pytest.raises(cj.DataError, match="Give that as prior"):
        cj.fit(second, model, same_tasks=True)
