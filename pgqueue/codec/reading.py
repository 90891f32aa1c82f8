"""From stored JSON to the declared type, with nothing coerced.

cattrs generates the code that builds each class, and calls the hooks here for its fields.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs

from pgqueue.codec import custom, hints, pydantic, types
from pgqueue.codec.errors import FieldName, Mismatch, RefusedByClass, type_name, wrong_type
from pgqueue.codec.types import StoredType

Read: TypeAlias = Callable[[Any], Any]
#: Reads one part of a container. It also takes the part's name or index, for errors.
ReadPart: TypeAlias = Callable[[Any, Any], Any]

# Detailed validation would keep an exception for every bad part, and is slower.
_CONVERTER = cattrs.BaseConverter(detailed_validation=False)


class TypeReaders:
    """The functions that read the types of one tree."""

    def __init__(self) -> None:
        self._built: dict[StoredType, Read] = {}

    def of(self, declared: StoredType) -> Read:
        if declared not in self._built:
            self._built[declared] = self._build(declared)
        return self._built[declared]

    def _build(self, declared: StoredType) -> Read:
        match declared:
            case types.ConvertedType():
                return partial(_read_converted, declared)
            case types.ChoiceType():
                return partial(_read_choice, declared)
            case types.ArrayType():
                return self._array(declared)
            case types.DictType():
                return self._dict(declared)
            case types.OneOfType():
                return self._union(declared)
            case types.RegisteredType():
                inner = self.of(declared.inner)
                return lambda raw: custom.decode(declared.cls, inner(raw))
            case types.RecordType() if pydantic.is_model(declared.cls):
                return partial(_read_model, declared)
            case types.RecordType():
                return self._keys(declared) if declared.cls is dict else self._class(declared)
        return partial(_checked, declared)

    def _part(self, declared: StoredType) -> ReadPart:
        verbatim, read = declared.verbatim, self.of(types.without_none(declared))

        def read_part(raw: Any, step: Any) -> Any:
            if type(raw) in verbatim:
                return raw
            try:
                return read(raw)
            except Mismatch as mismatch:
                raise mismatch.at(step) from None

        return read_part

    def _class(self, record: types.RecordType) -> Read:
        retired = record.retired

        def read(raw: Any) -> Any:
            if type(raw) is not dict:
                raise wrong_type(raw, record.name)
            try:
                return structure(_without(raw, retired) if retired else raw)
            except (RecursionError, MemoryError):
                raise
            except Exception as error:
                record.check_keys(raw, retired)
                if isinstance(error, Mismatch):
                    raise
                raise RefusedByClass(record.name, error) from error

        self._built[record] = read  # Its fields may refer to it.
        parts = {name: self._part(part) for name, part in record.fields.items()}
        structure = _generate(record, parts)
        return read

    def _keys(self, record: types.RecordType) -> Read:
        """Read a TypedDict, or a call's arguments. They keep their order and need no class."""
        retired, required = record.retired, record.required
        verbatim = {name: part.verbatim for name, part in record.fields.items()}

        def read(raw: Any) -> Any:
            if type(raw) is not dict:
                raise wrong_type(raw, record.name)
            if not raw.keys() >= required:
                record.check_keys(raw, retired)
            values = raw  # It is copied only if a value needs converting, and most do not.
            for key in raw:
                if type(raw[key]) not in verbatim.get(key, ()):
                    values = raw.copy() if values is raw else values
                    if key in parts:
                        values[key] = parts[key](raw[key], steps[key])
                    else:
                        record.check_keys(raw, retired)
                        del values[key]
            return values

        self._built[record] = read  # Its fields may refer to it.
        parts = {name: self._part(part) for name, part in record.fields.items()}
        steps = {name: FieldName(name) for name in parts}
        return read

    def _array(self, array: types.ArrayType) -> Read:
        cls, parts = array.cls, [self._part(part) for part in array.parts]

        def read_fixed(raw: Any) -> Any:
            array.check_length(_checked(array, raw))
            return tuple([read_part(raw[n], n) for n, read_part in enumerate(parts)])

        if array.fixed:
            return read_fixed
        [read_part], all_verbatim = parts, array.parts[0].verbatim.issuperset

        def read(raw: Any) -> Any:
            if type(raw) is not list:
                raise wrong_type(raw, array.name)
            items = raw if all_verbatim(map(type, raw)) else list(map(read_part, raw, count()))
            return items if cls is list else _collect(cls, items)

        return read

    def _dict(self, declared: types.DictType) -> Read:
        key, read_key, read_part = declared.key, self.of(declared.key), self._part(declared.value)

        def key_of(name: str) -> Any:
            try:
                return read_key(int(name) if int in key.stored else name)
            except (Mismatch, ValueError, TypeError):
                raise Mismatch(f"is a key that cannot be read as {key.name}").at(name) from None

        def read(raw: Any) -> Any:
            if declared.is_verbatim(_checked(declared, raw)):
                return raw
            entries = dict(zip(map(key_of, raw), map(read_part, raw.values(), raw), strict=True))
            if len(entries) != len(raw):
                raise Mismatch("has two keys that stand for the same thing")
            return entries

        return read

    def _union(self, union: types.OneOfType) -> Read:
        readers = {member: self.of(member) for member in union.parts}

        def read(raw: Any) -> Any:
            if type(_checked(union, raw)) in union.verbatim:
                return raw
            fitting = [member for member in readers if type(raw) in member.stored]
            if len(fitting) > 1:
                fitting = [member for member in fitting if member.matches(raw)]
            return readers[union.only(fitting)](raw)

        return read


def _generate(record: types.RecordType, parts: dict[str, ReadPart]) -> Read:
    """Have cattrs write the function that reads the fields and calls the class."""
    fields = list(record.declared)
    late = [field.name for field in fields if not field.parameter]
    build: Any = partial(_build_in_stages, record.cls, late) if late else partial(record.cls)
    build.__name__ = "record"  # cattrs puts it in source code, so it must be an identifier.
    by_position = not late and hints.takes_in_order(record.cls, fields)
    attributes = []
    # Fields are numbered, since a name such as "cl" would collide with cattrs's own keywords.
    overrides: dict[str, Any] = {}
    for number, (name, parameter, required) in enumerate(fields):
        attribute = hints.attribute(
            f"field{number}",
            FieldName(name),  # cattrs passes this to the hook, which takes it as the step.
            required=required,
            alias=parameter or name,
            kw_only=not by_position,
        )
        attributes.append(attribute)
        overrides[attribute.name] = cattrs.override(rename=name, struct_hook=parts[name])
    structure: Any = make_dict_structure_fn_from_attrs(
        attributes,
        build,
        _CONVERTER,
        _cattrs_forbid_extra_keys=True,
        _cattrs_use_linecache=False,
        **overrides,
    )
    return structure  # type: ignore[no-any-return]


def _build_in_stages(cls: type, late: list[str], /, **values: Any) -> Any:
    """Build a class that has fields which its constructor does not take."""
    instance = cls(**_without(values, late))
    for name in values.keys() & late:
        object.__setattr__(instance, name, values[name])
    return instance


def _without(data: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: item for name, item in data.items() if name not in names}


def _checked(declared: StoredType, raw: Any) -> Any:
    if type(raw) not in declared.stored:
        raise wrong_type(raw, declared.name)
    return raw


def _read_converted(declared: types.ConvertedType, raw: Any) -> Any:
    if type(raw) not in declared.stored:
        raise wrong_type(raw, declared.name)
    try:
        return declared.read(raw)
    except (ValueError, ArithmeticError, LookupError, OSError):
        raise Mismatch(f"cannot be read as {declared.name}") from None


def _read_choice(choice: types.ChoiceType, raw: Any) -> Any:
    try:
        return choice.values[type(raw), raw]
    except (KeyError, TypeError):
        raise Mismatch(f"(of type {type_name(raw)}) is not a member of {choice.name}") from None


def _read_model(model: types.RecordType, raw: Any) -> Any:
    return pydantic.read(model.cls, _checked(model, raw), model.retired)


def _collect(cls: type, items: list[Any]) -> Any:
    try:
        collection = cls(items)
    except TypeError:
        raise Mismatch(f"has an item that cannot be in a {cls.__name__}") from None
    if len(collection) != len(items):
        raise Mismatch(f"repeats an item but is declared as {cls.__name__}")
    return collection
