import errno
import io
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest

import crowdjax as cj
from crowdjax import cli
from crowdjax.core.protocols import registry
from tests.files import workbook
from tests.helpers import ROOT, ratings, real, reference


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line in this process, giving its status, output and errors."""
    monkeypatch.setenv("CROWDJAX_CACHE", "")
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def invoke(*arguments):
        monkeypatch.setattr("sys.argv", ["crowdjax", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return invoke


@pytest.fixture
def labels(tmp_path):
    ratings()[0].to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path / "labels.csv"


def test_fit_prints_the_consensus_and_nothing_else(run):
    file, truth = real("snow-anger", "labels.csv"), real("snow-anger", "truth.csv")
    _, out, errors = run("fit", file, "--model", "m-cbs", "--scale", 0, 100, "--truth", truth)
    printed = pd.read_csv(io.StringIO(out), dtype={"task": str}, index_col="task")
    expected = reference("snow-anger.tasks.csv").query("model == 'm-cbs'").set_index("task")
    assert list(printed.columns) == ["consensus", "sd", "lower", "upper", "n_labels"]
    assert (printed.consensus - expected.consensus).abs().max(skipna=False) < 1e-3
    assert "mae" in errors


def test_simulate_then_fit_into_a_folder(run, tmp_path):
    scale, sizes = ["--scale", -100, 100], ["--n-tasks", 30, "--n-workers", 7]
    crowd = ["--labels-per-task", 4, "--out", tmp_path / "crowd"]
    assert run("simulate", *scale, *sizes, *crowd)[:2] == (0, "")
    arguments = [*scale, "--truth", tmp_path / "crowd/truth.csv", "--out", tmp_path / "o"]
    status, out, errors = run("fit", tmp_path / "crowd/labels.csv", "--model", "m-cbs", *arguments)
    assert (status, out) == (0, "")
    assert float(re.search(r"mae ([\d.]+)", errors)[1]) < 20
    saved = cj.load(tmp_path / "o/fit.crowdjax")
    workers = pd.read_csv(tmp_path / "o/workers.csv")
    assert workers.competence.tolist() == pytest.approx(saved.workers.competence.tolist())
    assert workers.flag.fillna("").tolist() == cj.flag_workers(saved).tolist()
    assert "Error against the truth" in (tmp_path / "o/report.html").read_text()
    assert "may be real data" in run("simulate", "--out", tmp_path / "crowd")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "mcbs"], "Did you mean m-cbs?"),
        (["--model", "mean", "--method", "nuts"], "Its methods are map."),
        (["--scale", 0, 50], "'drop' or 'clip'"),
        (["--label", "score"], "no column 'score'"),
        (["--encoding", "klingon"], "is not an encoding"),
        (["--gold", "absent.csv"], "absent.csv"),
        (["--model", "absent.py"], "absent.py"),
        (["--seed", -1], "seed must be"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(run, labels, arguments, message):
    status, out, errors = run("fit", labels, *arguments)
    assert (status, out, len(errors.splitlines())) == (2, "", 1)
    assert message in errors


def test_the_input_is_never_overwritten(run, labels):
    source = labels.rename(labels.with_name("tasks.csv"))
    before = source.read_bytes()
    assert run("fit", source, "--out", source.parent)[0] == 2
    assert source.read_bytes() == before


def test_standard_input_is_not_overwritten_either(run, labels, monkeypatch):
    source = labels.rename(labels.with_name("workers.csv"))
    with source.open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "would be overwritten" in run("fit", "-", "--out", source.parent)[2]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_failed_run_leaves_earlier_results_whole(run, labels, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert run("fit", labels, "--model", "mean", "--out", out)[0] == 0
    before = contents(out)
    assert set(before) == {"tasks.csv", "workers.csv", "fit.crowdjax", "report.html"}
    again = ["fit", labels, "--model", "median", "--out", out]

    (tmp_path / "truth.csv").write_text("task,truth\nnobody,1\n")
    status, _, errors = run(*again, "--truth", tmp_path / "truth.csv")
    assert (status, "Fitted" in errors, contents(out)) == (2, False, before)

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def stuck(draft, target, replace=Path.replace):
        return full() if Path(target).name == "report.html" else replace(draft, target)

    for name, fault, file in [
        ("zipfile.ZipFile.writestr", full, "fit.crowdjax"),
        ("pathlib.Path.replace", stuck, "report.html"),  # after the other three are in place
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(name, fault)
            status, _, errors = run(*again)
        assert (status, contents(out)) == (2, before)
        assert f"Cannot write {out / file}: No space" in errors


@pytest.mark.parametrize("out", ["labels.csv", "labels.csv/below", "taken"])
def test_a_folder_that_cannot_be_used_is_refused_before_the_fit(run, labels, tmp_path, out):
    (tmp_path / "taken/report.html").mkdir(parents=True)
    status, _, errors = run("fit", labels, "--out", tmp_path / out)
    assert (status, len(errors.splitlines())) == (2, 1)


def test_a_truth_that_is_all_gold_is_refused_before_the_fit(run, labels, tmp_path):
    (gold := tmp_path / "gold.csv").write_text("task,truth\nt0,50\nt1,60\n")
    (truth := tmp_path / "truth.csv").write_text("task,truth\nt1,60\nt2,\n")
    status, out, errors = run("fit", labels, "--model", "mean", "--gold", gold, "--truth", truth)
    assert (status, out, len(errors.splitlines())) == (2, "", 1)
    assert "is also gold" in errors
    errors = run("fit", labels, "--model", "mean", "--gold", truth, "--truth", gold)[2]
    assert "n_tasks 1," in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit stars.csv --truth half.csv", "If they are ratings, set kind"),
        ("fit stars.csv --truth half.csv --kind ordinal --model majority", "half.csv, row 2"),
        ("fit stars.csv --label pet --model mean", "use a model for classes"),
        ("next stars.csv --workers half.csv", "half.csv has no column 'worker'"),
    ],
)
def test_a_mismatch_is_explained_before_any_fit(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("stars.csv").write_text("task,worker,label,pet\na,x,1,cat\na,y,2,cat\nb,x,5,dog\n")
    Path("half.csv").write_text("task,truth\na,1.5\nb,4.2\n")
    status, out, errors = run(*arguments.split())
    assert (status, out, "Fitted" in errors) == (2, "", False)
    assert message in errors


def test_text_stays_text(run, labels, monkeypatch):
    awkward = {"t0": "=1+1", "t1": "\x1b[2Jgone", "t2": "-5"}
    ratings()[0].replace({"task": awkward}).to_csv(labels, index=False)

    def first_tasks(*more):
        rows = run("fit", labels, "--model", "mean", *more)[1].split("\n")
        return [row.split(",")[0] for row in rows[1:4]]

    assert first_tasks() == ["'=1+1", "\x1b[2Jgone", "-5"]
    assert first_tasks("--no-neutralise") == list(awkward.values())
    assert "\x1b" not in run("fit", labels.with_name("\x1b[2J.csv"))[2]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert first_tasks() == ["'=1+1", r"\x1b[2Jgone", "-5"]


def test_notes_go_to_standard_error(run, labels, monkeypatch):
    monkeypatch.setattr(cj.Fit, "notes", ("It chose well.",))
    assert "It chose well.\n" in run("fit", labels, "--model", "mean")[2]


def test_a_model_from_a_file(run, labels):
    model = ROOT / "models/heavy_tailed.py"
    status, out, errors = run("fit", labels, "--model", model, "--method", "map")
    assert (status, len(out.splitlines())) == (0, 31)
    assert "heavy_tailed by map" in errors


def test_a_file_of_several_models_needs_a_name(run, labels, tmp_path):
    (tmp_path / "two.py").write_text("def one(data): pass\ndef two(data): 1 / 0\n")
    assert (
        "defines 'one', 'two'. Choose one" in run("fit", labels, "--model", tmp_path / "two.py")[2]
    )
    assert "ZeroDivisionError" in run("fit", labels, "--model", f"{tmp_path}/two.py:two")[2]


def test_a_file_may_define_a_model_as_a_class(run, labels, tmp_path):
    source = "import crowdjax as cj\nclass Tight(cj.models.MCBS):\n    name = 'tight'\n"
    (tmp_path / "tight.py").write_text(source)
    assert "Fitted tight by map" in run("fit", labels, "--model", tmp_path / "tight.py")[2]


HOURS = """
import crowdjax as cj
import numpyro
import numpyro.distributions as dist

@cj.register
class Hour(cj.LabelKind):
    name = "hour-of-day"

    def parse(self, cell):
        return float(cell.removesuffix("h"))

@cj.model(kind="hour-of-day")
def hours(data):
    with data.task_plate:
        truth = numpyro.sample("truth", dist.Normal(12, 100))
    with data.label_plate:
        numpyro.sample("label", dist.Normal(truth[data.task], 1), obs=data.label)
"""


def test_a_model_file_may_register_the_kind(run, labels, tmp_path, request):
    request.addfinalizer(lambda: registry._REGISTERED.pop((cj.LabelKind, "hour-of-day", ())))
    labels.write_text("task,worker,label\na,x,9h\na,y,11h\n")
    (tmp_path / "hours.py").write_text(HOURS)
    arguments = ["fit", labels, "--kind", "hour-of-day"]
    assert "kind must be one of" in run(*arguments)[2]
    status, out, errors = run(*arguments, "--model", tmp_path / "hours.py", "--method", "map")
    assert status == 0, errors
    assert pd.read_csv(io.StringIO(out)).consensus.tolist() == pytest.approx([10], abs=0.01)


def test_a_legacy_encoding_comes_out_as_utf8(run, labels):
    labels.write_text("task,worker,label\nкот,x,1.5\n", encoding="cp1251")
    assert "\nкот,1.5," in run("fit", labels, "--model", "mean", "--encoding", "cp1251")[1]


def test_standard_input_is_read_with_every_option(run, monkeypatch):
    panel = [["photo", "a", "b"], ["x", "1,250", "1,750"]]
    book = workbook(Other=[["task", "worker"]], Panel=panel)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(book)))
    options = ["--sheet", "Panel", "--wide", "workers", "--task", "photo", "--decimal", ","]
    _, out, _ = run("fit", "-", "--model", "mean", *options)
    printed = pd.read_csv(io.StringIO(out), index_col="task")
    assert printed.consensus.to_dict() == pytest.approx({"x": 1.5})


def test_several_attributes_and_classes(run, tmp_path):
    file = tmp_path / "poses.csv"
    file.write_text("task,worker,tilt,pan\na,x,1,7\na,y,3,\nb,x,5,2\nb,y,5,4\n")
    out = run("fit", file, "--label", "tilt", "--label", "pan", "--model", "mean")[1]
    printed = pd.read_csv(io.StringIO(out), index_col=["task", "attribute"]).consensus
    assert printed.round(9).to_dict() == {
        ("a", "tilt"): 2,
        ("a", "pan"): 7,
        ("b", "tilt"): 5,
        ("b", "pan"): 3,
    }
    levels = [word for level in "135" for word in ("--class", level)]
    out = run("fit", file, "--label", "tilt", "--kind", "ordinal", *levels, "--model", "mean")[1]
    assert pd.read_csv(io.StringIO(out)).consensus.tolist() == pytest.approx([2, 5])
    out = run("fit", file, "--label", "tilt", "--model", "majority")[1]
    assert out.splitlines()[2] == "b,5,1.0,2,False"


def test_compare(run, labels):
    status, out, _ = run("compare", labels, "--model", "mean", "--model", "m-cbs", "--folds", 2)
    assert status == 0
    assert pd.read_csv(io.StringIO(out)).model.tolist() == ["m-cbs", "mean"]


def test_the_demo_beats_the_mean_and_blames_the_right_workers(run):
    status, out, _ = run("demo")
    errors = {name: float(error) for name, error in re.findall(r"(mean|m-cbs) +\S ([\d.]+)", out)}
    assert status == 0
    assert errors["m-cbs"] < errors["mean"] / 2
    blamed = re.findall(r"(good|adverse|biased|careless) +[│|]", out)
    assert sorted(blamed) == sorted(["adverse", "biased", "careless"] * 3)


def test_version(run):
    assert run("--version")[:2] == (0, f"crowdjax {cj.__version__}\n")


@pytest.mark.slow
def test_a_process_of_its_own_prints_utf8_and_its_notices_apart():
    """The one run that has real pipes, and the logger as users have it."""
    command = [sys.executable, "-m", "crowdjax", "fit", "-", "--model", "mean"]
    given, plain = "item,worker,label\nкот,x,1.5\n".encode(), {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        command, input=given, capture_output=True, cwd=ROOT, env=os.environ | plain
    )
    assert done.stdout.decode().splitlines()[1].startswith("кот,1.5,")
    assert done.stderr.startswith(b"Took the column 'item' as the task.\n")


def test_simulate_like_a_file_keeps_its_covariates(run, labels, tmp_path):
    timed = pd.read_csv(labels).assign(seconds=7.5)
    timed.to_csv(tmp_path / "timed.csv", index=False)
    status, out, _ = run("simulate", "--like", tmp_path / "timed.csv", "--covariate", "seconds")
    drawn = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert drawn.drop(columns="label").equals(timed.drop(columns="label"))
    assert not drawn.label.equals(timed.label)


@pytest.fixture
def judged(tmp_path):
    labels, truth = ratings(n_tasks=60)
    names = pd.Series(["7b", "13b", "3.10", "=70b"] * 15, truth.index)
    labels.assign(System=labels.task.map(names)).to_csv(tmp_path / "judged.csv", index=False)
    truth[:24].rename_axis("task").to_csv(tmp_path / "gold.csv")
    arguments = tmp_path / "judged.csv", "--gold", tmp_path / "gold.csv", "--model", "mean"
    return arguments, cj.fit(labels, "mean", gold=truth[:24]), names


def test_estimate_by_a_column(run, judged, tmp_path):
    arguments, fit, names = judged
    status, out, errors = run("estimate", *arguments, "--by", "system")
    table = pd.read_csv(io.StringIO(out), index_col="group")
    assert (status, list(table.index)) == (0, ["13b", "3.10", "7b", "'=70b"])
    assert table.to_numpy() == pytest.approx(fit.estimate(names).to_numpy())
    assert "does not use" not in errors
    pair = ["--by", "system", "--contrast", "7b", "3.10", "--holds", "each"]
    assert run("estimate", *arguments, *pair)[1].splitlines()[1].startswith("7b - 3.10,")
    assert run("estimate", *arguments, "--by", "system", "--out", tmp_path / "o")[:2] == (0, "")
    assert "Estimates by group" in (tmp_path / "o/report.html").read_text()
    for by, message in (("worker", "differs within 60 tasks"), ("model", "has no column 'model'")):
        status, _, errors = run("estimate", *arguments, "--by", by)
        assert (status, message in errors) == (2, True)


def test_plan_and_the_next_gold(run, judged, tmp_path):
    arguments, fit, _ = judged
    _, out, errors = run("plan", *arguments, "--width", 5, "--n-tasks", 500)
    expected = cj.plan(fit, width=5, n_tasks=500)
    assert pd.read_csv(io.StringIO(out)).n_gold.tolist() == expected.options.n_gold.tolist()
    assert expected.notes[0] in errors
    (tmp_path / "weights.csv").write_text(run("plan", *arguments, "--next-gold", 6)[1])
    assert pd.read_csv(tmp_path / "weights.csv").new.tolist() == [True] * 6 + [False] * 24
    assert run("estimate", *arguments, "--weights", tmp_path / "weights.csv")[0] == 0
    assert fit.expected_error.sentence in run("fit", *arguments)[2]
