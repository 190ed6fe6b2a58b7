"""From whatever a user calls a model to a `Model`."""

from collections.abc import Callable, Iterable
from typing import Any

from crowdjax.core.annotations import Kind
from crowdjax.core.model_data import ModelData
from crowdjax.core.protocols.model import FunctionModel, Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.errors import ModelError, quote, suggestion

ModelLike = str | Model | Callable[[ModelData], Any]


def resolve(model: ModelLike) -> Model | None:
    """The model meant, or None for `auto`, which depends on the labels."""
    if isinstance(model, Model):
        return model
    if isinstance(model, type) and issubclass(model, Model):
        return model()
    if callable(model):
        return FunctionModel(model)
    name = str(model).strip().lower().replace("_", "-")
    if name == "auto":
        return None
    if name not in (known := by_name(Model)):
        raise ModelError(
            f"There is no model {quote(model)}. {suggestion(name, known)}"
            f"The models are auto, {', '.join(sorted(known))}; or give a NumPyro function."
        )
    return known[name]()


def shared_kind(given: Iterable[ModelLike]) -> Kind | None:
    """The kind of label that all these models take, which saves guessing it from the labels."""
    kinds = {model.kind if model else None for model in map(resolve, given)}
    return kinds.pop() if len(kinds) == 1 else None
