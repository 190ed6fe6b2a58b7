"""Tables, classes and levels must line up by what they say, and never by where they stand."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import by_worker, frame, ratings, votes

RENAMED = by_worker(a=[1.5, 2.5, 3.5], b=[1.5, 2.5, 3.5]).rename(
    columns={"task": "item", "worker": "rater"}
)
NAMES = {"task": "item", "worker": "rater"}


def test_side_tables_may_use_the_labels_own_column_names(tmp_path):
    gold = pd.DataFrame({"item": [2], "truth": [9.0]})
    gold.to_csv(tmp_path / "gold.csv")
    features = pd.DataFrame({"item": [2, 1, 0], "size": [20, 10, 0]})
    data = cj.read(
        RENAMED, **NAMES, features=features, groups=pd.DataFrame({"rater": ["b"], "team": ["x"]})
    )
    assert data.features.to_dict("list") == {"size": [0, 10, 20]}
    assert data.groups["b"] == "x"
    for source in (gold, tmp_path / "gold.csv"):
        assert cj.fit(data, "mean", gold=source).tasks.consensus.tolist() == pytest.approx(
            [1.5, 2.5, 9]
        )


def test_row_numbers_are_not_taken_for_ids(tmp_path):
    gold = pd.DataFrame({"id": [2], "truth": [9.0]})
    gold.to_csv(tmp_path / "gold.csv")
    for source in (gold, tmp_path / "gold.csv"):
        with pytest.raises(cj.DataError, match="may hold the ids"):
            cj.fit(cj.read(RENAMED, **NAMES), "mean", gold=source)


def test_levels_spelled_as_text_keep_their_values():
    data = cj.read(by_worker(a=[50], b=[50]), kind="ordinal", classes=["10", "30", "50"])
    fit = cj.fit(data, "mean")
    assert fit.tasks.consensus.item() == pytest.approx(50)
    assert fit.score({0: 45})["mae"] == pytest.approx(5)


def test_the_positive_class_stays_second():
    ones = by_worker(w0=[1, 1], w1=[1, 1]).assign(task=lambda t: t.task + 100)
    earlier = cj.fit(votes(n_classes=2)[0], "majority")
    assert cj.fit(ones, "majority", prior=earlier).probabilities.columns.tolist() == [0, 1]
    assert cj.fit(ones, "majority", gold={100: 0}).probabilities.columns.tolist() == [0, 1]
    assert cj.fit(ones, "majority").score({100: 1, 101: 1})["sensitivity"] == 1


def test_the_positive_class_matches_as_truths_do():
    fit = cj.fit(by_worker(a=["cat", "dog", "dog"]), "majority")
    truth = {0: "CAT", 1: "Cat", 2: "dog"}
    assert fit.score(truth, positive="Cat")["sensitivity"] == 0.5
    both = cj.fit(cj.read(by_worker(a=["ab", "AB"]), classes=["ab", "AB"]), "majority")
    assert both.score({0: "AB", 1: "AB"}, positive="AB")["sensitivity"] == 0.5
    with pytest.raises(cj.DataError, match="positive is 'Ab'"):
        both.score({0: "AB"}, positive="Ab")


def test_answers_that_are_all_empty_are_named_as_such():
    fit = cj.fit(by_worker(a=[1.5, 2.5]), "mean", gold={0: None})
    assert "so the fit has no gold" in fit.data.notices[0]
    with pytest.raises(cj.DataError, match="no value for any labelled task"):
        fit.score({0: None, 9: 1.5})


def test_a_truth_with_a_class_of_its_own_is_scored():
    fit = cj.fit(by_worker(a=["b", "c", "c"]), "majority")
    assert fit.score({0: "b", 1: "c", 2: "a"})["accuracy"] == pytest.approx(2 / 3)


def test_booleans_meet_zeros_and_ones():
    assert cj.fit(by_worker(a=[True, False]), "majority").score({0: 1, 1: 0})["accuracy"] == 1
    assert cj.fit(by_worker(a=[0, 1]), "majority", gold={0: True}).tasks.consensus.tolist() == [
        1,
        1,
    ]


def test_gold_cannot_slip_in_a_class():
    labels = by_worker(a=["cat", "dog"])
    with pytest.raises(cj.DataError, match="Spell them the same way"):
        cj.fit(cj.read(labels, classes=["cat", "dog"]), "majority", gold={0: "eel"})
    fit = cj.fit(labels, "majority", gold={0: "Dog"})
    assert fit.probabilities.loc[0].to_dict() == {"cat": 0, "dog": 1}


def test_na_as_a_class_is_mentioned_and_can_be_turned_off():
    labels = by_worker(a=["yes", "NA", "no"])
    assert "Kept 'NA' as a class" in cj.read(labels).notices[0]
    assert cj.read(labels, classes=["no", "yes"]).n_empty == 1


def test_repeats_go_by_time():
    labels = frame([(0, "a", 1.5), (0, "a", 2.5)]).assign(when=["2024-02-01", "2024-01-01"])
    assert cj.read(labels, time="when", repeats="last").label.tolist() == [1.5]


def test_an_attribute_called_time_is_not_overwritten_by_the_times():
    labels = by_worker(a=[1.5]).assign(time=7.5, when=100)
    table = cj.read(labels, label=["label", "time"], time="when").to_frame()
    assert table.iloc[0, 2:].to_dict() == {"label": 1.5, "time": 7.5, "time_": 100}


def test_a_cell_with_a_list_is_named():
    with pytest.raises(cj.DataError, match="Row 1, column 'label' holds a list"):
        cj.read(by_worker(a=["x", ["y", "z"]]))


def test_editing_a_table_does_no_harm():
    labels, truth = ratings()
    fit = cj.fit(labels, "mean")
    before = fit.score(truth)
    fit.tasks.iloc[:, 0] = 0.0
    assert fit.score(truth).equals(before)

    fit = cj.fit(votes(accuracy=(0.95, 0.9, 0.9, 0.9, 0.3), n_tasks=200)[0], "majority")
    flags = cj.flag_workers(fit)
    fit.probabilities.iloc[:] = fit.probabilities.to_numpy()[:, ::-1]
    assert cj.flag_workers(fit).equals(flags)


def test_a_batch_further_up_the_chain_is_not_counted_twice():
    labels, _ = votes()
    chain = cj.fit(labels[100:], "majority", prior=cj.fit(labels[:100], "majority"))
    with pytest.raises(cj.DataError, match="count twice"):
        cj.fit(labels[:100], "majority", prior=chain)


def test_a_prior_may_have_seen_other_levels_and_stays_out_of_the_results():
    earlier = cj.fit(cj.read(by_worker(a=[1, 2], b=[1, 2]), kind="ordinal"), "mean")
    labels = cj.read(by_worker(a=[5, 4]).assign(task=[7, 8]), kind="ordinal")
    fit = cj.fit(labels, "mean", prior=earlier)
    assert fit.tasks.level.to_dict() == {7: 5, 8: 4}
    assert fit.sites["task"].values.tolist() == [7, 8]


def test_skills_are_matched_by_spelling():
    labels = frame([(0, 1, "a"), (0, 2, "b")])
    vote = cj.aggregation.MajorityVote(on_missing_skill="ignore")
    assert vote.fit_predict(labels, pd.Series({"2": 0.9})).item() == "b"
    with pytest.raises(cj.DataError, match="none of the workers"):
        vote.fit(labels, pd.Series({"x": 0.9}))


GAPPY = by_worker(a=[9.5, 1], b=[9.0, 2], c=[9.0, 1]).assign(other=[9.5, np.nan] + [np.nan] * 4)


def test_a_baseline_invents_no_unlabelled_attribute():
    fit = cj.fit(cj.read(GAPPY, label=["label", "other"]), "mean")
    assert fit.tasks.consensus.isna().tolist() == [False, False, False, True]
    assert fit.score(pd.DataFrame({"label": [9, 1], "other": [9, 1]}))["n_tasks[other]"] == 1


@pytest.mark.parametrize("masks", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_function_must_leave_out_missing_attributes(masks):
    @cj.model
    def joint(data):
        with data.task_plate:
            truth = numpyro.sample("truth", dist.Normal(np.zeros(2), 9.0).to_event(1))
        with data.label_plate:
            noise = dist.Normal(truth[data.task], 0.1 + 0 * data.label.std())
            numpyro.sample(
                "label", noise.mask(data.observed | (not masks)).to_event(1), obs=data.label
            )

    data = cj.read(GAPPY, label=["label", "other"], scale=(0, 10))
    if masks:
        fit = cj.fit(data, joint, method="map")
        assert fit.tasks.consensus[0, "other"] == pytest.approx(9.5, abs=0.01)
        assert "posterior_predictive" in fit.to_arviz()
    else:
        with pytest.raises(cj.ModelError, match=r"data\.observed"):
            cj.fit(data, joint)


def test_each_simulated_attribute_gets_its_own_scale():
    def pair(data):
        with data.task_plate:
            truth = numpyro.sample("truth", dist.Normal(np.zeros(2)).to_event(1))
        with data.label_plate:
            numpyro.sample("label", dist.Normal(truth[data.task]).to_event(1), obs=data.label)

    size = {"n_tasks": 9, "n_workers": 5, "labels_per_task": 5, "n_attributes": 2}
    truth = cj.simulate(pair, **size, scale=[(0, 10), (100, 200)]).truth
    assert truth.label_0.max() <= 10 < 100 <= truth.label_1.min()
