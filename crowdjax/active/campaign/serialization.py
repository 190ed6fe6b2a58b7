"""A campaign's model and policy as JSON. A file holds no code, so a function is only named."""

from dataclasses import fields, is_dataclass
from typing import Any

from crowdjax import active
from crowdjax.core.protocols.model import FunctionModel, Model
from crowdjax.core.protocols.registry import registered
from crowdjax.core.protocols.score import Score
from crowdjax.errors import ModelError


def _classes() -> dict[str, type]:
    """What a file can name, by class name. Of two with one name, the built-in or earlier wins."""
    known = *(getattr(active, n) for n in active.__all__), *registered(Model), *registered(Score)
    return {own.__name__: own for own in reversed(known)}


def to_json(value: object) -> object:
    """A model, a policy or one of their settings, as JSON."""
    name = type(value).__name__
    if is_dataclass(value) and _classes().get(name) is type(value):
        settings = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        return {"class": name, "settings": settings}
    if isinstance(value, tuple):
        return [to_json(one) for one in value]
    if callable(value) or is_dataclass(value):
        own = value.name if isinstance(value, FunctionModel) else getattr(value, "__name__", name)
        return {"code": own}
    return value.item() if hasattr(value, "item") else value


def from_json(value: Any, argument: str) -> Any:
    """The inverse of `to_json`. An error tells the user to pass `argument` again."""
    if isinstance(value, list):
        return tuple(from_json(one, argument) for one in value)
    if not isinstance(value, dict):
        return value
    if (own := _classes().get(value.get("class", ""))) is None:
        raise ModelError(
            f"This campaign's {argument} uses {value.get('code') or value['class']}, and its file "
            f"holds no code. Pass {argument}= again, or register its class first."
        )
    return own(**{name: from_json(one, argument) for name, one in value["settings"].items()})
