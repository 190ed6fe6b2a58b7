"""Notices from any depth of reading, gathered so that the labels can keep them."""

from collections.abc import Iterator
from contextlib import contextmanager

from crowdjax.errors import HELD, notice


@contextmanager
def muted() -> Iterator[list[str]]:
    """Collect notices without giving them, as when a table is read for a second time."""
    held: list[str] = []
    token = HELD.set(held)
    try:
        yield held
    finally:
        HELD.reset(token)


@contextmanager
def gathering() -> Iterator[list[str]]:
    """Hold notices back until the block has succeeded, so that a refusal stands alone."""
    with muted() as held:
        yield held
    for message in held:
        notice(message)
