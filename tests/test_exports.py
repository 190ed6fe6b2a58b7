"""Each platform's layouts and controls give the labels that went into them."""

import io
import json
import random
import zipfile

import pandas as pd
import pytest

import crowdjax as cj
from tests import exports as ex
from tests.exports import CHOICES, SIZES, STARS, TASKS, TICKS, WORKERS
from tests.files import read, told
from tests.helpers import real

TREES, TRAITS = ["ash", "elm", "oak"], ["old", "tall", "wet"]


def labels(data):
    return sorted(data.to_frame()[["task", "worker", "label"]].values.tolist(), key=str)


def expected(rows, task=str, worker=str):
    own = ([task(t), worker(w), sorted(y) if isinstance(y, list) else y] for t, w, y in rows)
    return sorted(own, key=str)


def holds(data, rows, kind=None, **names):
    assert labels(data) == expected(rows, **names)
    assert kind in (None, data.kind)


def relabelled(rows, change):
    return [(task, worker, change(label)) for task, worker, label in rows]


@pytest.mark.parametrize("form", ["json", "csv", "json-min"])
@pytest.mark.parametrize(
    ("key", "given", "rows", "kind"),
    [
        ("choices", relabelled(CHOICES, lambda y: [y]), CHOICES, "categorical"),
        ("choices", TICKS, TICKS, "tags"),
        ("rating", STARS, STARS, "ordinal"),
        ("number", SIZES, relabelled(SIZES, float), "continuous"),
        ("number", STARS, relabelled(STARS, float), "continuous"),
        (
            "taxonomy",
            relabelled(CHOICES, lambda y: [["tree", y]]),
            relabelled(CHOICES, "tree > {}".format),
            "categorical",
        ),
        ("taxonomy", relabelled(TICKS, lambda y: [[one] for one in y]), TICKS, "tags"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_label_studio_gives_the_same_in_every_format(form, key, given, rows, kind):
    content = ex.label_studio(form, given, key)
    holds(data := read(content), rows, kind)
    assert "1 task that nobody annotated" in told(data)
    if form != "json":
        holds(cj.read((pd.read_csv if form == "csv" else pd.read_json)(io.StringIO(content))), rows)


@pytest.mark.parametrize("form", ["json", "csv", "json-min"])
def test_label_studio_pairs_are_comparisons_if_their_items_recur(form):
    picks = relabelled(CHOICES, lambda y: "left" if y == "elm" else "right")
    pairs = dict(zip([*TASKS, "unseen"], ["ab", "bc", "ca", "ad", "bd"], strict=True))
    content = ex.label_studio(
        form, picks, "selected", lambda t: {"text1": pairs[t][0], "text2": pairs[t][1]}
    )
    data = read(content)
    assert data.kind == "comparison"
    won = [[w, *pairs[t], pairs[t][y == "right"]] for t, w, y in picks]
    assert data.to_frame().values.tolist() == won
    assert read(content, kind="comparison").to_frame().values.tolist() == won
    holds(read(content, kind="categorical"), picks)
    apart = ex.label_studio(form, picks, "selected", lambda t: {"text1": t, "text2": t + "'"})
    holds(read(apart), picks, "categorical")


def test_label_studio_where_nobody_disagrees():
    rows = [(task, worker, "elm" if task < "t3" else "oak") for task, worker, _ in CHOICES]
    holds(read(ex.label_studio("csv", relabelled(rows, lambda y: [y]), "choices")), rows)


def test_joined_exports_count_each_answer_once():
    rows = pd.read_csv(io.StringIO(ex.label_studio("csv", STARS, "rating"))).dropna()
    earlier = rows.head(5).assign(tree='[{"rating": 3}]', updated_at="2024-01-01")
    data = read(pd.concat([rows.assign(updated_at="2024-02-01"), earlier]).to_csv(index=False))
    holds(data, STARS)
    assert "Left out 5 rows with the same annotation_id" in told(data)
    tasks = json.loads(ex.label_studio("json", STARS, "rating"))
    holds(read(json.dumps(tasks + tasks[:2])), STARS)


def test_one_assignment_with_several_tasks_is_no_repeat():
    rows = [
        {"HITId": "h", "WorkerId": w, "AssignmentId": w, "Input.p": t, "Answer.y": y}
        for t, w, y in CHOICES
    ]
    holds(read(ex.table(rows), task="Input.p"), CHOICES)


def packed(form):
    return {"Answer.taskAnswers": json.dumps([form])}


def spread(prefix, options, label, end=""):
    return {f"{prefix}{o}{end}": str(on).lower() for o, on in ex.flags(options, label).items()}


@pytest.mark.parametrize(
    ("rows", "answer", "kind"),
    [
        (CHOICES, lambda y: spread("Answer.tree.", TREES, y), "categorical"),
        (CHOICES, lambda y: spread("Answer.", TREES, y, ".on"), "categorical"),
        (SIZES, lambda y: spread("Answer.cm.", {y for *_, y in SIZES}, y), "continuous"),
        (TICKS, lambda y: spread("Answer.tree.", TRAITS, y), "tags"),
        (TICKS, lambda y: {"Answer.tree.labels": json.dumps(y)}, "tags"),
        (TICKS, lambda y: {"Answer.tree": "|".join(y)}, "tags"),
        (CHOICES, lambda y: packed({"tree": ex.flags(TREES, y), "comments": "none"}), None),
        (CHOICES, lambda y: packed({"tree": {"label": y}}), "categorical"),
        (TICKS, lambda y: packed({"tree": {"labels": y}}), "tags"),
        (SIZES, lambda y: packed({"cm": y}), "continuous"),
    ],
)
def test_mturk_forms(rows, answer, kind):
    data = read(ex.mturk(rows, answer))
    holds(data, relabelled(rows, float) if kind == "continuous" else rows, kind)


def several_in_a_hit(*questions):
    label = {(t, w): y for t, w, y in CHOICES}
    return ex.table(
        {"HITId": hit, "WorkerId": w, "Input.photo1": own[0], "Input.photo2": own[1]}
        | {
            key: value
            for name in questions
            for n, t in enumerate(own, 1)
            for key, value in spread(f"Answer.{name}{n}.", TREES, label[t, w]).items()
        }
        for hit, own in (("a", TASKS[:2]), ("b", TASKS[2:]))
        for w in WORKERS
    )


def test_several_tasks_in_a_hit():
    ids = dict(zip(TASKS, (f"{h}/Answer.tree{n}" for h in "ab" for n in "12"), strict=True))
    holds(read(several_in_a_hit("tree")), CHOICES, task=ids.get)
    with pytest.raises(cj.DataError, match=r"2 questions: 'Answer.tree1' to .* 'Answer.tree\*'"):
        read(several_in_a_hit("tree", "shrub"))
    both = several_in_a_hit("tree", "shrub")
    for wide in (None, "tasks"):
        holds(read(both, label="Answer.tree*", wide=wide), CHOICES, task=ids.get)
    assert read(both, label="Answer.tree1.elm").n_labels == 6


def test_unreadable_drawings_are_refused_and_their_sizes_are_not_read():
    boxes = {"boundingBoxes": [{"left": 1}], "inputImageProperties": {"height": 9}}
    with pytest.raises(cj.DataError, match=r"only regions, .* 'Answer\.drawn'"):
        read(ex.mturk(CHOICES, lambda y: packed({"drawn": boxes})))


def crowdflower(rows, gold):
    return ex.table(
        {"_unit_id": t, "_worker_id": w, "tree": y, "tree_gold": gold.get(t, ""), "photo": t}
        for t, w, y in rows
    )


def test_crowdflower_checkboxes_and_gold():
    data = read(crowdflower(relabelled(TICKS, "\n".join), {"t2": "wet\nold"}))
    holds(data, TICKS, "tags")
    assert cj.fit(data, "majority-tags").tasks.consensus["t2"] == ["old", "wet"]
    data = read(crowdflower(CHOICES, {"t1": "elm\noak", "t2": "ash"}))
    assert data.gold.gold.to_dict() == {"t2": "ash"}
    assert "allows several answers" in told(data)


def choice(label, style="single"):
    options = [{"id": name, "text": name.title()} for name in TREES + TRAITS]
    return {"options": options, "accept": label, "config": {"choice_style": style}}


def test_prodigy_choices():
    records = ex.prodigy(CHOICES, lambda y: choice([y]))
    for n, record in enumerate(records):  # shuffled options change the task's hash
        record |= {"options": random.Random(n).sample(record["options"], 6), "_task_hash": n}
    records += [records[0] | {"answer": a, "accept": ["ash"]} for a in ("ignore", "reject")]
    holds(data := read(ex.lines(records)), CHOICES, "categorical")
    assert "Left out 1 ignored row.\nLeft out 1 rejected row." in told(data)
    holds(cj.read(pd.DataFrame(records)), CHOICES)
    rows = [*TICKS[:-1], ("t4", "w3", [])]
    holds(read(ex.lines(ex.prodigy(rows, lambda y: choice(y, "multiple")))), rows, "tags")


def test_prodigy_verdicts():
    rows = relabelled(CHOICES, lambda y: "accept" if y == "elm" else "reject")
    elms = ex.prodigy(rows, lambda y: {"label": "ELM", "answer": y, "_view_id": "classification"})
    holds(read(ex.lines(elms)), rows)
    oaks = [own | {"label": "OAK", "_task_hash": -own["_task_hash"]} for own in elms]
    both = [(f"{t}/{asked}", w, y) for asked in ("ELM", "OAK") for t, w, y in rows]
    holds(read(ex.lines(elms + oaks)), both)
    alone = [{k: v for k, v in own.items() if k != "_annotator_id"} for own in elms[::3]]
    holds(data := read(ex.lines(alone)), rows[::3], worker=lambda _: "anyone")
    assert "count as one worker's" in told(data)


def test_prodigy_with_the_answer_in_label():
    content = ex.lines(ex.prodigy(CHOICES, lambda y: {"label": y}))
    with pytest.raises(cj.DataError, match="'answer', 'label'"):
        read(content)
    holds(read(content, label="label"), CHOICES)


def test_prodigy_with_no_span_at_all_is_refused_and_a_cascade_is_asked_about():
    with pytest.raises(cj.DataError, match="only regions, spans"):
        read(ex.lines(ex.prodigy(CHOICES, lambda y: {"_view_id": "ner_manual", "spans": []})))
    first = ex.prodigy(CHOICES, lambda y: {"options": [{"id": t} for t in TREES], "accept": [y]})
    second = [own | {"options": [{"id": "yes"}, {"id": "no"}], "accept": ["no"]} for own in first]
    with pytest.raises(cj.DataError, match=r"'accept\.ash/elm/oak', 'accept\.no/yes'"):
        read(ex.lines(first + second))
    holds(read(ex.lines(first + second), label="accept.ash/elm/oak"), CHOICES)


def step(value, task="T0"):
    return {"task": task, "task_label": f"What of {task}?", "value": value}


@pytest.mark.parametrize(
    ("rows", "steps"),
    [
        (CHOICES, lambda y: [step(y), *[step("tall", "T1")] * (y == "elm")]),
        (CHOICES, lambda y: [step([step(y), step([{"x": 1, "tool": 0}], "T2")], "T9")]),
        (CHOICES, lambda y: [step([{"select_label": "Tree", "value": "9f", "label": y}])]),
        (CHOICES, lambda y: [step([{"choice": y, "answers": {}, "filters": {}}])]),
        (TICKS, lambda y: [step(y)]),
    ],
)
def test_zooniverse(rows, steps):
    holds(data := read(ex.table(ex.zooniverse(rows, steps)), time="created_at"), rows)
    assert data.time[0] == pd.Timestamp("2024-03-01 10:00Z").timestamp()


def test_empty_rows_change_nothing():
    content = ex.table(ex.zooniverse(CHOICES, lambda y: [step(y), *[step(1, "T1")] * (y == "elm")]))
    for clean in (content, qualtrics(STARS), ex.mturk(TICKS, lambda y: packed({"a": y}))):
        spaced = read(clean.replace("\r\n", "\r\n\r\n"))
        assert (labels(spaced), spaced.n_empty) == (labels(read(clean)), 0)


def test_zooniverse_lists_its_questions():
    both = ex.table(ex.zooniverse(CHOICES, lambda y: [step(y), step(len(y), "T1")]))
    with pytest.raises(cj.DataError, match=r"'T0' \('What of T0\?'\), 'T1' \("):
        read(both)
    holds(read(both, label="T0"), CHOICES)
    rows = ex.zooniverse(CHOICES, lambda y: [step(y)])
    rows += [own | {"workflow_id": 8, "classification_id": -n} for n, own in enumerate(rows, 1)]
    with pytest.raises(cj.DataError, match=r"'7\.T0' .*'8\.T0'"):
        read(ex.table(rows))


def test_sagemaker(tmp_path):
    def annotations(own, key="label"):
        forms = ((w, json.dumps({"crowd-classifier": {key: y}})) for _, w, y in own)
        return [{"workerId": w, "annotationData": {"content": form}} for w, form in forms]

    requests = [
        {"datasetObjectId": t, "annotations": annotations(own, "labels")}
        for t, own in ex.by(0, TICKS).items()
    ]
    holds(read(json.dumps(requests)), TICKS, "tags")
    manifest = [
        {"source-ref": t, "job": 0, "job-metadata": {"human-annotated": "yes"}} for t in TASKS
    ]
    with pytest.raises(cj.DataError, match="only SageMaker's own consensus"):
        read(ex.lines(manifest))
    for record, (task, own) in zip(manifest, ex.by(0, CHOICES).items(), strict=True):
        record["job"] = {"annotationsFromAllWorkers": annotations(own)}
        given = [{"workerId": w, "answerContent": {"tree": {"label": y}}} for _, w, y in own]
        (folder := tmp_path / "iteration-1" / task).mkdir(parents=True)
        (folder / "2024-03-01.json").write_text(json.dumps({"answers": given}))
    holds(read(ex.lines(manifest)), CHOICES)
    holds(cj.read(tmp_path), CHOICES)


@pytest.mark.parametrize(
    ("rows", "kind"), [(CHOICES, "categorical"), (STARS, "ordinal"), (TICKS, "tags")]
)
def test_argilla_gives_the_same_in_every_format(rows, kind):
    flat = pd.DataFrame(ex.argilla(rows, flat=True))
    older = [
        {"external_id": None, "id": own["id"], "tree-suggestion": None, **own["responses"]}
        for own in ex.argilla(rows)
    ]
    for content in (
        json.dumps(ex.argilla(rows)),
        flat.to_parquet(),
        flat.to_csv(),
        ex.lines(older),
    ):
        holds(read(content), rows, kind)


def test_argilla_drafts_and_rankings():
    records = ex.argilla(CHOICES, flat=True)
    records[0]["tree.responses.status"][0] = "draft"
    holds(data := read(ex.lines(records)), CHOICES[1:])
    assert "Left out 1 draft or discarded response" in told(data)
    orders = relabelled(CHOICES, lambda y: [y, *(tree for tree in TREES if tree != y)])
    data = read(json.dumps(ex.argilla(orders)))
    assert (data.kind, data.to_frame().label.tolist()) == ("ranking", [y for *_, y in orders])


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
@pytest.mark.parametrize("rows", [CHOICES, TICKS], ids=["one", "several"])
def test_doccano_as_a_folder_and_as_it_is_downloaded(tmp_path, suffix, rows):
    members = ex.by(1, rows) | {"admin": [(task, "admin", []) for task in TASKS]}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for member, own in members.items():
            listed = [(t, y if isinstance(y, list) else [y]) for t, _, y in own]
            cell = "#".join if suffix == "csv" else list
            records = [{"id": t, "text": "a tree", "label": cell(y)} for t, y in listed]
            text = {"jsonl": ex.lines, "json": json.dumps, "csv": ex.table}[suffix](records)
            (tmp_path / f"{member}.{suffix}").write_text(text)
            packed.writestr(f"{member}.{suffix}", text)
    holds(data := cj.read(tmp_path), rows)
    assert "Left out 4 unlabelled rows" in told(data)
    holds(read(archive.getvalue()), rows)
    with pytest.raises(cj.DataError, match="name their folder"):
        cj.read(tmp_path / f"w1.{suffix}")


def test_folders_that_hold_no_export_of_labels(tmp_path):
    (tmp_path / "all.jsonl").write_text(ex.lines([{"id": 1, "label": ["elm"]}]))
    with pytest.raises(cj.DataError, match="does not say who"):
        cj.read(tmp_path)
    (tmp_path / "all.jsonl").rename(tmp_path / "w1.jsonl").write_text(
        '{"id":1,"label":[[0,2,"X"]]}'
    )
    with pytest.raises(cj.DataError, match="only regions, spans"):
        cj.read(tmp_path, kind="categorical")
    (tmp_path / "truth.csv").write_text("task,truth\n1,elm\n")
    with pytest.raises(cj.DataError, match="nor the files of one export"):
        cj.read(tmp_path)


QUESTIONS = {task: f"Q{n}" for n, task in enumerate(TASKS, 1)}


def qualtrics(rows, spell=str, more=None, ids=()):
    """`more` has further columns, with a cell for each worker."""
    more, given = more or {}, ex.responses(rows, spell)
    header = ["StartDate", "ResponseId", *more, *QUESTIONS.values()]
    own = ["startDate", "_recordId", *ids, *(f"QID{n}" for n in range(4))]
    imported = [json.dumps({"ImportId": name}) for name in own]
    body = [
        ["2024-03-01", w, *(c[n] for c in more.values()), *given[w]] for n, w in enumerate(given)
    ]
    return ex.table([header, ["Start Date", *header[1:]], imported, *body])


def test_qualtrics_leaves_out_what_is_not_a_task():
    more = {"PROLIFIC_PID": "xyz", "condition": "121", "age": [31, 45, 22], "Q9": ["ok", "", "hm"]}
    data = read(qualtrics(STARS, str, more, ["PROLIFIC_PID", "condition", "QID8", "QID9_TEXT"]))
    holds(data, STARS, task=QUESTIONS.get)
    assert "'age', 'Q9'" in told(data)
    holds(read(qualtrics(TICKS, ",".join)), TICKS, "tags", task=QUESTIONS.get)


def test_a_question_that_nobody_answered_is_named():
    data = read(qualtrics(STARS, str, {"Q8": [""] * 3, "why": [""] * 3}, ["QID8", "QID9"]))
    assert "Left out 1 task with no label: 'Q8'." in data.notices


def test_surveys_that_were_joined():
    first, second = (qualtrics([r for r in STARS if r[1] in own]) for own in (["w1"], WORKERS[1:]))
    holds(read(first + second), STARS, task=QUESTIONS.get)


def test_a_participant_who_responded_twice_is_one_worker():
    data = read(qualtrics(STARS, str, {"participant_id": "aab"}, ["QID7_TEXT"]))
    holds(data, STARS, task=QUESTIONS.get, worker=dict(zip(WORKERS, "aab", strict=True)).get)


def test_a_survey_with_several_questions_lists_them():
    content = qualtrics(STARS, str, {"Q7_1": "121", "Q7_2": "211"}, ["QID7_1", "QID7_2"])
    with pytest.raises(cj.DataError, match=r"'Q7_1' to 'Q7_2' \(2 columns\), 'Q1' to 'Q4'"):
        read(content)
    holds(read(content, label="Q?"), STARS, task=QUESTIONS.get)


def test_the_older_qualtrics_layout():
    details = ["ResponseID", "ResponseSet", "Name", "Status", "StartDate", "Finished"]
    header = [*(f"V{n}" for n in range(1, 7)), *QUESTIONS.values(), "LocationLatitude", ""]
    body = [
        [w, "Default", "Anonymous", 0, "2014-03-01", 1, *own, 51.5, ""]
        for w, own in ex.responses(STARS).items()
    ]
    content = ex.table([header, [*details, *["How tall?"] * 4, "LocationLatitude", ""], *body])
    holds(read(content), STARS, task=QUESTIONS.get)
    holds(cj.read(pd.read_csv(io.StringIO(content))), STARS, task=QUESTIONS.get)


@pytest.mark.parametrize(
    "details",
    [
        ["Respondent ID", "Collector ID", "Start Date"],
        ["RespondentID", "CollectorID", "StartDate"],
        ["respondent_id", "collector_id", "date_created"],
        ["Respondent ID", "Collector", "Start Date"],
    ],
)
@pytest.mark.parametrize("repeated", [False, True])
def test_surveymonkey(details, repeated):
    header = [*details, "Your role?", "Which tree?", "", "", "", "Anything else?"]
    below = [*(details if repeated else [""] * 3), "Response", *TASKS, "Open-Ended Response"]
    body = [[w, 5, "2024-03-01", "chef", *own, "no"] for w, own in ex.responses(CHOICES).items()]
    holds(read(ex.table([header, below, *body])), CHOICES, task="Which tree? - {}".format)


def test_surveymonkey_checkboxes():
    header = ["Respondent ID", "Collector ID", *(c for t in TASKS for c in (t, "", ""))]
    given = ex.responses(TICKS, lambda y: [trait * (trait in y) for trait in TRAITS])
    body = [[w, 5, *(cell for cells in own for cell in cells)] for w, own in given.items()]
    holds(read(ex.table([header, ["", "", *TRAITS * 4], *body])), TICKS, "tags")


def forms(header, rows, spell=str, before=lambda worker: []):
    body = [
        ["2024/03/01 9:00:00", *before(w), *own] for w, own in ex.responses(rows, spell).items()
    ]
    return ex.table([["Timestamp", *header], *body])


def test_google_forms():
    grid, row = "Which tree? [{}]".format, {w: n for n, w in enumerate(WORKERS, 2)}.get
    holds(read(forms(map(grid, TASKS), CHOICES)), CHOICES, task=grid, worker=row)
    named = forms(
        ["Email Address", "Score", *map(grid, TASKS)], CHOICES, str, lambda w: [w, "1 / 4"]
    )
    holds(read(named), CHOICES, task=grid)
    totalled = forms(map(grid, TASKS), STARS) + "Total,4,14,10,5\r\n"
    holds(read(totalled), STARS, task=grid, worker=row)
    alike = {task: f"What do you see? ({n})" for n, task in enumerate(TASKS, 1)}.get
    for mark in (";", ", "):
        data = read(forms(["What do you see?"] * 4, TICKS, mark.join))
        holds(data, TICKS, "tags", task=alike, worker=row)


def test_a_long_table_with_a_timestamp_is_no_survey():
    rows = ({"Timestamp": 1, "item": t, "rater": w, "Which tree is it?": y} for t, w, y in CHOICES)
    holds(read(ex.table(rows)), CHOICES)


def toloka(rows, gold):
    return ex.table(
        (
            {
                "INPUT:photo": t,
                "OUTPUT:tree": y,
                "GOLDEN:tree": gold.get(t, ""),
                "ASSIGNMENT:worker_id": w,
            }
            for t, w, y in rows
        ),
        delimiter="\t",
    )


POOL = toloka(CHOICES, {"t2": "ash", "t3": "elm"})


def test_gold_in_the_file_is_used_as_if_it_were_given():
    data, bare = read(POOL), read(POOL, file_gold=False)
    holds(data, CHOICES)
    assert "Took gold for 2 tasks" in told(data)
    assert (bare.gold, "Left out the gold" in told(bare)) == (None, True)
    fit, given = cj.fit(data, "one-coin"), cj.fit(bare, "one-coin", gold={"t2": "ash", "t3": "elm"})
    pd.testing.assert_frame_equal(fit.tasks, given.tasks)
    assert cj.fit(bare, "majority").tasks.consensus.tolist() == ["elm", "oak", "ash", "elm"]
    more = cj.fit(data, "majority", gold={"t1": "fir", "t3": "oak"})
    assert more.tasks.consensus.tolist() == ["fir", "ash", "oak", "elm"]
    with pytest.raises(cj.DataError, match="file_gold=False"):
        fit.score({"t2": "ash"})
    with pytest.raises(cj.DataError, match="That gold is the export's own"):
        cj.fit(read(toloka(CHOICES, {"t1": "fir"}), classes=TREES), "majority")


def test_gold_in_the_file_reaches_updates_saved_fits_and_campaigns(tmp_path):
    first = cj.fit(read(toloka(CHOICES[:6], {"t2": "ash"})), "majority")
    first.save(tmp_path / "fit")
    later = cj.load(tmp_path / "fit").update(io.StringIO(toloka(CHOICES[6:], {"t3": "elm"})))
    assert later.tasks.consensus.tolist() == ["elm", "ash", "elm", "elm"]
    campaign = cj.Campaign(labels=read(POOL), model="one-coin")
    assert campaign.fit.tasks.consensus[["t2", "t3"]].tolist() == ["ash", "elm"]


def test_a_later_exports_gold_replaces_none_that_is_held():
    mine = {"t2": "oak"}
    first = cj.fit(read(toloka(CHOICES[:4], {})), "majority", gold=mine)
    later = first.update(io.StringIO(toloka(CHOICES[4:], {"t2": "ash", "t3": "elm"})))
    campaign = cj.Campaign(TASKS, WORKERS, classes=TREES, gold=mine, model="one-coin")
    campaign.tell(io.StringIO(POOL))
    for fit in (later, campaign.fit):
        assert fit.tasks.consensus[["t2", "t3"]].tolist() == ["oak", "elm"]


def test_ground_truth_in_label_studio():
    marked = [("t2", "w3"), ("t3", "w1"), ("t3", "w2")]
    data = read(ex.label_studio("json", STARS, "rating", gold=marked))
    holds(data, STARS)
    assert "not the same in every row of 't3'" in told(data)
    assert cj.fit(data, "mean").tasks.consensus["t2"] == 4


def test_a_plain_column_of_truths_is_mentioned_and_not_used():
    data = read(
        ex.table({"task": t, "worker": w, "label": y, "gold": "ash"} for t, w, y in CHOICES)
    )
    assert (data.gold, "Left out the column 'gold'" in told(data)) == (None, True)


def test_every_made_up_export():
    path = real("exports", "made-up", "EXPECTED.csv")
    for name, *counts in pd.read_csv(path)[["file", "tasks", "workers", "labels"]].values:
        data = cj.read(path.parent / name)
        assert [data.n_tasks, data.n_workers, data.n_labels] == counts, name
        assert 2 <= data.n_classes <= 5, name


SAMPLES = [
    json.loads(ex.label_studio("json", TICKS, "choices")),
    json.loads(ex.label_studio("json-min", STARS, "rating")),
    ex.prodigy(CHOICES, lambda y: choice([y])),
    ex.argilla(TICKS),
    ex.argilla(STARS, flat=True),
    [
        own | {"annotations": json.loads(own["annotations"])}
        for own in ex.zooniverse(TICKS, lambda y: [step(y)])
    ],
    [
        {"HITId": t, "WorkerId": w, "Answer.taskAnswers": [{"a": ex.flags(TREES, y)}]}
        for t, w, y in CHOICES
    ],
    [
        {
            "datasetObjectId": t,
            "annotations": [{"workerId": w, "annotationData": {"content": {"a": y}}}],
        }
        for t, w, y in CHOICES
    ],
]


@pytest.mark.parametrize("sample", range(len(SAMPLES)))
def test_a_damaged_export_is_read_or_refused_with_a_message(sample):
    generator, outcomes = random.Random(sample), set()
    for _ in range(40):
        part = records = json.loads(json.dumps(SAMPLES[sample]))
        while True:
            key = generator.choice(range(len(part)) if isinstance(part, list) else list(part))
            if not (isinstance(part[key], list | dict) and part[key]) or generator.random() < 0.2:
                break
            part = part[key]
        part[key] = generator.choice([None, "", "x", 3, True, [], {}, [[]], [None], {"a": [{}]}])
        try:
            outcomes.add(read(json.dumps(records)).n_labels)
        except cj.DataError as error:
            assert "the stream" in str(error) or "column" in str(error)  # noqa: PT017
    assert 12 in outcomes
