"""One small simulated crowd, and the means to save it in other forms and compare the results."""

import io

import numpy as np
import openpyxl
import pandas as pd

import crowdjax as cj

ROWS = [
    (task, worker, label)
    for task, given in {
        "007": (1.5, 2.25, None),
        "café": (-3.0, None, 1234.5),
        "NA": (0.125, 4.0, 5.5),
        "a b": (None, 7.75, 8.0),
    }.items()
    for worker, label in zip(("w1", "Zoë", "None"), given, strict=True)
    if label is not None
]
LONG = pd.DataFrame(ROWS, columns=["task", "worker", "label"])
CLEAN = LONG.to_csv(index=False, lineterminator="\n")


def read(content, **options):
    return cj.read(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def assert_same(data, clean=None, *, ordered=True):
    clean = read(CLEAN) if clean is None else clean
    assert (data.kind, data.attributes) == (clean.kind, clean.attributes)
    assert np.array_equal(data.classes, clean.classes)
    rows = [one.to_frame().values.tolist() for one in (data, clean)]
    assert rows[0] == rows[1] if ordered else sorted(rows[0]) == sorted(rows[1])
    if ordered:
        assert (list(data.tasks), list(data.workers)) == (list(clean.tasks), list(clean.workers))


def told(data):
    return "\n".join(data.notices)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()
