import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.results.flags import is_fault
from experiments.ours import campaigns
from experiments.sets import ALL_CLASSES, MORE_NUMBERS, NUMBERS
from tests.helpers import by_worker, frame, real, real_sets

N = 150


def flags_of(labels, model, **reading):
    return cj.flag_workers(cj.fit(cj.read(labels, **reading), model)).to_dict()


def with_strangers(labels, value):
    """One worker with two labels, and one whose tasks nobody else has."""
    alone = [(N + t, "alone", labels.label[t]) for t in range(8)]
    return pd.concat([labels, frame([(0, "new", value), (1, "new", value), *alone])])


def rated():
    random = np.random.default_rng(0)
    truth = random.uniform(15, 75, N)

    def noisy(sd=4):
        return (truth + random.normal(0, sd, N)).clip(0, 100)

    return by_worker(
        **{f"good{i}": noisy() for i in range(7)},
        contrary=100 - noisy(),
        stuck=np.zeros(N),
        lazy=np.where(np.arange(N) % 25, 50, noisy()),
        guesser=random.uniform(0, 100, N),
        shaky=noisy(30),
        generous=noisy() + 20,
    )


@pytest.mark.parametrize("model", ["mean", "m-cbs"])
def test_each_fault_in_numbers_is_named_whatever_the_model(model):
    flags = flags_of(with_strangers(rated(), 40), model, kind="continuous")
    words = flags.pop("generous").split()
    assert (float(words.pop(2)), words) == (
        pytest.approx(20, abs=2),
        ["rates", "about", "higher", "than", "most"],
    )
    assert flags == {f"good{i}": "" for i in range(7)} | {
        "contrary": "answers in reverse",
        "stuck": "always 0",
        "lazy": "nearly always 50",
        "guesser": "no better than guessing",
        "shaky": "much noisier than most",
        "new": "too few labels to tell",
        "alone": "shares too few tasks with others to tell",
    }


def classed(names):
    random, names = np.random.default_rng(0), np.array(names)
    truth = random.integers(0, len(names), N)

    def noisy(meant=truth, care=0.9):
        return names[np.where(random.random(N) < care, meant, random.integers(0, len(names), N))]

    return by_worker(
        **{f"good{i}": noisy() for i in range(6)},
        contrary=noisy(len(names) - 1 - truth),
        stuck=[names[0]] * N,
        guesser=noisy(care=0),
        muddled=noisy(np.where(truth == 1, 0, truth), 1),
    )


@pytest.mark.parametrize("model", ["majority", "dawid-skene"])
def test_each_fault_in_classes_is_named_whatever_the_model(model):
    flags = flags_of(with_strangers(classed([0, 1, 2, 3]), 1), model)
    assert flags == {f"good{i}": "" for i in range(6)} | {
        "contrary": "answers in reverse",
        "stuck": "always 0",
        "guesser": "no better than guessing",
        "muddled": "mostly says 0 where others say 1",
        "new": "too few labels to tell",
        "alone": "shares too few tasks with others to tell",
    }


def test_two_classes_can_be_reversed_but_unordered_words_cannot():
    assert flags_of(classed(["no", "yes"]), "majority")["contrary"] == "answers in reverse"
    assert "mostly says" in flags_of(classed(["cat", "dog", "fox"]), "majority")["contrary"]


@pytest.mark.parametrize("model", ["majority", "mean"])
def test_levels_are_spelled_as_the_user_spells_them(model):
    levels = ["low", "fair", "good", "top"]
    flags = flags_of(classed(levels), model, kind="ordinal", classes=levels)
    assert (flags["stuck"], flags["contrary"]) == ("always low", "answers in reverse")


def test_a_fault_in_one_attribute_names_it():
    labels = rated().rename(columns={"label": "tilt"})
    labels["pan"] = labels.tilt.where(labels.worker != "good0", 100 - labels.tilt)
    flags = flags_of(labels, "mean", label=["tilt", "pan"])
    assert (flags["good0"], flags["stuck"]) == ("answers in reverse (pan)", "always 0")


def test_agreeing_with_everyone_is_no_fault():
    labels = by_worker(a=[0] * 30, b=[0] * 30, c=[0] * 30)
    assert set(flags_of(labels, "mean").values()) == {"too few labels to tell"}


def test_chance_flags_few_of_many_like_workers():
    random = np.random.default_rng(0)
    task, worker = np.repeat(np.arange(2000), 5), random.integers(0, 500, 10_000)
    score = random.normal(size=2000)[task] + random.normal(0, 0.8, 10_000)
    for label, model in [(score, "mean"), (score > 0, "majority")]:
        flags = pd.Series(flags_of(frame(zip(task, worker, label, strict=True)), model))
        assert flags.isin(["", "too few labels to tell"]).mean() > 0.98


def test_drift_is_a_reason():
    fit = cj.fit(rated(), "mean")
    fit.contents.workers["drifted"] = fit.workers.index.isin(["good0", "stuck"])
    assert cj.flag_workers(fit)[["good0", "stuck", "good1"]].tolist() == [
        "got worse over time",
        "always 0; got worse over time",
        "",
    ]


def test_the_bad_raters_added_to_a_real_panel_are_found():
    flags = flags_of(real("sureal-nflx-outliers", "labels.csv"), "mean", kind="ordinal")
    assert [w for w, why in flags.items() if "guessing" in why] == list(flags)[-4:]


@pytest.mark.parametrize(("per_task", "of_classes"), [(2, True), (5, True), (3, False)])
def test_guessers_are_flagged_and_good_workers_are_not(per_task, of_classes):
    random = np.random.default_rng(0)
    care = np.r_[np.zeros(30), random.uniform(0.6, 0.95, 170)]
    task = np.repeat(np.arange(12_000 // per_task), per_task)
    worker = random.permutation(np.repeat(np.arange(200), 60))
    own = np.where(random.random(12_000) < care[worker], task, task.max() + np.arange(12_000))
    label = random.normal(size=24_000)[own]
    labels = frame(zip(task, worker, label > 0 if of_classes else label, strict=True))
    fit = cj.fit(labels, "majority" if of_classes else "mean")
    screened = cj.screen_workers(fit).sort_index()
    assert screened.flagged[:30].mean() >= 0.9
    assert screened.flagged[care > np.median(care)].mean() <= 0.02
    assert screened.flagged[30:].sum() <= 0.15 * screened.flagged.sum()
    assert (is_fault(cj.flag_workers(fit).sort_index()) >= screened.flagged).all()
    if of_classes:  # the probabilities are calibrated against a standard of the user's own
        below, p = (1 + care) / 2 < 0.88, cj.screen_workers(fit, 0.88).p_below.sort_index()
        assert p.mean() == pytest.approx(below.mean(), abs=0.12)
        assert below[p > 0.8].mean() > 0.8
        assert screened.accuracy.to_numpy() == pytest.approx((1 + care) / 2, abs=0.3)


def test_a_fit_can_leave_workers_out(tmp_path):
    labels = rated()
    fit = cj.fit(labels, "mean", exclude=["stuck", "guesser"])
    others = labels.query("worker not in ['stuck', 'guesser']")
    pd.testing.assert_frame_equal(fit.tasks, cj.fit(others, "mean").tasks)
    assert "Left out 300 labels" in fit.notes[0]
    fit.save(tmp_path / "fit")
    more = cj.load(tmp_path / "fit").update(frame([(0, "stuck", 0), (0, "new", 50)]))
    assert more.workers.n_labels[["stuck", "new"]].tolist() == [0, 1]
    assert (cj.flag_workers(fit)["stuck"], cj.screen_workers(fit).flagged["stuck"]) == (
        "too few labels to tell",
        False,
    )
    for ids, message in (
        (["nobody"], "gave no label"),
        (labels.worker.unique(), "leaves no label"),
    ):
        with pytest.raises(cj.DataError, match=message):
            cj.fit(labels, "mean", exclude=ids)


@pytest.mark.slow
def test_the_targets_on_real_crowds():
    sets = real_sets()
    crowds = [*map(sets.classes, ALL_CLASSES), *map(sets.numbers, [*NUMBERS, *MORE_NUMBERS])]
    found = pd.DataFrame(map(campaigns.flagged, crowds)).sum()
    assert found["good flagged"] <= 0.02 * found["good"]
    assert found["guessers flagged"] >= 0.9 * found["guessers"]
