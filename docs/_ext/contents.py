"""Build the sidebar from the links in index.md, which so stays plain Markdown."""

import re

from sphinx.application import Sphinx


def add_toctrees(app: Sphinx, page: str, source: list[str]) -> None:
    """Each section of the front page becomes a group of the pages that its table links to."""
    if page != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        if pages := re.findall(r"^\| \[.+?\]\((.+?)\)", section, re.MULTILINE):
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""]
            source[0] += "\n".join(lines)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_toctrees)
    return {"parallel_read_safe": True}
