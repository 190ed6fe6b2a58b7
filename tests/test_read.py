import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components

import crowdjax as cj
from tests.helpers import by_worker, frame, real

HEADER = "task,worker,label\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "task,worker,label\na,x,1.5\nb,y,2\n",
        "task\tworker\tlabel\na\tx\t1.5\nb\ty\t2",
        "task;worker;label\r\na;x;1.5\r\nb;y;2\r\n",
        '\ufeff"task","worker","label"\n"a","x","1.5"\n"b","y","2"\n',
        "task, worker, label\n a , x , 1.5 \n\nb,y,2\n\n",
        'label,note,worker,task\n1.5,"two\nlines",x,a\n2,,y,b\n',
    ],
)
def test_files_give_the_same_labels(file, text):
    assert cj.read(file(text)).to_frame().values.tolist() == [["a", "x", 1.5], ["b", "y", 2.0]]


def test_ids_keep_their_spelling(file):
    data = cj.read(file(HEADER + "007,NA,1.5\n7,None,2\n7.0,NA,3\n"))
    assert list(data.tasks) == ["007", "7", "7.0"]
    assert list(data.workers) == ["NA", "None"]


def test_one_id_in_two_types_is_one_id():
    assert cj.read(frame([(1, "x", 0.5), ("1", "y", 0.7)])).n_tasks == 1


def test_columns_can_be_named():
    table = pd.DataFrame({"item": [1], "who": [2], "score": [0.5]})
    assert cj.read(table, task="item", worker="who", label="score").label.tolist() == [0.5]


def test_the_users_frame_is_left_alone():
    table = by_worker(a=[5.0, 120.0])
    data = cj.read(table, scale=(0, 100), outside="clip")
    table.loc[0, "label"] = 6.0
    assert data.label.tolist() == [5.0, 100.0]
    assert table.label.tolist() == [6.0, 120.0]


@pytest.mark.parametrize(
    ("labels", "options", "kind"),
    [
        (["cat", "dog"], {}, "categorical"),
        ([True, False], {}, "categorical"),
        ([0.5, 1], {}, "continuous"),
        (range(11), {}, "categorical"),
        (range(12), {}, "continuous"),
        ([1.0, 2.0], {}, "categorical"),
        ([0, 1, "unsure"], {}, "categorical"),
        ([1, 2], {"scale": (1, 5)}, "continuous"),
        ([0.5, 1], {"classes": [0.5, 1]}, "categorical"),
        ([1, 2], {"scale": (1, 5), "kind": "ordinal"}, "ordinal"),
    ],
)
def test_kind(labels, options, kind):
    assert cj.read(by_worker(a=labels), **options).kind == kind


def test_a_guess_is_announced_and_gives_way_to_the_model(caplog):
    data = cj.read(by_worker(a=[1, 5], b=[2, 5]))
    assert "kind" in caplog.text
    assert cj.fit(data, "mean").tasks.consensus.tolist() == pytest.approx([1.5, 5])


def test_a_declared_kind_does_not_give_way():
    with pytest.raises(cj.ModelError, match="declared categorical"):
        cj.fit(cj.read(by_worker(a=[1, 5]), kind="categorical"), "mean")


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        ([1, "1", 1.0, "1.0", 2], {}, [1, 2]),
        (["007", "7"], {"kind": "categorical"}, ["007", "7"]),
        (["NA", "EU"], {}, ["EU", "NA"]),
        ([1, "NA", 0], {}, [0, 1]),
        ([True, True], {}, [False, True]),
        ([10, 9], {}, [9, 10]),
        ([5, 2], {"kind": "ordinal"}, [2, 3, 4, 5]),
        (["lo"], {"kind": "ordinal", "classes": ["lo", "mid", "hi"]}, ["lo", "mid", "hi"]),
    ],
)
def test_classes(labels, options, classes):
    assert cj.read(by_worker(a=labels), **options).classes.tolist() == classes


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "labels.csv is empty"),
        (HEADER, {}, "labels.csv has column names but no labels"),
        (HEADER + "a,x,\n", {}, "no usable label"),
        ("task,who,label\na,x,1\n", {}, "no column 'worker'; its columns are 'task', 'who'"),
        ("task,worker,label,label\na,x,1,2\n", {}, "2 columns 'label'"),
        (HEADER + "a,x,1.5\nb,x,2\n\nc,x,abc\n", {}, "row 5, column 'label': 'abc' is not a num"),
        (HEADER + "a,x,1\nb,x,abc\n", {"scale": (0, 5)}, "row 3, column 'label': 'abc'"),
        (HEADER + "a,x,1.5\nb,x,inf\n", {}, "row 3, column 'label': 'inf' is too large"),
        (HEADER + "a,x,1\nb,x,101\n", {"scale": (0, 100)}, "'101' is outside the scale 0 to 100"),
        (HEADER + "b,x,-1\n", {"scale": (0, 100)}, "'drop' or 'clip'"),
        (HEADER + "a,x,1.5\n,x,2\n", {}, "row 3, column 'task': the cell is empty"),
        (HEADER + 'a,x,2\nb,x,"1,5"\n', {}, "'1,5' looks like a number with a comma"),
        (HEADER + "a,x,1\nb,x,1,5\n", {}, "row 3 has 4 cells but the header has 3"),
        (HEADER + "a,x,cow\n", {"classes": ["cat", "dog"]}, "'cow' is not one of 'cat', 'dog'"),
        (HEADER + "a,x,lo\n", {"kind": "ordinal"}, "order of the levels"),
        (HEADER + "a,x,1\n", {"scale": (5, 0)}, "scale must be"),
        (HEADER + "a,x,1\n", {"kind": "numbers"}, "kind must be one of"),
        (HEADER + "a,x,1\n", {"label": "task"}, "a column of their own"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", {}, "Cannot read"),
    ],
)
def test_bad_input_is_named(file, text, options, message):
    with pytest.raises(cj.DataError, match=re.escape(message)):
        cj.read(file(text), **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(cj.DataError, match=r"absent\.csv"):
        cj.read(tmp_path / "absent.csv")


def test_text_among_few_numbers_is_named_once_a_model_needs_numbers(file):
    data = cj.read(file(HEADER + "a,x,1\na,y,2\nb,x,oops\n"))
    with pytest.raises(cj.DataError, match="row 4, column 'label': 'oops' is not a number"):
        cj.fit(data, "mean")


@pytest.mark.parametrize("kind", ["continuous", "ordinal"])
@pytest.mark.parametrize(("outside", "kept"), [("drop", [3]), ("clip", [1, 3, 5])])
def test_labels_outside_the_scale(kind, outside, kept):
    data = cj.read(by_worker(a=[0, 3, 9]), kind=kind, scale=(1, 5), outside=outside)
    assert data.to_frame().label.tolist() == kept
    assert data.n_outside == 2


def test_empty_labels_are_dropped_and_counted(file, caplog):
    data = cj.read(file(HEADER + "a,x,1.5\na,y,\n\nb,y,N/A\nc,x,2\n\n"))
    assert (data.n_labels, data.n_empty, list(data.tasks)) == (2, 2, ["a", "c"])
    assert "Dropped 2 empty labels" in caplog.text


@pytest.mark.parametrize(
    ("repeats", "kept", "repeated"),
    [("keep", [1.5, 2.5, 3.5], 1), ("first", [1.5, 2.5], 0), ("last", [2.5, 3.5], 0)],
)
def test_repeats(repeats, kept, repeated):
    rows = [("a", "x", 1.5), ("a", "y", 2.5), ("a", "x", 3.5), ("a", "x", np.nan)]
    data = cj.read(frame(rows), repeats=repeats)
    assert (data.label.tolist(), data.n_repeated) == (kept, repeated)
    assert any("repeat" in notice for notice in data.notices)


def test_workers_that_share_no_task_are_reported():
    rows = [(1, "a", 0.5), (1, "b", 0.5), (2, "b", 0.5), (2, "c", 0.5), (3, "d", 0.5)]
    data = cj.read(frame(rows))
    assert data.components.tolist() == [0, 0, 0, 1]
    assert "2 groups that share no task" in data.notices[0]
    assert cj.read(frame(rows[:4])).notices == ()


def test_components_are_joined_across_blocks_of_labels(monkeypatch):
    monkeypatch.setattr("crowdjax.core.annotations._BLOCK", 7)
    pairs = np.random.default_rng(0).integers(0, 60, (70, 2))
    data = cj.read(frame([(task, worker, 0.5) for task, worker in pairs]))
    labelled = pd.crosstab(data.worker, data.task).to_numpy()
    expected = connected_components(labelled @ labelled.T, directed=False)[1]
    assert data.components.tolist() == expected.tolist()
    assert 1 < expected.max() < data.n_workers / 2


def test_time_groups_and_features():
    table = by_worker(a=[0.5, 1.5], b=[0.5, 1.5]).assign(
        when=["2024-01-01", "2024-01-02", "2024-01-01 12:00", "2024-01-03"], size=[3, 4, 3, 4]
    )
    data = cj.read(table, time="when", groups={"a": "team"}, features=["size"])
    assert ((data.time - data.time[0]) / 3600).tolist() == [0, 24, 12, 48]
    assert data.groups["a"] == "team" != data.groups["b"]
    assert data.features["size"].tolist() == [3, 4]
    with pytest.raises(cj.DataError, match="stands twice with different values"):
        cj.read(table.assign(size=[3, 4, 5, 4]), features=["size"])
    with pytest.raises(cj.DataError, match="no row for 1 task: '1'"):
        cj.read(table, features=pd.DataFrame({"size": [3]}))


def test_real_ids_with_commas():
    data = cj.read(real("population", "labels.csv"))
    assert (data.n_tasks, data.n_workers, data.n_labels) == (1172, 2415, 4183)
    assert "midland, texas_2006" in data.tasks
