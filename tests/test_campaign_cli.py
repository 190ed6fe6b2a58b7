import io
import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import real
from tests.test_campaign import TASKS, WORKERS, answered
from tests.test_cli import run  # noqa: F401


@pytest.fixture
def shell(run, tmp_path, monkeypatch):  # noqa: F811
    """Runs `crowdjax campaign COMMAND db ...`, and gives its output, or else its refusal."""
    monkeypatch.chdir(tmp_path)

    def invoke(command, *arguments, refused=False):
        status, out, errors = run("campaign", command, "db", *arguments)
        assert status == 2 * refused, errors
        return errors if refused else out

    return invoke


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def test_every_command(shell, tmp_path):
    pd.DataFrame({"task": TASKS, "text": "007, =1"}).to_csv("tasks.csv", index=False)
    pd.DataFrame({"worker": WORKERS}).to_csv("workers.csv", index=False)
    assert "no campaign in db" in shell("ask", refused=True)
    (tmp_path / "db").touch()  # as a `new` that was killed leaves it
    start = "--tasks", "tasks.csv", "--workers", "workers.csv", "--class", "no", "--class", "yes"
    shell("new", *start, "--budget", 100, "--model", "one-coin")
    assert "has a campaign already" in shell("new", *start, refused=True)
    assert json.loads(shell("status", "--json"))["expected_accuracy"] is None
    first, second = table(shell("ask", "-n", 60, "--columns")), table(shell("ask", "-n", 9))
    assert (list(first), list(second), first.text[0]) == (
        ["task", "worker", "text"],
        ["task", "worker"],
        "007, =1",
    )
    assert first.merge(second).empty
    answered(first).to_csv("answers.csv", sep=";", index=False)
    for _ in range(2):
        shell("tell", "answers.csv")
    assert table(shell("ask", "--pending")).equals(second)
    second[:4].to_csv("some.csv", index=False)
    shell("cancel", "some.csv")
    status = json.loads(shell("status", "--json"))
    assert [status[k] for k in ("spent", "n_pending", "budget_left", "done")] == [60, 5, 35, False]
    shell("ban", "w0", "w1")
    shell("unban", "w1")
    assert "no worker 'w9'" in shell("ban", "w9", refused=True)
    (tmp_path / "gold.csv").write_text("task,truth\nt0,no\n")
    shell("add", "--gold", "gold.csv", "--budget", 10, "--target", 0.9)
    assert all(words in shell("status") for words in ("with 1 gold", "Banned     'w0'", "0.9"))
    shell("export", "--out", "out")
    assert table(shell("export")).equals(table((tmp_path / "out/tasks.csv").read_text()))
    assert len(pd.read_csv("out/labels.csv")) == 60
    assert cj.load("out/fit.crowdjax").workers.n_labels["w0"] == 0


@pytest.mark.slow
def test_the_walkthrough_on_snow_rte(shell):
    labels, truth = (
        pd.read_csv(real("snow-rte", f"{name}.csv"), dtype=str) for name in ("labels", "truth")
    )
    truth[["task"]].to_csv("tasks.csv", index=False)
    truth[::40].to_csv("gold.csv", index=False)
    given = "--available", real("snow-rte", "labels.csv"), "--gold", "gold.csv", "--target", 0.9
    shell("new", "--tasks", "tasks.csv", "--class", 0, "--class", 1, *given)
    rounds = 0
    while len(asked := table(shell("ask"))):
        asked.merge(labels).to_csv("answers.csv", index=False)
        shell("tell", "answers.csv")
        rounds += 1
    status, found = (
        json.loads(shell("status", "--json")),
        table(shell("export")).merge(truth.drop(truth.index[::40])),
    )
    assert (status["stop_reason"], rounds <= 6) == ("target", True)
    assert status["spent"] <= 0.25 * len(labels)
    assert (found.consensus == found.truth).mean() >= 0.885


@pytest.mark.slow
def test_a_command_that_is_killed_as_it_writes_does_all_or_nothing(tmp_path):
    db, n = tmp_path / "db", 30_000
    cj.Campaign(range(n), ["a", "b"], classes=[0, 1], path=db).tell(
        pd.DataFrame({"task": [0], "worker": "b", "label": 1})
    )
    pd.DataFrame({"task": range(n), "worker": "a", "label": 1}).to_csv(tmp_path / "answers.csv")
    command = [sys.executable, "-m", "crowdjax", "campaign", "tell", db, tmp_path / "answers.csv"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (tmp_path / "db-journal").exists():
            time.sleep(0.0002)
        process.send_signal(signal.SIGKILL)
    assert len(cj.Campaign(path=db).labels) in (1, n + 1)
    subprocess.run(command, check=True)
    assert len(cj.Campaign(path=db).labels) == n + 1
