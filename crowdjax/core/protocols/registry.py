"""The one registry, through which kinds, models, algorithms, calibrators and scores are found."""

from importlib import import_module
from typing import ClassVar, TypeVar

from crowdjax.errors import ModelError


class Extension:
    """The base of the five protocols.

    Attributes:
        name: what users, the command line and saved files call it.
    """

    name: ClassVar[str]
    # The modules that register a protocol's built-ins. They are imported when first needed.
    _built_in: ClassVar[tuple[str, ...]] = ()


Class = TypeVar("Class", bound=type[Extension])

_REGISTERED: dict[tuple[object, ...], type[Extension]] = {}


def register(extension: Class) -> Class:
    """Make a class known by its `name`, as the built-ins are. Use it as a decorator.

    Defining the same class again, as a notebook's cell does, replaces it.

    Args:
        extension: a subclass of `LabelKind`, `Model`, `Algorithm`, `Calibrator` or `Score`.

    Returns:
        The same class.

    Raises:
        ModelError: if it is none of those, has no name, or takes the name of another.

    Example:
        >>> import crowdjax as cj
        >>> from dataclasses import dataclass
        >>> @cj.register
        ... @dataclass(frozen=True, kw_only=True)
        ... class Loose(cj.models.MCBS):
        ...     bias_sd: float = 1.0
        ...     name = "loose"
        >>> crowd = cj.simulate("loose", n_tasks=20, n_workers=5, labels_per_task=3)
    """
    protocols = [base for base in getattr(extension, "__mro__", ()) if Extension in base.__bases__]
    if not protocols or not isinstance(getattr(extension, "name", None), str):
        raise ModelError(
            "register takes a subclass of LabelKind, Model, Algorithm, Calibrator or Score that "
            f"has a name, not {extension!r}."
        )
    if not extension.__module__.startswith("crowdjax."):
        registered(protocols[0])  # the built-ins have the first claim on a name
    key = protocols[0], extension.name, getattr(extension, "models", ())
    earlier = _REGISTERED.get(key, extension)
    if (earlier.__module__, earlier.__name__) != (extension.__module__, extension.__name__):
        raise ModelError(
            f"{extension.__name__} cannot be called {extension.name!r}: that is the name of "
            f"{earlier.__module__}.{earlier.__name__}. Give it a name of its own."
        )
    _REGISTERED[key] = extension
    return extension


def registered(protocol: Class) -> list[Class]:
    """Every registered subclass of one of the five protocols, the built-ins first."""
    for module in protocol._built_in:
        import_module(module)
    return [found for found in _REGISTERED.values() if issubclass(found, protocol)]  # type: ignore[misc]


def by_name(protocol: Class) -> dict[str, Class]:
    """The same, for kinds, models and scores, whose names are unique."""
    return {found.name: found for found in registered(protocol)}
