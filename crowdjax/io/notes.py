"""Notices from any depth of reading, gathered so that the labels can keep them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from crowdjax.errors import notice

_gathered: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(message: str) -> None:
    """Give a notice, or hold it back if notices are being gathered."""
    if (held := _gathered.get()) is None:
        notice(message)
    elif message not in held:
        held.append(message)


@contextmanager
def muted() -> Iterator[list[str]]:
    """Collect notices without giving them, as when a table is read for a second time."""
    held: list[str] = []
    token = _gathered.set(held)
    try:
        yield held
    finally:
        _gathered.reset(token)


@contextmanager
def gathering() -> Iterator[list[str]]:
    """Hold notices back until the block has succeeded, so that a refusal stands alone."""
    with muted() as held:
        yield held
    for message in held:
        note(message)
