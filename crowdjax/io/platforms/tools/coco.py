"""COCO files of boxes. The format names no workers, so each has a file, or a key names them."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from crowdjax.errors import DataError
from crowdjax.io import names
from crowdjax.io.platforms import answers
from crowdjax.io.platforms.base import FILE, Numbered, Platform
from crowdjax.io.platforms.questions import Control, Export, Question
from crowdjax.io.tables import Table

_IMAGE, _WORKER, _BOXES = "image", "worker", "coco_boxes"


class Coco(Platform):
    """An image that a worker's file lists with no box is an answer of nothing."""

    title = "COCO boxes"
    task, worker = _IMAGE, FILE

    def recognises(self, columns: set[str]) -> bool:
        return _BOXES in columns

    def owns(self, record: Any) -> bool:
        keys = "images", "annotations"
        return isinstance(record, dict) and all(isinstance(record.get(k), list) for k in keys)

    def flatten(self, records: Iterable[Numbered], name: str) -> Iterator[Numbered]:
        """A record for each image and worker, numbered by the image's place in the file."""
        for _, whole in records:
            try:
                yield from _rows(whole)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise DataError(
                    f"{name} is not a COCO file of boxes. Each annotation needs a bbox of four "
                    "numbers, and the image_id of one of the images."
                ) from None

    def export(self, table: Table, task: Hashable) -> Export:
        if not (workers := [own for own in (_WORKER, FILE) if own in table.frame]):
            raise DataError(
                f"{table.name} does not say who drew each box. Give each annotation a key such as "
                "'worker', or name a folder with a COCO file for each worker."
            )
        return Export(table, self.task, workers[0], {_BOXES: Question(Control.BOXES)})


def _worker_of(record: dict[str, Any]) -> Any:
    flat = {key.rpartition(".")[2]: value for key, value in answers.dotted(record)}
    return next((flat[str(key)] for key in names.candidates(flat, _WORKER)), None)


def _rows(whole: dict[str, Any]) -> Iterator[Numbered]:
    classes = {own["id"]: own["name"] for own in whole.get("categories") or ()}
    drawn: dict[Any, dict[Any, list[Any]]] = {image["id"]: {} for image in whole["images"]}
    for mark in whole["annotations"]:
        (x, y, width, height), category = map(float, mark["bbox"]), mark.get("category_id")
        box = [x, y, round(x + width, 9), round(y + height, 9), classes.get(category, category)]
        drawn[mark["image_id"]].setdefault(_worker_of(mark), []).append(box)
    by_box = any(who is not None for own in drawn.values() for who in own)
    for number, image in enumerate(whole["images"], 1):
        own, owner = drawn[image["id"]], _worker_of(image)
        for who, boxes in (own or ({} if by_box and owner is None else {None: []})).items():
            named = (
                {} if who is None and owner is None else {_WORKER: owner if who is None else who}
            )
            yield number, {_IMAGE: image.get("file_name", image["id"]), **named, _BOXES: boxes}
