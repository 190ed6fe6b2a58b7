"""A campaign's gold, target, bans, expiry and status, and its updates when large."""

import json

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.active.campaign import cache, live as live_module
from tests.helpers import frame, ratings, votes
from tests.test_campaign import CLASSES, TASKS, WORKERS, answered, campaign, finish, pairs

GOLD = {"t0": "no", "t1": "yes", "t2": "no", "t3": "yes"}


def play(labels, n=10_000, **options):
    live, sizes = cj.Campaign(available=labels[["task", "worker"]], **options), []
    while len(asked := live.ask(n)):
        sizes.append(live.tell(asked.merge(labels)))
    return live, sizes


@pytest.mark.parametrize("policy", ["lindley-avg", "least-confident", "random"])
def test_a_policy_that_tests_nobody_never_asks_for_gold(policy):
    live = finish(campaign(gold=GOLD, policy=policy, model="one-coin", budget=90))
    assert not live.labels.task.isin(GOLD).any()
    assert live.fit.tasks.confidence[list(GOLD)].tolist() == [1] * 4


def test_gold_tests_a_worker_on_whom_many_labels_rest():
    alone = answered(pd.DataFrame({"task": TASKS[4:], "worker": "w0"}))
    assert not campaign(gold=GOLD).ask(26).task.isin(GOLD).any()
    asked = campaign(gold=GOLD, labels=alone, policy=cj.active.policy(epsilon=0)).ask(10)
    assert set(asked.worker[asked.task.isin(GOLD)]) == {"w0"}
    dear = dict.fromkeys(WORKERS, 1) | {"w0": 100}
    assert not campaign(gold=GOLD, labels=alone, costs=dear).ask(10).task.isin(GOLD).any()


@pytest.mark.parametrize("model", ["auto", "one-coin"])
def test_gold_teaches_the_belief_who_is_right(model):
    gold = dict(zip(TASKS[:12], CLASSES * 6, strict=True))
    rows = [
        (t, w, CLASSES[(i + j) % 2]) for i, t in enumerate(TASKS) for j, w in enumerate(WORKERS[:2])
    ]
    live = campaign(labels=frame(rows), gold=gold, model=model)
    assert (live._cache.belief(live._state)[1].consensus[:30].argmax(axis=1) == [0, 1] * 15).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gold": {"t0": "maybe"}}, "maybe"),
        ({"target": 90}, "accuracy under 1"),
        ({"target": 0}, "above 0"),
        ({"min_batch": 0}, "whole number"),
        ({"ban_below": 70}, "between 0 and 1"),
        ({"task_columns": pd.DataFrame({"task": ["x"], "text": "?"})}, "no task 'x'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cj.DataError, match=message):
        campaign(**options)


def test_a_target_is_reached_in_few_rounds_and_a_higher_one_costs_more():
    labels, truth = votes(0, 250, 2, (0.9, 0.85, 0.8, 0.8, 0.75, 0.7, 0.5) * 2, 14)
    spent = []
    for target, rounds in ((0.8, 6), (0.84, 7), (0.87, 9)):  # 0.87 is near the guessed floor
        live, sizes = play(labels, classes=[0, 1], gold=truth[:15], target=target)
        status = live.status
        assert (status.stop_reason, status.cost_to_finish) == ("target", 0)
        assert target <= status.expected_accuracy < target + 0.03
        assert live.fit.score(truth)["accuracy"] > target - 0.03
        assert len(sizes) <= rounds
        assert min(sizes) >= 13
        spent.append(live.spent)
    assert spent[0] < spent[1] < spent[2] < 0.4 * len(labels)


def test_a_target_that_only_more_gold_could_show_is_reached_but_not_claimed():
    labels, truth = votes(0, 250, 2, (0.9, 0.85, 0.8, 0.8, 0.75, 0.7, 0.5) * 2, 14)
    live, _ = play(labels, classes=[0, 1], gold=truth[:15], target=0.93)
    assert live.stop_reason == "unproven"
    assert live.status.expected_accuracy < 0.93 < live.fit.score(truth)["accuracy"]
    assert live.spent < 0.5 * len(labels)


def test_a_target_out_of_reach_is_given_up():
    labels, truth = votes(0, 250, 2, (0.6,) * 14, 5)
    live, _ = play(labels, classes=[0, 1], gold=truth[:15], target=0.97)
    assert (live.stop_reason, live.status.cost_to_finish) == ("out_of_reach", None)
    assert live.spent < 0.6 * len(labels)
    assert "out of this crowd's reach" in live.status.verdict
    live.add(["new"], available=pd.DataFrame({"task": ["new"], "worker": "w0"}))
    assert "new" in set(live.ask(99).task)


def test_a_target_for_numbers():
    labels, truth = ratings(n_tasks=60, n_workers=12, per_task=12)
    live, _ = play(labels.query("worker != 'w0'"), scale=(0, 100), gold=truth[:12], target=4.0)
    assert live.stop_reason == "target"
    assert live.status.expected_mae <= 4
    assert live.fit.score(truth)["mae"] < 4.8
    assert live.spent < 400


def test_the_cost_to_finish_is_about_what_is_then_spent():
    labels, _ = votes(0, 250, 2, (0.85,) * 14, 14)
    first = labels.groupby("task").head(2)
    live = cj.Campaign(
        available=labels[["task", "worker"]], labels=first, classes=[0, 1], costs=0.1
    )
    forecast = live.status.cost_to_finish
    finish(live, 100, lambda asked, _: asked.merge(labels))
    assert forecast == pytest.approx(live.spent, rel=0.35)
    assert live.status.n_settled >= 245


def test_no_round_is_smaller_than_the_smallest_batch():
    labels, _ = votes(0, 60, 2, (0.9,) * 10, 10)
    live, sizes = play(labels, classes=[0, 1], min_batch=15)
    assert (live.stop_reason, min(sizes) >= 15) == ("min_batch", True)
    assert live.ask(1, worker="w0").empty


def test_a_ban_loses_no_label_and_can_be_undone(tmp_path):
    live = campaign(model="one-coin", path=tmp_path / "db")
    live.tell(answered(live.ask(60)))
    before, waiting = live.fit.tasks, live.ask(30)
    live.ban(["w0"])
    live = cj.Campaign(path=tmp_path / "db")
    assert pairs(live.pending) == pairs(waiting.query("worker != 'w0'"))
    assert (len(live.labels), live.fit.workers.n_labels["w0"]) == (60, 0)
    assert "w0" not in {*live.ask(99).worker, *live.workers}
    assert live.ask(5, worker="w0").empty
    assert (live.banned.to_dict(), live.status.banned) == ({"w0": "hand"}, ("w0",))
    live.unban(["w0"])
    pd.testing.assert_frame_equal(live.fit.tasks, before)
    with pytest.raises(cj.DataError, match="no ban on 'w1'"):
        live.unban(["w1"])
    live.ban(WORKERS)
    with pytest.raises(cj.DataError, match="all are banned"):
        _ = live.fit


def test_the_rule_bans_a_guesser_until_that_is_undone():
    labels, _ = votes(0, 120, 2, (0.9, 0.9, 0.9, 0.9, 0.5), 4)
    live = cj.Campaign(labels=labels, classes=[0, 1], model="one-coin", ban_below=0.7)
    assert live.status.flagged == ("w4",)
    assert "w4" not in set(live.ask(50).worker)
    assert live.banned.to_dict() == {"w4": "rule"}
    live.unban(["w4"])
    live.ask(1)
    assert live.banned.empty


def test_requests_expire_and_a_late_answer_still_counts(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(live_module, "time", type("Clock", (), {"time": lambda: clock[0]}))
    live = campaign(path=tmp_path / "db", expire_after=60, budget=10)
    early = live.ask(6)
    clock[0] = 30
    late = live.ask(9)
    clock[0] = 61
    assert pairs(live.pending) == pairs(cj.Campaign(path=tmp_path / "db").pending) == pairs(late)
    live.tell(answered(early[:2]))
    status = cj.Campaign(path=tmp_path / "db").status
    assert (status.spent, status.promised, status.budget_left) == (2, 4, 4)
    assert json.loads(json.dumps(status.to_dict(), allow_nan=False))["n_pending"] == 4


def test_requests_carry_their_tasks_columns():
    table = pd.DataFrame({"text": [f"About {t}" for t in TASKS], "label": "old"}, TASKS)
    asked = campaign(task_columns=table).ask(3, columns=True)
    assert asked.text.tolist() == ("About " + asked.task).tolist()
    assert list(asked) == ["task", "worker", "score", "text", "task_label"]
    with pytest.raises(cj.DataError, match="no columns"):
        campaign().ask(1, columns=True)


def test_tell_reads_any_layout():
    live = campaign()
    export = pd.DataFrame({"Input.id": TASKS[:2], "WorkerId": "w0", "Answer.x": ["NO", "yes"]})
    assert [
        live.tell(export, task="Input.id", worker="WorkerId", label="Answer.x") for _ in "ab"
    ] == [2, 0]
    assert live.tell(pd.DataFrame({"item": TASKS[:2], "annotator": "w1", "answer": "no"})) == 2
    assert live.tell(pd.DataFrame({"task": ["t5"], "w2": "no", "w3": "yes"}), wide="workers") == 2
    assert live.labels.label.tolist() == ["no", "yes", "no", "no", "no", "yes"]


@pytest.mark.parametrize("of_classes", [True, False])
def test_a_large_campaign_absorbs_new_labels_much_as_sweeps_would(of_classes, monkeypatch):
    labels = votes(0, 250, 2)[0] if of_classes else ratings(n_tasks=250)[0]
    labels, reading = labels.sample(frac=1, random_state=0), {"scale": (0, 100)}
    reading = {"classes": [0, 1]} if of_classes else reading
    monkeypatch.setattr(cache, "_LARGE", 500)
    live = cj.Campaign(labels=labels[:-8], **reading)
    before = live._cache.belief(live._state)[1].consensus
    with pytest.raises(cj.DataError):
        live.tell(labels[-8:].assign(label=[*labels.label[-8:-1], -5]))
    for row in range(8):
        live.tell(labels[-8:][row : row + 1])
        absorbed = live._cache.belief(live._state)[1].consensus
    assert live._cache._warm.swept == len(labels) - 8
    whole = cj.Campaign(labels=labels, **reading)
    swept = whole._cache.belief(whole._state)[1].consensus
    assert live.labels.equals(whole.labels)
    moved = np.abs(absorbed - before).sum(axis=1) > 0
    assert np.abs(absorbed - swept)[moved].mean() < 0.3 * np.abs(before - swept)[moved].mean()


def test_a_replay_with_gold_does_not_score_it_and_one_without_a_truth_says_so(caplog):
    labels, truth = votes(n_classes=2)
    data, wrong = cj.read(labels, classes=[0, 1]), truth ^ (truth.index < 10)
    runs = [cj.replay(data, "lindley-avg", truth=own, gold=truth[:10]) for own in (truth, wrong)]
    assert runs[0].curve.equals(runs[1].curve)
    assert (runs[0].bought.task >= 10).all()
    assert "not error" not in caplog.text
    assert "disagreement with the full fit" in repr(
        cj.replay(data, "lindley-avg", model="one-coin")
    )
    assert "not error" in caplog.text


def test_gold_sets_the_side_of_a_replay_of_numbers():
    labels, truth = ratings()
    data = cj.read(labels.eval("label = 100 - label"), scale=(0, 100))
    found = cj.replay(data, "o-cbs", truth=truth, gold=truth[:8], start=2)
    assert found.consensus[0][truth.index[:8]].tolist() == pytest.approx(truth[:8].tolist())
