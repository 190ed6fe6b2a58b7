import ast
import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections import Counter

import pytest

import crowdjax as cj
from crowdjax.core.protocols.registry import by_name
from tests.helpers import ROOT, python

SOURCES = sorted((ROOT / "crowdjax").rglob("*.py"))
LAYERS = [
    "installation",
    "errors",
    "caching",
    "pooling",
    "wording",
    "metrics",
    "core",
    "io",
    "kinds",
    "engines",
    "models",
    "results",
    "fitting",
    "active",
    "aggregation",
    "datasets",
    "plot",
    "report",
    "extend",
    "cli",
    "testing",
    "__main__",
]


def test_every_public_name_loads():
    assert all(getattr(cj, name) is not None for name in cj.__all__)


def test_the_citation_is_of_this_version():
    assert f"\nversion: {cj.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_imports_point_down_and_take_no_private_name():
    for path in set(SOURCES) - {ROOT / "crowdjax/__init__.py"}:
        layer = path.relative_to(ROOT / "crowdjax").parts[0].removesuffix(".py")
        for name in (name for name in imported(path) if name[0] == "crowdjax"):
            # The public names load lazily from every layer, so only the command line may use them.
            target = name[1] if name[1:] and name[1] in LAYERS else "cli"
            assert LAYERS.index(target) <= LAYERS.index(layer), (path, name)
            assert not name[-1].startswith("_"), (path, name)


def test_only_kinds_and_the_choice_of_auto_compare_a_kinds_name():
    names = set(by_name(cj.LabelKind))

    def compares(node):
        text = ast.unparse(node)
        named = any(isinstance(n, ast.Constant) and n.value in names for n in ast.walk(node))
        return named and not re.search("role|having|level", text)  # said of sites, or of alpha

    for path in SOURCES:
        if path.parent.name != "kinds" and path.name != "choosing.py":
            tree = ast.parse(path.read_text())
            tests = (n for n in ast.walk(tree) if isinstance(n, ast.Compare | ast.MatchValue))
            assert not [ast.unparse(node) for node in tests if compares(node)], path


def test_no_folder_is_a_long_list():
    assert max(Counter(path.parent for path in SOURCES if path.stem != "__init__").values()) <= 12


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>>" in p.read_text()], ids=lambda p: p.stem
)
def test_docstring_examples(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    assert doctest.testmod(module).failed == 0


def test_help_loads_nothing_heavy():
    done = python("-X", "importtime", "-m", "crowdjax", "fit", "--help")
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--scale" in done.stdout
    assert not loaded & {"jax", "numpyro", "pandas", "numpy"}


UNDISTURBED = """
import os, pickle, sys, warnings
sys.modules["arviz"] = sys.modules["matplotlib"] = None  # as if not installed
import jax, numpy as np

def settings():
    state = pickle.dumps(np.random.get_state())
    return dict(jax.config.values), np.geterr(), np.get_printoptions(), state, dict(os.environ)

jax.numpy.zeros(1)
before = settings()
import crowdjax as cj
crowd = cj.simulate("m-ah", n_tasks=20, n_workers=5, labels_per_task=3)
with warnings.catch_warnings(action="ignore"):
    fits = [cj.fit(crowd.data, "m-ah", method=m, warmup=20, draws=20) for m in sys.argv[2:]]
for fit in fits:
    fit.save(sys.argv[1])
    assert cj.load(sys.argv[1]).tasks.consensus.dtype == np.float64
    fit.diagnostics(), fit.sites
after = settings()
assert {key: after[0][key] for key in before[0]} == before[0] and after[1:] == before[1:]
assert jax.numpy.zeros(1).dtype == np.float32
try:
    fit.to_arviz()
except ImportError as error:
    print(error)
"""


@pytest.mark.slow
def test_global_settings_stay_as_they_were_and_arviz_is_optional(tmp_path):
    done = python("-c", UNDISTURBED, tmp_path / "fit", "map", "svi", "nuts")
    assert done.returncode == 0, done.stderr
    assert "needs ArviZ" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_demo_from_another_folder(route, tmp_path, monkeypatch):
    if route == "wheel":  # compiled as it is for users
        for name in [name for name in os.environ if name.startswith(("XLA_", "JAX_"))]:
            monkeypatch.delenv(name)

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
        (target,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(target).namelist()
        assert {"crowdjax/py.typed", "crowdjax/__init__.pyi", "crowdjax/datasets/sets.toml"} <= {
            *names
        }
        assert all(name.startswith("crowdjax") for name in names)
    else:
        who = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
        for command in (["init"], ["add", "."], [*who, "commit", "-m", "Test"]):
            run("git", *command, cwd=source)
        target = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "env")
    install = ["env/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", target]
    run(*install, *["--no-deps"] * (route == "git"))
    if route == "git":  # the wheel shows that the dependencies are declared, so borrow them here
        (site,) = tmp_path.glob("env/lib/*/site-packages")
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    assert "Workers it distrusts" in run("env/bin/crowdjax", "demo")
