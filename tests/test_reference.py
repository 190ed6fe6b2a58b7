"""The manual's build fails when its API reference is incomplete. A toy package stands in."""

import io
import sys
from textwrap import dedent

import pytest

from tests.helpers import ROOT

PACKAGE = dedent('''
    from dataclasses import dataclass

    from . import tools

    __all__ = ["Loose", "tools"]

    @dataclass
    class Base:
        """A family.

        Args:
            rate: how fast it goes.
        """

        rate: float = 1.0

        @property
        def speed(self):
            """In knots: the speed."""

    @dataclass
    class Loose(Base):
        """A member."""
''')
TOOLS = dedent('''
    __all__ = ["Pair", "total"]

    Pair = tuple[float, float]
    """Two numbers."""

    def total(pair):
        """Their sum."""
''')
PAGE = dedent("""
    Toy
    ===

    .. api:: toy

       Loose

    .. module:: toy.tools

    .. api:: toy.tools

       Pair total
""")


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Build with the manual's own settings and `without` some text, for the status and warnings."""
    from sphinx.application import Sphinx
    from sphinx.pycode import ModuleAnalyzer
    from sphinx.util.docutils import docutils_namespace, patch_docutils

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "toy").mkdir()

    def run(without):
        files = {"toy/__init__.py": PACKAGE, "toy/tools.py": TOOLS, "index.rst": PAGE}
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(without, ""))
        warnings, out = io.StringIO(), tmp_path / "_build"
        with patch_docutils(), docutils_namespace():
            folders = tmp_path, ROOT / "docs", out, out
            settings = {"project": "toy"}
            app = Sphinx(*folders, "text", settings, None, warnings, warningiserror=True)
            app.build()
        return app.statuscode, warnings.getvalue()

    yield run
    for name in ("toy", "toy.tools"):
        sys.modules.pop(name, None)
    ModuleAnalyzer.cache.clear()


def test_a_complete_reference_builds_with_what_a_class_inherits(build, tmp_path):
    assert build(without="") == (0, "")
    page = (tmp_path / "_build/index.txt").read_text()
    for text in ("how fast it goes.", "In knots: the speed.", "Two numbers.", "Their sum."):
        assert text in page


@pytest.mark.parametrize(
    ("without", "warning"),
    [
        (".. api:: toy\n\n   Loose", "toy.Loose is public, but missing"),
        (" total\n", "toy.tools.total is public, but missing"),
        (".. module:: toy.tools", "toy.tools is public, but missing"),
        ("A member.", "toy.Loose has no docstring"),
        ("In knots: the speed.", "toy.Loose.speed has no docstring"),
        ("Their sum.", "toy.tools.total has no docstring"),
        ('"""Two numbers."""', "toy.tools.Pair has no docstring"),
    ],
)
def test_an_incomplete_one_fails(build, without, warning):
    status, warnings = build(without)
    assert status != 0
    assert warning in warnings
