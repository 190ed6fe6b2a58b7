"""The manual's examples run, and print what it shows.

An example is fenced as `python` or `sh`. A `text` block right below it is its output, in which
`...` stands for anything.
"""

import re
import runpy
import shlex
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

import pytest

import crowdjax as cj
from crowdjax import cli
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")

# test_datasets runs that page's examples, against a server of its own.
RUN_HERE = [p for p in PAGES if EXAMPLE.search(p.read_text()) and p.name != "datasets.md"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_shell(script, monkeypatch):
    """Plain `crowdjax` and `python -m` commands run in this process, to share compiled code."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"]:  # which is what runs these tests
            print(subprocess.check_output(["make", "--dry-run", "-C", ROOT, *words[1:]], text=True))
        elif {"|", ">", "<", "&&"} & set(words) or not re.match("crowdjax |python -m ", line):
            done = subprocess.run(["bash", "-ec", line], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            print(done.stdout, end="")
        else:
            module, *arguments = words[2:] if words[0] == "python" else words
            monkeypatch.setattr("sys.argv", [module, *arguments])
            main = cli.main if module == "crowdjax" else import_module(f"{module}.__main__").main
            try:
                status = main()
            except SystemExit as stop:
                status = stop.code
            assert not status, line


def shows(shown, printed):
    """Whether the words are the same and the numbers close, as machines differ in last digits."""
    parts = NUMBER.split(shown)
    words = [".*?".join(map(re.escape, "".join(part.split()).split("..."))) for part in parts[::2]]
    marked = NUMBER.sub(r"<\1>", printed)
    found = re.fullmatch(r"<([^<>]+)>".join(words), "".join(marked.split()))
    expected = pytest.approx([float(number) for number in parts[1::2]], rel=0.1, abs=0.05)
    return bool(found) and [float(number) for number in found.groups()] == expected


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry")  # the guide to extending registers its classes
@each(RUN_HERE)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # the command sets it
    variables, everything = {"__name__": "__main__"}, ""
    for language, code, shown in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, variables)
        else:
            run_shell(code, monkeypatch)
        printed = capsys.readouterr().out
        assert not shown or shows(shown, printed), f"{code}\nprints\n\n{printed}"
        everything += printed
    assert everything or any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("mae  2.51\nrest 7", True),
        ("mae 3.5\nrest", False),
        ("rmse 2.5", False),
        ("mae 2.5", True),
    ],
)
def test_a_stale_output_is_noticed(printed, same):
    assert shows("mae 2.50\n...\n", printed) == same


@each(PAGES)
def test_no_example_escapes_that_test(page):
    fences = re.findall(r"^ *```(\w*)$", page.read_text(), re.MULTILINE)[::2]
    assert set(fences) <= {"python", "sh", "text"}
    assert len(fences) - fences.count("text") == len(EXAMPLE.findall(page.read_text()))


@pytest.mark.slow
def test_the_recipe_for_every_engine(capsys):
    runpy.run_path(str(ROOT / "inference/every_engine.py"))
    rows = capsys.readouterr().out.splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["map", "svi", "nuts"]


@each(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in anchors, (file, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?\.md)\)", PAGES[0].read_text(), re.MULTILINE)
    assert {ROOT / page for page in listed} == {*PAGES[1:]} - {ROOT / "docs/index.md"}


def test_the_table_of_models_is_current():
    rows = re.findall(r"^\| `.*", (ROOT / "docs/models.md").read_text(), re.MULTILINE)
    for model in (getattr(cj.models, name) for name in cj.models.__all__):
        row = next(row for row in rows if f"`{model.name}`" in row.split(" | ")[0])
        _, classes, _, methods, _ = row.split(" | ")
        offered = model.algorithms().items()  # which other tests may have added engines to
        default, *others = (name for name, one in offered if one.__module__.startswith("crowdjax."))
        first, *rest = methods.split(", ")
        assert f"`{model.__name__}`" in classes
        assert (first, {*rest}) == (default, {*others}), model.name


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.name)
def test_workbench_models_are_short_and_use_the_public_interface(path):
    assert len(path.read_text().splitlines()) < 40
    assert not re.search(r"from crowdjax|import crowdjax\.|cj\._", path.read_text())
