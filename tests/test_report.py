import html
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import ROOT, anger, by_worker, frame, ratings, real, votes

SCRIPT = "<script>alert(1)</script>"
AWKWARD = [SCRIPT, "</svg><img src=x onerror=alert(2)>", r"$\bad{$", "{{ 7 * 7 }}", "日本\x1b語"]


@pytest.fixture
def report(tmp_path):
    """Write a report, and give the words of each section by its id."""

    def write(fit, truth=None):
        cj.write_report(fit, tmp_path / "report.html", truth)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        sections = re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL)
        words = {key: html.unescape(re.sub(r"<[^>]*>", " ", body)) for key, body in sections}
        return {key: " ".join(text.split()) for key, text in words.items()}

    return write


def awkward_fit():
    labels, truth = votes()
    classes = dict(enumerate(AWKWARD[1:]))
    labels = labels.assign(
        task=labels.task.map(lambda t: f"{AWKWARD[t % 5]}{t}"),
        worker=labels.worker.replace({f"w{i}": name for i, name in enumerate(AWKWARD)}),
        label=labels.label.map(classes).where(labels.worker != "w0", classes[0]),
    )
    truth = truth.map(classes).set_axis(labels.task.unique())
    return cj.fit(labels, "dawid-skene"), truth


def test_the_report_on_real_ratings(report):
    fit, truth = cj.fit(anger(), "m-cbs"), real("snow-anger", "truth.csv")
    said = report(fit, truth)
    assert "1,000, numbers on a scale from 0 to 100" in said["read"]
    assert "too small" in said["consensus"]
    assert f"Labels given {fit.tasks.sd.idxmax()} " in said["need"]
    assert f"Flag 1 {fit.workers.competence.idxmax()} " in said["workers"]
    assert re.search(r"\(interval\) 0.35 0.\d\d to 0.\d\d 57%", said["agreement"])
    assert f"converged after {fit.n_iterations} iterations" in said["convergence"]
    assert f"Mean absolute error {fit.score(truth)['mae']:.3g}" in said["error"]


def test_what_was_dropped_noted_and_left_unsettled(report):
    labels, truth = ratings()
    labels.loc[:2, "label"] = [np.nan, np.nan, 150]
    data = cj.read(labels, scale=(0, 100), outside="drop")
    with pytest.warns(cj.ConvergenceWarning):
        fit = cj.fit(data, "m-cbs", gold=truth[:1], max_iterations=2)
    fit = cj.Fit(replace(fit.contents, notes=("It chose <well>.",)))
    said = report(fit)
    assert "empty 2 labels" in said["read"]
    assert all(notice in said["read"] for notice in fit.data.notices)
    assert " t0 " not in said["need"]  # it has one label left, but is gold
    assert "raise max_iterations. It chose <well>." in said["convergence"]
    assert "error" not in said
    assert "It chose <well>." in repr(fit)
    assert "It chose &lt;well&gt;." in fit._repr_html_()


def test_notices_of_gold_and_truth_are_in_the_page_and_given_once(
    report, tmp_path, caplog, monkeypatch
):
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # figures take time
    labels = by_worker(a=["cat", "dog", "cat"], b=["cat", "dog", "dog"])
    cj.fit(labels, "majority", gold={0: "cat", 8: "dog"}).save(tmp_path / "fit")
    said = report(cj.load(tmp_path / "fit"), {1: "dog", 2: "eel", 8: "cat", 9: "cat"})
    of_gold, *of_truth = caplog.messages
    assert of_gold == "Left out 1 gold task that nobody labelled."
    assert of_truth == [
        "Left out 2 truth tasks that nobody labelled.",
        "The truth has classes that no worker chose: 'eel'.",
    ]
    assert of_gold in said["read"]
    assert said["error"].endswith(f"reading the truths: {' '.join(of_truth)}")


def test_text_stays_text_in_the_page_and_the_summary(report, tmp_path):
    fit, truth = awkward_fit()
    said = report(fit, truth)
    assert f"{SCRIPT}: always </svg>" in said["workers"]
    assert all(name.replace("\x1b", r"\x1b") in said["workers"] for name in AWKWARD)
    for shown in ((tmp_path / "report.html").read_text(encoding="utf-8"), fit._repr_html_()):
        assert not re.search(r"<script|<img|\x1b|https?:", shown)
    assert "\x1b" not in repr(fit)
    assert repr(fit).startswith("<Fit: dawid-skene by map; 240 labels, 60 tasks, 6 workers; conv")
    assert "55 more rows" in repr(fit)


@pytest.mark.parametrize(
    ("labels", "model", "reason"),
    [
        (by_worker(a=[3, 3], b=[3, 3]), "mean", "is the same"),
        (frame([("t", "w", "yes")]), "majority", "no task has two labels"),
    ],
)
def test_alpha_is_undefined_with_the_reason(report, labels, model, reason):
    assert re.search(f"undefined .*{reason}", report(cj.fit(labels, model))["agreement"])


def test_without_matplotlib_only_the_figures_are_lost(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    said = report(cj.fit(ratings()[0], "mean"))
    assert "Install matplotlib" in said["consensus"]
    assert "answers in reverse" in said["workers"]


def test_a_failure_leaves_the_old_page_and_the_truths(tmp_path):
    labels, truth = ratings()
    fit, file = cj.fit(labels, "mean"), tmp_path / "truth.csv"
    truth.rename("truth").to_csv(file, index_label="task")
    before = file.read_bytes()
    for given, message in [(file, "overwritten"), ({"nobody": 1}, "names none")]:
        with pytest.raises(cj.DataError, match=message):
            cj.write_report(fit, file, given)
    assert file.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures/format-1").iterdir()), ids=lambda path: path.stem
)
def test_every_kind_of_saved_fit_has_a_report(report, path):
    fit = cj.load(path)
    truth = fit.tasks["level" if "level" in fit.tasks else "consensus"]
    said = report(fit, truth.unstack() if fit.data.attributes else truth)
    assert all(str(worker) in said["workers"] for worker in fit.workers.index)
    assert "Tasks scored" in said["error"]
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(said.values()))


@pytest.mark.slow
def test_a_million_labels_with_long_ids_stay_under_5_mb(tmp_path):
    random, task = np.random.default_rng(0), np.repeat(np.arange(200_000), 5)
    worker, truth = random.integers(0, 20_000, len(task)), random.normal(size=200_000)
    label = np.where(worker % 4, 1, -1) * truth[task] + random.normal(0, 0.3, len(task))
    tasks, workers = (
        np.array([f"{'<&>' * 30}{i}" for i in range(n)], object) for n in (200_000, 20_000)
    )
    labels = pd.DataFrame({"task": tasks[task], "worker": workers[worker], "label": label})
    cj.write_report(cj.fit(labels, "mean"), tmp_path / "report.html", pd.Series(truth, tasks))
    assert (tmp_path / "report.html").stat().st_size < 5e6
    assert "the first 1,500 of 20,000" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_page_opens_in_chromium_with_no_error_and_no_request(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH.")
    fit, truth = awkward_fit()
    cj.write_report(fit, file := tmp_path / "report.html", truth, title=f"</title>{SCRIPT}")
    quiet = ["background-networking", "component-update", "quic", "sync"]
    requests, troubles = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{name}" for name in quiet]
        )
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri(), wait_until="networkidle")
        assert page.get_by_role("cell", name=SCRIPT, exact=True).first.is_visible()
        assert SCRIPT in page.locator("svg text").all_text_contents()
        assert page.inner_text("h1") == f"</title>{SCRIPT}"
        assert page.locator("script, img").count() == 0
        assert all(svg.bounding_box()["height"] > 80 for svg in page.locator("svg").all())
        assert page.evaluate("document.documentElement.scrollWidth") <= 400  # it fits a phone
    assert (requests, troubles) == ([file.as_uri()], [])
