"""A consensus of structured labels, as tables and as the files that other tools read."""

import json
from typing import Any, cast

import pandas as pd

from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.core.solution import Answers, Result
from crowdjax.io.cells import for_json
from crowdjax.kinds.structured.base import Structured, class_key, column_of
from crowdjax.kinds.structured.boxes import Boxes


def _answers(result: Result, what: str) -> Answers:
    if (answers := result.parts[0].answers) is None:
        raise UnsupportedError(f"{what} is for spans, boxes, text, masks and other answers.")
    return answers


def details(result: Result) -> pd.DataFrame:
    """`Fit.details`."""
    _answers(result, "details")
    rows = cast(Structured, result.kind).details(result.parts[0])
    rows = rows[rows["task"] < len(result.tasks)]
    return rows.drop(columns="task").set_axis(result.tasks.index[rows["task"].to_numpy(int)])


def plain_tasks(result: Result) -> pd.DataFrame:
    """The task table, with each consensus in its plain form."""
    texts = _answers(result, "JSON Lines").consensus[: len(result.tasks)]
    return result.tasks.assign(consensus=column_of(map(json.loads, texts)))


def as_lines(result: Result) -> str:
    """JSON Lines, with a record for each task."""
    tasks = plain_tasks(result)
    rows = zip(map(for_json, tasks.index), tasks.to_dict("records"), strict=True)
    return "".join(json.dumps({"task": task} | row) + "\n" for task, row in rows)


def as_coco(result: Result) -> str:
    """COCO's JSON. A task's id is its image's `file_name`, and each box has a `score`."""
    if not isinstance(result.kind, Boxes):
        raise UnsupportedError(f"COCO is for boxes, and these labels are {result.kind.name}.")
    found, categories, boxes = details(result), dict[str, dict[str, Any]](), list[Any]()
    kept = found[found["kept"]] if "probability" in found else found[:0]
    chances = {task: own.tolist() for task, own in kept.get("probability", kept).groupby(level=0)}
    for image, (task, row) in enumerate(result.tasks.iterrows(), 1):
        known = [] if result.is_gold[image - 1] else chances.get(task, [])
        scores = known or [row["confidence"]] * len(row["consensus"])
        for (x1, y1, x2, y2, *name), score in zip(row["consensus"], scores, strict=True):
            category = {"id": len(categories) + 1, "name": str(*name) or "object"}
            category = categories.setdefault(class_key(*name), category)
            width, height = (float(f"{side:.9g}") for side in (x2 - x1, y2 - y1))
            ids = {"id": len(boxes) + 1, "image_id": image, "category_id": category["id"]}
            shape = {"bbox": [x1, y1, width, height], "area": width * height, "iscrowd": 0}
            boxes.append(ids | shape | {"score": score})
    images = [{"id": n, "file_name": str(task)} for n, task in enumerate(result.tasks.index, 1)]
    whole = {"info": {}, "images": images, "annotations": boxes}
    return json.dumps(whole | {"categories": list(categories.values())}) + "\n"
