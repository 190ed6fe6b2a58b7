"""From whatever a user calls a model to a `Model`."""

from collections.abc import Callable, Iterable
from typing import Any

from crowdjax import models
from crowdjax.data.annotations import Kind
from crowdjax.errors import ModelError, quote, suggestion
from crowdjax.models.contract import FunctionModel, Model, ModelData

ModelLike = str | Model | Callable[[ModelData], Any]

BUILT_IN: dict[str, type[Model]] = {
    model.name: model for model in (getattr(models, name) for name in models.__all__)
}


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
    if name not in BUILT_IN:
        raise ModelError(
            f"There is no model {quote(model)}. {suggestion(name, BUILT_IN)}"
            f"The models are auto, {', '.join(sorted(BUILT_IN))}; or give a NumPyro function."
        )
    return BUILT_IN[name]()


def shared_kind(given: Iterable[ModelLike]) -> Kind | None:
    """The kind of label that all these models take, which saves guessing it from the labels."""
    kinds = {model.kind if model else None for model in map(resolve, given)}
    return kinds.pop() if len(kinds) == 1 else None
