"""Running a notebook's cell again."""

import sys
import types

import pytest

from pgqueue import Complete, InvalidInput, Mux

CELL = """
from dataclasses import dataclass
import pgqueue

@pgqueue.kind("greet")
@dataclass
class Greet:
    name: str

@mux.handler(Greet, aliases=["old{0}"])
def greet(job):
    return pgqueue.Complete({0})

@mux.task
def version():
    return {0}

@mux.use
def record(job, call_next):
    calls.append({0})
    return call_next(job)

@mux.on_startup
def load():
    calls.append("load {0}")
"""


@pytest.fixture
def main(monkeypatch):
    module = types.ModuleType("__main__")
    module.mux, module.calls = Mux(), []
    monkeypatch.setitem(sys.modules, "__main__", module)
    return module


@pytest.mark.parametrize("file", [None, "/somewhere/analysis.py"])
def test_the_new_code_replaces_the_old(main, file):
    if file:
        main.__file__ = file
    for version in 1, 2:
        exec(CELL.format(version), vars(main))
    assert main.mux.dispatch(main.Greet("Ada")) == main.mux.dispatch(main.version) == Complete(2)
    assert set(main.mux.routes()) == {
        "greet",
        "old2",
        f"{'analysis' if file else '__main__'}.version",
    }
    main.mux.hooks().start()
    assert main.calls == [2, 2, "load 2"]


def test_a_cell_may_rename_its_function_and_change_its_schedule(main):
    for n in 1, 2:
        exec(f"@mux.handler('tick')\ndef tick{n}(job): ...", vars(main))
        exec(f"mux.every({n}, 'tick')", vars(main))
    assert main.mux.routes()["tick"].handler is main.tick2
    assert [each.describe_timing() for each in main.mux.schedules()] == ["every 2 s"]


def test_two_functions_of_a_script_cannot_share_a_kind(main):
    main.__file__ = "script.py"
    exec("@mux.handler('tick')\ndef first(job): ...", vars(main))
    with pytest.raises(InvalidInput, match="already a handler"):
        exec("@mux.handler('tick')\ndef second(job): ...", vars(main))


def test_nothing_is_replaced_outside_main(main):
    names = {"__name__": __name__, "mux": Mux()}
    exec("@mux.task\ndef twice(): ...", names)
    with pytest.raises(InvalidInput, match="already a handler"):
        exec("@mux.task\ndef twice(): ...", names)
