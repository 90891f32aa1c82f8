"""Generated functions that write and read an args class in one pass.

They decide nothing. A part that they have no case for goes to its shape, and after any error the
general function starts again, so the rules and their messages live there alone. Their source is
made of field names, never of stored data. They are for classes that run no code of their own.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii
from math import isfinite
from types import NoneType
from typing import Any, TypeGuard

from pgqueue.codec import plain
from pgqueue.codec.records import Instance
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

_ENCODE = """
    try:
        if type(value) is {cls}:
            {fields}
            if len(text := {result}) <= MAX_BYTES:
                return text
    except Exception:
        pass
    return {general}(value)
"""
_DECODE = """
    try:
        raw, end = scan(value, 0)
        if end == len(value) and len(raw) == {count}:
            {fields}
            return {result}
    except Exception:
        pass
    return {general}(value)
"""
# The size is watched as it grows, since a short list can hold one huge part many times over.
_JOIN = """
    parts, size = [], 0
    for {names} in {source}:
        parts.append(part := f'''{part}''')
        if (size := size + len(part) + 1) > MAX_BYTES:
            raise OverflowError
    return {opening!r} + ','.join(parts) + {closing!r}
"""


def encoder(root: Instance, general: Callable[[Any], str]) -> Callable[[Any], str]:
    if not _is_simple_class(root):
        return general
    code = _Writer()
    fields, result = code.record(root, 1)
    names = {"cls": code.name(root.cls), "general": code.name(general)}
    return code.function(_ENCODE.format(fields=fields, result=result, **names))


def decoder(root: Instance, general: Callable[[str], Any]) -> Callable[[str], Any]:
    if not _is_simple_class(root):
        return general
    code = _Reader()
    fields, result = code.record(root, "raw", 1)
    count, fallback = len(root.fields), code.name(general)
    return code.function(
        _DECODE.format(fields=fields, result=result, count=count, general=fallback)
    )


def _is_simple_class(shape: Shape) -> TypeGuard[Instance]:
    return isinstance(shape, Instance) and bool(shape.fields) and "".join(shape.fields).isascii()


def _members(shape: Shape, types: Callable[[Shape], frozenset[type]]) -> list[Shape]:
    """The shape, or those members of a union that a value's type alone picks out."""
    if not isinstance(shape, OneOf):
        return [shape]
    uses = Counter(cls for member in shape.members for cls in types(member))
    return [member for member in shape.members if all(uses[cls] == 1 for cls in types(member))]


class _Code:
    """Makes expressions in which ``$`` stands for a value, and the functions that they call."""

    def __init__(self) -> None:
        self._scope: dict[str, Any] = {
            "scan": plain.scan,
            "quote": encode_basestring_ascii,
            "isfinite": isfinite,
            "find_surrogate_pair": plain.find_surrogate_pair,
            "MAX_BYTES": plain.MAX_BYTES,
        }
        self._expressions: dict[tuple[Shape, int], str] = {}

    def name(self, thing: object) -> str:
        self._scope[name := f"_{len(self._scope)}"] = thing
        return name

    def function(self, body: str) -> Callable[[Any], Any]:
        exec(compile(f"def shortcut(value):{body}", "<pgqueue codec>", "exec"), self._scope)
        shortcut: Callable[[Any], Any] = self._scope.pop("shortcut")
        return shortcut

    def call(self, function: Callable[[Any], Any]) -> str:
        return f"{self.name(function)}($)"

    def fits(self, shape: Shape, types: frozenset[type]) -> str:
        items = shape.items if isinstance(shape, Items) else None
        in_bulk = isinstance(items, Shape) and items.verbatim == items.types
        return f"type($) in {self.name(types)}" + (f" and len($) < {LONG_LIST}" if in_bulk else "")

    def expression(self, shape: Shape, variable: str, level: int) -> str:
        if (shape, level) not in self._expressions:
            cases = self.cases(shape, level) if level <= MAX_LEVEL else ()
            choices = "".join(f"({result}) if {condition} else " for condition, result in cases)
            self._expressions[shape, level] = f"({choices}{self.call(self.general(shape, level))})"
        return self._expressions[shape, level].replace("$", variable)

    def cases(self, shape: Shape, level: int) -> Iterator[tuple[str, str]]:
        """Pairs of a condition and the result under it."""
        raise NotImplementedError

    def general(self, shape: Shape, level: int) -> Callable[[Any], Any]:
        raise NotImplementedError


class _Writer(_Code):
    def general(self, shape: Shape, level: int) -> Callable[[Any], Any]:
        return partial(shape.to_text, depth=level)

    def cases(self, shape: Shape, level: int) -> Iterator[tuple[str, str]]:
        yield from (case for cls, case in _SCALARS.items() if cls in shape.verbatim)
        for member in _members(shape, lambda member: member.types):
            fits = self.fits(member, member.types)
            if isinstance(member, Choice):
                yield fits, self.call(lru_cache(None, typed=True)(member.to_text))
            elif isinstance(member, Converted) and member.stored == {str}:
                yield f"{fits} and (word := {self.call(member.write)}).isascii()", "quote(word)"
            elif body := self._container(member, level):
                yield fits, self.call(self.function(body))

    def record(self, shape: Instance, level: int) -> tuple[str, str]:
        fields, members = [], []
        for place, (name, part) in enumerate(shape.fields.items()):
            fields.append(f"v{place} = value.{name}")
            text = self.expression(part, f"v{place}", level + 1)
            members.append(f'"{name}":{{{text}}}')
        return "; ".join(fields), "f'''{{" + ",".join(members) + "}}'''"

    def _container(self, shape: Shape, level: int) -> str | None:
        if _is_simple_class(shape):
            return "{}; return {}".format(*self.record(shape, level))
        if type(shape) is Items and isinstance(shape.items, Shape):
            part = f"{{{self.expression(shape.items, 'item', level + 1)}}}"
            return _JOIN.format(names="item", source="value", part=part, opening="[", closing="]")
        if isinstance(shape, Entries) and shape.key.verbatim == {str}:
            key = self.expression(shape.key, "key", level + 1)
            part = f"{{{key}}}:{{{self.expression(shape.value, 'item', level + 1)}}}"
            names, source = "key, item", "value.items()"
            return _JOIN.format(names=names, source=source, part=part, opening="{", closing="}")
        return None


class _Reader(_Code):
    def general(self, shape: Shape, level: int) -> Callable[[Any], Any]:
        return shape.load

    def cases(self, shape: Shape, level: int) -> Iterator[tuple[str, str]]:
        yield from ((f"type($) is {self.name(cls)}", "$") for cls in shape.verbatim)
        for member in _members(shape, lambda member: member.stored):
            fits = self.fits(member, member.stored)
            if isinstance(member, Choice):
                yield fits, self.call(lru_cache(None, typed=True)(member.load))
            elif isinstance(member, Converted):
                yield fits, self.call(member.read)
            elif _is_simple_class(member):
                body = "{}; return {}".format(*self.record(member, "value", level))
                yield f"{fits} and len($) == {len(member.fields)}", self.call(self.function(body))
            elif type(member) is Items and isinstance(member.items, Shape):
                items = f"[{self.expression(member.items, 'item', level + 1)} for item in value]"
                yield fits, self.call(self.function(f"return {self.name(member.cls)}({items})"))
            elif isinstance(member, Entries) and member.key.verbatim == {str}:
                entry = f"key: {self.expression(member.value, 'item', level + 1)}"
                body = f"return {{{entry} for key, item in value.items()}}"
                yield fits, self.call(self.function(body))

    def record(self, shape: Instance, source: str, level: int) -> tuple[str, str]:
        names = {slot.parameter: slot.name for slot in shape.slots}
        fields, arguments = [], []
        for place, parameter in enumerate(shape.signature.parameters.values()):
            name = names[parameter.name]
            keyword = f"{parameter.name}=" if parameter.kind is parameter.KEYWORD_ONLY else ""
            fields.append(f"v{place} = {source}[{name!r}]")
            arguments.append(keyword + self.expression(shape.fields[name], f"v{place}", level + 1))
        return "; ".join(fields), f"{self.name(shape.cls)}({', '.join(arguments)})"
