"""The API reference, and the check that it is complete.

A name is public if it is in the `__all__` of the package, or of a module that is itself public.
The build warns, and so fails, when such a name is on no page, or when anything on a page has no
docstring.

`.. api:: crowdjax.metrics` documents all of a module's public names, or those in its body. With
`:settings-only:`, classes are shown with their settings and without their methods.
"""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, ClassVar, get_args

from docutils import nodes
from docutils.parsers.rst import directives
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.ext.napoleon import GoogleDocstring
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.inspect import stringify_signature

logger = logging.getLogger(__name__)

LONGEST_UNION = 4  # of types, that still fits on one line of a signature
MEMBERS = {
    FunctionType: "automethod",
    classmethod: "automethod",
    staticmethod: "automethod",
    property: "autoproperty",
    cached_property: "autoproperty",
}


def public_names(module: str) -> Iterator[str]:
    """The dotted name of everything public in `module` and in its public modules."""
    for name in import_module(module).__all__:
        yield f"{module}.{name}"
        if isinstance(getattr(import_module(module), name), ModuleType):
            yield from public_names(f"{module}.{name}")


def own_bases(cls: type) -> list[type]:
    """`cls` and those of its bases that come from the same package."""
    package = cls.__module__.partition(".")[0]
    return [base for base in cls.__mro__ if base.__module__.partition(".")[0] == package]


def members(cls: type) -> dict[str, str]:
    """The autodoc directive for each public method and property, inherited ones included."""
    found: dict[str, str] = {}
    for base in own_bases(cls):
        for name, member in vars(base).items():
            if type(member) in MEMBERS and (name == "__call__" or not name.startswith("_")):
                found.setdefault(name, MEMBERS[type(member)])
    return found


def has_docstring(thing: Any) -> bool:
    """A class needs its own. The signature that a dataclass writes for itself does not count."""
    if not isinstance(thing, type):
        return bool(inspect.getdoc(thing))
    return bool(thing.__doc__) and not thing.__doc__.startswith(f"{thing.__name__}(")


def text_below_assignment(package: str, name: str) -> list[str]:
    """The docstring of a constant or a type alias, from whichever module assigns it."""
    for module in [one for one in sys.modules if one.partition(".")[0] == package]:
        if name in vars(sys.modules[module]):
            documented = ModuleAnalyzer.for_module(module).find_attr_docs()
            if ("", name) in documented:
                return list(documented["", name])
    return []


class Api(SphinxDirective):
    """Expands to an autodoc directive for each name."""

    required_arguments = 1
    has_content = True
    option_spec: ClassVar = {"settings-only": directives.flag}

    def run(self) -> list[nodes.Node]:
        module = import_module(self.arguments[0])
        lines = [f".. currentmodule:: {module.__name__}", ""]
        for name in " ".join(self.content).split() or sorted(module.__all__, key=str.lower):
            lines += self.entry(module, name)
        self.env.note_reread()  # `__all__` may change while no page does
        self.state_machine.insert_input(lines, f"the reference of {module.__name__}")
        return []

    def entry(self, module: ModuleType, name: str) -> list[str]:
        thing, package = getattr(module, name), module.__name__.partition(".")[0]
        path = f"{module.__name__}.{name}"
        defined_here = getattr(thing, "__module__", "").partition(".")[0] == package
        if not (defined_here and callable(thing) and getattr(thing, "__name__", "") == name):
            text = text_below_assignment(package, name)
            self.require(bool(text), path)
            body = GoogleDocstring(text, self.config).lines()
            return [f".. data:: {name}", "", *(f"   {line}" for line in body), ""]
        self.require(has_docstring(thing), path)
        if not isinstance(thing, type):
            return [f".. autofunction:: {name}", ""]
        lines = [f".. autoclass:: {name}", ""]
        if "settings-only" in self.options:
            return lines
        for member, directive in members(thing).items():
            self.require(has_docstring(getattr(thing, member)), f"{path}.{member}")
            lines += [f"   .. {directive}:: {member}", ""]
        return lines

    def require(self, documented: bool, path: str) -> None:
        if not documented:
            logger.warning("%s has no docstring", path, location=self.get_location())


def described_settings(cls: type) -> dict[str, str]:
    """The entries under `Args:` or `Attributes:` in a class's docstring, by their names."""
    sections = re.findall(
        r"^(?:Args|Attributes):\n((?: .*\n)+)", inspect.cleandoc(cls.__doc__ or "") + "\n", re.M
    )
    entries = re.finditer(r"^ {4}(\w[\w, ]*):.*\n(?: {5}.*\n)*", "".join(sections), re.M)
    return {entry[1]: entry[0] for entry in entries}


def inherit_settings(
    app: Sphinx, what: str, name: str, cls: Any, options: Any, lines: list[str]
) -> None:
    """Add to a dataclass's docstring the settings that only its bases describe."""
    if what != "class" or not dataclasses.is_dataclass(cls):
        return
    left, inherited = {field.name for field in dataclasses.fields(cls)}, []
    for base in own_bases(cls):
        for names, entry in described_settings(base).items():
            if base is not cls and left & set(names.split(", ")):
                inherited += entry.splitlines()
            left -= set(names.split(", "))
    headings = [at for at, line in enumerate(lines) if line in ("Args:", "Attributes:")]
    if headings:
        lines[headings[0] + 1 : headings[0] + 1] = inherited
    elif inherited:
        end = lines.index("Example:") if "Example:" in lines else len(lines)
        lines[end:end] = ["", "Args:", *inherited, ""]


def add_name(app: Sphinx, what: str, name: str, cls: Any, options: Any, lines: list[str]) -> None:
    """Below a class's summary, say what it is called where a name is wanted, as in `fit`."""
    if what == "class" and isinstance(vars(cls).get("name"), str) and "" in lines:
        lines[lines.index("") : lines.index("")] = [f"Its name is `{cls.name}`."]


def keep_colons(app: Sphinx, what: str, name: str, _: Any, options: Any, lines: list[str]) -> None:
    """Napoleon takes what precedes a colon in these lines for a type, so give it an empty one."""
    for at, line in enumerate(lines):
        if line and (lines[at - 1] == "Returns:" if at else what == "property"):
            lines[at] = re.sub(r"^ *", r"\g<0>: ", line)


def plain_signature(app: Sphinx, what: str, name: str, thing: Any, *_: Any) -> Any:
    """Leave out private parameters, and annotations that say less than the docstring does.

    Those are a setting's, which holds code, and a union such as "a path, a file or a table".
    """
    if what not in ("class", "function", "method") or not callable(thing):
        return None
    try:
        signature = inspect.signature(thing)
    except ValueError:  # an exception has none
        return None
    shown = []
    for parameter in signature.parameters.values():
        if dataclasses.is_dataclass(thing) or len(get_args(parameter.annotation)) > LONGEST_UNION:
            parameter = parameter.replace(annotation=parameter.empty)
        if parameter.name != "self" and not parameter.name.startswith("_"):
            shown.append(parameter)
    text = stringify_signature(signature.replace(parameters=shown), unqualified_typehints=True)
    parameters, _arrow, returned = text.partition(") -> ")
    return (parameters + ")", "" if what == "class" else returned) if returned else (text, "")


def check_complete(app: Sphinx, env: BuildEnvironment) -> None:
    documented = env.get_domain("py").objects
    for name in public_names(app.config.project):
        if name not in documented:
            logger.warning("%s is public, but missing from the reference in docs/api", name)


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("api", Api)
    for edit in (inherit_settings, add_name, keep_colons):
        app.connect("autodoc-process-docstring", edit, priority=400)  # before napoleon
    app.connect("autodoc-process-signature", plain_signature)
    app.connect("env-check-consistency", check_complete)
    return {"parallel_read_safe": True}
