"""From an annotation to its shape."""

import base64
import inspect
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from itertools import combinations
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Final, Literal, TypeVar, get_args, get_origin
from uuid import UUID

import attrs
from typing_extensions import NotRequired, ReadOnly, Required, is_typeddict  # noqa: UP035

from pgqueue.codec import custom, hints, times
from pgqueue.codec.misfit import Field, Misfit, refuse_django_rows
from pgqueue.codec.models import Model, is_model
from pgqueue.codec.plain import SCALARS
from pgqueue.codec.records import Instance, Keyed, Record, Slot, slots_of
from pgqueue.codec.shapes import (
    Anything,
    Choice,
    Converted,
    Entries,
    Items,
    Members,
    OneOf,
    Shape,
    Untyped,
)

_QUALIFIERS = (Annotated, Final, Required, NotRequired, ReadOnly)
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
    abc.Iterable: list,
    abc.Collection: list,
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
    abc.Set: set,
    abc.MutableSet: set,
}


class Survey:
    """Finds the shape of one annotation or function, and of every class that it refers to."""

    def __init__(self) -> None:
        # By class and type arguments. Not a dict, since an annotation need not be hashable.
        self._records: list[tuple[type, tuple[Any, ...], Record]] = []
        self._unions: list[tuple[OneOf, list[str | int]]] = []
        self._path: list[str | int] = []

    def of_annotation(self, hint: Any) -> Shape:
        with self._whole():
            return Untyped() if hint is Any else self._shape(hint)

    def of_parameters(self, function: Callable[..., Any]) -> Shape:
        with self._whole():
            fields = {}
            for name, parameter in hints.signature_of(function).parameters.items():
                variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                slot = Slot(name, name, parameter.default is parameter.empty and not variadic)
                with self._within(name):
                    fields[slot] = self._parameter(parameter, hints.annotation_of(function, name))
            record = Record(hints.name_of(function))
            record.define(fields)
            return record

    @property
    def runs_own_code(self) -> bool:
        """Whether building any of the classes might change or refuse the values given to it."""
        return any(isinstance(r, Instance) and r.runs_own_code() for _, _, r in self._records)

    @contextmanager
    def _whole(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise Misfit("has a type that contains itself; use a class, or Any") from None
        # Recursive classes are complete only now, so only now can they be told apart.
        for union, path in self._unions:
            _check_distinct(union, path)

    @contextmanager
    def _within(self, field: str) -> Iterator[None]:
        self._path.append(Field(field))
        try:
            yield
        except Misfit as misfit:
            raise misfit.at(Field(field)) from None
        finally:
            self._path.pop()

    def _parameter(self, parameter: inspect.Parameter, hint: Any) -> Shape:
        shape = Untyped() if parameter.annotation is parameter.empty else self._shape(hint)
        if parameter.kind is parameter.VAR_POSITIONAL:
            return Items(tuple, shape)
        if parameter.kind is parameter.VAR_KEYWORD:
            return Entries(_LEAVES[str], shape)
        if parameter.default is None and NoneType not in shape.types:
            return self._union([shape, _LEAVES[NoneType]])
        return shape

    def _shape(self, hint: Any) -> Shape:
        hint = NoneType if hint is None else hint
        origin, args = get_origin(hint) or hint, get_args(hint)
        if origin in _QUALIFIERS:
            return self._shape(args[0] if args else Any)
        if origin is Literal:
            return _literal(args)
        if isinstance(hint, TypeVar):
            return self._shape(hint.__bound__ or Any)
        if isinstance(hint, typing.NewType):
            return self._shape(hint.__supertype__)
        if origin in (typing.Union, UnionType):
            return self._union([self._shape(arg) for arg in args])
        if type(origin).__name__ == "TypeAliasType":  # the ``type`` statement of Python 3.12
            given = dict(zip(origin.__type_params__, args, strict=False))
            return self._shape(hints.substitute(origin.__value__, given))
        if isinstance(origin, type):
            if shape := self._class(_CONCRETE.get(origin, origin), hint):
                custom.note_use(origin)
                return shape
            refuse_django_rows(origin)
        raise Misfit(
            f"is declared as {hint!r}, which cannot be stored; use JSON types, attrs classes, "
            "dataclasses, pydantic 2 models, enums, UUID, Decimal, Path, bytes, dates, times, "
            "durations or collections of these, or teach it with pgqueue.register_type"
        )

    def _class(self, cls: Any, hint: Any) -> Shape | None:
        if recipe := custom.recipe_for(cls):
            return custom.Custom(cls, self._shape(recipe.stored_as))
        if cls in _LEAVES:
            return _LEAVES[cls]
        if cls in (list, tuple, set, frozenset, dict):
            return self._collection(cls, hint)
        if issubclass(cls, PurePath):
            return Converted(type(cls()) if cls in (Path, PurePath) else cls, str, cls)
        if issubclass(cls, Flag):
            return Converted(cls, lambda flag: flag.value, cls, int)
        if issubclass(cls, Enum):
            return Choice(cls.__name__, [(member, _stored(member)) for member in cls])
        if is_typeddict(cls) or is_model(cls) or slots_of(cls) is not None:
            return self._record(cls, get_args(hint))
        return None

    def _collection(self, cls: type, hint: Any) -> Shape:
        args = get_args(hint)
        shapes = [self._shape(arg) for arg in args if arg is not ...]
        if cls is tuple and ... not in args and (args or hint == tuple[()]):
            return Items(tuple, shapes)
        first, second, *_ = [*shapes, _ANY, _ANY]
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

    def _record(self, cls: Any, arguments: tuple[Any, ...]) -> Record:
        for known_class, known_arguments, known in self._records:
            if known_class is cls and known_arguments == arguments:
                return known
        if is_model(cls):
            model = Model(cls)
            self._records.append((cls, arguments, model))
            model.define(dict(_outline(cls)))
            return model
        record = Keyed(cls.__name__) if is_typeddict(cls) else Instance(cls)
        self._records.append((cls, arguments, record))
        variables = dict(hints.lineage(cls, arguments))
        fields = {}
        for slot in _keys(cls) if is_typeddict(cls) else slots_of(cls) or ():
            with self._within(slot.name):
                owner = _owner(cls, slot.name, variables)
                hint = self._hint(owner, slot.name)
                shape = self._shape(hints.substitute(hint, variables.get(owner, {})))
            fields[slot._replace(required=_is_required(hint, slot.required))] = shape
        record.define(fields)
        return record

    def _hint(self, owner: type, name: str) -> Any:
        annotations = hints.own_annotations(owner)
        if name not in annotations:
            return (attrs.has(owner) and attrs.fields_dict(owner)[name].type) or Any
        # Classes defined in a function, or in the owner's body, are not in the module's scope.
        scope = {cls.__name__: cls for cls, _, _ in self._records if "<" in cls.__qualname__}
        scope |= {key: inner for key, inner in vars(owner).items() if isinstance(inner, type)}
        return hints.resolve(annotations[name], owner, {**scope, owner.__name__: owner})


def _keys(cls: Any) -> list[Slot]:
    return [Slot(key, key, key in cls.__required_keys__) for key in hints.own_annotations(cls)]


def _owner(cls: type, name: str, lineage: Iterable[type]) -> type:
    """The class that declares a field."""
    # A TypedDict repeats the annotations of its bases as its own, and has none of them in its MRO.
    candidates = reversed([*lineage]) if is_typeddict(cls) else cls.__mro__
    return next((base for base in candidates if name in hints.own_annotations(base)), cls)


def _is_required(hint: Any, otherwise: bool) -> bool:
    """TypedDict itself does not see ``Required`` or ``NotRequired`` in a string annotation."""
    if get_origin(hint) in (Required, NotRequired):
        return get_origin(hint) is Required
    qualified = get_origin(hint) in _QUALIFIERS
    return _is_required(get_args(hint)[0], otherwise) if qualified else otherwise


def _outline(model: Any) -> Iterator[tuple[Slot, Shape]]:
    """As much of a pydantic model as tells it from others in a union: its names and tags."""
    for name, field in model.model_fields.items():
        is_tag = get_origin(field.annotation) is Literal
        shape = _literal(get_args(field.annotation)) if is_tag else _ANY
        yield Slot(field.serialization_alias or name, name, field.is_required()), shape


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


def _check_distinct(union: OneOf, path: list[str | int]) -> None:
    for one, other in combinations(union.members, 2):
        if not (one.differs_from(other) or other.differs_from(one)):
            misfit = Misfit(
                f"is declared as {union.name}, but {one.name} and {other.name} look alike once "
                "stored; use one type, separate fields, or classes with a Literal field as a tag"
            )
            misfit.path = path
            raise misfit
