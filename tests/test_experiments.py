import re

import numpy as np
import pandas as pd
import pytest

from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from experiments import simulated
from experiments.__main__ import EXPERIMENTS, main
from experiments.kara.data import DEGREES, YEARS, in_units
from experiments.ours import models
from experiments.scoring import accuracy_of
from tests.helpers import ROOT, real

STAND_IN = "Simulated, and no reproduction"


def run(name, out, data, *flags):
    assert main([name, "--quick", "--offline", "--data", str(data), "--out", str(out), *flags]) == 0
    return (out / name / "README.md").read_text("utf-8")


def table(out, name, levels=1):
    (path,) = (file for ending in ("", "-simulated") for file in out.glob(f"*/{name}{ending}.csv"))
    return pd.read_csv(path, index_col=list(range(levels)))


# What must hold even in quick mode: the table's name, its index levels, and a check of it.
FINDINGS = {
    "kara-data": ("sizes", 2, lambda t: (t.ours == t.published).all() and len(t) == 9),
    "kara-errors": ("errors", 1, lambda t: t.ours["m-cbs"] < 0.7 * t.ours["mean"]),
    "kara-binarised": ("binarised", 1, lambda t: t.MCC["m-cbs"] > t.MCC["welinder"] > 0.3),
    "kara-global-bias": ("bias", 1, lambda t: t.absolute.iloc[1] < 0.8 * t.absolute["m-cbs"]),
    "kara-halves": ("halves", 1, lambda t: (t["best half"] < t["worst half"]).all()),
    "kara-subsets": ("errors", 1, lambda t: (t["6"] < t["2"]).all()),
    "kara-task-score": ("errors", 1, lambda t: t.stack().between(8, 13).all()),
    "kara-suppression": ("workloads", 1, lambda t: (t["φ = 5"] < t["φ = 1"]).all()),
    "kara-exploration": ("errors", 1, lambda t: (t["E = 0.75"] < t["E = 0.1"]).all()),
    "kara-rivals": ("raykar-agrawal", 2, lambda t: t.quality.between(90, 100).all()),
    "kara-stopping": (
        "accuracies",
        2,
        lambda t: np.allclose(t.labels, t["labels, published"], rtol=0.15),
    ),
    "kara-warm-starts": ("sweeps", 2, lambda t: t.sweeps.iloc[2] < t.sweeps.iloc[0] / 2),
    "kara-multivariate": ("bound", 1, lambda t: t.bound.is_monotonic_increasing),
    "raykar-votes": ("lesions", 1, lambda t: (t["P(malignant)"] == t.published).all()),
    "raykar-expert": ("panels", 2, lambda t: t.auc.unstack().eval("EM > vote + 0.03").all()),
    "raykar-rte": ("pool", 1, lambda t: t.EM[164] > t.vote[164] + 0.02),
    "raykar-simulation": ("up-to-1.0", 1, lambda t: t.saving["lindley-avg"] > 0.2),
    "raykar-emotions": ("all", 1, lambda t: (t.accuracy == t["accuracy, published"]).all()),
    "raykar-costs": ("costs", 1, lambda t: (t.cost > t.labels).all() and (t.error < 0.05).all()),
    "raykar-acceptance": ("acceptance", 1, lambda t: t.requests.iloc[0] < t.requests.iloc[2]),
    "ours-numbers": ("errors", 1, lambda t: t["times the mean's"]["auto"] < 1),
    "ours-classes": (
        "accuracy",
        1,
        lambda t: np.allclose(t.loc["two-coin"], t.loc["crowd-kit DawidSkene"], atol=0.005),
    ),
    "ours-attributes": ("height-weight", 1, lambda t: t.mae["multivariate"] < t.mae["mean"]),
    "ours-no-truth": ("outliers", 1, lambda t: (t["bad raters ranked last"] == 4).all()),
    "ours-default": ("coverage", 1, lambda t: t.coverage.between(0.85, 0.95).all()),
    "ours-held-out": ("classes", 1, lambda t: (t["accuracy, left out"] > t.vote).all()),
    "ours-designs": ("numbers", 2, lambda t: (t.error <= t.most).all()),
    "ours-estimates": ("systems", 2, lambda t: t.relative.xs("on average", level=1).item() < 0.8),
    "ours-expected-error": ("expected-error", 1, lambda t: (t.gap < 0.08).all()),
    "ours-plans": ("forecast", 2, lambda t: (t.xs("gap", level=1) < 0.08).all(axis=None)),
    "ours-active": ("snow-rte", 1, lambda t: t["3200"]["auto"] > 0.91),
    "ours-targets": ("targets", 2, lambda t: (t.real >= 0.885).all()),
    "ours-against-chance": ("errors", 1, lambda t: t.auto["snow-rte"] < t.random["snow-rte"]),
    "ours-flags": ("flags", 1, lambda t: (t["good flagged"] <= 0.02 * t.good).all()),
    "ours-kinds": ("kinds", 2, lambda t: (t.default > t["count"]).all()),
    "ours-item-intervals": ("intervals", 2, lambda t: t["scores covered"].between(0.8, 0.97).all()),
    "ours-pairs": ("pairs", 2, lambda t: (t["1,000 chosen"] > t["2,000 at random"] - 0.01).all()),
    "ours-structured": ("structured", 2, lambda t: (t.default >= 0.8).all()),
    "ours-masks": ("masks", 2, lambda t: (t.default >= t.max(axis=1)).all()),
    "ours-overview": ("errors", 1, lambda t: t.mae["default"] < t.mae["plain mean"]),
}


LONG_REPLAYS = ["kara-exploration", "kara-rivals", "kara-stopping", "raykar-acceptance"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.optimised] * (n in LONG_REPLAYS)) for n in EXPERIMENTS],
)
def test_each_experiment_in_quick_mode(name, tmp_path):
    page = run(name, tmp_path, real())
    assert "Left out" not in page
    assert "Not converged" not in page
    for picture in re.findall(r"!\[.*\]\((.+)\)", page):
        assert (tmp_path / name / picture).read_bytes().startswith(b"\x89PNG")
    *which, holds = FINDINGS[name]
    assert holds(table(tmp_path, *which)), page
    if re.search(r"(age|tilt|head-pose) \(simulated\)", page):
        assert STAND_IN in page
    for file in tmp_path.glob("*/*.csv") if STAND_IN in page else ():
        assert re.search("simulated|snow-", file.name + file.read_text("utf-8")), file.name


def write_as_kara_does(folder, stem, crowd, scale):
    labels = crowd.labels.rename(columns={"task": "SampleID", "worker": "AnnotatorID"})
    names = {name: name.title() for name in crowd.truth}
    labels = labels[["SampleID", "AnnotatorID", *names]].rename(columns=names).astype(int)
    labels.to_csv(folder / f"{stem}_annotations.csv", sep=";", index=False)
    truth = in_units(crowd.truth, scale).rename(columns=names).rename_axis("SampleID")
    truth[::-1].to_csv(folder / f"{stem}_groundtruth.csv", sep=";")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "result"),
    [("kara-halves", "halves"), ("kara-multivariate", "variance"), ("kara-stopping", "errors")],
)
@pytest.mark.optimised
def test_a_users_files_take_the_place_of_the_simulated_crowds(name, result, tmp_path):
    (data := tmp_path / "data").mkdir()
    write_as_kara_does(data, "age", simulated.ages(3), YEARS)
    write_as_kara_does(data, "headpose", simulated.head_pose(3), DEGREES)
    assert "simulated" not in run(name, tmp_path / "files", data, "--seed", "3").lower()
    assert STAND_IN in run(name, tmp_path / "seeded", tmp_path / "nowhere", "--seed", "3")
    from_files, from_the_seed = (table(tmp_path / out, result) for out in ("files", "seeded"))
    np.testing.assert_allclose(from_files, from_the_seed, rtol=1e-4)


def test_half_of_a_users_files_is_refused_and_not_simulated(tmp_path, capsys):
    (tmp_path / "age_annotations.csv").write_text("SampleID;AnnotatorID;Age\n1;1;4\n")
    assert main(["kara-errors", "--offline", "--data", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert "age_groundtruth.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    [
        "raykar-rte",
        "raykar-emotions",
        "ours-numbers",
        "ours-classes",
        "ours-attributes",
        "ours-held-out",
        "ours-active",
    ],
)
def test_without_the_real_data_an_experiment_says_what_it_left_out(name, tmp_path, capsys):
    assert "Left out: " in run(name, tmp_path, tmp_path / "nowhere")
    assert "Left out for want of data" in capsys.readouterr().out
    assert not list(tmp_path.glob("*/*.csv"))


def test_an_unknown_name_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["kara-age"])
    assert "kara-errors" in capsys.readouterr().err


def test_no_model_is_forgotten():
    groups = [value for name, value in vars(models).items() if name.startswith(("OF_", "UNTRIED"))]
    assert sorted(name for group in groups for name in group) == sorted(by_name(Model))


def test_the_manual_lists_every_experiment():
    page = (ROOT / "docs/experiments.md").read_text("utf-8")
    assert set(re.findall(r"`((?:kara|raykar|ours)-[a-z-]+)`", page)) == set(EXPERIMENTS)


def test_ties_and_unlabelled_tasks_are_split_evenly():
    probabilities = pd.DataFrame([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], columns=["x", "y"])
    assert accuracy_of(probabilities, pd.Series(list("xxxy"))) == (1 + 0.5 + 0 + 0.5) / 4


def test_the_simulated_ages_have_the_shape_of_the_real_set():
    labels = simulated.ages(0).labels
    assert (len(labels), labels.worker.nunique()) == (10_020, 619)
    assert labels.groupby("task").worker.nunique().tolist() == [10] * 1002
