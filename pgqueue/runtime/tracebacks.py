"""Formats a traceback as the standard library does, but reads each stack's source only once.

When a service is down, thousands of jobs fail at the same place. Without this cache, each costs
about ten times as much CPU, since the standard library parses the source lines of every frame.
"""

import traceback
from types import CodeType, TracebackType

#: How many formatted stacks are remembered: more than an application has places that fail.
MAX_STACKS = 500
#: Python adds to the last line of these: sub-exceptions, the source, or "Did you mean".
SPECIALLY_FORMATTED = (BaseExceptionGroup, SyntaxError, NameError, AttributeError, ImportError)
#: A longer chain of causes is left to the standard library, which also finds cycles.
MAX_CHAIN = 10

CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"

#: Keyed by each frame's code id and offset. An entry holds the code, so that its id is not reused.
_stacks: dict[tuple[int, ...], tuple[str, list[CodeType]]] = {}


def format_traceback(error: BaseException) -> str:
    text, link = "", error
    for _ in range(MAX_CHAIN):
        if isinstance(link, SPECIALLY_FORMATTED) or hasattr(link, "__notes__"):
            break
        text = _stack(link.__traceback__) + _last_line(link) + text
        if link.__cause__ is not None:
            text, link = CAUSE + text, link.__cause__
        elif link.__context__ is not None and not link.__suppress_context__:
            text, link = CONTEXT + text, link.__context__
        else:
            return text
    return "".join(traceback.format_exception(error))


def text_of(error: object) -> str:
    try:
        return str(error)
    except Exception:
        return "<its __str__ failed>"


def _last_line(error: BaseException) -> str:
    module, name = type(error).__module__, type(error).__qualname__
    if module not in ("builtins", "__main__"):
        name = f"{module}.{name}"
    return f"{name}: {text}\n" if (text := text_of(error)) else f"{name}\n"


def _stack(first: TracebackType | None) -> str:
    if first is None:
        return ""
    codes: list[CodeType] = []
    places: list[int] = []
    entry: TracebackType | None = first
    while entry:
        codes.append(code := entry.tb_frame.f_code)
        places += id(code), entry.tb_lasti
        entry = entry.tb_next
    if (known := _stacks.get(key := tuple(places))) is None:
        if len(_stacks) >= MAX_STACKS:
            _stacks.clear()
        frames = "".join(traceback.format_tb(first))
        known = _stacks[key] = f"Traceback (most recent call last):\n{frames}", codes
    return known[0]
