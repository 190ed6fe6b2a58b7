"""The last line of defence, for every model: has a fit strayed from what its labels say?"""

from crowdjax.core.solution import Solution


def judge(name: str, part: Solution, by_default: bool) -> str | None:
    """What is wrong, in words; or None."""
    if (found := part.problem.label_kind.departure(part)) is None:
        return None
    return (
        f"{name} {found[0]}. That happens when who labels a task depends on its truth, as with a "
        "sorted file, batches or specialists, or when the model does not suit the labels. Compare "
        f"it with model {found[1]!r}{' and the default' * (not by_default)}, or give gold."
    )
