"""Runs the Python examples of the README and the manual, on both databases.

A page's ``code-block:: python`` blocks run top to bottom, in one namespace and an empty folder.
They start with ``pgqueue`` and its public names, a migrated ``client``, an empty ``mux`` and a raw
``conn``.
"""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import pgqueue

ROOT = Path(__file__).resolve().parents[1]
PYTHON_BLOCK = re.compile(
    r"""^(?P<indent>[ ]*)\.\.[ ]code-block::[ ]python[ ]*\n
        (?:(?P=indent)[ ]+:.*\n)*  # the directive's options
        (?P<code>(?:[ ]*\n|(?P=indent)[ ]+.*\n?)+)""",
    re.MULTILINE | re.VERBOSE,
)


def examples(text):
    """Each block, padded so that a traceback's line numbers are the page's."""
    return [
        "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        for block in PYTHON_BLOCK.finditer(text)
    ]


PAGES = [
    page
    for page in [ROOT / "README.rst", *sorted(ROOT.glob("docs/**/*.rst"))]
    if examples(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
@pytest.mark.usefixtures("kept_claims")
def test_the_examples_run(page, database, client, tmp_path, monkeypatch):
    folder = tmp_path / "page"
    folder.mkdir()
    monkeypatch.chdir(folder)
    # A real module, since annotations are resolved through `sys.modules`.
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    names = vars(module)
    names.update({name: getattr(pgqueue, name) for name in pgqueue.__all__})
    names.update(pgqueue=pgqueue, client=client, mux=pgqueue.Mux(), conn=database.connect())
    try:
        for code in examples(page.read_text(encoding="utf-8")):
            exec(compile(code, str(page), "exec"), names)
    finally:
        for value in names.values():
            if isinstance(value, pgqueue.Client):
                value.close()


def test_every_block_of_a_page_is_found():
    page = """\
.. code-block:: python
    :caption: app.py

    if one:

        two()

Prose.

.. code-block:: console

    $ three

- An item.

  .. code-block:: python

      four()

  More prose.
"""
    found = examples(page)
    assert [code.strip() for code in found] == ["if one:\n\n    two()", "four()"]
    assert found[1].splitlines().index("four()") == page.splitlines().index("      four()")


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.rst").read_text(encoding="utf-8")
    documented = re.findall(r"^\.\. \w+:: (?:pgqueue\.)?(\w+)$", text, re.MULTILINE)
    assert set(pgqueue.__all__) - set(documented) == set()
