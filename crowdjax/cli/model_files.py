"""`--model FILE.py` and `--model FILE.py:NAME`.

The file is imported before the labels are read, so a kind that it registers can be a `--kind`.
"""

import importlib.util
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import crowdjax as cj
from crowdjax.errors import ModelError, listing


def find_model(text: str) -> Any:
    """The function or `Model` that `text` names in a file, or else the text, as a model's name."""
    if not (match := re.fullmatch(r"(.+\.py)(?::(\w+))?", text)):
        return text
    path, name = Path(match[1]), match[2]
    defined = vars(_import(path))
    own = (n for n, one in defined.items() if getattr(one, "__module__", 0) == defined["__name__"])
    candidates = [n for n in own if not n.startswith("_") and _could_be_model(defined[n])]
    if callable(found := defined.get(name or (candidates[0] if len(candidates) == 1 else ""))):
        return found() if inspect.isclass(found) and _could_be_model(found) else found
    if not candidates:
        raise ModelError(f"{path} defines no model: a function of `data`, or a subclass of Model.")
    raise ModelError(
        f"{path} defines {listing(candidates)}. Choose one, as in --model {path}:{candidates[0]}."
    )


def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_crowdjax_model_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ModelError(f"Cannot read {path}: there is no such file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # like a script, it may import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ModelError(f"{path} failed to import: {type(error).__name__}: {error}") from error
    return module


def _could_be_model(value: object) -> bool:
    if not inspect.isfunction(value):
        return inspect.isclass(value) and issubclass(value, cj.Model)
    return sum(p.default is p.empty for p in inspect.signature(value).parameters.values()) == 1
