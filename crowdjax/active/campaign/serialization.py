"""A campaign's model and policy as JSON. A file holds no code, so a function is only named."""

from dataclasses import fields, is_dataclass
from typing import Any

from crowdjax import active, models
from crowdjax.core.protocols.model import FunctionModel
from crowdjax.errors import ModelError

_CLASSES = {name: getattr(home, name) for home in (active, models) for name in home.__all__}


def write(value: Any) -> Any:
    name = type(value).__name__
    if is_dataclass(value) and _CLASSES.get(name) is type(value):
        settings = {field.name: write(getattr(value, field.name)) for field in fields(value)}
        return {"class": name, "settings": settings}
    if isinstance(value, tuple):
        return [write(one) for one in value]
    if callable(value) or is_dataclass(value):
        own = value.name if isinstance(value, FunctionModel) else getattr(value, "__name__", name)
        return {"code": own}
    return value.item() if hasattr(value, "item") else value


def read(value: Any, argument: str) -> Any:
    if isinstance(value, list):
        return tuple(read(one, argument) for one in value)
    if not isinstance(value, dict):
        return value
    if "code" in value:
        raise ModelError(
            f"This campaign's {argument} uses {value['code']}, and its file holds no code. Pass "
            f"{argument}= again."
        )
    return _CLASSES[value["class"]](**{k: read(v, argument) for k, v in value["settings"].items()})
