"""Every format, and every way of saving it, gives what the clean file gives."""

import gzip
import io
import json
import re
import zipfile
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import crowdjax as cj
from crowdjax.io.formats import limits
from crowdjax.io.tables import open_table
from tests.files import CLEAN, LONG, ROWS, assert_same, read, told, workbook
from tests.helpers import by_worker

HEADER, BODY = CLEAN.split("\n", 1)
LINES = CLEAN.splitlines()
EUROPEAN = LONG.to_csv(index=False, sep=";", decimal=",")
JSONL = LONG.to_json(orient="records", lines=True)
CELLS = [list(LONG.columns), *ROWS]

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": EUROPEAN,
    "thousands by points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands by spaces": EUROPEAN.replace("1234,5", "1\u202f234,5"),
    "thousands by commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": LONG.to_csv(index=False, decimal=","),
    "a typeset minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("2.25", "２．２５"),
    "per cent": re.sub(r"(\.\d+)\n", r"\1%\n", CLEAN),
    "Excel's separator line": "sep=;\r\n" + EUROPEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr and quotes": LONG.to_csv(index=False, quoting=1, lineterminator="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("5\n", "5\r", 1),
    "title": "Ratings, March\n\nExported by,the lab\n" + CLEAN,
    "title as wide as the table": "Ratings;;\n;;\n" + EUROPEAN,
    "blank rows": "\n  \n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "padding": CLEAN.replace(",", " ,\u00a0").replace("\n", "\t\n"),
    "padded quotes": LONG.to_csv(index=False, quoting=1).replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators in the body": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separators in the header": f"{HEADER},,\n{BODY}",
    "an empty first column": "".join(f",{line}\n" for line in LINES),
    "row numbers": LONG.to_csv(),
    "missing numbers": CLEAN + "007,None,N/A\n007,None,#N/A\n007,None, - \n007,None\n",
    "two files joined": "\n".join([*LINES[:4], HEADER, *LINES[4:]]),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of utf-16": gzip.compress(EUROPEAN.encode("utf-16")),
    "parquet": LONG.to_parquet(row_group_size=4),
    "parquet with an index": LONG.set_index(["task", "worker"]).to_parquet(),
    "parquet of categories": LONG.astype({"task": "category"}).to_parquet(),
    "jsonl": JSONL,
    "jsonl with gaps": JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "gzip of jsonl": gzip.compress(JSONL.encode()),
    "json": LONG.to_json(orient="records", indent=2),
    "json in a wrapper": json.dumps({"n": 9, "rows": LONG.to_dict("records")}),
    "xlsx": workbook(Labels=CELLS),
    "xlsx with a title": workbook(Labels=[["Ratings"], [], *CELLS[:3], [], *CELLS[3:]], Empty=[]),
    "xlsx with notes first": workbook(Notes=[["Collected in March"]], Labels=CELLS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_labels(form, tmp_path):
    content = FORMS[form]
    (tmp_path / "labels").write_bytes(content.encode() if isinstance(content, str) else content)
    assert_same(cj.read(tmp_path / "labels"))


def test_the_clean_file_is_read_exactly_and_quietly():
    data = read(CLEAN)
    assert (list(map(tuple, data.to_frame().values)), data.notices) == (ROWS, ())


@pytest.mark.parametrize(
    ("form", "notice"),
    [
        ("title", "Took row 4 of the stream as the header, and left out 2 rows above it"),
        ("windows-1252", "read as Windows-1252"),
        ("semicolons and decimal commas", "Read '1,5' as 1.5"),
        ("per cent", "without their %"),
        ("missing numbers", "Dropped 4 empty labels"),
        ("missing numbers", "1 row of the stream shorter than the header, from row 14"),
        ("two files joined", "1 row of the stream that repeated the header"),
        ("xlsx with notes first", "Read the sheet 'Labels'"),
    ],
)
def test_what_was_chosen_or_dropped_is_recorded(form, notice, caplog):
    assert notice in told(read(FORMS[form]))
    assert caplog.text.count(notice) == 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["é", "éa", "ÉÈ ß €1", "½±", "“é”", "ÀÎÕÜ ÿþýü §¶", "œ–Š"])
@pytest.mark.parametrize("n_rows", [1, 2, 300])
def test_short_files_and_those_dense_in_accents_are_not_mistaken(encoding, word, n_rows):
    content = f"{HEADER}\n" + f"{word},{word},1\n" * n_rows
    assert open_table(io.BytesIO(content.encode(encoding))).frame.task.tolist() == [word] * n_rows


def test_one_accent_at_the_end_of_a_long_file_decides_its_encoding():
    content = f"{HEADER}\n" + "a,x,1\n" * 20_000 + "é,x,1\n"
    assert read(content.encode("cp1252")).tasks.tolist() == ["a", "é"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "кошка"),
        ("Shift_JIS", "猫"),
        ("iso2022_jp", "猫"),
        ("UTF-16BE", "é"),
        ("utf8", "é"),
    ],
)
def test_an_encoding_can_be_named(encoding, word, caplog):
    for text in (f"{HEADER}\n{word},x,1.5\n", f'{{"task": "{word}", "worker": "x", "label": 1.5}}'):
        data = read(gzip.compress(text.encode(encoding)), encoding=encoding)
        assert data.tasks.tolist() == [word]
    assert not caplog.text


@pytest.mark.parametrize(
    ("source", "encoding", "message"),
    [
        (CLEAN, "klingon", "'klingon' is not an encoding"),
        (CLEAN, "base64", "'base64' is not an encoding"),
        (CLEAN, 1252, "'1252' is not an encoding"),
        (CLEAN, "cp1252", "is UTF-8, which cp1252 would garble"),
        (CLEAN, "utf-16", "not text in the encoding utf-16"),
        (FORMS["utf-16"], "cp1252", "not text in the encoding cp1252"),
        (FORMS["utf-16-le"], "utf-16-be", "not text in the encoding utf-16-be"),
        (FORMS["windows-1252"], "utf-8", "line 3 is not in the encoding utf-8"),
        (f"{HEADER}\n、,x,1\n".encode("shift_jis"), None, "the right one with encoding="),
        (np.random.default_rng(0).bytes(2000), None, "it is not CSV, TSV"),
        (FORMS["xlsx"], "utf-8", "not a text file, so it has no encoding"),
        (FORMS["parquet"], "utf-8", "not a text file, so it has no encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_encoding_that_does_not_fit_is_refused(source, encoding, message):
    with pytest.raises(cj.DataError, match=message):
        read(source, encoding=encoding)


@pytest.mark.parametrize("source", [LONG, pa.table(LONG), np.ones((2, 2)), io.StringIO(CLEAN)])
def test_what_is_in_memory_takes_no_encoding(source):
    with pytest.raises(cj.DataError, match="has no encoding to choose"):
        cj.read(source, encoding="utf-8")


@pytest.mark.parametrize("form", ["tabs", "gzip", "parquet", "xlsx", "jsonl"])
def test_standard_input(form, monkeypatch):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_same(cj.read("-"))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_arrow_tables(kind):
    table = pa.table({name: LONG[name].tolist() for name in LONG})
    table = table.set_column(0, "task", pa.array(LONG.task.tolist(), kind))
    assert_same(cj.read(table))
    assert_same(cj.read(table.to_batches()[0]))


def test_a_folder_of_parquet_parts(tmp_path):
    for number, start in zip((2, 10, 11), (0, 3, 6), strict=True):
        LONG[start : start + 3].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert_same(cj.read(tmp_path))
    LONG[["task"]].to_parquet(tmp_path / "truth.parquet")
    with pytest.raises(cj.DataError, match="have different columns"):
        cj.read(tmp_path)


def test_a_folder_partitioned_by_worker(tmp_path):
    LONG.to_parquet(tmp_path, partition_cols=["worker"])
    assert_same(cj.read(tmp_path), ordered=False)


def test_parquet_keeps_types_and_skips_the_columns_it_does_not_need(monkeypatch):
    levels = pd.Categorical(["hi", None, "lo"], ["lo", "mid", "hi"], ordered=True)
    table = by_worker(a=[0, 0, 0]).assign(label=levels, image="x" * 99)
    monkeypatch.setattr(limits, "CELL_BYTES", 50)
    data = read(table.to_parquet(), kind="ordinal")
    assert (list(data.tasks), list(data.classes), data.n_empty) == ([0, 2], ["lo", "mid", "hi"], 1)


@pytest.mark.parametrize("seed", range(5))
def test_parquet_dictionaries_merge_across_row_groups(seed):
    random = np.random.default_rng(seed)
    ids = {role: random.choice(["a", " a", "b", "c", "d", "e"], 40) for role in ("task", "worker")}
    table = pd.DataFrame(ids | {"label": random.choice(["x", "y", None], 40)})
    assert_same(read(table.to_parquet(row_group_size=7)), read(table.to_csv(index=False)))


def test_numbers_in_json_and_xlsx_are_the_ids_that_a_csv_file_has():
    clean = read("task,worker,label\n12345678901234567891,7,1\n2,7,0\n")
    assert_same(
        read(
            '{"task": 12345678901234567891, "worker": 7, "label": 1}\n'
            '{"label": 0.0, "worker": "7", "task": 2}'
        ),
        clean,
    )
    assert_same(read(workbook(A=[CELLS[0], ["12345678901234567891", 7, 1], [2.0, 7, 0]])), clean)


def test_a_stray_nul_is_no_reason_to_refuse_a_file():
    assert read(CLEAN.replace("007", "0\x007", 1)).tasks[0] == "0\x007"


def test_cells_under_no_name_are_mentioned():
    assert "under no column name" in told(read(f"{HEADER},\na,x,1,5\n"))


def test_nested_keys_are_dotted_columns():
    records = [{"task": t, "by": {"id": w}, "label": y} for t, w, y in ROWS]
    assert_same(read(json.dumps(records), worker="by.id"))
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    assert_same(read(file.getvalue(), worker="by.id"))


def test_a_sheet_is_asked_for():
    book = workbook(March=CELLS[:3], April=CELLS)
    with pytest.raises(cj.DataError, match="the sheets 'March', 'April'"):
        read(book)
    assert_same(read(book, sheet="april"))


@pytest.mark.parametrize(("decimal", "labels"), [(",", [1.234, 2]), (".", [1234, 2])])
def test_the_decimal_mark_can_be_given(decimal, labels):
    data = read("task;worker;label\na;x;1,234\nb;x;2\n", decimal=decimal, kind="continuous")
    assert data.label.tolist() == labels


def test_lists_of_choices_are_not_numbers():
    data = read('task,worker,label\na,x,"1,3"\nb,x,2\n', kind="categorical")
    assert data.classes.tolist() == ["1,3", "2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("task;worker;label\na;x;2\nb;x;1,234\n", "row 3, column 'label': '1,234' could be 1.234"),
        ("task;worker;label\na;x;2.5\nb;x;1,5\n", "row 3, column 'label': '1,5' has a decimal com"),
        ("task;worker;label\na;x;2,5\nb;x;1.234\n", "'1.234' has a point"),
        ("task;worker;label\na;x;2,5\nb;x;1,5\nc;x;hm\n", "row 4, column 'label': 'hm' is not a"),
        (f"{HEADER}\na,x,5%\nb,x,0.5\n", "row 3, column 'label': '0.5' has another unit"),
        (f"Title\n\n{HEADER}\na,x,1.5\n,x,2\n", "row 5, column 'task': the cell is empty"),
        (f'{HEADER}\na,x,1\nb,x,"2\nc,x,3\n', "row 3 opens a quotation mark"),
        (f'{HEADER}\n"a,x,1\nb,x,2\n"c,x,3\n', "row 2 opens a quotation mark"),
        (CLEAN.encode() + "é,x,1\n".encode("cp1252"), "line 11 is not in the encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (FORMS["parquet"][:-20], "as Parquet"),
        (FORMS["xlsx"][:-200], "as an xlsx workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "it is xls"),
        (workbook(A=[["Title"], CELLS[0], ["a", None, 1.5]]), "row 3, column 'worker'"),
        (JSONL + '{"task": "a",\n', "line 10, character 14 is not valid JSON"),
        (JSONL + '\n{"task": "a", "label": 1}\n', "row 11, column 'worker': the cell is empty"),
        (JSONL + '{"task": "a", "task": "b"}', "line 10, has the key 'task' twice"),
        (JSONL + '{"task": "a", "worker": "x", "label": [1]}', "Row 10, column 'label' holds a"),
        ("".encode("utf-16"), "is empty"),
        ("[[1, 2]]", "not a record"),
        ("[]", "an empty list"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_unclear_is_refused_by_row_and_cause(content, message, caplog):
    with pytest.raises(cj.DataError, match=re.escape(message)):
        read(content)
    assert not caplog.text


def test_a_gzip_that_unpacks_to_gigabytes_is_refused_near_its_start():
    bomb = gzip.compress(b"a,x,1\n" * (1 << 20)) * 1000
    with pytest.raises(cj.DataError, match="unpacks to over 128 MiB"):
        read(bomb + b"a reader that came this far would call the file damaged")


def test_a_workbook_that_unpacks_to_gigabytes_is_refused_unread():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", zlib.compress(b" "))
        archive.filelist[0].file_size = 3 << 30
    with pytest.raises(cj.DataError, match="unpacks to over"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: f"{CLEAN}{'a' * (5 << 20)},x,1\n", "row 11 has a cell longer than the limit"),
        (lambda: "a" * (9 << 20), "row 1 has a cell longer than the limit"),
        (lambda: JSONL + json.dumps({"task": "a" * (5 << 20)}), "row 10 has a cell longer"),
        (lambda: LONG[:1].assign(task="a" * (5 << 20)).to_parquet(), "a cell longer"),
        (lambda: "[" * 100_000, "nested deeper than the limit of 64"),
        (lambda: '{"a":' * 70 + "1" + "}" * 70, "nested deeper than the limit of 64"),
        (lambda: HEADER + ",x" * 50_000, "limit of 50,000 columns"),
        (lambda: HEADER + ",x" * 9_000 + "\n" * 200_000, "limit of 1,000,000,000 cells"),
    ],
)
def test_limits(content, message):
    with pytest.raises(cj.DataError, match=message):
        read(content())


def test_the_limit_on_size(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "TEXT_BYTES", 100)
    (tmp_path / "labels.csv").write_bytes(CLEAN.encode())
    for source in (tmp_path / "labels.csv", io.StringIO(CLEAN)):
        with pytest.raises(cj.DataError, match="is too large"):
            cj.read(source)


def test_a_long_cell_within_the_limit_is_read():
    assert_same(read(LONG.assign(text=["a\n" * 500_000] + [""] * 8).to_csv(index=False)))


TRUTH = pd.DataFrame({"task": ["007", "café", "NA"], "truth": [1.5, -2.25, 1000.0]})


@pytest.mark.parametrize(
    "content",
    [
        ("Answers, final\n" + TRUTH.to_csv(index=False, sep=";", decimal=",")).encode("utf-16"),
        gzip.compress(TRUTH.rename(columns=str.upper).to_csv(sep="\t").encode()),
        TRUTH.set_axis(["Item", "Gold"], axis=1).assign(note="x").iloc[:, ::-1].to_csv().encode(),
        TRUTH.set_index("task").rename_axis("photo").to_parquet(),
        TRUTH.to_json(orient="records", lines=True).encode(),
        workbook(Truth=[["Answers"], ["photo", "age"], *TRUTH.values.tolist()]),
    ],
    ids=["european", "gzip", "other names", "parquet", "jsonl", "xlsx"],
)
def test_gold_and_truth_take_the_same_path(content):
    fit = cj.fit(LONG, "mean", gold=io.BytesIO(content))
    assert fit.tasks.consensus[TRUTH.task].tolist() == pytest.approx(TRUTH.truth.tolist())
    fit = cj.fit(LONG, "mean")
    assert fit.score(io.BytesIO(content)).equals(fit.score(TRUTH))


def test_features_and_groups_take_the_same_path():
    features = "Sizes\nItem;size\n007;0,5\ncafé;1\nNA;2\na b;3\n".encode("cp1252")
    groups = workbook(A=[["Group", "Rater"], ["x", "w1"], ["x", "Zoë"], ["y", "None"]])
    data = read(CLEAN, features=io.BytesIO(features), groups=io.BytesIO(groups))
    assert (data.features["size"].tolist(), data.groups.tolist()) == ([0.5, 1, 2, 3], [*"xxy"])
    assert "Windows-1252" in told(data)


def test_truth_without_a_header_does_not_lose_its_first_row():
    with pytest.raises(cj.DataError, match="starts with the task '007'"):
        cj.fit(LONG, "mean").score(io.StringIO(TRUTH.to_csv(index=False, header=False)))
