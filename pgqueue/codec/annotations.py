"""From a class's annotations to its shape."""

import base64
import inspect
import typing
from collections import abc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from itertools import combinations
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Final, Literal, NotRequired, Required, get_args, get_origin
from uuid import UUID

import attrs

from pgqueue.codec import times
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.records import Instance, Record, Slot, slots_of
from pgqueue.codec.shapes import (
    SCALARS,
    Anything,
    Choice,
    Converted,
    Entries,
    Items,
    Members,
    OneOf,
    Shape,
)

_ANY = Anything()
_LEAVES: dict[Any, Shape] = {
    Any: _ANY,
    object: _ANY,
    NoneType: Shape("None", [NoneType]),
    str: Shape("str", [str]),
    int: Shape("int", [int]),
    bool: Shape("bool", [bool]),
    float: Shape("float", [float, int]),  # as in typing, an int will do; it stays an int
    UUID: Converted(UUID, str, UUID),
    Decimal: Converted(Decimal, str, Decimal),
    bytes: Converted(
        bytes, lambda v: base64.b64encode(v).decode(), partial(base64.b64decode, validate=True)
    ),
    date: Converted(date, date.isoformat, date.fromisoformat),
    datetime: Converted(datetime, times.write_clock, partial(times.read_clock, datetime)),
    time: Converted(time, times.write_clock, partial(times.read_clock, time)),
    timedelta: Converted(timedelta, times.write_duration, times.read_duration),
}
_CONCRETE: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
    abc.Set: set,
    abc.MutableSet: set,
}


class Survey:
    """The shape of one class, and of every class that it refers to."""

    def __init__(self, cls: type) -> None:
        self._records: dict[type, Record] = {}
        self._path: list[str] = []
        self._unions: list[tuple[OneOf, list[str]]] = []
        if not isinstance(cls, type) or slots_of(cls) is None:
            raise Misfit("is not an attrs class or a dataclass; decorate it with @attrs.frozen")
        try:
            self.root = typing.cast(Instance, self._record(cls))
            # Recursive classes are complete only now, so only now can they be told apart.
            for union, path in self._unions:
                self._path = path
                _check_distinct(union)
        except Misfit as misfit:
            misfit.path = [*self._path]
            raise
        self.runs_own_code = any(
            isinstance(record, Instance) and record.runs_own_code()
            for record in self._records.values()
        )

    def _shape(self, hint: Any) -> Shape:
        hint = NoneType if hint is None else hint
        origin, args = get_origin(hint) or hint, get_args(hint)
        if origin in (Annotated, Final, Required, NotRequired):
            return self._shape(args[0] if args else Any)
        if isinstance(hint, typing.NewType):
            return self._shape(hint.__supertype__)
        if type(hint).__name__ == "TypeAliasType":  # the ``type`` statement of Python 3.12
            return self._shape(hint.__value__)
        if origin in (typing.Union, UnionType):
            return self._union([self._shape(arg) for arg in args])
        if origin is Literal:
            return _literal(args)
        if isinstance(origin, type):
            origin = _CONCRETE.get(origin, origin)
            if origin in (list, tuple, set, frozenset, dict):
                return self._collection(origin, args, hint)
            if origin in _LEAVES:
                return _LEAVES[origin]
            if issubclass(origin, PurePath):
                return Converted(
                    type(origin()) if origin in (Path, PurePath) else origin, str, origin
                )
            if issubclass(origin, Flag):
                return Converted(origin, lambda flag: flag.value, origin, int)
            if issubclass(origin, Enum):
                return Choice(origin.__name__, [(member, _stored(member)) for member in origin])
            if typing.is_typeddict(origin) or slots_of(origin) is not None:
                return self._record(origin)
        raise Misfit(
            f"is declared as {hint!r}, which cannot be stored; "
            "use JSON types, attrs classes, dataclasses, enums, UUID, Decimal, Path, bytes, "
            "dates, times, durations or collections of these"
        )

    def _collection(self, cls: type, args: tuple[Any, ...], hint: Any) -> Shape:
        if cls is tuple and ... not in args and (args or hint == tuple[()]):
            return Items(tuple, [self._shape(arg) for arg in args])
        first, second, *_ = [self._shape(arg) for arg in args if arg is not ...] + [_ANY, _ANY]
        if cls is dict:
            return Entries(_LEAVES[str] if first is _ANY else first, second)
        return Members(cls, first) if cls in (set, frozenset) else Items(cls, first)

    def _union(self, shapes: list[Shape]) -> Shape:
        if _ANY in shapes:
            return _ANY
        nested = (shape.members if isinstance(shape, OneOf) else [shape] for shape in shapes)
        members = list(dict.fromkeys(member for group in nested for member in group))
        if len(members) == 1:
            return members[0]
        union = OneOf(members)
        self._unions.append((union, [*self._path]))
        return union

    def _record(self, cls: Any) -> Record:
        if cls in self._records:
            return self._records[cls]
        is_dict = typing.is_typeddict(cls)
        record = self._records[cls] = Record(cls) if is_dict else Instance(cls)
        keys = (
            Slot(key, key, key in cls.__required_keys__) for key in inspect.get_annotations(cls)
        )
        fields = {}
        for slot in keys if is_dict else slots_of(cls) or ():
            self._path.append(Field(slot.name))
            hint = self._hint(cls, slot.name)
            if get_origin(hint) in (Required, NotRequired):  # unseen by TypedDict in a string
                slot = slot._replace(required=get_origin(hint) is Required)
            try:
                fields[slot] = self._shape(hint)
            except RecursionError:
                raise Misfit("has a type alias that contains itself; use a class, or Any") from None
            self._path.pop()
        record.define(fields)
        return record

    def _hint(self, cls: type, name: str) -> Any:
        """Resolve one annotation alone: a failure then has a field, and ClassVars cause none."""
        owner = next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), None)
        if owner is None:
            return (attrs.has(cls) and attrs.fields_dict(cls)[name].type) or Any
        annotations = {name: inspect.get_annotations(owner)[name]}
        holder = type(
            "Holder", (), {"__annotations__": annotations, "__module__": owner.__module__}
        )
        # Classes defined in a function, or in the owner's body, are not in the module's scope.
        scope = {known.__name__: known for known in self._records if "<" in known.__qualname__}
        scope |= {key: inner for key, inner in vars(owner).items() if isinstance(inner, type)}
        scope[owner.__name__] = owner
        try:
            return typing.get_type_hints(holder, localns=scope, include_extras=True)[name]
        except Exception as error:
            raise Misfit(
                f"has an annotation that cannot be resolved ({error}); "
                "define or import its types at module level, outside TYPE_CHECKING"
            ) from None


def _stored(value: Any) -> Any:
    """An enum is stored by value where JSON can hold all of its values, and else by name."""
    if not isinstance(value, Enum):
        return value
    by_value = all(type(member.value) in SCALARS for member in type(value))
    return value.value if by_value else value.name


def _literal(values: tuple[Any, ...]) -> Choice:
    pairs = [(value, _stored(value)) for value in values]
    name = f"Literal[{', '.join(map(repr, values))}]"
    forms = {(type(raw), raw) for _, raw in pairs if type(raw) in SCALARS}
    if len(forms) != len(pairs):
        raise Misfit(f"is declared as {name}, whose values JSON cannot hold or tell apart")
    return Choice(name, pairs)


def _check_distinct(union: OneOf) -> None:
    for one, other in combinations(union.members, 2):
        if not (one.differs_from(other) or other.differs_from(one)):
            raise Misfit(
                f"is declared as {union.name}, but {one.name} and {other.name} look alike once "
                "stored; use one type, separate fields, or classes with a Literal field as a tag"
            )
