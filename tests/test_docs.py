import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.engines.dispatch import methods_of
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    """test_datasets runs that page's example, against a server of its own."""
    found = [page for page in PAGES if examples(page, language) and page.name != "datasets.md"]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.mark.slow
@pages_with("sh")
def test_shell_examples_run(page, tmp_path):
    """make is only asked what it would do, as it is what runs these tests."""
    make = f'make() {{ command make --dry-run --directory "{ROOT}" "$@"; }}'
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-e", "-c", "\n".join([make, *examples(page, "sh")])],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout or any(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_those_tests(page):
    assert set(re.findall(r"^```(\w*)$", page.read_text(), re.MULTILINE)[::2]) <= {"python", "sh"}


@pytest.mark.slow
@pages_with("python")
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {})
    assert capsys.readouterr().out


@pytest.mark.slow
def test_the_recipe_for_every_engine():
    done = python(ROOT / "inference/every_engine.py")
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == ["map", "svi", "nuts"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in anchors, (file, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / page for page in listed) == PAGES[1:]


@pytest.mark.parametrize("name", by_name(Model))
def test_the_table_of_models_is_current(name):
    row = next(
        line for line in (ROOT / "docs/models.md").read_text().splitlines() if f"`{name}`" in line
    )
    assert f"`{by_name(Model)[name].__name__}`" in row
    assert f"| {', '.join(methods_of(by_name(Model)[name]()))} |" in row


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.name)
def test_workbench_models_are_short_and_use_the_public_interface(path):
    assert len(path.read_text().splitlines()) < 40
    assert not re.search(r"from crowdjax|import crowdjax\.|cj\._", path.read_text())
