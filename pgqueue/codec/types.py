"""Which annotations can be stored, and as what JSON.

An annotation becomes a tree of ``StoredType``, from which ``reading`` and ``writing`` build hooks.
"""

import base64
import inspect
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from itertools import combinations
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin
from uuid import UUID

import attrs
from typing_extensions import Unpack, is_typeddict

from pgqueue.codec import custom, hints, pydantic, times
from pgqueue.codec.errors import FieldName, InvalidInput, Mismatch, refuse_django_rows
from pgqueue.codec.hints import ClassField
from pgqueue.codec.plain import BY_POSITION, JSON_TYPES, SCALARS


class StoredType:
    """A type that JSON holds as it is. Subclasses describe the types that need converting."""

    def __init__(self, name: str, types: Iterable[type], stored: Iterable[type] = ()) -> None:
        self.name = name
        #: The exact types of its values, and of their JSON.
        self.types = frozenset(types)
        self.stored = frozenset(stored) or self.types
        #: The types that pass in both directions with nothing more to check.
        self.verbatim = frozenset() if stored else self.types
        self.parts: list[StoredType] = []

    def matches(self, raw: Any) -> bool:
        """Whether stored data is of this member of a union, judged without descending into it."""
        return type(raw) in self.stored

    def differs_from(self, other: "StoredType") -> bool:
        """Whether data that matches both types, if there is any, means the same to both."""
        return self.stored & other.stored <= self.verbatim & other.verbatim


class ConvertedType(StoredType):
    """A type that is stored as one string or number."""

    def __init__(
        self, cls: type, write: Callable[[Any], Any], read: Callable[[Any], Any], stored: type = str
    ) -> None:
        super().__init__(cls.__name__, [cls], [stored])
        self.cls, self.write, self.read = cls, write, read


class ChoiceType(StoredType):
    """An enum or a Literal."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        pairs = [(value, _stored_choice(value)) for value in values]
        super().__init__(name, (type(v) for v, _ in pairs), [type(raw) for _, raw in pairs])
        # The keys include the type, because 1 == 1.0 == True.
        self.values = {(type(raw), raw): value for value, raw in pairs if type(raw) in SCALARS}
        if len(self.values) != len(pairs):
            raise Mismatch(f"is declared as {name}, whose values JSON cannot hold or tell apart")
        self.raws = {(type(value), value): raw for value, raw in pairs}

    def has(self, value: Any) -> bool:
        return type(value) in self.types and (type(value), value) in self.raws

    def matches(self, raw: Any) -> bool:
        return type(raw) in self.stored and (type(raw), raw) in self.values

    def differs_from(self, other: StoredType) -> bool:
        return all(
            not other.matches(raw) or (type(value) is cls and cls in other.verbatim)
            for (cls, raw), value in self.values.items()
        )


class ArrayType(StoredType):
    """A list, a set or a tuple. A ``fixed`` tuple has one part for each position."""

    def __init__(self, cls: type, parts: list[StoredType], *, fixed: bool = False) -> None:
        super().__init__(cls.__name__, [cls], [list])
        self.cls, self.parts, self.fixed = cls, parts, fixed

    def check_length(self, items: abc.Sized) -> None:
        if len(items) != len(self.parts):
            raise Mismatch(f"has {len(items)} items but is declared with {len(self.parts)}")


class DictType(StoredType):
    """A dict whose keys are all stored as strings, or all as integers written in strings."""

    def __init__(self, key: StoredType, value: StoredType) -> None:
        super().__init__("dict", [dict], [dict])
        if key.stored != {str} and key.stored != {int}:
            raise Mismatch(f"has {key.name} keys; use str, int, UUID or an enum of str or int")
        self.key, self.value, self.parts = key, value, [value]

    def is_verbatim(self, entries: dict[Any, Any]) -> bool:
        keys_fit = (self.key.verbatim & {str}).issuperset(map(type, entries))
        return keys_fit and self.value.verbatim.issuperset(map(type, entries.values()))


class OneOfType(StoredType):
    """A union. Nothing in the stored data names the member, so the members must differ."""

    def __init__(self, members: list[StoredType]) -> None:
        super().__init__(
            " | ".join(member.name for member in members),
            [cls for member in members for cls in member.types],
            [cls for member in members for cls in member.stored],
        )
        self.parts = members
        self.verbatim = frozenset(cls for member in members for cls in member.verbatim)

    def only(self, fitting: list[StoredType]) -> StoredType:
        if len(fitting) != 1:
            raise Mismatch(f"fits {'more than one' if fitting else 'none'} of {self.name}")
        return fitting[0]


class RegisteredType(StoredType):
    """A class from ``register_type``, stored as the ``inner`` type."""

    def __init__(self, cls: type, inner: StoredType) -> None:
        super().__init__(cls.__name__, [cls], inner.stored)
        self.cls, self.inner = cls, inner


class RefusedType(StoredType):
    """A parameter whose type cannot be stored. A call may still leave it to its default."""

    def __init__(self, problem: str, *, takes_none: bool) -> None:
        super().__init__("a type that cannot be stored", [NoneType] * takes_none)
        self.problem = problem


class RecordType(StoredType):
    """Named fields, stored as a JSON object. A TypedDict, and a call's arguments, are dicts."""

    def __init__(self, name: str, cls: Any = dict, *, keeps_order: bool = False) -> None:
        super().__init__(name, [cls], JSON_TYPES - {NoneType} if pydantic.is_root(cls) else [dict])
        self.cls, self.keeps_order = cls, keeps_order
        #: Former fields, whose stored values are ignored.
        self.retired: set[str] = set()
        #: The field that each of a pydantic model's other names stands for.
        self.aliases = pydantic.aliases(cls) if pydantic.is_model(cls) else {}

    def define(self, fields: dict[ClassField, StoredType]) -> None:
        """Set the fields. They come after construction, since they may refer to this record."""
        self.declared = fields
        self.fields = {field.name: part for field, part in fields.items()}
        self.required = {field.name for field in fields if field.required}
        self.tags = {k: part for k, part in self.fields.items() if isinstance(part, ChoiceType)}

    def has_keys(self, data: Any) -> bool:
        if not isinstance(data, dict):
            return False
        names = {self.aliases.get(key, key) for key in data}
        return self.required <= names - self.retired <= self.fields.keys()

    def check_keys(self, data: dict[Any, Any], ignored: abc.Container[str] = ()) -> None:
        for key in data:
            if not isinstance(key, str):
                raise Mismatch("has a key that is not a str")
            if key not in self.fields and key not in ignored:
                raise Mismatch(f"is not a field of {self.name}").at(key)
        if missing := self.required.difference(data):
            raise Mismatch(f"is missing, and {self.name} has no default for it").at(min(missing))

    def matches(self, raw: Any) -> bool:
        tags = (tag.matches(raw[name]) for name, tag in self.tags.items() if name in raw)
        return self.has_keys(raw) and all(tags)

    def differs_from(self, other: StoredType) -> bool:
        if not isinstance(other, RecordType):
            return super().differs_from(other)
        return not self.required <= other.fields.keys() or any(
            self.tags[name].differs_from(other.tags[name])
            for name in self.tags.keys() & other.tags.keys()
            if all(record.cls is not dict or name in record.required for record in (self, other))
        )


ANY = StoredType("Any", JSON_TYPES)
#: A parameter with no annotation. It differs from ``Any`` in that a tuple counts as a list.
UNTYPED = StoredType("Any", JSON_TYPES)
UNTYPED.verbatim = SCALARS
NONE = StoredType("None", [NoneType])

_SIMPLE: dict[Any, StoredType] = {
    Any: ANY,
    object: ANY,
    NoneType: NONE,
    str: StoredType("str", [str]),
    int: StoredType("int", [int]),
    bool: StoredType("bool", [bool]),
    float: StoredType("float", [float, int]),  # As in typing, an int will do. It stays an int.
    UUID: ConvertedType(UUID, UUID.__str__, UUID),
    Decimal: ConvertedType(Decimal, Decimal.__str__, Decimal),
    bytes: ConvertedType(
        bytes, lambda v: base64.b64encode(v).decode(), partial(base64.b64decode, validate=True)
    ),
    **{cls: ConvertedType(cls, *both) for cls, both in times.CONVERSIONS.items()},
}
_CONCRETE: dict[Any, type] = {
    **dict.fromkeys([abc.Iterable, abc.Collection, abc.Sequence, abc.MutableSequence], list),
    **dict.fromkeys([abc.Mapping, abc.MutableMapping], dict),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}


class TypeResolver:
    """Finds the stored type of one annotation or function, and of every class that it refers to."""

    def __init__(self) -> None:
        # By class and type arguments. Not a dict, since an annotation need not be hashable.
        self._records: list[tuple[type, tuple[Any, ...], RecordType]] = []
        self._unions: list[tuple[OneOfType, list[str | int]]] = []
        self._path: list[str | int] = []

    def of_annotation(self, hint: Any) -> StoredType:
        with self._checking_unions():
            return self._type(hint)

    def of_parameters(
        self, function: Callable[..., Any], provided: abc.Container[str]
    ) -> StoredType:
        fields, record = {}, RecordType(hints.name_of(function))
        for name, parameter in hints.signature_of(function).parameters.items():
            if name in provided:
                continue
            records, self._unions = len(self._records), []
            try:
                with self._checking_unions(), self._within(name):
                    part, required = self._parameter(parameter, hints.annotation_of(function, name))
            except (Mismatch, InvalidInput) as error:
                del self._records[records:]  # they may have been left without their fields
                problem = error.describe(record.name) if isinstance(error, Mismatch) else str(error)
                part = RefusedType(problem, takes_none=parameter.default is None)
                variable = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                required = parameter.default is parameter.empty and not variable
            fields[ClassField(name, name, required)] = part
        record.define(fields | {ClassField(BY_POSITION, None, False): _SIMPLE[int]})
        return record

    @property
    def runs_own_code(self) -> bool:
        """Whether building any of the classes might change or refuse the values given to it."""
        return any(hints.runs_own_code(cls) for cls, _, _ in self._records)

    @contextmanager
    def _checking_unions(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise Mismatch("has a type that contains itself; use a class, or Any") from None
        # Recursive classes are complete only now, so only now can they be told apart.
        for union, path in self._unions:
            _check_distinct(union, path)

    @contextmanager
    def _within(self, field: str) -> Iterator[None]:
        self._path.append(FieldName(field))
        try:
            yield
        except Mismatch as mismatch:
            raise mismatch.at(FieldName(field)) from None
        finally:
            self._path.pop()

    def _parameter(self, parameter: inspect.Parameter, hint: Any) -> tuple[StoredType, bool]:
        """Its type, and whether every call must give it."""
        if get_origin(hint) in (Unpack, typing.Unpack):  # The hint is for all of *args or **kwargs.
            whole = self._type(get_args(hint)[0])
            if isinstance(whole, RecordType):
                return whole, bool(whole.required)
            if isinstance(whole, ArrayType):
                return whole, whole.fixed and bool(whole.parts)
            return ArrayType(tuple, [whole]), False
        part = UNTYPED if parameter.annotation is parameter.empty else self._type(hint)
        if parameter.kind is parameter.VAR_POSITIONAL:
            return ArrayType(tuple, [part]), False
        if parameter.kind is parameter.VAR_KEYWORD:
            return DictType(_SIMPLE[str], part), False
        if parameter.default is None and NoneType not in part.types:
            part = self._union([part, NONE])
        return part, parameter.default is parameter.empty

    def _type(self, hint: Any) -> StoredType:
        hint = NoneType if hint is None else hint
        origin, args = get_origin(hint) or hint, get_args(hint)
        if origin in hints.QUALIFIERS:
            return self._type(args[0] if args else Any)
        if origin is Literal:
            return ChoiceType(f"Literal[{', '.join(map(repr, args))}]", args)
        if isinstance(hint, TypeVar):
            return self._type(hint.__bound__ or Any)
        if isinstance(hint, typing.TypeVarTuple):
            return ANY
        if isinstance(hint, typing.NewType):
            return self._type(hint.__supertype__)
        if origin in (typing.Union, UnionType):
            return self._union([self._type(arg) for arg in args])
        if type(origin).__name__ == "TypeAliasType":  # the ``type`` statement of Python 3.12
            given = dict(zip(origin.__type_params__, args, strict=False))
            return self._type(hints.substitute(origin.__value__, given))
        if isinstance(origin, type):
            if found := self._class(_CONCRETE.get(origin) or times.unfrozen(origin), hint):
                custom.note_use(origin)
                return found
            refuse_django_rows(origin)
        raise Mismatch(
            f"is declared as {hint!r}, which cannot be stored; use JSON types, attrs classes, "
            "dataclasses, pydantic 2 models, enums, UUID, Decimal, Path, bytes, dates, times, "
            "durations or collections of these, or teach it with pgqueue.register_type"
        )

    def _class(self, cls: Any, hint: Any) -> StoredType | None:
        if registration := custom.registration_of(cls):
            return RegisteredType(cls, self._type(registration.stored_as))
        if cls in _SIMPLE:
            return _SIMPLE[cls]
        if cls in (list, tuple, set, frozenset, dict):
            return self._collection(cls, hint)
        if issubclass(cls, PurePath):
            return ConvertedType(type(cls()) if cls in (Path, PurePath) else cls, str, cls)
        if issubclass(cls, Flag):
            return ConvertedType(cls, lambda flag: flag.value, cls, int)
        if issubclass(cls, Enum):
            return ChoiceType(cls.__name__, cls)
        if pydantic.is_model(cls) or hints.fields_of(cls) is not None:
            return self._record(cls, get_args(hint))
        return None

    def _collection(self, cls: type, hint: Any) -> StoredType:
        args = get_args(hint)
        parts = [self._type(arg) for arg in args if arg is not ...]
        if cls is tuple and ... not in args and (args or hint == tuple[()]):
            return ArrayType(tuple, parts, fixed=True)
        first, second, *_ = [*parts, ANY, ANY]
        if cls is dict:
            return DictType(_SIMPLE[str] if first is ANY else first, second)
        return ArrayType(cls, [first])

    def _union(self, parts: list[StoredType]) -> StoredType:
        if ANY in parts:
            return ANY
        nested = (part.parts if isinstance(part, OneOfType) else [part] for part in parts)
        members = list(dict.fromkeys(member for group in nested for member in group))
        if len(members) == 1:
            return members[0]
        union = OneOfType(members)
        self._unions.append((union, [*self._path]))
        return union

    def _record(self, cls: Any, arguments: tuple[Any, ...]) -> RecordType:
        for known_class, known_arguments, known in self._records:
            if known_class is cls and known_arguments == arguments:
                return known
        keyed = is_typeddict(cls)
        record = RecordType(cls.__name__, dict if keyed else cls, keeps_order=keyed)
        self._records.append((cls, arguments, record))
        if pydantic.is_model(cls):
            record.define({field: self._type(hint) for field, hint in pydantic.outline(cls)})
            return record
        variables = dict(hints.lineage(cls, arguments))
        fields = {}
        for field in hints.fields_of(cls) or ():
            with self._within(field.name):
                owner = hints.owner_of(cls, field.name, variables)
                hint = self._hint(owner, field.name)
                part = self._type(hints.substitute(hint, variables.get(owner, {})))
            fields[field._replace(required=hints.is_required(hint, field.required))] = part
        record.define(fields)
        if not keyed:
            hints.check_constructor(cls, fields)
        return record

    def _hint(self, owner: type, name: str) -> Any:
        annotations = hints.own_annotations(owner)
        if name not in annotations:
            return (attrs.has(owner) and attrs.fields_dict(owner)[name].type) or Any
        # Classes defined in a function, or in the owner's body, are not in the module's scope.
        scope = {cls.__name__: cls for cls, _, _ in self._records if "<" in cls.__qualname__}
        scope |= {key: inner for key, inner in vars(owner).items() if isinstance(inner, type)}
        return hints.resolve(annotations[name], owner, {**scope, owner.__name__: owner})


def without_none(declared: StoredType) -> StoredType:
    """The ``X`` of ``X | None``. Hooks go straight to it, which spares the stack a frame."""
    if isinstance(declared, OneOfType) and len(declared.parts) == 2 and NONE in declared.parts:
        return next(member for member in declared.parts if member is not NONE)
    return declared


def retire(declared: StoredType, name: str, *below: str) -> bool:
    """Have the records at the end of a path ignore its last name. Return whether there were any."""
    if not isinstance(declared, RecordType):
        outcomes = [retire(part, name, *below) for part in declared.parts]
        return any(outcomes)
    if below:
        return name in declared.fields and retire(declared.fields[name], *below)
    if name not in declared.fields:
        declared.retired.add(name)
    return name in declared.retired


def _stored_choice(value: Any) -> Any:
    """An enum is stored by value where JSON can hold all of its values, and else by name."""
    if not isinstance(value, Enum):
        return value
    by_value = all(type(member.value) in SCALARS for member in type(value))
    return value.value if by_value else value.name


def _check_distinct(union: OneOfType, path: list[str | int]) -> None:
    for one, other in combinations(union.parts, 2):
        if not (one.differs_from(other) or other.differs_from(one)):
            mismatch = Mismatch(
                f"is declared as {union.name}, but {one.name} and {other.name} look alike once "
                "stored; use one type, separate fields, or classes with a Literal field as a tag"
            )
            mismatch.path = path
            raise mismatch
