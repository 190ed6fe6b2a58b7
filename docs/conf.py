"""Sphinx settings. `make docs` builds the manual into docs/_build, with no network."""

import sys
from pathlib import Path

DOCS = Path(__file__).parent
sys.path[:0] = [str(DOCS / "_ext"), str(DOCS.parent)]

from crowdjax import __version__  # noqa: E402

project = html_title = "crowdjax"
release = __version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "contents",
    "reference",
]
exclude_patterns = ["_build"]

myst_heading_anchors = 3  # the same anchors as a code host makes

default_role = "literal"  # in docstrings, single backticks are code
napoleon_numpy_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # keeps "lower, upper: ..." as one entry
napoleon_use_rtype = False
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 130  # counted with the modules of types, which are hidden
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
