"""What crowdjax raises, warns of and mentions."""

import logging
import re
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import islice

# What moves the cursor, reorders what follows, or cannot be encoded or stand in XML.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

HELD: ContextVar[list[str] | None] = ContextVar("notices", default=None)
"""Where notices go while `io.notes` holds them back."""


class DataError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class ModelError(DataError):
    """A model, a setting or a method that cannot be used, or a breach of the model contract."""


class ConvergenceWarning(UserWarning):
    """A fit ended without an answer that can be trusted."""


class ConsensusWarning(UserWarning):
    """A fit departs from the mean or the vote further than its evidence supports."""


def notice(message: str) -> None:
    """Tell the user what was done on their behalf, through the `crowdjax` logger."""
    if (held := HELD.get()) is None:
        logging.getLogger("crowdjax").warning(printable(message, keep="\n"))
    elif message not in held:
        held.append(message)


def printable(value: object, keep: str = "") -> str:
    """The text with its control characters spelled out, as `\\x1b`, but for those in `keep`."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(value))


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    shown = [quote(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def quote(value: object, longest: int = 60) -> str:
    """Quote a user's value, cut short and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= longest else text[:longest] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """`Did you mean m-cbs? `, or nothing if no name is close."""
    close = get_close_matches(name, list(known), n=1, cutoff=0.65)
    return f"Did you mean {close[0]}? " if close else ""


def count(n: int, noun: str) -> str:
    """`1 label`, `2 labels`."""
    return f"{n:,} {noun}" + ("" if n == 1 else "s")
