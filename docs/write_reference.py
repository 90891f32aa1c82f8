"""Writes reference.rst from the signatures and docstrings: `python docs/write_reference.py`.

The page is kept in the repository, so that it can be read there. It is made from the source as
text, so it needs no optional package, and is the same under every version of Python.
"""

import ast
import functools
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.rst"

INTRODUCTION = """\
.. Do not edit this page. `python docs/write_reference.py` writes it from the source.

API reference
=============

Every duration is a number of seconds or a ``timedelta``, and every time is an aware ``datetime``.
A ``conn`` is a connection of your own, whose transaction the call joins.

.. contents::
    :local:
    :depth: 1
"""

#: Each section's title and module, and its names. One without names has the rest of its module.
SECTIONS = [
    ("The client", "pgqueue", "Client Filters new_key EnqueueMiddleware FOREVER"),
    ("Tasks", "pgqueue", "Mux Task Isolate Middleware CallNext for_chunks default_backoff"),
    ("Options of tasks", "pgqueue.mux.options", "TaskOptions HandlerOptions"),
    ("Describing jobs", "pgqueue", "Options Unique Limit Request Workflow Batch"),
    ("Args classes and types", "pgqueue", "kind register_type"),
    ("Inside a job", "pgqueue", "current_job Job Result Complete Retry Snooze MoveToDlq Cancel"),
    ("Workers", "pgqueue", "Worker Summary Health"),
    ("Records and errors", "pgqueue", ""),
    ("Events", "pgqueue.events", ""),
    ("Testing", "pgqueue.testing", ""),
    ("Fixtures", "pgqueue.testing.fixtures", ""),
    ("Django", "pgqueue.django", ""),
    ("Flask", "pgqueue.flask", ""),
    ("The dashboard", "pgqueue.web", ""),
    ("Metrics", "pgqueue.metrics", ""),
    ("Tracing", "pgqueue.tracing", ""),
    ("Drivers", "pgqueue.drivers", "PsycopgDriver SqliteDriver"),
    ("Parts of a driver", "pgqueue.drivers", "Driver Listener Session Mode Notice Statements"),
    ("Testing a driver", "pgqueue.testing.conformance", "DriverConformance"),
]
#: Only pgqueue, Django or pytest calls their methods.
WITHOUT_MEMBERS = {"PsycopgDriver", "SqliteDriver", "Backend", "Statements", "DriverConformance"}
DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.Assign, ast.AnnAssign)


@functools.cache
def read(module):
    """A module's lines and its syntax tree, or None if there is no such module."""
    path = ROOT.joinpath(*module.split("."))
    for file in path.with_suffix(".py"), path / "__init__.py":
        if file.exists():
            text = file.read_text(encoding="utf-8")
            return text.splitlines(), ast.parse(text)
    return None


def name_of(node):
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else node.name


def definitions(parent):
    """What a module or a class defines, by name. A function's last overload stands for it."""
    found = {}
    for node in parent.body:
        if isinstance(node, DEFINITIONS) and not decorated(node, "setter"):
            found[name_of(node)] = node
    return found


def decorated(node, word):
    return any(word in ast.unparse(each) for each in getattr(node, "decorator_list", ()))


def public_names(module):
    defined = definitions(read(module)[1])
    if "__all__" in defined:
        names = ast.literal_eval(defined["__all__"].value)
        return [name for name in names if not (name.islower() and find(module, name) is None)]
    return [name for name in defined if not name.startswith("_")]


def find(module, name):
    """The lines of the module that defines a name, and its definition, by way of any imports."""
    if not read(module):
        return None
    lines, tree = read(module)
    if node := definitions(tree).get(name):
        return lines, node
    for node in ast.walk(tree):
        imported = isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]
        if imported and node.module != module:
            return find(node.module, name)
    return None


def call(function, name):
    """A function's signature under this name, without `self`."""
    parameters = re.sub(r"^(self|cls)\b(?!:)(, /)?(, )?", "", ast.unparse(function.args))
    parameters = re.sub(r"(?<=[\w\]])=", " = ", parameters)
    returns = function.returns and ast.unparse(function.returns)
    return f"{name}({parameters})" + (f" -> {returns}" if returns not in (None, "None") else "")


def signature(node, name):
    if isinstance(node, ast.ClassDef):
        if constructor := definitions(node).get("__init__"):
            return "class " + call(constructor, name)
        bases = ", ".join(map(ast.unparse, node.bases))
        return f"class {name}({bases})" if bases else f"class {name}"
    if isinstance(node, ast.FunctionDef):
        is_value = decorated(node, "property")
        return f"{name}: {ast.unparse(node.returns)}" if is_value else call(node, name)
    if isinstance(node, ast.AnnAssign):
        if ast.unparse(node.annotation) == "TypeAlias":
            return f"{name} = {ast.unparse(node.value)}"
        default = f" = {ast.unparse(node.value)}" if isinstance(node.value, ast.Constant) else ""
        return f"{name}: {ast.unparse(node.annotation)}{default}"
    return name


def description(lines, node):
    """A docstring, or the `#:` comment above an assignment."""
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        text = ast.get_docstring(node) or ""
        text = re.sub(r"^    (?=\S)", "  ", text, flags=re.MULTILINE) if ":param" in text else text
        return re.sub(r"^:param (\w+):", r"- ``\1``:", text, flags=re.MULTILINE)
    above = lines[: node.lineno - 1]
    comment = []
    while above[-1].lstrip().startswith("#:"):
        comment.insert(0, above.pop().lstrip()[2:].strip())
    return "\n".join(comment)


def wrap(text, **indents):
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False, **indents)


def entry(lines, node, name):
    """The paragraphs that describe one name."""
    text = description(lines, node)
    if ":meta private:" in text:
        return
    yield wrap(f"``{signature(node, name)}``")
    if text:
        yield textwrap.indent(text, "    ")
    if not isinstance(node, ast.ClassDef) or name in WITHOUT_MEMBERS:
        return
    members = {key: each for key, each in definitions(node).items() if not key.startswith("_")}
    fields = [
        f"``{signature(each, key)}``" + (f": {text}" if (text := description(lines, each)) else "")
        for key, each in members.items()
        if not isinstance(each, ast.FunctionDef)
    ]
    if fields:
        indents = {"initial_indent": "    - ", "subsequent_indent": "      "}
        yield "\n".join(wrap(field, **indents) for field in fields)
    for key, each in members.items():
        if isinstance(each, ast.FunctionDef):
            yield from entry(lines, each, f"{name}.{key}")


def render():
    paragraphs, done = [INTRODUCTION.rstrip()], set()
    for title, module, chosen in SECTIONS:
        names = chosen.split() or [n for n in public_names(module) if (module, n) not in done]
        done.update((module, name) for name in names)
        paragraphs += [f"{title}\n{'-' * len(title)}", f"In ``{module}``."]
        for name in names:
            paragraphs += entry(*find(module, name), name)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
