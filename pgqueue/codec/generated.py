"""Generates a function that checks and writes a value in one pass, for the speed of bulk enqueues.

For a class with the fields ``count: int`` and ``id: UUID``, it comes to this::

    v0 = value.count
    v1 = value.id
    return f'{{"count":{v0 if type(v0) is int else general(v0)},"id":{...}}}'

The generated code decides nothing. A part that it has no case for goes to its shape, and after any
exception the caller starts again with the shapes, so the rules and messages live there alone.
Its source is made of field names, never of stored data.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii
from math import isfinite
from types import NoneType
from typing import Any

from pgqueue.codec import plain
from pgqueue.codec.records import Instance, Record
from pgqueue.codec.shapes import Choice, Converted, Entries, Items, OneOf, Shape

#: Parts below this level go to their shapes, which also ends the code for a recursive class.
MAX_LEVEL = 6
#: From this length on, a list of scalars is quicker in its shape, which works in bulk.
LONG_LIST = 50

# For each type: when the value ``$`` is safe to write, and the expression that writes it.
_SCALARS = {
    str: (
        "type($) is str and len($) < MAX_BYTES and ($.isascii() or not find_surrogate_pair($))",
        "quote($)",
    ),
    int: ("type($) is int", "$"),
    float: ("type($) is float and isfinite($)", "$"),
    bool: ("type($) is bool", "'true' if $ else 'false'"),
    NoneType: ("$ is None", "'null'"),
}

_ROOT = """
    try:
        if len(text := f'''{text}''') <= MAX_BYTES:
            return text
    except Exception:
        pass
    return {fallback}(value)
"""
# The size is watched as it grows, since a short list can hold one huge part many times over.
_COLLECTION = """
    parts, size = [], 0
    for {names} in {source}:
        parts.append(part := f'''{part}''')
        if (size := size + len(part) + 1) > MAX_BYTES:
            raise OverflowError
    return {opening!r} + ','.join(parts) + {closing!r}
"""
_ARGUMENT = """
    if {required} or {name!r} in value:
        item = value[{name!r}]
        parts.append(f'''"{name}":{{{text}}}''')"""
_ARGUMENTS = """
    if len(value) == {count}:
        {whole}
    parts = []{arguments}
    if len(parts) != len(value):
        raise KeyError
    return '{{' + ','.join(parts) + '}}'
"""


def encoder(root: Shape, fallback: Callable[[Any], str]) -> Callable[[Any], str]:
    """Return a quicker equal of ``fallback``, for shapes whose classes run no code of their own."""
    writer = _Writer()
    text = f"{{{writer.expression(root, 'value', 1)}}}"
    return writer.function(_ROOT.format(text=text, fallback=writer.name(fallback)))


class _Writer:
    """Makes expressions in which ``$`` stands for a value, and the functions that they call."""

    def __init__(self) -> None:
        self._scope: dict[str, Any] = {
            "quote": encode_basestring_ascii,
            "isfinite": isfinite,
            "find_surrogate_pair": plain.find_surrogate_pair,
            "MAX_BYTES": plain.MAX_BYTES,
        }
        self._expressions: dict[tuple[Shape, int], str] = {}

    def name(self, thing: object) -> str:
        """The name by which the generated code can refer to an object."""
        self._scope[name := f"_{len(self._scope)}"] = thing
        return name

    def function(self, body: str) -> Callable[[Any], str]:
        exec(compile(f"def write(value):{body}", "<pgqueue codec>", "exec"), self._scope)
        write: Callable[[Any], str] = self._scope.pop("write")
        return write

    def expression(self, shape: Shape, variable: str, level: int) -> str:
        """Code that gives the JSON of a variable: each quick case in turn, and else its shape."""
        if (shape, level) not in self._expressions:
            cases = self._cases(shape, level) if level <= MAX_LEVEL else ()
            choices = "".join(f"({result}) if {condition} else " for condition, result in cases)
            general = self._call(partial(shape.to_text, depth=level))
            self._expressions[shape, level] = f"({choices}{general})"
        return self._expressions[shape, level].replace("$", variable)

    def _call(self, function: Callable[[Any], Any]) -> str:
        return f"{self.name(function)}($)"

    def _cases(self, shape: Shape, level: int) -> Iterator[tuple[str, str]]:
        """Pairs of a condition and the result under it."""
        yield from (case for cls, case in _SCALARS.items() if cls in shape.verbatim)
        for member in _known_by_type(shape):
            fits = f"type($) in {self.name(member.types)}"
            if isinstance(member, Items) and member.holds_scalars:
                fits += f" and len($) < {LONG_LIST}"
            if isinstance(member, Choice):
                yield fits, self._call(lru_cache(None, typed=True)(member.to_text))
            elif isinstance(member, Converted) and member.stored == {str}:
                yield f"{fits} and (word := {self._call(member.write)}).isascii()", "quote(word)"
            elif body := self._container(member, level + 1):
                yield fits, self._call(self.function(body))

    def _container(self, shape: Shape, level: int) -> str | None:
        """The body of a function that writes a container whose parts lie at this level."""
        if isinstance(shape, Record) and not "".join(shape.fields).isascii():
            return None  # Its names would need escapes.
        if type(shape) is Instance:
            return self._all_fields(shape, level, "value.{}")
        if type(shape) is Record:
            return self._arguments(shape, level)
        if type(shape) is Items and isinstance(shape.items, Shape):
            part = f"{{{self.expression(shape.items, 'item', level)}}}"
            names, source, opening, closing = "item", "value", "[", "]"
        elif isinstance(shape, Entries) and shape.key.verbatim == {str}:
            key = self.expression(shape.key, "key", level)
            part = f"{{{key}}}:{{{self.expression(shape.value, 'item', level)}}}"
            names, source, opening, closing = "key, item", "value.items()", "{", "}"
        else:
            return None
        return _COLLECTION.format(
            names=names, source=source, part=part, opening=opening, closing=closing
        )

    def _all_fields(self, shape: Record, level: int, access: str) -> str:
        lines, members = [], []
        for place, (name, part) in enumerate(shape.fields.items()):
            lines.append(f"v{place} = {access.format(name)}")
            members.append(f'"{name}":{{{self.expression(part, f"v{place}", level)}}}')
        return "; ".join([*lines, "return f'''{{" + ",".join(members) + "}}'''"])

    def _arguments(self, shape: Record, level: int) -> str:
        """A call that gives every argument is written as an instance is, in one piece."""
        whole = self._all_fields(shape, level, "value[{!r}]")
        arguments = (
            _ARGUMENT.format(
                name=name,
                required=name in shape.required,
                text=self.expression(part, "item", level),
            )
            for name, part in shape.fields.items()
        )
        return _ARGUMENTS.format(count=len(shape.fields), whole=whole, arguments="".join(arguments))


def _known_by_type(shape: Shape) -> list[Shape]:
    """The shape, or those members of a union that a value's type alone picks out."""
    if not isinstance(shape, OneOf):
        return [shape]
    uses = Counter(cls for member in shape.members for cls in member.types)
    return [member for member in shape.members if all(uses[cls] == 1 for cls in member.types)]
