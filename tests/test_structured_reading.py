"""Spans, boxes, text and masks, from tables and from each platform's export."""

import base64
import io
import json
import random

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crowdjax as cj
from crowdjax.io.formats import runs
from crowdjax.io.writing import as_csv
from crowdjax.kinds.structured import text
from tests import exports as ex, structured
from tests.files import read, told
from tests.helpers import frame

BLOT = np.zeros((6, 8), bool)
BLOT[1:4, 2:7] = BLOT[5, 0] = True
# That mask, as pycocotools and Label Studio's converter write it.
COCO_TEXT = "5172L00000005"
BRUSH = [0, 0, 0, 192, 57, 27, 254, 39, 0, 194, 127, 246, 192, 48, 159, 253, 176, 12, 39, 255]
BRUSH += [136, 192, 35, 255, 195, 96, 0]


def table(*labels):
    return frame([(0, f"w{n}", label) for n, label in enumerate(labels)])


def labels(data):
    return [a.tolist() if isinstance(a, np.ndarray) else a for a in data.to_frame()["label"]]


@pytest.mark.parametrize("kind", structured.CROWDS)
def test_every_format_reads_the_same(kind, tmp_path):
    given = structured.CROWDS[kind](n_tasks=4)[0]
    clean = labels(cj.read(given, kind=kind))
    plain = given.assign(label=[a.tolist() if kind == "mask" else a for a in given.label])
    assert clean == [a if kind in ("text", "mask") else sorted(a) for a in plain.label]
    spelled = plain.assign(label=[a if kind == "text" else json.dumps(a) for a in plain.label])
    files = [
        spelled.to_csv(index=False),
        "A title\n\n" + spelled.rename(columns=str.upper).to_csv(index=False, sep=";"),
        spelled.to_csv(index=False, sep="\t").encode("utf-16"),
        plain.to_csv(index=False),  # as Python prints a list
        plain.to_json(orient="records", lines=True),
        plain.to_json(orient="records"),
        spelled.to_parquet(),
    ]
    files += [plain.to_parquet()] if kind == "mask" else []
    for n, file in enumerate(files):
        assert labels(read(file, kind=kind)) == clean, n


@pytest.mark.parametrize(
    ("kind", "some", "nothing"),
    [("spans", "[[0, 1]]", []), ("boxes", "[[0, 0, 1, 1]]", []), ("text", "hello", "")],
)
def test_an_empty_answer_is_nothing_here(kind, some, nothing):
    for empty in ("", " ", nothing):
        data = cj.read(table(some, empty, empty), kind=kind)
        assert labels(data)[1:] == [nothing] * 2
    data = read(as_csv(table(some, "").set_index("task")), kind=kind)
    assert labels(data)[1:] == [nothing]


def test_no_answer_is_not_an_answer_of_nothing():
    assert cj.read(table([[0, 1]], None, []), kind="spans").n_empty == 1
    assert cj.read(table("hello", None, ""), kind="text").n_empty == 1
    data = cj.read(table("[noise]", np.nan), kind="text")
    assert labels(data) == ["[noise]", ""]
    assert "1 missing value" in told(data)
    grid = pd.DataFrame({"task": [1, 2], "ann": ["[[0, 1]]", "[]"], "bo": ["[[0, 1]]", ""]})
    data = read(grid.to_csv(index=False), kind="spans", wide="workers")
    assert labels(data) == [[[0, 1]], [[0, 1]], []]


def test_with_no_kind_the_refusal_asks_for_one():
    with pytest.raises(cj.DataError, match="For spans, boxes or a mask, set kind"):
        cj.read(table([[0, 1]], []))


def test_words_that_spell_a_missing_value_are_words():
    words = ["NA", "null", "None", "007", "1.50", "true", "[noise]", "a|b"]
    assert labels(read(table(*words).to_csv(index=False), kind="text")) == words


@pytest.mark.parametrize(
    ("kind", "good", "bad", "words"),
    [
        ("spans", [[0, 1]], [[3, 2]], "ends before it starts"),
        ("spans", [[0, 1]], [[2, 2]], "ends are exclusive"),
        ("spans", [[0, 1]], [[-1, 2]], "positions are 0, 1, 2"),
        ("spans", [[0, 1]], [[0.5, 2]], "positions are 0, 1, 2"),
        ("spans", [[0, 1]], [0, 2], "should be"),
        ("spans", [[0, 1]], [[0, 10**12]], "not a number within"),
        ("spans", [[0, 1]], [[0, 1]] * 10_001, "over the limit of 10,000"),
        ("boxes", [[0, 0, 1, 1]], [[5, 0, 1, 1]], "inverted"),
        ("boxes", [[0, 0, 1, 1]], [[0, 5, 1, 1, "cat"]], "inverted"),
        ("boxes", [[0, 0, 1, 1]], [[0, 0, 1, float("nan")]], "not a number"),
        ("boxes", [[0, 0, 1, 1]], "a cat", "is not a list"),
        ("boxes", [[0, 0, 1, 1]], [[0, 0, 1, 1]] * 2001, "over the limit of 2,000"),
        ("text", "a", "a " * 50_001, "limit of 100,000"),
        ("text", "a", ["a"], "not text"),
        ("mask", BLOT, BLOT.T, "another shape"),
        ("mask", BLOT, BLOT[0], "2-D array"),
        ("mask", BLOT, BLOT * np.arange(8), "other than off and on"),
        ("mask", BLOT, {"size": [6, 8], "counts": [47]}, "do not add up"),
        ("mask", BLOT, {"size": [10**5] * 2, "counts": [10**10]}, "outside the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_fault_is_refused_by_row_or_dropped(kind, good, bad, words):
    given = table(good, good, bad).set_axis([10, 11, 12])
    with pytest.raises(cj.DataError, match=f"row 12.*{words}"):
        cj.read(given, kind=kind)
    data = cj.read(given, kind=kind, outside="drop")
    assert data.n_labels == 2
    assert "1 label" in told(data)


def test_a_span_beyond_its_texts_length_is_refused():
    given = table([[0, 2]], [[3, 6]])
    assert cj.read(given, kind="spans", length=pd.Series({0: 6})).n_labels == 2
    with pytest.raises(cj.DataError, match=r"row 1.*beyond its text's length"):
        cj.read(given, kind="spans", length=pd.Series({0: 5}))
    assert labels(cj.read(given, kind="spans", length={0: 5}, outside="drop")) == [[[0, 2]]]
    with pytest.raises(cj.DataError, match="length is for spans"):
        cj.read(table("a"), kind="text", length={0: 5})


def anything(dice, depth=3):
    atoms = [0, 1, 2, 7, -1, 0.5, 1e308, 10**30, float("nan"), "", "x", "3", "\ud800", None, True]
    if not depth or dice.random() < 0.1:
        return dice.choice(atoms)
    if dice.random() < 0.15:
        return {"size": anything(dice, 1), "counts": anything(dice, dice.randrange(2))}
    return [
        anything(dice, depth - 1 - (dice.random() < 0.5 < depth - 1))
        for _ in range(dice.randrange(6))
    ]


@pytest.mark.parametrize("kind", [*structured.CROWDS, "answer"])
def test_any_cell_is_refused_or_reads_back_the_same(kind):
    dice, own, n_read = random.Random(0), cj.read(table(""), kind=kind).label_kind, 0
    for _ in range(3000):
        cell = anything(dice, dice.randrange(4))
        if dice.random() < 0.5:
            cell = json.dumps(cell)[: dice.choice([None, None, 9])]
        try:
            stored = own.stored(cell)
        except ValueError as error:
            assert str(error).startswith(("is ", "has ")), cell  # noqa: PT017
        else:
            n_read += 1
            assert own.stored(own.given(json.loads(stored))) == stored, cell
            assert own.gap(*own.unpack([stored] * 2)) == 0
    assert n_read > 100


def test_runs_are_cocos():
    assert labels(cj.read(table({"size": [6, 8], "counts": COCO_TEXT}), kind="mask")) == [
        BLOT.tolist()
    ]
    assert runs.of_pixels(255 * BLOT)["counts"] == [5, 1, 7, 3, 3, 3, 3, 3, 3, 3, 3, 3, 8]


def test_an_alignment_has_every_word_once_and_in_order():
    dice = random.Random(0)
    for _ in range(300):
        texts = [dice.choices("abcd", k=dice.randrange(9)) for _ in range(dice.randrange(1, 7))]
        slots = text.align(texts)
        assert all(slots)
        for who, own in enumerate(texts):
            assert [slot[who] for slot in slots if who in slot] == list(range(len(own)))


@pytest.mark.parametrize(
    ("a", "b", "gap"),
    [
        ("Hello, World!", "hello world", 0),
        ("don’t go", "DON'T  go...", 0),
        ("well-known", "well known", 0),
        ("café", "cafe\u0301", 0),
        ("it costs 3.5", "it costs 35", 1 / 3),
        ("今天天气好", "今天天汽好。", 1 / 5),
    ],
)
def test_case_and_punctuation_are_no_disagreement(a, b, gap):
    assert cj.read(table(a), kind="text").label_kind.distance([a], [b]) == pytest.approx([gap])


SPANS = [
    ("t1", "w1", [[0, 3, "PER"], [8, 12, "LOC"]]),
    ("t1", "w2", []),
    ("t2", "w1", [[4, 5, "PER"]]),
]
BOXES = [
    ("t1", "w1", [[20, 10, 60, 35, "cat"]]),
    ("t1", "w2", []),
    ("t2", "w1", [[0, 0, 8, 4, "ox"]]),
]


def holds(data, rows, kind):
    assert data.kind == kind
    assert sorted(data.to_frame()[["task", "worker", "label"]].values.tolist()) == [
        *map(list, rows)
    ]


def label_studio(rows, value, form="json", size=(50, 200)):
    size = dict(zip(("original_height", "original_width"), size, strict=True))
    if form != "json":
        cells = [[size | value(*mark) for mark in marks] for _, _, marks in rows]
        records = [
            {"id": t, "annotator": w, "annotation_id": n, "marks": json.dumps(c) if c else ""}
            for n, ((t, w, _), c) in enumerate(zip(rows, cells, strict=True))
        ]
        return ex.table(records)
    return json.dumps(
        [
            {
                "id": task,
                "data": {},
                "annotations": [
                    {
                        "completed_by": worker,
                        "result": [
                            size | {"from_name": "marks", "value": value(*m)} for m in marks
                        ],
                    }
                    for _, worker, marks in own
                ],
            }
            for task, own in ex.by(0, rows).items()
        ]
    )


def in_per_cent(x1, y1, x2, y2, name):
    place = {"x": x1 / 2, "y": y1 * 2, "width": (x2 - x1) / 2, "height": (y2 - y1) * 2}
    return place | {"rotation": 0, "rectanglelabels": [name]}


@pytest.mark.parametrize("form", ["json", "csv"])
def test_label_studio(form):
    def span(start, end, name):
        return {"start": start, "end": end, "text": "x", "labels": [name]}

    holds(read(label_studio(SPANS, span, form)), SPANS, "spans")
    holds(read(label_studio(BOXES, in_per_cent, form)), BOXES, "boxes")
    strokes = [("t1", "w1", [[BRUSH]]), ("t1", "w2", [])]
    data = read(label_studio(strokes, lambda rle: {"format": "rle", "rle": rle}, form, BLOT.shape))
    assert labels(data)[0] == BLOT.tolist()
    assert not np.any(labels(data)[1])


def test_label_studios_turned_boxes_polygons_and_transcripts():
    turned = label_studio(BOXES[:1], lambda *box: in_per_cent(*box) | {"rotation": 90})
    assert labels(read(turned)) == [[[-5, 10, 20, 50, "cat"]]]
    square = {"points": [[10, 20], [50, 20], [50, 60], [10, 60]], "polygonlabels": ["cat"]}
    (mask,) = read(label_studio([("t1", "w1", [[]])], lambda: square)).to_frame()["label"]
    assert mask.shape == (50, 200)
    assert mask[10:30, 20:100].all()
    assert mask.sum() <= 21 * 81
    said = [("t1", "w1", ["Hello, there"]), ("t1", "w2", ["a | b"])]
    data = read(ex.label_studio("json", said, "text"), kind="text")
    assert labels(data) == ["Hello, there", "a | b"]


def test_prodigy():
    def spans(marks):
        marks = [{"start": a, "end": b, "token_start": 0, "label": name} for a, b, name in marks]
        return {"_view_id": "ner_manual"} | ({"spans": marks} if marks else {})

    def boxes(marks):
        corners = [([[a, b], [a, d], [c, d], [c, b]], name) for a, b, c, d, name in marks]
        marks = [{"points": own, "label": name, "type": "rect"} for own, name in corners]
        return {"_view_id": "image_manual", "width": 200, "height": 50, "spans": marks}

    ignored = ex.prodigy([("t3", "w1", [[0, 1, "X"]])], lambda y: spans(y) | {"answer": "ignore"})
    holds(read(ex.lines(ex.prodigy(SPANS, spans) + ignored)), SPANS, "spans")
    holds(read(ex.lines(ex.prodigy(BOXES, boxes))), BOXES, "boxes")


def test_doccano(tmp_path):
    def boxes(marks):
        keys = "x", "y", "width", "height", "label"
        each = ((a, b, c - a, d - b, name) for a, b, c, d, name in marks)
        return {"bbox": [dict(zip(keys, own, strict=True)) for own in each]}

    def entities(marks):
        keys = "start_offset", "end_offset", "label"
        return {"entities": [dict(zip(keys, own, strict=True)) for own in marks], "relations": []}

    for rows, kind, record in (
        (SPANS, "spans", lambda marks: {"label": marks}),
        (SPANS, "spans", entities),
        (BOXES, "boxes", boxes),
    ):
        for worker, own in ex.by(1, rows).items():
            records = ({"id": t, "text": "x", "Comments": []} | record(y) for t, _, y in own)
            (tmp_path / f"{worker}.jsonl").write_text(ex.lines(records))
        holds(data := cj.read(tmp_path), rows, kind)
        assert "as an answer of nothing" in told(data)


def sagemaker(rows, content):
    return json.dumps(
        [
            {
                "datasetObjectId": task,
                "annotations": [
                    {"workerId": w, "annotationData": {"content": json.dumps(content(label))}}
                    for _, w, label in own
                ],
            }
            for task, own in ex.by(0, rows).items()
        ]
    )


def test_sagemaker():
    size = {"inputImageProperties": {"height": 6, "width": 8}}

    def boxes(marks):
        keys = "left", "top", "width", "height", "label"
        each = [dict(zip(keys, (a, b, c - a, d - b, n), strict=True)) for a, b, c, d, n in marks]
        return {"annotatedResult": {"boundingBoxes": each} | size}

    def entities(marks):
        each = [{"startOffset": a, "endOffset": b, "label": name} for a, b, name in marks]
        return {"crowd-entity-annotation": {"entities": each}}

    def painting(mask):
        Image.fromarray((mask[..., None] * [31, 119, 180, 255]).astype("u1")).save(
            file := io.BytesIO(), "png"
        )
        picture = {"pngImageData": base64.b64encode(file.getvalue()).decode()}
        colours = {"labelMappings": {"cat": {"color": "#1f77b4"}}}
        return {"annotatedResult": {"labeledImage": picture} | colours | size}

    holds(read(sagemaker(BOXES, boxes)), BOXES, "boxes")
    holds(read(sagemaker(SPANS, entities)), SPANS, "spans")
    assert labels(read(sagemaker([("t1", "w1", BLOT)], painting))) == [BLOT.tolist()]
    damaged = {"r": {"labeledImage": {"pngImageData": "AAAA"}}}
    with pytest.raises(cj.DataError, match="row 1 has a mask that cannot be read"):
        read(sagemaker([("t1", "w1", None)], lambda _: damaged))
    said = sagemaker([("t1", "w1", "It's 5"), ("t1", "w2", "its five")], lambda y: {"heard": y})
    assert labels(read(said, kind="text")) == ["It's 5", "its five"]


def coco(rows, named):
    ids = {task: n for n, task in enumerate(ex.by(0, rows), 1)}
    marks = [
        {"image_id": ids[task], "bbox": [a, b, c - a, d - b], "category_id": len(name)}
        | ({"worker": worker} if named else {})
        for task, worker, boxes in rows
        for a, b, c, d, name in boxes
    ]
    images = [{"id": n, "file_name": task} for task, n in ids.items()]
    categories = [{"id": 3, "name": "cat"}, {"id": 2, "name": "ox"}]
    return json.dumps({"images": images, "annotations": marks, "categories": categories})


def test_coco(tmp_path):
    for worker, own in ex.by(1, BOXES).items():
        (tmp_path / f"{worker}.json").write_text(coco(own, named=False))
    holds(cj.read(tmp_path), BOXES, "boxes")
    holds(read(coco(BOXES, named=True)), BOXES[::2], "boxes")
    with pytest.raises(cj.DataError, match="does not say who drew"):
        read(coco(BOXES, named=False))
    with pytest.raises(cj.DataError, match="needs a bbox"):
        read(coco(BOXES, named=True).replace("bbox", "box"))
