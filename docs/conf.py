"""Sphinx settings: `sphinx-build -W docs docs/_build/html`, with pgqueue installed."""

from importlib import metadata
from pathlib import Path

from docutils import nodes

project = "pgqueue"
release = metadata.version("pgqueue")

exclude_patterns = ["_build"]

html_show_copyright = False
html_theme_options = {
    "description": "Background jobs in your own database",
    "page_width": "1100px",
    "sidebar_width": "260px",
}


def link_to_html(app, doctree):
    """Pages link to each other's source, so that the links also work in the repository."""
    for link in doctree.findall(nodes.reference):
        path, mark, section = link.get("refuri", "").partition("#")
        if path.endswith(".rst") and "://" not in path:
            page = path.replace("../CHANGELOG", "changelog")  # docs/changelog.rst includes it
            link["refuri"] = Path(page).with_suffix(".html").as_posix() + mark + section


def setup(app):
    app.connect("doctree-read", link_to_html)
