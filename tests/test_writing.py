"""CSV output is safe in a spreadsheet, and reads back as it was."""

import csv
import io

import pandas as pd
import pytest

from crowdjax.data.writing import write_csv


def written(table, **options):
    write_csv(table, file := io.StringIO(), **options)
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "'=1"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_are_neutralised_wherever_they_stand(text, dtype):
    table = pd.DataFrame({text: [text]}, pd.Index([text], name=text), dtype=dtype)
    assert written(table) == [["'" + text] * 2] * 2
    assert written(table, neutralise=False) == [[text] * 2] * 2
    assert table.iloc[0, 0] == text


def test_numbers_and_plain_text_are_untouched():
    table = pd.DataFrame({"a": [-1.5, None], "b": ["-3", "-1e-3"], "c": [-2, "it's"], -1: "a=b"})
    assert written(table, index=False) == [
        ["a", "b", "c", "-1"],
        ["-1.5", "-3", "-2", "a=b"],
        ["", "-1e-3", "it's", "a=b"],
    ]


def test_several_index_levels_to_a_binary_stream():
    index = pd.MultiIndex.from_tuples([("=é", -1)], names=["task", "attribute"])
    write_csv(pd.DataFrame({"x": [1]}, index), file := io.BytesIO())
    assert file.getvalue().decode() == "task,attribute,x\n'=é,-1,1\n"
