from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.active.campaign import recommend
from tests.helpers import frame, ratings, votes

TASKS, WORKERS = [f"t{i}" for i in range(30)], [f"w{j}" for j in range(6)]
CLASSES = ["no", "yes"]


def campaign(**settings):
    return cj.Campaign(TASKS, WORKERS, classes=CLASSES, **settings)


def answered(asked, seed=0):
    """Simulated answers, right nine times in ten. Odd tasks are `yes`."""
    odd = asked.task.str[1:].astype(int).to_numpy() % 2
    return asked.assign(
        label=np.take(CLASSES, odd ^ (np.random.default_rng(seed).random(len(odd)) < 0.1))
    )


def finish(live, n=20, answer=answered):
    for turn in range(500):
        if live.done:
            return live
        asked = live.ask(n)
        assert len(asked), "not done, yet nothing to ask"
        live.tell(answer(asked, turn))
    raise AssertionError("the campaign never ended")


def pairs(table):
    return set(zip(table.task, table.worker, strict=True))


def test_a_campaign_runs_from_nothing_to_a_fit():
    live = finish(campaign(model="one-coin"))
    assert live.stop_reason in ("settled", "exhausted")
    assert live.ask(5).columns.tolist() == ["task", "worker", "score"]
    assert live.ask(5).empty
    assert len(pairs(live.labels)) == len(live.labels) == live.spent < 180
    assert (live.fit.tasks.consensus == CLASSES * 15).mean() > 0.9
    plain = cj.fit(cj.read(live.labels, classes=CLASSES), "one-coin").tasks
    assert np.allclose(live.fit.tasks.confidence, plain.confidence[TASKS], atol=1e-4)


def test_batches_are_varied_and_never_repeat_a_pair():
    live = campaign()
    first, second = live.ask(30), live.ask(12)
    assert first.task.is_unique
    assert second.task.is_unique
    assert first.worker.value_counts().tolist() == [5] * 6
    live.tell(answered(first))
    third = live.ask(1000)
    assert len(pairs(first) | pairs(second) | pairs(third)) == 42 + len(third)
    assert pairs(live.pending) == pairs(second) | pairs(third)
    assert not live.done


def test_a_batch_does_not_pile_onto_the_last_task():
    live = cj.Campaign(["a"], range(50), classes=CLASSES)
    assert 1 < len(live.ask(50)) < 10


def test_the_same_seed_asks_the_same():
    assert campaign(seed=1).ask(9).equals(campaign(seed=1).ask(9))
    assert pairs(campaign(seed=1).ask(9)) != pairs(campaign(seed=2).ask(9))


def test_cancelling_frees_the_pair_and_the_money():
    live = cj.Campaign(["a"], ["x"], classes=CLASSES, budget=1)
    asked = live.ask(1)
    assert live.ask(1).empty
    live.cancel(asked)
    assert pairs(live.ask(1)) == {("a", "x")}
    live.cancel(reopen=False)
    assert (live.spent, live.stop_reason) == (0, "exhausted")


def test_budgets_and_caps_hold_and_are_named():
    live = finish(campaign(budget=25))
    assert (len(live.labels), live.stop_reason) == (25, "budget")
    live.add(budget=5)
    assert len(finish(live).labels) == 30
    costs = dict(zip(WORKERS, [0.1, 0.1, 0.3, 0.3, 2, 2], strict=True))
    live = finish(campaign(budget=3, costs=costs))
    assert live.labels.worker.map(costs).sum() == pytest.approx(live.spent) == pytest.approx(3)
    live = finish(campaign(max_per_worker=4))
    assert live.labels.worker.value_counts().tolist() == [4] * 6
    assert live.stop_reason == "worker_cap"


def test_only_available_and_priced_pairs_are_asked():
    offered = pd.DataFrame(
        [(t, w) for t in TASKS[:4] for w in WORKERS[:2]], columns=["task", "worker"]
    )
    live = cj.Campaign(available=offered[1:], classes=CLASSES, policy="random")
    assert pairs(live.ask(99)) == pairs(offered[1:])
    live.add(available=offered)
    assert pairs(live.ask(99)) == pairs(offered[:1])
    costs = offered.assign(cost=[1, 9] * 2 + [9, 1] * 2)
    live = cj.Campaign(TASKS[:5], WORKERS[:2], classes=CLASSES, costs=costs)
    assert pairs(live.ask(4)) == pairs(costs[costs.cost == 1])
    assert pairs(live.ask(99)) <= pairs(costs)


def test_tasks_and_workers_join_and_leave():
    live = campaign()
    live.tell(answered(live.ask(30)))
    waiting = live.ask(30)
    live.remove(tasks=TASKS[10:], workers=["w0"])
    kept = waiting[waiting.task.isin(TASKS[:10]) & (waiting.worker != "w0")]
    assert pairs(live.pending) == pairs(kept)
    live.add(tasks=["t99"], workers=["new"])
    asked = live.ask(99)
    assert asked.task[0] == "t99"
    assert set(asked.task) <= {*TASKS[:10], "t99"}
    assert "new" in set(asked.worker)
    assert "w0" not in set(asked.worker)
    assert live.ask(3, worker="w0").empty
    assert len(live.labels) == 30


def test_tasks_for_a_worker_who_turns_up():
    live = campaign()
    live.tell(answered(live.ask(27)))
    asked = live.ask(3, worker="passer-by")
    assert set(asked.worker) == {"passer-by"}
    assert set(asked.task) == set(TASKS) - set(live.labels.task)


def test_tasks_alone_where_workers_cannot_be_chosen():
    live = cj.Campaign(TASKS, classes=CLASSES, budget=70)
    asked = live.ask(40)
    assert asked.worker.isna().all()
    assert asked.task.value_counts().value_counts().to_dict() == {1: 20, 2: 10}
    live.cancel(asked[30:])
    live.tell(answered(asked[:30].assign(worker="someone")))
    assert live.pending.empty
    finish(live, answer=lambda asked, turn: answered(asked.assign(worker=f"x{turn}"), turn))
    assert (live.spent, live.stop_reason) == (70, "budget")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("t1", "w1", "maybe"), "row 1, column 'label': 'maybe'"),
        (("t1", "w1", None), "has no label"),
        (("t1", None, "no"), "column 'worker'"),
        (("t77", "w1", "no"), "no task 't77'"),
        (("t1", "w77", "no"), "no worker 'w77'"),
        (("t0", "w0", "yes"), "already answered 'no'"),
        (("t2", "w2", "yes"), "already answered 'no'"),
    ],
)
def test_a_bad_batch_is_refused_whole(row, message):
    live = campaign(labels=frame([("t0", "w0", "no")]))
    with pytest.raises(cj.DataError, match=message):
        live.tell(frame([("t2", "w2", "no"), row]))
    assert (len(live.labels), live.spent) == (1, 0)


def test_the_same_answer_counts_once():
    live = cj.Campaign([1, 2], ["x"], scale=(0, 10))
    live.tell(frame([(1, "x", 3), (1, "x", 3)]))
    live.tell(frame([("1", "x", "3.0"), (2, "x", 4.5)]))
    assert (live.labels.label.tolist(), live.spent) == ([3, 4.5], 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": None}, "needs tasks"),
        ({"tasks": "t1"}, "list of ids"),
        ({"budget": -1}, "budget must be"),
        ({"costs": {"w0": 1}}, "no price for 'w1'"),
        ({"costs": dict.fromkeys(WORKERS, -1)}, "0 or more"),
        ({"acceptance": {"w0": 2}}, "from 0 to 1"),
        ({"policy": "o-cb"}, "Did you mean o-cbs"),
        ({"policy": "o-cbs+", "classes": CLASSES}, "policy is for continuous"),
        ({"model": "one-coin", "scale": (0, 1)}, "model is for categorical"),
        ({"scale": (5, 1)}, "scale must be"),
        ({"classes": "ab"}, "classes must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(cj.DataError, match=message):
        cj.Campaign(**{"tasks": TASKS, "workers": WORKERS} | settings)


def test_the_kind_may_be_left_to_the_labels():
    live = cj.Campaign(TASKS, WORKERS, budget=50)
    live.tell(live.ask(10).assign(label="yes"))
    assert len(finish(live).labels) == 50


def test_the_standardisation_stays_once_it_is_set():
    labels, _ = ratings()
    live = cj.Campaign(labels=labels, model="mean")
    before = live.fit.contents.problem.units
    live.tell(labels.assign(task=labels.task + "b", label=labels.label + 500))
    assert live.fit.contents.problem.units == before
    assert np.allclose(live.fit.tasks.consensus[:30] + 500, live.fit.tasks.consensus[30:])
    assert live.spent == 120


def test_labels_that_were_read_keep_their_scale_even_if_simulated_beyond_it():
    data = cj.read(ratings()[0], scale=(0, 100))
    live = cj.Campaign(labels=replace(data, label=data.label + 50), model="mean")
    assert live.fit.data.scale.tolist() == [0, 100]
    with pytest.raises(cj.DataError, match="outside the scale"):
        live.tell(frame([("t0", "new", 101)]))


def test_a_shortlist_holds_the_neediest_tasks_and_misses_none(monkeypatch):
    monkeypatch.setattr(recommend, "MOST_PAIRS", 24)
    live = campaign(labels=answered(frame([(t, "w0", 0) for t in TASKS[:21]])))
    asked = live.ask(30)
    assert set(asked.task[:9]) == set(TASKS[21:])
    assert asked.task.is_unique
    assert len(campaign(policy="random").ask(999)) == 180


@pytest.mark.slow
@pytest.mark.optimised
def test_growth_to_ten_thousand_labels_compiles_a_handful_of_times(caplog):
    labels, _ = votes(n_tasks=2000, n_classes=2, accuracy=[0.7] * 12, per_task=12)
    answers = labels.set_index(["task", "worker"]).label
    live = cj.Campaign(range(2000), labels.worker.unique(), classes=[0, 1], budget=10_000)
    with jax.log_compiles():
        finish(live, 400, lambda asked, _: asked.join(answers, on=["task", "worker"]))
    assert live.spent == 10_000
    assert 0 < sum(message.startswith("Compiling") for message in caplog.messages) <= 6
