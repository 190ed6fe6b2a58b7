import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import crowdjax as cj
from crowdjax.active.campaign import journal
from tests.helpers import ROOT, frame, workbench
from tests.test_campaign import TASKS, WORKERS, answered, campaign, pairs

WRITER = """
import sys, pandas as pd, crowdjax as cj
live, worker = cj.Campaign(path=sys.argv[1]), sys.argv[2]
for batch in range(int(sys.argv[3])):
    tasks = range(10 * batch, 10 * batch + 10)
    live.tell(pd.DataFrame({"task": tasks, "worker": worker, "label": 1}))
    print(batch, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a campaign?.db"


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as link:
        link.execute(statement)


def writer(path, worker, batches):
    command = [sys.executable, "-c", WRITER, path, worker, str(batches)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT)


def test_a_campaign_goes_on_from_its_file(path):
    live = campaign(path=path, budget=40, model=cj.models.OneCoin(accuracy_prior=(3, 1)))
    live.tell(answered(live.ask(30)))
    waiting = live.ask(4)
    again = cj.Campaign(path=path)
    assert again.labels.equals(live.labels)
    assert pairs(again.pending) == pairs(waiting)
    assert again._cache.model == cj.models.OneCoin(accuracy_prior=(3, 1))
    more = again.ask(99)
    assert len(more) == 6
    assert pairs(live.pending) == pairs(waiting) | pairs(more)


def test_running_the_same_script_again_changes_nothing(path):
    start = frame([("t0", "w0", "no"), ("t0", "w0", "no"), ("t1", "w0", "yes")])
    campaign(path=path, labels=start, budget=5).remove(workers=["w5"])
    before = path.read_bytes()
    again = campaign(path=path, labels=start, budget=5)
    assert path.read_bytes() == before
    assert (len(again.labels), again.workers.tolist()) == (3, WORKERS[:5])
    with pytest.raises(cj.DataError, match="has the classes"):
        cj.Campaign(path=path, classes=["a", "b"])


def test_a_refused_batch_leaves_the_file_as_it_was(path):
    live = campaign(path=path)
    before = path.read_bytes()
    with pytest.raises(cj.DataError):
        live.tell(frame([("t0", "w0", "no"), ("t1", "w0", "maybe")]))
    assert path.read_bytes() == before


def test_a_file_holds_no_code(path):
    model, rules = workbench("heavy_tailed"), cj.active.policy("o-cbs", task_score=len)
    cj.Campaign(TASKS, WORKERS, model=model, policy=rules, path=path)
    with pytest.raises(cj.ModelError, match=r"heavy_tailed.*Pass model="):
        cj.Campaign(path=path)
    with pytest.raises(cj.ModelError, match="Pass policy="):
        cj.Campaign(path=path, model=model)
    assert cj.Campaign(path=path, model=model, policy=rules).tasks.tolist() == TASKS


@pytest.mark.slow
def test_told_labels_survive_a_kill_and_writers_take_turns(path):
    cj.Campaign(range(5000), ["a", "b"], classes=[0, 1], path=path)
    with writer(path, "a", 500) as killed, writer(path, "b", 15) as other:
        told = [int(killed.stdout.readline()) for _ in range(10)]
        killed.send_signal(signal.SIGKILL)
        told += map(int, killed.stdout)
        assert len(other.stdout.readlines()) == 15
    counts = cj.Campaign(path=path).labels.worker.value_counts()
    assert counts["b"] == 150
    assert counts["a"] in (10 * len(told), 10 * len(told) + 10)


def test_a_held_file_is_refused_and_left_whole(path, monkeypatch):
    live, batch = campaign(path=path), frame([("t0", "w0", "no")])
    monkeypatch.setattr(journal, "WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(cj.DataError, match="Another process"):
            live.tell(batch)
    assert live.labels.empty
    live.tell(batch)
    assert len(cj.Campaign(path=path).labels) == 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 4", "format 4.*Upgrade"),
        ("PRAGMA application_id = 7", "not a campaign"),
        ("UPDATE events SET body = replace(body, 't1', 't2')", "damaged"),
        ("DELETE FROM events WHERE number = 2", "damaged"),
    ],
)
def test_files_that_cannot_be_trusted_are_refused(path, statement, message):
    campaign(path=path)
    execute(path, statement)
    with pytest.raises(cj.DataError, match=message):
        cj.Campaign(path=path)


def test_other_files_are_left_alone(path):
    with pytest.raises(cj.DataError, match="needs tasks"):
        cj.Campaign(path=path)
    assert not path.exists()
    for text in ("x", "task,worker,label\n" * 50):
        path.write_text(text)
        with pytest.raises(cj.DataError, match="campaign"):
            campaign(path=path)
        assert path.read_text() == text


def test_format_1_opens_whole(path):
    """The file was written by the first version with campaigns, and is never remade."""
    shutil.copy(ROOT / "tests/fixtures/campaign-1/ratings.db", path)
    live = cj.Campaign(path=path)
    state = live._state
    assert live.labels.to_numpy().tolist() == [
        ["a", "ann", 2.0, 10.0],
        ["a", "bo", 3.5, 20.0],
        [7, "ann", 9.0, 20.0],
    ]
    assert (live.tasks.tolist(), live.workers.tolist()) == (["a", "b", 7], ["ann", "bo"])
    assert (len(live.pending), live.spent, state.money) == (1, 0.5, 10.5)
    assert live.pending.worker.isna().all()
    assert live._cache.policy == cj.active.policy("o-cbs+", tau=12)
    assert live._cache.model == cj.models.MSH(scale_strength=30.0)
    assert (state.acceptance, state.settings["cap"]) == ({1: 0.5}, 5)
    data = live._cache.data(state)
    assert (data.scale.tolist(), data.groups["bo"]) == ([0, 10], "night")
    asked = live.ask(9)
    assert pairs(asked) == {("b", "ann"), (7, "bo")}
    live.tell(asked.assign(label=5))
    assert live.spent == 0.5 + 0.5 + 0.75
    with closing(sqlite3.connect(path)) as link:
        assert link.execute("PRAGMA user_version").fetchone() == (journal.FORMAT,)


def test_format_2_opens_whole(path):
    """Its labels have covariates and its workers features. The file is never remade."""
    shutil.copy(ROOT / "tests/fixtures/campaign-2/timed.db", path)
    live = cj.Campaign(path=path)
    assert live.labels.to_numpy().tolist() == [
        ["a", "ann", 2.0, "long", 12.5],
        ["a", "bo", 3.5, "7", 3.0],
    ]
    assert live._cache.data(live._state).worker_features["years"].to_dict() == {"ann": 4, "bo": 1}


def test_format_3_opens_whole(path):
    """It has gold, a target, bans, requests that expire, and columns. The file is never remade."""
    shutil.copy(ROOT / "tests/fixtures/campaign-3/job.db", path)
    live = cj.Campaign(path=path)
    state = live._state
    assert live.labels.to_numpy().tolist() == [["a", "ann", "yes"], ["a", "bo", "no"]]
    assert (live.banned.to_dict(), state.pardoned, state.gold) == ({"bo": "hand"}, {0}, {2: "no"})
    assert [state.settings[n] for n in ("target", "min_batch", "ban_below")] == [0.9, 2, 0.6]
    assert (state.n_asks, live.pending.empty) == (2, True)  # both have expired
    assert live.ask(9, columns=True).set_index("task").text["b"] == "Second"
