"""Label Studio. Its JSON export becomes a row for each annotation, like its CSV export."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from crowdjax.errors import DataError, count, listing, notice
from crowdjax.io.platforms.base import TRUE, Numbered, Platform

_LISTS = ("annotations", "completions")  # the second is its name before version 1.0
_WHOLE_TASK = ("choices", "rating", "number", "text", "taxonomy", "selected", "datetime")
_DETAILS = "id|annotator|annotation_id|(crea|upda)ted_at|lead_time|agreement|was_cancelled"
_REGION = frozenset({"start", "x", "points", "rle", "sequence", "ranges"})


class LabelStudioJson(Platform):
    """The full export: a record for each task, which holds its annotations."""

    title = "a Label Studio export"
    task, worker, marks, answer = "id", "completed_by", ("was_cancelled",), r"result\..*"
    unwanted = (("was_cancelled", TRUE, "cancelled"), ("last_action", "rejected", "rejected"))

    def owns(self, record: Any) -> bool:
        keys = [key for key in _LISTS if isinstance(record, dict) and key in record]
        if not keys or not isinstance(given := record[keys[0]], list):
            return False
        return "data" in record or any(isinstance(one, dict) and "result" in one for one in given)

    def flatten(self, records: Iterable[Numbered], name: str) -> Iterator[Numbered]:
        """Each annotation, numbered by its task. Predictions and drafts are not labels."""
        seen: Counter[str] = Counter()
        regions: Counter[str] = Counter()
        for number, task in records:
            try:
                given = task.get(_LISTS[0]) or task.get(_LISTS[1]) or []
                rows = [_row(task, annotation, regions, seen) for annotation in given]
            except (AttributeError, KeyError, TypeError):
                raise DataError(
                    f"{name}, row {number} is not a Label Studio task with annotations and their "
                    "results. Export the project again as JSON."
                ) from None
            seen.update(unlabelled=int(not rows))
            yield from ((number, row) for row in rows)
        if not seen["answers"]:
            held = f"only regions, from {listing(regions)}" if regions else "no answers"
            raise DataError(f"{name} has {held}. Each task needs a choice, rating or number.")
        if regions:
            notice(f"Left out {count(regions.total(), 'marked region')}, from {listing(regions)}.")
        if seen["unlabelled"]:
            notice(f"Left out {count(seen['unlabelled'], 'task')} that nobody annotated.")
        if several := seen["several"]:
            notice(f"Joined the choices of {count(several, 'answer')} into one class, with ' | '.")


class LabelStudioCsv(Platform):
    """The CSV and JSON-MIN exports, which have a row for each annotation."""

    title = LabelStudioJson.title
    task, worker, marks = "id", "annotator", ("annotation_id",)
    answer = rf"(?!({_DETAILS})$).*"
    has_bare_inputs = True
    unwanted = LabelStudioJson.unwanted[:1]


def _row(task: Any, annotation: Any, regions: Counter[str], seen: Counter[str]) -> dict[str, Any]:
    worker = annotation.get("completed_by")
    worker = worker.get("id", worker.get("email")) if isinstance(worker, dict) else worker
    row = {
        "id": task.get("id"),
        "completed_by": worker,
        "was_cancelled": bool(annotation.get("was_cancelled") or annotation.get("skipped")),
        **{key: annotation.get(key) for key in ("last_action", "created_at", "lead_time")},
        "data": task.get("data"),
    }
    for result in annotation.get("result") or []:
        control, value = result.get("from_name", "relation"), result.get("value") or {}
        key = next((key for key in _WHOLE_TASK if key in value), None)
        if key is None or _REGION & value.keys():
            regions[control] += 1
            continue
        chosen = value[key] if isinstance(value[key], list) else [value[key]]
        words = [" > ".join(one) if isinstance(one, list) else one for one in chosen]
        row["result." + control] = " | ".join(sorted(str(one) for one in words if one is not None))
        seen.update(answers=1, several=int(len(words) > 1))
    return row
