"""Other column names, wide tables and platforms' exports give what the clean file gives."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.io.platforms import base
from tests.files import CLEAN, LONG, ROWS, assert_same, read, told, workbook
from tests.helpers import by_worker, frame, real

BODY = CLEAN.split("\n", 1)[1]
BY_TASK = LONG.pivot(index="task", columns="worker", values="label").loc[
    LONG.task.unique(), ["w1", "Zoë", "None"]
]


def text_of(rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "header",
    [
        "item,annotator,rating",
        "SampleID,AnnotatorID,Response",
        "Task ID,RATER,stars",
        "id,user,score",
    ],
)
def test_common_names_are_found_and_announced(header):
    data = read(f"{header}\n{BODY}")
    assert_same(data)
    assert all(repr(name) in told(data) for name in header.split(","))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("item,rater,rating,response", "could be the label: 'rating', 'response'"),
        ("item,worker,label,annotator", "could be the worker: 'worker', 'annotator'"),
        ("item,rater,label,SampleID", "could be the task: 'item', 'SampleID'"),
        ("item,rater,stars,seconds", "no column 'label'"),
    ],
)
def test_two_candidates_are_asked_about(header, message):
    content = f"{header}\n" + BODY.replace("\n", ",1\n")
    with pytest.raises(cj.DataError, match=message):
        read(content)
    task, worker, label, _ = header.upper().split(",")
    assert_same(read(content, task=task, worker=worker, label=label))


def test_our_own_names_need_no_asking():
    data = cj.read(LONG.assign(rating=1))
    assert_same(data)
    assert "'label' (not 'rating') as the label" in told(data)


def test_ids_in_a_frames_index():
    assert_same(cj.read(LONG.set_index(["task", "worker"])))


def test_classes_that_differ_in_case_or_padding_are_merged():
    data = cj.read(by_worker(a=["Cat", "cat ", "DOG"], b=["cat", "None", "dog"], c=["dog"] * 3))
    clean = cj.read(by_worker(a=["cat", "cat", "dog"], b=["cat", "None", "dog"], c=["dog"] * 3))
    assert_same(data, clean)
    assert data.classes.tolist() == ["None", "cat", "dog"]
    assert "'Cat' into 'cat', 'cat ' into 'cat', 'DOG' into 'dog'" in told(data)


def test_declared_classes_set_the_spelling_and_may_differ_in_case():
    assert cj.read(by_worker(a=["YES", "no"]), classes=["No", "Yes"]).label.tolist() == [1, 0]
    assert cj.read(by_worker(a=["a", "A"]), classes=["A", "a"]).label.tolist() == [1, 0]


def test_ids_that_look_the_same_are_mentioned():
    for other in ("cafe\u0301 1", "café\u00a01"):
        assert "Kept the tasks" in told(cj.read(frame([("café 1", "x", 0.5), (other, "x", 0.5)])))
    assert "'Ann', 'ann' apart" in told(cj.read(by_worker(Ann=[0.5], ann=[0.5])))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (BY_TASK, {}),
        (BY_TASK.rename_axis(index=None, columns=None), {"wide": "workers"}),
        (BY_TASK.to_csv(), {}),
        (BY_TASK.to_csv(sep=";", decimal=",", na_rep="N/A"), {}),
        (BY_TASK.assign(gold=1, Mean=2).to_csv() + "Total,1,2,3,4,5\n", {}),
        (BY_TASK.to_csv(index_label=""), {"wide": "workers"}),
        ("Title\n" + BY_TASK.to_csv(index_label="photo"), {"wide": "workers", "task": "photo"}),
        (BY_TASK.assign(text="hi").to_csv(), {"wide": "workers", "label": ["w?", "Zoë", "None"]}),
        (BY_TASK.to_parquet(), {}),
        (workbook(A=list(csv.reader(BY_TASK.to_csv().splitlines()))), {}),
    ],
    ids=lambda value: "",
)
def test_a_column_for_each_worker(source, options):
    assert_same((cj.read if isinstance(source, pd.DataFrame) else read)(source, **options))


def test_a_row_for_each_respondent():
    assert_same(cj.read(BY_TASK.T), ordered=False)
    data = read(BY_TASK.T.assign(team=[*"xxy"]).to_csv(index_label="Respondent"), groups="team")
    assert_same(data, ordered=False)
    assert data.groups.tolist() == [*"xxy"]
    assert "as a worker, named by 'Respondent', and 4 columns as tasks" in told(data)


def test_classes_named_like_columns_are_not_taken_for_the_header():
    table = pd.DataFrame({"task": [*"tu"], "ann": ["question", "answer"], "bob": "answer"})
    for content in (table.to_csv(index=False), table.to_parquet()):
        assert read(content).to_frame().label.tolist() == ["question", *["answer"] * 3]


def test_wide_classes():
    data = read("id,rater1,rater2\na,cat,Cat\nb,NA,\nc,dog,cat\n")
    rows = "a,rater1,cat\na,rater2,cat\nb,rater1,NA\nc,rater1,dog\nc,rater2,cat\n"
    assert_same(data, read("task,worker,label\n" + rows))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("task,a,b\nt,1.5,2\nu,2,x\nv,1,1\n", {}, "row 3, column 'b': 'x' is not a number"),
        ("task,a,b\nt,1.5,2\n,2,\n", {}, "row 3, column 'task': the cell is empty"),
        ("task,text,a\nt,hi,2\nu,ho,1\n", {}, "set wide (--wide)"),
        ("task,who,stars\nt,1,2\nt,2,1\n", {}, "no column 'worker'"),
        ("id,q,r\n1,1,2\n2,2,1\n", {}, "set wide (--wide)"),
        ("task,text,a,b\nt,hi,2,1\nu,ho,1,1\n", {"wide": "workers"}, "column 'text' does not hold"),
        ("photo,a,b\n11,1,2\n12,2,1\n", {"wide": "workers"}, "'photo', may name each task"),
        ("task,a,a\nt,1,2\n", {"wide": "workers"}, "2 columns 'a'"),
        ("task,a,b\nt,1,2\n", {"wide": "workers", "label": "Q*"}, "no column 'Q*'"),
    ],
)
def test_an_unclear_wide_table_is_refused(content, options, message):
    with pytest.raises(cj.DataError, match=re.escape(message)):
        read(content, **options)


def test_a_task_by_worker_array():
    array = BY_TASK.to_numpy()
    clean = cj.read(frame([(*at, y) for at, y in np.ndenumerate(array) if not np.isnan(y)]))
    assert_same(cj.read(array), clean)
    assert_same(cj.read(np.ma.masked_equal(np.nan_to_num(array, nan=-9), -9)), clean)
    assert_same(cj.read(array.T, wide="tasks"), clean, ordered=False)
    assert cj.fit(array, "mean").tasks.consensus.tolist() == pytest.approx(np.nanmean(array, 1))
    with pytest.raises(cj.DataError, match="has the shape"):
        cj.read(array[0])


def label_studio(by=lambda worker: worker):
    def annotation(worker, label, **more):
        result = {"from_name": "size", "type": "number", "value": {"number": label}}
        return {"completed_by": by(worker), "was_cancelled": False, "result": [result]} | more

    tasks = [
        {
            "id": task,
            "data": {"label": "an input"},
            "annotations": [annotation(w, y) for t, w, y in ROWS if t == task],
            "predictions": [annotation("a model", 0)],
        }
        for task in [*LONG.task.unique(), "unseen"]
    ]
    tasks[0]["annotations"].append(annotation("quitter", 9, was_cancelled=True, result=[]))
    return json.dumps(tasks)


def survey(*more_headers):
    answers = [
        ["2024-03-01 10:00", "IP Address", w, *BY_TASK[w].astype(object).fillna("")]
        for w in BY_TASK
    ]
    preview = ["2024-03-01 09:00", "Survey Preview", "R_0", 1, 1, 1, 1]
    return text_of(
        [["StartDate", "Status", "ResponseId", *BY_TASK.index], *more_headers, preview, *answers]
    )


WORDING = ["Start Date", "Response Type", "Response ID", *["How large,\nin cm?"] * 4]
EXPORTS = {
    "mturk": (
        text_of(
            [
                [
                    "HITId",
                    "WorkerId",
                    "AssignmentStatus",
                    "Input.label",
                    "Answer.size",
                    "Answer.comment",
                    "Approve",
                    "Reject",
                ],
                ["007", "cheat", "Rejected", "x", "junk", ""],
                ["007", "idler", "Submitted", "x", 9, "", "", "Too quick"],
                *([t, w, "Approved", "x", y, ""] for t, w, y in ROWS),
            ]
        ),
        "Left out 2 rejected rows",
    ),
    "crowdflower": (
        text_of(
            [
                ["_unit_id", "_id", "_tainted", "_worker_id", "size", "label", "size_gold"],
                ["007", 0, "true", "cheat", 9, "007", ""],
                *([t, i, "false", w, y, t, ""] for i, (t, w, y) in enumerate(ROWS)),
            ]
        ),
        "Left out 1 tainted row",
    ),
    "toloka": (
        text_of(
            [
                [
                    "INPUT:image",
                    "OUTPUT:size",
                    "GOLDEN:size",
                    "ASSIGNMENT:worker_id",
                    "ASSIGNMENT:status",
                ],
                ["007", 9, "", "cheat", "REJECTED"],
                *([t, y, "", w, "APPROVED"] for t, w, y in ROWS),
            ]
        ),
        "Left out 1 rejected or expired row",
    ),
    "label studio": (label_studio(), "Left out 1 cancelled row"),
    "label studio with users": (
        label_studio(lambda worker: {"id": worker, "email": ""}),
        "Left out 1 task that nobody annotated",
    ),
    "label studio csv": (
        text_of(
            [
                ["annotation_id", "annotator", "id", "image", "lead_time", "size"],
                *([i, w, t, f"{t}.png", i, y] for i, (t, w, y) in enumerate(ROWS)),
            ]
        ),
        "'size' as the label",
    ),
    "qualtrics": (
        survey(
            WORDING, [json.dumps({"ImportId": name, "timeZone": "Etc/GMT+1"}) for name in "abcdefg"]
        ),
        "Left out 2 more header rows",
    ),
    "older qualtrics": (survey(WORDING), "Left out 1 preview, test or spam row"),
    "snow": (
        "!amt_annotation_ids\t!amt_worker_ids\torig_id\tresponse\tgold\n"
        + "".join(f"a\t{w}\t{t}\t{y}\t1\n" for t, w, y in ROWS),
        "Snow's files",
    ),
    "kara": ("SampleID;AnnotatorID;Age\n" + BODY.replace(",", ";"), "Kara's files"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_clean_labels(name):
    content, notice = EXPORTS[name]
    data = read(content)
    assert_same(data, ordered="qualtrics" not in name)
    assert notice in told(data)
    assert data.n_empty == 0


@pytest.mark.parametrize("name", ["mturk", "crowdflower", "qualtrics"])
def test_an_export_that_pandas_has_read(name):
    table = pd.read_csv(io.StringIO(EXPORTS[name][0]), keep_default_na=False)
    assert_same(cj.read(table), ordered=False)


def test_a_grid_in_surveymonkey():
    data = read(
        "Respondent ID,Collector ID,Start Date,How large?,\n,,,left,right\n"
        "11,5,2024-03-01,1.5,2\n12,5,2024-03-01,3,\n"
    )
    rows = "How large? - left,11,1.5\nHow large? - right,11,2\nHow large? - left,12,3\n"
    assert_same(data, read("task,worker,label\n" + rows))


def test_several_items_in_one_hit():
    batch = "HITId,WorkerId,Answer.q2,Answer.q1,Answer.note\nh,x,1.5,2,hi\ni,x,3,4,\n"
    data = read(batch, wide="tasks", label="Answer.q*")
    rows = "h/Answer.q2,x,1.5\nh/Answer.q1,x,2\ni/Answer.q2,x,3\ni/Answer.q1,x,4\n"
    assert_same(data, read("task,worker,label\n" + rows))


def test_label_studio_choices_and_regions():
    def export(*results):
        annotations = [{"completed_by": 1, "result": list(results)}]
        return json.dumps([{"id": 5, "data": {}, "annotations": annotations}])

    pets = {"from_name": "pet", "value": {"choices": ["dog", "cat"]}}
    span = {"from_name": "names", "value": {"start": 0, "end": 2, "text": "hi", "labels": ["x"]}}
    stars = {"from_name": "stars", "value": {"rating": 4}}
    data = read(export(pets, span))
    assert data.to_frame().values.tolist() == [["5", "1", ["cat", "dog"]]]
    assert "Left out 1 marked region" in told(data)
    assert read(export(pets), kind="categorical").classes.tolist() == ["cat | dog"]
    with pytest.raises(cj.DataError, match=r"'result\.pet', 'result\.stars'"):
        read(export(pets, stars))
    assert read(export(pets, stars), label="stars").classes.tolist() == [4]
    for data in (read(export(span)), read(export(pets, span), kind="spans")):
        assert data.to_frame().label.tolist() == [[[0, 2, "x"]]]
    with pytest.raises(cj.DataError, match="only regions"):
        read(export(span), kind="categorical")


def test_karas_head_poses_and_their_truth():
    rows = "1;7;3;4\n1;8;5;6\n2;7;1;2\n"
    data = read("SampleID;AnnotatorID;Tilt;Pan\n" + rows)
    assert_same(data, read("task;worker;Tilt;Pan\n" + rows, label=["Tilt", "Pan"]))
    score = cj.fit(data, "mean").score(io.StringIO("SampleID;Pan;Tilt\n1;5;4\n2;2;2\n"))
    assert score[["mae[Tilt]", "mae[Pan]"]].tolist() == pytest.approx([0.5, 0])


def test_the_real_mturk_batch():
    path = real("exports", "mturk-batch.csv")
    with pytest.raises(cj.DataError, match=r"'Answer\.1-e1', 'Answer\.c1'"):
        cj.read(path)
    rows = pd.read_csv(path, dtype=str)
    data = cj.read(path, label="Answer.1-e1", time="SubmitTime")
    clean = frame(rows[["HITId", "WorkerId", "Answer.1-e1"]].values)
    assert data.to_frame().iloc[:, :3].values.tolist() == clean.dropna().values.tolist()
    assert data.time[0] == pd.Timestamp("2023-11-28 02:55:15Z").timestamp()


def test_the_real_crowdflower_report():
    path = real("exports", "crowdflower-binary-choice.csv")
    rows = pd.read_csv(path, dtype=str)[["_unit_id", "_worker_id", "selected_answer"]]
    assert_same(cj.read(path), cj.read(frame(rows.values)))
    assert (
        cj.read(path, time="_created_at").time[0]
        == pd.Timestamp("2018-08-15 09:40:20Z").timestamp()
    )


def test_the_real_qualtrics_survey():
    assert cj.read(real("exports", "qualtrics.csv")).to_frame().values.tolist() == [
        ["Q1", "w001", 2]
    ]


def test_snows_real_file_is_its_own_truth():
    path = real("exports", "snow-anger.standardized.tsv")
    fit, clean = cj.fit(path, "mean"), cj.fit(real("snow-anger", "labels.csv"), "mean")
    assert fit.tasks.consensus.to_dict() == pytest.approx(clean.tasks.consensus.to_dict())
    assert fit.score(path).mae == pytest.approx(clean.score(real("snow-anger", "truth.csv")).mae)


def test_a_new_platform_is_one_class(monkeypatch):
    monkeypatch.setattr(base, "_PLATFORMS", [])

    class Anthill(base.Platform):
        title, task, worker, answer = "an Anthill export", "job", "ant", "said"
        unwanted = (("state", "lost", "lost"),)

    data = read("job,ant,said,state\n007,x,9,LOST\n" + BODY.replace("\n", ",done\n"))
    assert_same(data)
    assert "as an Anthill export.\nLeft out 1 lost row" in told(data)
