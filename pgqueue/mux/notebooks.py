"""Tells a notebook cell that runs again from a name that is used twice by mistake."""

import inspect
import sys
from typing import Any


def redefines(new: object, old: object) -> bool:
    """Whether both are functions of ``__main__`` with one name, of which Python keeps the last."""
    module, name = place = _place(new)
    return new is not old and place == _place(old) and module == "__main__" and "<" not in name


def add_or_replace(functions: list[Any], new: object) -> None:
    for place, old in enumerate(functions):
        if redefines(new, old):
            functions[place] = new
            return
    functions.append(new)


def called_from_a_cell() -> bool:
    """Whether pgqueue's caller is a notebook or a prompt: ``__main__``, with no file behind it."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("pgqueue."):
        frame = frame.f_back
    in_main = frame is not None and frame.f_globals.get("__name__") == "__main__"
    return in_main and not hasattr(sys.modules["__main__"], "__file__")


def _place(function: object) -> tuple[str | None, str]:
    return getattr(function, "__module__", None), getattr(function, "__qualname__", "<unnamed>")
