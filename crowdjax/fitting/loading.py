"""`load`: a saved fit, ready to be read or updated."""

import os
from dataclasses import replace

import jax

from crowdjax.core.program import analyse
from crowdjax.errors import ModelError, listing
from crowdjax.fitting.consensus import as_fit
from crowdjax.kinds.inputs import model_data
from crowdjax.models.catalogue import ModelLike, resolve
from crowdjax.models.structured.base import AlignedModel
from crowdjax.results import storage
from crowdjax.results.fitted import Fit


def load(path: str | os.PathLike[str], model: ModelLike | None = None) -> Fit:
    """Open a saved fit. Its tables and draws need no code.

    Args:
        path: what `Fit.save` wrote.
        model: the user's function or unregistered model that was fitted, to predict from it again.

    Returns:
        The fit.

    Raises:
        DataError: if the file is damaged, was saved in a newer format, or holds a kind of label
            that is not registered.
    """
    contents = storage.read(path)
    if model is None or contents.model is not None:
        return as_fit(contents)
    if (given := resolve(model)) is None:
        raise ModelError(f"Pass the function {contents.name} itself as the model.")
    part = contents.parts[0]
    with jax.enable_x64(True):
        aligned = isinstance(given, AlignedModel) and given.name == contents.name
        sites = part.sites if aligned else analyse(given, model_data(part.problem)).sites
    if differing := {(s.name, s.shape) for s in sites} ^ {(s.name, s.shape) for s in part.sites}:
        raise ModelError(
            f"{given.name} is not the model {contents.name} that was saved: they differ in the "
            f"sites {listing(sorted({name for name, _ in differing}))}."
        )
    request = contents.request
    if "model" in request.lost:
        request = replace(request, model=given, lost=tuple(set(request.lost) - {"model"}))
    return as_fit(replace(contents, model=given, request=request))
