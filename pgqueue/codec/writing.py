"""From a value of a declared type to plain JSON data.

cattrs generates the code that takes each class apart, and calls the hooks here for its fields.
A value of exactly the declared type is trusted. A subclass, a registered type, or a class with
code of its own is written, read back and compared, so that the caller learns if it would change.
"""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import date
from functools import partial
from itertools import count
from typing import Annotated, Any, TypeAlias

import cattrs
from cattrs.gen import make_dict_unstructure_fn_from_attrs

from pgqueue.codec import custom, hints, plain, pydantic, types
from pgqueue.codec.errors import EncodeError, FieldName, Mismatch, type_name, wrong_type
from pgqueue.codec.reading import TypeReaders
from pgqueue.codec.shortcut import with_shortcut
from pgqueue.codec.types import StoredType

Write: TypeAlias = Callable[[Any], Any]

_CONVERTER = cattrs.BaseConverter()

# The parts of the current value that have been written, each beside its data. A part that is shared
# is written once, and so the data stays small until its size has been checked.
_written: ContextVar[dict[tuple[int, Write], tuple[Any, Any]] | None]
_written = ContextVar("written", default=None)


class TypeWriters:
    """The functions that write the types of one tree."""

    def __init__(self, readers: TypeReaders) -> None:
        self._readers = readers
        self._built: dict[StoredType, Write] = {}

    def to_text(self, root: StoredType, *, tuples: bool) -> Callable[[Any], str]:
        """The function that writes a whole value, within the limits on size and depth.

        :param tuples: whether a tuple counts as a list where no type is declared.
        """
        write = self._of(root)

        def write_text(value: Any) -> str:
            token = _written.set({})
            try:
                return plain.write(write(value), plain.MAX_BYTES, tuples=tuples)
            finally:
                _written.reset(token)

        return with_shortcut(root, write_text)

    def _of(self, declared: StoredType) -> Write:
        if declared not in self._built:
            self._built[declared] = self._build(declared)
        return self._built[declared]

    def _build(self, declared: StoredType) -> Write:
        match declared:
            case types.ANY:
                return lambda value: value
            case types.UNTYPED:
                return lambda value: plain.decode_json(plain.write(value, tuples=True))
            case types.ConvertedType():
                return partial(self._write_converted, declared)
            case types.ChoiceType():
                return partial(_write_choice, declared)
            case types.ArrayType():
                return self._array(declared)
            case types.DictType():
                return self._dict(declared)
            case types.OneOfType():
                return self._union(declared)
            case types.RegisteredType():
                return self._registered(declared)
            case types.RefusedType():
                return partial(_refuse, declared)
            case types.RecordType() if pydantic.is_model(declared.cls):
                return partial(pydantic.write, declared.cls)
            case types.RecordType():
                return self._keys(declared) if declared.cls is dict else self._class(declared)
        return partial(_as_declared, declared)

    def _part(self, declared: StoredType, name: str = "") -> Callable[..., Any]:
        """The hook for a field, or for an item, whose index or key is then passed as ``step``."""
        verbatim, write = declared.verbatim, self._of(types.without_none(declared))

        def write_part(value: Any, step: str | int = FieldName(name)) -> Any:
            if type(value) in verbatim:
                return value
            try:
                if (written := _written.get()) is None:
                    return write(value)
                if (key := (id(value), write)) not in written:
                    written[key] = write(value), value  # Holding the value reserves its id.
                return written[key][0]
            except Mismatch as mismatch:
                raise mismatch.at(step) from None

        return write_part

    def _class(self, record: types.RecordType) -> Write:
        cls = record.cls

        def write(value: Any) -> Any:
            if type(value) is not cls:
                return self._write_subclass(record, unstructure, value)
            try:
                return unstructure(value)
            except AttributeError:
                for name in record.fields:
                    if not hasattr(value, name):
                        raise Mismatch("has not been set").at(FieldName(name)) from None
                raise

        self._built[record] = write  # Its fields may refer to it.
        # Hooks go in annotations, since a field named "cl" would collide with cattrs's keywords.
        attributes = [
            hints.attribute(name, Annotated[Any, cattrs.override(unstruct_hook=hook)])
            for name, part in record.fields.items()
            for hook in [self._part(part, name)]
        ]
        unstructure: Write = make_dict_unstructure_fn_from_attrs(
            attributes, object, _CONVERTER, _cattrs_use_linecache=False
        )
        return write

    def _keys(self, record: types.RecordType) -> Write:
        """A TypedDict is written in its own order, and arguments in that of their parameters."""

        def write(value: Any) -> Any:
            if type(value) is not dict:
                value = _as_declared(record, value)
            data = {}
            for name, write_part in parts:
                if name in value:
                    data[name] = write_part(value[name])
            if len(data) != len(value) or not data.keys() >= record.required:
                record.check_keys(value)
            return {str.__str__(key): data[key] for key in value} if record.keeps_order else data

        self._built[record] = write
        parts = [(name, self._part(part, name)) for name, part in record.fields.items()]
        return write

    def _array(self, array: types.ArrayType) -> Write:
        parts = [self._part(part) for part in array.parts]

        def write(value: Any) -> Any:
            value = _as_declared(array, value)
            if array.fixed:
                array.check_length(value)
                return [write_part(value[n], n) for n, write_part in enumerate(parts)]
            verbatim = array.parts[0].verbatim.issuperset(map(type, value))
            items = list(value if verbatim else map(parts[0], value, count()))
            if array.cls in (set, frozenset):  # Sorted, so that equal sets give equal text.
                plain.check(items)
                items.sort(key=plain.sorted_text)
            return items

        return write

    def _dict(self, declared: types.DictType) -> Write:
        write_key, write_part = self._of(declared.key), self._part(declared.value)

        def name_of(key: object) -> str:
            if declared.key.verbatim == {str} and not isinstance(key, str):
                raise plain.wrong_key(key)
            try:
                plain.check(raw := write_key(key))
            except Mismatch as mismatch:
                raise Mismatch(f"has a key that {mismatch.problem}") from None
            return str(plain.as_plain(raw))

        def write(value: Any) -> Any:
            if declared.is_verbatim(value := _as_declared(declared, value)):
                return value
            names = list(map(name_of, value))
            entries = dict(zip(names, map(write_part, value.values(), names), strict=True))
            if len(entries) != len(names):
                raise Mismatch("has two keys that stand for the same thing")
            return entries

        return write

    def _union(self, union: types.OneOfType) -> Write:
        writers = {member: self._of(member) for member in union.parts}

        def write(value: Any) -> Any:
            # A subclass goes to the member of its nearest base, which checks that they are equal.
            base = next((cls for cls in type(value).__mro__ if cls in union.types), None)
            if base in union.verbatim:
                return _as_declared(union, value)
            fitting = [member for member in writers if base in member.types]
            if not fitting:
                raise wrong_type(value, union.name)
            if len(fitting) > 1:
                fitting = [member for member in fitting if _is_member(member, value)]
            return writers[union.only(fitting)](value)

        return write

    def _registered(self, declared: types.RegisteredType) -> Write:
        cls, write_inner, read = declared.cls, self._of(declared.inner), self._readers.of(declared)
        has_equality = any("__eq__" in vars(base) for base in cls.__mro__[:-1])

        def encode(value: Any) -> Any:
            return write_inner(custom.encode(cls, value))

        def write(value: Any) -> Any:
            if type(value) is not cls:
                return self._write_subclass(declared, encode, value)
            plain.check(raw := encode(value), tuples=True)
            back = read(raw)
            # An array's == gives an array, so only a plain False counts against it.
            if (has_equality and (back == value) is False) or encode(back) != raw:
                raise Mismatch(
                    f"would come back changed; make {declared.name}'s decode undo its encode"
                )
            return raw

        return write

    def _write_converted(self, declared: types.ConvertedType, value: Any) -> Any:
        if type(value) is not declared.cls:
            return self._write_subclass(declared, declared.write, value)
        if type(value) is bytes and len(value) > plain.MAX_BYTES:
            raise plain.too_large()
        return declared.write(value)

    def _write_subclass(self, declared: StoredType, write: Write, value: Any) -> Any:
        """Write an instance of a subclass, if it equals the value that would come back."""
        if issubclass(type(value), tuple(declared.types)):
            plain.check(raw := write(value), tuples=True)
            back = self._readers.of(declared)(raw)
            # A datetime is a date to Python, and some of its subclasses equal their own day.
            drops_time = isinstance(back, date) and hasattr(value, "hour") > hasattr(back, "hour")
            if not drops_time and (value == back) is True:
                return raw
        raise wrong_type(value, declared.name)


def check_unchanged(before: Any, after: Any) -> None:
    """Raise ``Mismatch`` at the first field that differs once a value is read and written again."""
    if type(before) is type(after) is dict and before.keys() == after.keys():
        for name in before:
            try:
                check_unchanged(before[name], after[name])
            except Mismatch as mismatch:
                raise mismatch.at(FieldName(name) if name.isidentifier() else name) from None
    elif plain.sorted_text(before) != plain.sorted_text(after):
        raise Mismatch(
            "would come back changed by its class's converter or initialiser; "
            "make that code leave a finished value as it is, or move it to a classmethod"
        )


def _as_declared(declared: StoredType, value: Any) -> Any:
    """Return a value of exactly this type, taking a subclass of a built-in type as its base."""
    if type(value) in declared.types:
        return value
    if type(base := plain.as_plain(value)) in declared.types:
        return base
    raise wrong_type(value, declared.name)


def _refuse(declared: types.RefusedType, value: Any) -> Any:
    raise EncodeError(declared.problem)


def _write_choice(choice: types.ChoiceType, value: Any) -> Any:
    member = value if choice.has(value) else plain.as_plain(value)
    if not choice.has(member):
        raise Mismatch(f"(of type {type_name(value)}) is not a member of {choice.name}")
    return choice.raws[type(member), member]


def _is_member(member: StoredType, value: Any) -> bool:
    """Decide between the members of a union that hold the same Python type."""
    if isinstance(member, types.ChoiceType):
        return member.has(value) or member.has(plain.as_plain(value))
    if isinstance(member, types.RecordType) and member.cls is dict:
        tags = (tag.has(value[name]) for name, tag in member.tags.items() if name in value)
        return member.has_keys(value) and all(tags)
    return True
