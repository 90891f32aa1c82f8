"""Runs the examples of the README and the manual, and checks their links.

A page's Python blocks run top to bottom, in one empty namespace and an empty folder. What a block
prints must be what its ``#>`` comments say. A block's first line can make it special:

- ``# examples/...`` quotes that file, which has tests of its own. Its lines must all be there.
- ``# shop.py`` is saved under that name. Such a page also has its ``pgqueue`` commands run, and
  their output compared, where ``...`` stands for anything.

Other pages import ``client``, ``mux`` and ``connect`` from a ``shop`` like the tutorial's, and run
on both databases.
"""

import doctest
import re
import runpy
import shlex
import sqlite3
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest

import pgqueue
from tests.support.waiting import eventually

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.rst", *sorted(ROOT.glob("docs/**/*.rst"))]
}
BLOCK = re.compile(
    r"""^(?P<indent>[ ]*)\.\.[ ]code-block::[ ](?P<language>\w+)[ ]*\n
        (?:(?P=indent)[ ]+:.*\n)*  # the directive's options
        (?P<code>(?:[ ]*\n|(?P=indent)[ ]+.*\n?)+)""",
    re.MULTILINE | re.VERBOSE,
)


def blocks(text):
    """Each block's language and code, padded so that a traceback's line numbers are the page's."""
    return [
        (
            block["language"],
            "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"]),
        )
        for block in BLOCK.finditer(text)
    ]


def file_of(code):
    """The file that a block's first line names."""
    return (named := re.match(r"\s*# (\S+\.py)\n", code)) and named[1]


def is_quotation(code):
    return (file_of(code) or "").startswith("examples/")


def python_of(page):
    return [code for language, code in blocks(PAGES[page]) if language == "python"]


RUNNABLE = [page for page in PAGES if not all(map(is_quotation, python_of(page)))]
WITH_SHOP = [page for page in RUNNABLE if "from shop import" in PAGES[page]]
WITH_SHOP.remove("docs/tutorial.rst")  # it writes its own


@pytest.fixture
def run_page(tmp_path, monkeypatch, capsys, kept_claims):
    folder = tmp_path / "page"
    folder.mkdir()
    monkeypatch.chdir(folder)
    modules = []

    def new_module(name):
        # A real module, since annotations are resolved through `sys.modules`.
        modules.append(module := types.ModuleType(name))
        monkeypatch.setitem(sys.modules, name, module)
        return vars(module)

    def run_commands(session):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
            program, *words = shlex.split(command)
            if program == "export":
                monkeypatch.setenv(*words[0].split("=", 1))
            elif program == "pgqueue" and (words[0] != "work" or "--drain" in words):
                output = subprocess.check_output([sys.executable, "-m", program, *words], text=True)
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                assert doctest.OutputChecker().check_output(shown, output, flags), output

    def run(page, **shop):
        new_module("shop").update(shop)
        names, has_files = new_module("example"), False
        for language, code in blocks(PAGES[page]):
            if language == "console" and has_files:
                run_commands(code)
            elif language == "python" and not is_quotation(code):
                if file := file_of(code):
                    has_files = True
                    Path(file).write_text(code, encoding="utf-8")
                exec(compile(code, page, "exec"), new_module(Path(file).stem) if file else names)
                shown = re.findall(r"^ *#> (.*)$", code, re.MULTILINE)
                assert capsys.readouterr().out.splitlines() == shown
        return types.SimpleNamespace(**names)

    yield run
    for module in modules:
        for value in vars(module).values():
            if isinstance(value, pgqueue.Client | sqlite3.Connection):
                value.close()


@pytest.mark.parametrize("page", WITH_SHOP)
def test_the_examples_run_on_both_databases(page, run_page, database, client):
    run_page(page, client=client, mux=pgqueue.Mux(client=client), connect=database.connect)


@pytest.mark.parametrize("page", [page for page in RUNNABLE if page not in WITH_SHOP])
def test_the_examples_with_their_own_database_run(page, run_page):
    run_page(page)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_quotation, python_of(page)))]
)
def test_what_is_quoted_from_an_example_is_there(page):
    for code in filter(is_quotation, python_of(page)):
        rest = map(str.strip, (ROOT / file_of(code)).read_text(encoding="utf-8").splitlines())
        for line in filter(None, map(str.strip, code.strip().splitlines()[1:])):
            assert line in rest


def test_the_recipes_work_together(run_page, sqlite):
    client = sqlite.migrated_client()
    recipes = run_page("docs/basics/recipes.rst", client=client, mux=pgqueue.Mux(client=client))
    recipes.app.secret_key = "secret"
    ada, grace = browsers = [recipes.app.test_client() for _ in range(2)]
    for user, browser in enumerate(browsers):
        with browser.session_transaction() as session:
            session["user"] = user
    url = ada.post("/imports").json["url"]
    assert ada.get(url).json == {"state": "available", "ended": False, "done": 0}

    process = types.SimpleNamespace()
    recipes.post_worker_init(process)
    try:
        eventually(lambda: ada.get(url).json == {"state": "completed", "ended": True, "done": 1})
    finally:
        recipes.worker_exit(None, process)
    assert grace.get(url).status_code == ada.get(url + "9" * 30).status_code == 404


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
    found = blocks(page)
    assert [(language, code.strip()) for language, code in found] == [
        ("python", "if one:\n\n    two()"),
        ("console", "$ three"),
        ("python", "four()"),
    ]
    assert found[2][1].splitlines().index("four()") == page.splitlines().index("      four()")


def test_every_link_leads_to_a_page_and_a_section():
    for page, text in PAGES.items():
        for path, section in re.findall(r"<([\w./-]+\.rst)(?:#([\w-]+))?>`", text):
            target = (ROOT / page).parent.joinpath(path).read_text(encoding="utf-8")
            titles = re.findall(r"^(.+)\n[-=~]{3,}$", target, re.MULTILINE)
            anchors = [title.lower().replace(" ", "-") for title in titles]
            assert not section or section in anchors, page


def test_no_page_needs_sphinx_to_be_read():
    for page, text in PAGES.items():
        assert not re.findall(r":(?:doc|ref|class):`|\.\. (?:literalinclude|auto\w+)::", text), page


def test_the_reference_is_up_to_date():
    written = runpy.run_path(str(ROOT / "docs/write_reference.py"))["render"]()
    is_current = written == PAGES["docs/reference.rst"]
    assert is_current, "Run `python docs/write_reference.py`."


def test_the_reference_has_every_public_name():
    documented = re.findall(r"^``(?:class )?(\w+)", PAGES["docs/reference.rst"], re.MULTILINE)
    assert set(pgqueue.__all__) - set(documented) == {"drivers", "events"}
