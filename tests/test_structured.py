"""The models of spans, boxes, text, masks and other answers, and all that is done with a fit."""

import html
import io
import itertools
import json
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, softmax

import crowdjax as cj
from crowdjax.fitting.preparing import prepare
from crowdjax.models.structured import spans as chain
from crowdjax.models.structured.base import PROBE
from crowdjax.models.structured.slots import SlotModel
from experiments.ours import outlines
from tests import structured
from tests.helpers import by_worker, frame, real
from tests.structured import CROWDS, errors
from tests.test_cli import run  # noqa: F401

SCRIPT = "</svg><script>alert(1)</script>$x$"


@cache
def fitted(kind):
    labels, truth = CROWDS[kind]()
    return cj.fit(cj.read(labels, kind=kind)), labels, truth


def of(kind, *answers, model="auto", **options):
    """The fit of one task."""
    labels = frame([(0, f"w{n}", answer) for n, answer in enumerate(answers)])
    return cj.fit(cj.read(labels, kind=kind), model, **options)


def at_random(model, labels):
    """What the program is given, its alignment, and random values of its sites."""
    data, alignment = model.aligned(prepare(cj.read(labels, kind=model.kind), model, None), None)
    sizes = {None: (), "tasks": (data.n_tasks,), "workers": (data.n_workers,)}
    random, values = np.random.default_rng(0), {}
    for effect in model._effects(data):
        shape = (*sizes.get(effect.plate, data.task.shape), *effect.own_shape)
        values[effect.name] = random.normal(0, 0.6, shape)
    return data, alignment, values


def with_slope(density, data, values):
    def probed(probe, data, values):
        return density(replace(data, extra=data.extra | {PROBE: probe}), values)

    return jax.jit(jax.value_and_grad(probed))(data.extra[PROBE], data, values)


def test_slots_sum_out_their_truths_as_brute_force_does(x64):
    """The words differ in every letter and are in one task, so all have the same prior odds."""
    model, said = cj.models.WordAlignment(), ["aa", "bb", None, "aa", "cc", "bb", "aa"]
    labels = frame([(0, n, word or "") for n, word in enumerate(said)])
    data, _, v = at_random(model, labels)
    care = v["worker_care"][:7] + v["answer_care"][:7]
    miss, swap, invent = (
        v[k] + v[f"worker_{k}"][:7] + v[f"answer_{k}"][:7] - care
        for k in ("miss", "swap", "invent")
    )
    invent = -np.log(np.exp(-invent) + np.exp(2))

    def chance(said, truth):
        total = 0.0
        for hard in (0, 1):
            p, wrong = expit((2 * hard - 1) * v["hard"]), []
            for n, word in enumerate(said):
                silent = expit(miss[n] + hard * v["hardness"] if truth else -invent[n])
                slips = expit(swap[n] + hard * v["hardness"]) if truth else 1.0
                p *= 1 - silent if word else silent
                if word and word != truth:
                    p *= slips * (wrong.count(word) or model.variety) / (len(wrong) + model.variety)
                    wrong.append(word)
                elif word:
                    p *= 1 - slips
            total += p
        return total

    there = expit(v["presence"])
    prior = {None: 1 - there} | dict.fromkeys(("aa", "bb", "cc"), there / 3) | {"?": there / 10}
    joint = np.array([own * chance(said, truth) for truth, own in prior.items()])
    seen = 1 - sum(
        own * chance([None] * 7, truth) for truth, own in ((None, 1 - there), ("?", there))
    )
    value, chances = with_slope(model._log_likelihood, data, v)
    assert value == pytest.approx(np.log(joint.sum() / seen))
    np.testing.assert_allclose(chances[:4], joint[:4] / joint.sum())


def test_a_boxs_place_is_integrated_out(x64):
    model, drawn = cj.models.BoxMatching(), np.array([[0, 0, 10, 9], [1, 1, 12, 9], [0, 2, 9, 11]])
    data, _, v = at_random(model, frame([(0, n, [box]) for n, box in enumerate(drawn.tolist())]))
    own, gaps = data.extra, []
    for v["sharpness"] in (2.0, 3.5):
        logs = v["worker_sharpness"][own["box_label"][:3]] + v["box_sharpness"][:3]
        sd = np.exp(-(v["sharpness"] + v["object_sharpness"][0] + logs) / 2)
        grid = np.linspace(-4, 4, 4001)[:, None, None]
        density = stats.norm.pdf(own["offset"][:3], grid, sd[:, None]).prod(axis=1)
        exact = np.log(integrate.trapezoid(density, grid.ravel(), axis=0)).sum()
        edges = jax.jit(
            lambda v: model._log_likelihood(data, v) - SlotModel._log_likelihood(model, data, v)
        )(v)
        gaps.append(edges + 2 * 0.01**2 * (sd**-2).sum() - exact)  # less the floor for rounding
    assert gaps[0] == pytest.approx(gaps[1])


def test_the_chain_sums_over_every_sequence_of_tags(x64):
    model = cj.models.SpanSequence(trust=0)
    given = [[0, 2, "A"], [2, 3, "B"]], [[0, 3, "A"]], [[1, 3, "B"]]
    problem = prepare(
        cj.read(frame([(0, n, a) for n, a in enumerate(given)]), kind="spans"), model, None
    )
    data, alignment, v = at_random(model, problem.data.to_frame())
    votes, own = np.asarray(jax.jit(chain._emissions)(data, v)), data.extra
    logs = [votes[(own["segment"] == at) & (own["label"] < 3)].sum(axis=0) for at in range(5)]
    share, opening = softmax(v["type_share"]), expit(v["opening"])

    def step(before, state):
        """The states are O, B-A, B-B, I-A and I-B."""
        stays = (
            expit(v["continuing"][(before - 1) // 2] + v["type_continuing"][(before - 1) % 2])
            if before
            else 0
        )
        if state > 2:
            return stays * (bool(before) and (state - before) % 2 == 0)
        opens = opening[0 if before is None else 1 + (before + 1) // 2]
        return (1 - stays) * (opens * share[state - 1] if state else 1 - opens)

    total, found = 0.0, dict.fromkeys(itertools.product(range(3), range(1, 4), "AB"), 0.0)
    for states in ((*own, 0, 0) for own in itertools.product(range(5), repeat=3)):
        p = np.prod([step(*pair) for pair in itertools.pairwise((None, *states))])
        p *= np.exp(sum(logs[at][state] for at, state in enumerate(states)))
        total += p
        for start in (at for at in range(3) if states[at] in (1, 2)):
            end = next(at for at in range(start + 1, 4) if states[at] < 3)
            found[start, end, "AB"[states[start] - 1]] += p
    value, chances = with_slope(model._log_likelihood, data, v)
    assert value == pytest.approx(np.log(total))
    details = model._assemble(problem, alignment, v | {PROBE: np.asarray(chances)}).details
    listed = details.set_index(["start", "end", "type"])["probability"].to_dict()
    assert listed == pytest.approx({k: p / total for k, p in found.items() if p > 0.02 * total})


@pytest.mark.parametrize("kind", CROWDS)
def test_the_worst_workers_are_found(kind):
    fit = fitted(kind)[0]
    worst = ["w0", "w1"] if kind == "mask" else ["w5"]
    assert fit.converged
    for order in (-fit.workers.competence, fit.workers.miss_rate, fit.workers.false_rate):
        assert sorted(order.nlargest(len(worst)).index) == worst
    assert fit.tasks.confidence.between(0.3, 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", CROWDS)
def test_with_one_answer_a_task_it_is_the_consensus(kind):
    crowd = outlines.simulate("lapses", 60, 32) if kind == "mask" else CROWDS[kind](n_tasks=150)
    fit = cj.fit(cj.read(alone := crowd[0].groupby("task").head(1), kind=kind))
    assert not errors(fit.data, fit.tasks.consensus, alone.set_index("task").label).any()


@pytest.mark.slow
@pytest.mark.parametrize(("per_task", "slip"), [(2, 0.2), (3, 0.2), (3, 0.4), (5, 0.2)])
def test_noisy_transcripts_are_no_worse_than_their_vote(per_task, slip):
    labels, truth = structured.transcripts(
        n_tasks=150, per_task=per_task, slips=(slip,) * 6, seed=1
    )
    vote = cj.aggregation.ROVER(str.split, " ".join).fit_predict(labels.assign(text=labels.label))
    fit = cj.fit(cj.read(labels, kind="text"))
    ours, plain = (errors(fit.data, own, truth).mean() for own in (fit.tasks.consensus, vote))
    assert ours < plain + 0.005


@pytest.mark.slow
def test_frequent_false_alarms_are_not_taken_for_hard_objects():
    labels, truth = structured.boxes(n_tasks=150, slips=(0.25,) * 6)
    assert cj.fit(cj.read(labels, kind="boxes")).score(truth)["precision"] > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [np.zeros_like, np.ones_like, np.logical_not])
def test_two_useless_workers_in_five_do_not_spoil_masks(spoil):
    labels, truth = outlines.simulate("careful", 20, 32, seed=3)
    useless = labels.worker.isin(["w0", "w1"])
    labels.loc[useless, "label"] = labels.label[useless].map(spoil)
    rest = labels[~useless].groupby("task").label.apply(lambda own: np.mean([*own], axis=0) > 0.5)
    fit = cj.fit(cj.read(labels, kind="mask"))
    assert fit.score(truth)["iou"] > outlines.mean_iou(rest, truth) - 0.005


@pytest.mark.slow
def test_a_replay_measures_the_mean_distance():
    labels, truth = structured.transcripts(per_task=6)
    data = cj.read(labels, kind="text")
    found = cj.replay(data, truth=truth, gold=truth[:3], budget=90, batch=30)
    last = errors(data, found.consensus[0].iloc[3:], truth).mean()
    assert found.curve.error.iloc[-1] == pytest.approx(last)
    assert last < found.curve.error.iloc[0] / 3


@pytest.mark.slow
def test_no_two_spans_of_a_consensus_overlap():
    random = np.random.default_rng(0)

    def scribble():
        ends = np.sort(random.choice(12, 4, replace=False)).reshape(2, 2).tolist()
        return [[*own, random.choice(["LOC", "PER"])] for own in ends]

    labels = frame([(t, w, scribble()) for t in range(30) for w in range(3)])
    found = cj.fit(cj.read(labels, kind="spans")).tasks.consensus
    assert found.map(len).sum() > 10
    for spans in found:
        assert all(a < b for a, b, _ in spans)
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))


def test_characters_give_what_tokens_do():
    fit, labels, _ = fitted("spans")

    def stretched(spans):
        return [[7 * a, 7 * b, name] for a, b, name in spans]

    wide = cj.fit(cj.read(labels.assign(label=labels.label.map(stretched)), kind="spans"))
    assert wide.tasks.consensus.tolist() == fit.tasks.consensus.map(stretched).tolist()


@pytest.mark.slow
def test_overlapping_spans_are_set_aside_with_a_notice(caplog):
    nested = [[0, 4, "ORG"], [2, 4, "LOC"]]
    assert of("spans", *[nested] * 3).tasks.consensus[0] == nested[:1]
    assert "Set aside 3 spans" in caplog.text
    assert of("spans", *[nested] * 3, model="distance").tasks.consensus[0] == nested


def test_each_box_has_a_probability_and_an_sd():
    fit, _, truth = fitted("boxes")
    found, corners = fit.details, ["x1", "y1", "x2", "y2"]
    real_ones = found[found.x1 < 150]
    assert real_ones.probability.min() > 0.5 > found[found.x1 > 150].probability.max()
    true = np.round(real_ones[corners].to_numpy() / 20) * 20
    z = (real_ones[corners].to_numpy() - true) / real_ones[[f"{c}_sd" for c in corners]].to_numpy()
    assert 0.8 < np.mean(abs(z) < 1.645) < 0.98
    assert len(real_ones) == truth.map(len).sum()
    assert fit.workers.precision.idxmin() == "w5"


def test_a_transcript_may_be_better_than_every_workers():
    said = "The cat sad on the mat.", "the cat sat on THE hat", "A cat sat on, the mat."
    fit = of("text", *said)
    assert fit.score({0: "the cat sat on the mat"})["wer"] == 0
    assert fit.tasks.consensus[0].endswith("the mat.")
    words = of("text", "we saw a bear", "we saw a pear", "we saw a hare").details
    assert words.doubtful.tolist() == [False, False, False, True]


def test_each_pixel_has_a_probability():
    fit, labels, _ = fitted("mask")
    chance, given = fit.details.probability[0], np.stack(labels.label[labels.task == 0])
    assert (fit.tasks.consensus[0] == (chance > 0.5)).all()
    assert chance[given.all(axis=0)].min() > 0.99
    assert chance[~given.any(axis=0)].max() < 0.01


@pytest.mark.slow
def test_runs_give_what_pixels_do():
    random = np.random.default_rng(0)
    given = random.random((11, 5, 4)) < np.linspace(0, 1, 11)[:, None, None]
    a, b = (np.array(own) for own in zip(*itertools.product(given[1:], given), strict=True))
    iou = (a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2))
    fit = of("mask", *given)
    np.testing.assert_allclose(fit.data.label_kind.distance(a, b), 1 - iou)
    same = (given[:, :, :, None, None] == given[:, None, None]).all(axis=0)
    chance = fit.details.probability[0]
    np.testing.assert_array_equal(chance[:, :, None, None] == chance, same)


@pytest.mark.slow
def test_scores_are_the_fields():
    def score(kind, answer, truth):
        return of(kind, *[answer] * 3).score(pd.Series([truth])).to_dict()

    found = score("spans", [[0, 2, "A"], [4, 5, "B"]], [[0, 2, "a"], [4, 5, "A"], [7, 8, "B"]])
    assert [found[k] for k in ("f1", "precision", "recall")] == pytest.approx([0.4, 1 / 2, 1 / 3])
    found = score("boxes", [[0, 0, 10, 10], [20, 0, 30, 10]], [[0, 0, 10, 6], [20, 0, 30, 4]])
    assert (found["f1"], found["iou"]) == pytest.approx((0.5, 0.6))
    assert score("text", "a b c", "A x c, d")["wer"] == 50
    found = score("mask", np.eye(4, dtype=bool), np.ones((4, 4), bool))
    assert (found["iou"], found["dice"]) == pytest.approx((0.25, 0.4))


@pytest.mark.parametrize("kind", CROWDS)
@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "distance"])
def test_nothing_one_answer_and_gold(kind, model):
    _, labels, truth = fitted(kind)
    one = next(own for own in truth if len(own))
    nothing = np.zeros_like(one) if kind == "mask" else type(one)()
    for answers in ([nothing] * 3, [""] * 3, [one], [one] * 2, [nothing, nothing, one]):
        fit = of(kind, *answers, model=model)
        assert fit.score(pd.Series([answers[0]], dtype=object)).iloc[1] == (kind != "text")
        assert 0 < fit.tasks.confidence[0] <= 1
        assert np.isfinite(fit.workers).all(axis=None)
    assert of(kind, one, model=model).tasks.confidence[0] < 0.95
    gold = pd.Series([one, nothing], [0, 1], object)
    fit = cj.fit(cj.read(labels, kind=kind), model, gold=gold)
    assert errors(fit.data, fit.tasks.consensus[:2], gold).tolist() == [0, 0]
    assert fit.tasks.confidence[:2].tolist() == [1, 1]


@pytest.mark.slow
def test_a_users_distance_or_embedding():
    labels, truth = structured.vectors()
    data = cj.read(labels, kind="answer")
    for model in (
        cj.models.Distance(embed=np.array),
        cj.models.Distance(distance=lambda a, b: np.abs(np.subtract(a, b)).sum()),
    ):
        fit = cj.fit(data, model)
        assert fit.workers.error.idxmax() == "w5"
        best = errors(data, structured.given(data), truth).groupby(level=0).min()
        assert errors(data, fit.tasks.consensus, truth).mean() < 1.3 * best.mean()
    for function, words in ((lambda a, b: -1, "no distance"), (lambda a: 0, "TypeError")):
        with pytest.raises(cj.ModelError, match=f"Your distance failed.*{words}"):
            cj.fit(data, cj.models.Distance(distance=function))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: cj.fit(fit.data, "m-cbs"), "text"),
        (lambda fit: cj.fit(fit.data, "staple"), "text"),
        (lambda fit: cj.simulate("word-alignment", like=fit.data), "simulat"),
        (lambda fit: cj.compare(fit.data, ["word-alignment", "distance"]), "fit.score"),
        (lambda fit: fit.estimate(), "text"),
        (lambda fit: fit.to_coco("unused"), "COCO is for boxes"),
        (lambda fit: cj.fit(by_worker(a=[1.5, 2.5]), "mean").details, "is for spans"),
        (lambda fit: of("spans", [[n, n + 1, n] for n in range(101)]), "101 types"),
        (lambda fit: of("mask", np.eye(2), gold=pd.Series([np.eye(3)])), "differ in shape"),
    ],
)
def test_what_cannot_be_done_is_refused(call, words):
    with pytest.raises((cj.DataError, cj.ModelError), match=words):
        call(fitted("text")[0])


@pytest.mark.parametrize("kind", CROWDS)
def test_a_saved_fit_is_whole_and_can_be_updated(kind, tmp_path):
    fit, labels, truth = fitted(kind)
    early = cj.fit(cj.read(labels[:-8], kind=kind))
    early.save(tmp_path / "fit")
    loaded = cj.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.details, early.details)
    assert loaded.score(truth[:9]).equals(early.score(truth[:9]))
    pd.testing.assert_frame_equal(loaded.update(labels[-8:]).tasks, fit.tasks, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*CROWDS, "answer"])
def test_the_command_line_and_its_report(kind, run, tmp_path):  # noqa: F811
    labels = CROWDS.get(kind, structured.transcripts)(n_tasks=5)[0]
    spoil = {
        "mask": lambda own: own.tolist(),
        "spans": lambda own: [[*one[:2], SCRIPT] for one in own],
        "boxes": lambda own: [[*one[:4], SCRIPT] for one in own],
    }.get(kind, lambda own: f"={own} {SCRIPT}")
    labels = labels.assign(label=labels.label.map(spoil), worker=SCRIPT + labels.worker)
    labels.to_json(file := tmp_path / "labels.jsonl", orient="records", lines=True)
    status, out, _ = run("fit", file, "--kind", kind)
    (tmp_path / "truth.csv").write_text(
        pd.read_csv(io.StringIO(out))[["task", "consensus"]].to_csv(index=False)
    )
    more = "--out", tmp_path / "o", "--truth", tmp_path / "truth.csv"
    assert (status, run("fit", file, "--kind", kind, *more)[0]) == (0, 0)
    fit, page = cj.load(tmp_path / "o/fit.crowdjax"), (tmp_path / "o/report.html").read_text()
    assert 'id="answers"' in page
    assert "<script>alert" not in page
    assert SCRIPT[:12] in html.unescape(page)
    assert not pd.read_csv(tmp_path / "o/tasks.csv").consensus.str.startswith("=").any()
    lines = [*map(json.loads, (tmp_path / "o/consensus.jsonl").read_text().splitlines())]
    written = pd.Series({line["task"]: line["consensus"] for line in lines})
    assert not errors(fit.data, fit.tasks.consensus, written).any()
    assert (tmp_path / "o/consensus.coco.json").exists() == (kind == "boxes")


def test_boxes_written_as_coco_read_back(tmp_path):
    fit = fitted("boxes")[0]
    for name in ("a", "b"):
        fit.to_coco(tmp_path / f"{name}.json")
    back = cj.read(tmp_path).to_frame().query("worker == 'a'")
    assert back.task.tolist() == fit.tasks.index.astype(str).tolist()
    for own, boxes in zip(back.label, fit.tasks.consensus, strict=True):
        assert own == [pytest.approx(box) for box in boxes]
    scores = [own["score"] for own in json.loads((tmp_path / "a.json").read_text())["annotations"]]
    assert scores == fit.details.query("kept").probability.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "spans", "boxes"])
def test_a_campaign_buys_labels_for_the_doubtful_tasks(kind, tmp_path):
    labels, truth = CROWDS[kind](slips=(0.02,) * 6, per_task=6)
    hard, _ = CROWDS[kind](slips=(0.4,) * 6, per_task=6)
    labels = pd.concat([hard[hard.task < 10], labels[labels.task >= 10]])
    labels = labels.set_index(["task", "worker"]).label
    workers = [f"w{n}" for n in range(6)]
    live = cj.Campaign(truth.index, workers, kind=kind, budget=100, path=tmp_path / "job.db")
    while len(asked := live.ask(20)):
        live.tell(
            asked.assign(
                label=[labels[pair] for pair in zip(asked.task, asked.worker, strict=True)]
            )
        )
    n = live.fit.tasks.n_labels.sort_index()
    assert n.min() >= 1
    assert n[:10].mean() > n[10:].mean() + 0.5
    again = cj.Campaign(path=tmp_path / "job.db").fit
    pd.testing.assert_frame_equal(again.tasks, live.fit.tasks)


@pytest.mark.slow
def test_a_campaign_of_masks_from_the_shell(run, tmp_path):  # noqa: F811
    labels = structured.masks(4)[0].astype({"task": str}).set_index(["task", "worker"]).label
    job, file = tmp_path / "job.db", tmp_path / "file.csv"
    file.write_text("task\n0\n1\n2\n3\n")
    (tmp_path / "workers.csv").write_text("worker\nw2\nw3\nw4\n")
    given = "--tasks", file, "--workers", tmp_path / "workers.csv", "--kind", "mask"
    assert run("campaign", "new", job, *given)[0] == 0
    for _ in range(2):
        asked = pd.read_csv(io.StringIO(run("campaign", "ask", job, "-n", 4)[1]), dtype=str)
        drawn = [
            json.dumps(labels[t, w].tolist()) for t, w in zip(asked.task, asked.worker, strict=True)
        ]
        asked.assign(label=drawn).to_csv(file, index=False)
        assert run("campaign", "tell", job, file)[0] == 0
    assert run("campaign", "status", job)[0] == 0
    assert run("campaign", "export", job, "--out", tmp_path / "o")[0] == 0
    fit = cj.load(tmp_path / "o/fit.crowdjax")
    assert fit.tasks.n_labels.sum() == 8
    assert fit.tasks.consensus.iloc[0].shape == (32, 32)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("name", "kind", "holds"),
    [
        ("spans-ner", "spans", lambda score: score["f1"] > 0.7406),  # crowd-kit's and 2 points
        ("boxes-braylan", "boxes", lambda score: score["f1"] >= 0.8),
        ("text-speech", "text", lambda score: score["wer"] <= 6.5),
    ],
    ids=["spans", "boxes", "text"],
)
def test_the_real_sets(name, kind, holds):
    fit = cj.fit(cj.read(real(name, "labels.csv"), kind=kind))
    assert holds(fit.score(real(name, "truth.csv")))
    truth = pd.read_csv(real(name, "truth.csv"), dtype=str).set_index("task").truth
    wrong = errors(fit.data, fit.tasks.sort_values("confidence").consensus, truth)
    assert wrong.iloc[: len(wrong) // 10].mean() >= 2 * wrong.mean()
