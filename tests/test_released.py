"""Today's package offers every name, argument and flag of the release at commit 19f923c.

`fixtures/released.json` is `interface()` of that commit, and is never made again. To record a
later release, run this file with that release on `PYTHONPATH`, and keep what it prints beside it.
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import pytest
import typer.main

import crowdjax as cj
from crowdjax.cli.commands import app

FIXTURES = Path(__file__).parent / "fixtures"
MODULES = ["models", "metrics", "active", "plot", "datasets", "aggregation"]
PROTOCOL = {"__call__", "__enter__", "__exit__", "__float__", "__getitem__", "__iter__", "__len__"}


def arguments(function):
    """A signature as text, without annotations: `["source", "*", "kind=None"]`."""
    found = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in found if p.name[0] != "_" and p.name != "self"]
    shown = [str(p) for p in bare if p.kind < p.KEYWORD_ONLY]
    if named := [str(p) for p in bare if p.kind >= p.KEYWORD_ONLY]:
        shown += named if any(text.startswith("*") for text in shown) else ["*", *named]
    return shown


def members(cls):
    """The public attributes and methods that a class has from crowdjax, with their arguments."""
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("crowdjax"):
            for name in [*inspect.get_annotations(base), *vars(base)]:
                if not name.startswith("_") or name in PROTOCOL:
                    value = getattr(cls, name, None)
                    yield name, arguments(value) if callable(value) else None


def describe(name, value):
    if not inspect.isclass(value):
        return {name: arguments(value) if callable(value) else None}
    if issubclass(value, BaseException):
        return {f"{name} is a {base.__name__}": None for base in value.__mro__[1:-3]}
    found = {name: arguments(value)} | {f"{name}.{k}": v for k, v in members(value)}
    return found | ({f"{name} is a dataclass": None} if dataclasses.is_dataclass(value) else {})


def flags(name, command):
    """Each flag, with its number of values and default; and the order of the positionals."""
    for p in command.params:
        about = [f"nargs={p.nargs}", f"multiple={p.multiple}"]
        about += ["required"] if p.required else [f"default={p.default!r}"]
        if p.param_type_name == "option":
            yield from ((f"{name} {flag}", about) for flag in [*p.opts, *p.secondary_opts])
    yield name, [p.name for p in command.params if p.param_type_name == "argument"]
    for word, below in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", below)


def interface():
    found = dict(flags("crowdjax", typer.main.get_command(app)))
    for prefix, module in [("cj", cj), *((f"cj.{name}", getattr(cj, name)) for name in MODULES)]:
        for name in module.__all__:
            found |= describe(f"{prefix}.{name}", getattr(module, name))
    return found


def breaks(old, new):
    """What stops a call that was written for the arguments `old` from working with `new`."""

    def split(given):
        star = next((i for i, text in enumerate(given) if text.startswith("*")), len(given))
        return given[:star], [text for text in given[star:] if text != "*"]

    def kept(before, after):  # an argument may gain a default
        return after == before or after.startswith(f"{before}=")

    (positional, named), (now_positional, now_named) = split(old), split(new)
    in_place = zip(positional, [*now_positional, *[""] * len(positional)], strict=False)
    now = now_positional + now_named
    return [
        *(f"lost or moved {before}" for before, after in in_place if not kept(before, after)),
        *(f"lost {before}" for before in named if not any(kept(before, one) for one in now)),
        *(f"needs {one}" for one in now if one not in old and "=" not in one and one[0] != "*"),
    ]


def faults(released, today):
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
        elif old is not None and today[name] is None:
            yield f"{name} cannot be called"
        elif name.startswith("crowdjax") and today[name] != old:
            yield f"{name} was {old}, and is {today[name]}"
        elif name.startswith("cj") and old is not None:
            yield from (f"{name} {fault}" for fault in breaks(old, today[name]))


def test_everything_that_was_released_is_offered():
    released = json.loads((FIXTURES / "released.json").read_text())
    assert not "\n".join(faults(released, interface()))


@pytest.mark.parametrize(
    ("new", "n_faults"),
    [
        (["a", "b=1", "*", "c=2"], 0),
        (["a=0", "b=1", "c=2", "d=3", "**more"], 0),
        (["a", "d=3", "b=1", "*", "c=2"], 1),
        (["a", "*", "b=1", "c=2"], 1),
        (["a", "b=10", "*", "c=2"], 1),
        (["a", "b=1"], 1),
        (["a", "b=1", "*", "c=2", "d"], 1),
        (None, 1),
    ],
)
def test_only_changes_that_break_a_caller_are_faults(new, n_faults):
    assert len([*faults({"cj.f": ["a", "b=1", "*", "c=2"]}, {"cj.f": new})]) == n_faults


@pytest.mark.parametrize("folder", ["format-1", "format-2", "campaign-1"])
def test_each_format_of_the_release_has_fixtures(folder):
    """test_storage and test_campaign_file open them."""
    assert any((FIXTURES / folder).iterdir())


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in interface().items())
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
