"""Label Studio's JSON export, as a row for each annotation, like its CSV export."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from crowdjax.errors import DataError, count, listing
from crowdjax.io.notes import note

ANSWER = "result."  # begins the name of each control's column
_LISTS = ("annotations", "completions")  # the second is its name before version 1.0
_WHOLE_TASK = ("choices", "rating", "number", "text", "taxonomy", "selected", "datetime")
_REGION = frozenset({"start", "x", "points", "rle", "sequence", "ranges"})


def is_task(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    given = next((record[key] for key in _LISTS if key in record), None)
    if not isinstance(given, list):
        return False
    return "data" in record or any(isinstance(one, dict) and "result" in one for one in given)


def annotations(tasks: Iterable[tuple[int, Any]], name: str) -> Iterator[tuple[int, Any]]:
    """Each annotation as a record, numbered by its task. Predictions and drafts are not labels."""
    seen: Counter[str] = Counter()
    regions: Counter[str] = Counter()
    for number, task in tasks:
        try:
            given = task.get(_LISTS[0]) or task.get(_LISTS[1]) or []
            rows = [_row(task, annotation, regions, seen) for annotation in given]
        except (AttributeError, KeyError, TypeError):
            raise DataError(
                f"{name}, row {number} is not a Label Studio task with annotations and their "
                "results. Export the project again as JSON."
            ) from None
        seen.update(unlabelled=int(not rows), annotations=len(rows))
        yield from ((number, row) for row in rows)
    if not seen["answers"]:
        held = f"only regions, from {listing(regions)}" if regions else "no answers"
        raise DataError(f"{name} has {held}. It needs a choice, rating or number for each task.")
    if regions:
        note(f"Left out {count(regions.total(), 'marked region')}, from {listing(regions)}.")
    if seen["unlabelled"]:
        note(f"Left out {count(seen['unlabelled'], 'task')} that nobody annotated.")
    if seen["several"]:
        note(
            f"Joined the choices of {count(seen['several'], 'answer')} into one class, with ' | '."
        )


def _row(task: Any, annotation: Any, regions: Counter[str], seen: Counter[str]) -> dict[str, Any]:
    worker = annotation.get("completed_by")
    row = {
        "id": task.get("id"),
        "completed_by": worker.get("id", worker.get("email"))
        if isinstance(worker, dict)
        else worker,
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
        row[ANSWER + control] = " | ".join(sorted(str(word) for word in words if word is not None))
        seen.update(answers=1, several=int(len(words) > 1))
    return row
