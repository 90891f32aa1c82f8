"""Shapes with named fields, which are stored as JSON objects."""

import dataclasses
import inspect
from typing import Any, NamedTuple

import attrs

from pgqueue.codec.hints import signature_of
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.shapes import Choice, Shape, Walk


class Slot(NamedTuple):
    """One field. ``parameter`` is its name in the constructor, if that takes it."""

    name: str
    parameter: str | None
    required: bool


class Record(Shape):
    """A dict with known keys, some of which may be absent: the arguments of a call."""

    def __init__(self, name: str, cls: type = dict) -> None:
        super().__init__(name, [cls], [dict])
        self.fields: dict[str, Shape] = {}
        self.retired: set[str] = set()  # former fields, whose stored values are ignored

    def define(self, fields: dict[Slot, Shape]) -> None:
        """Set the fields, after construction because they may refer to this very shape."""
        self.fields = {slot.name: shape for slot, shape in fields.items()}
        self.required = {slot.name for slot in fields if slot.required}
        self._tags = {k: shape for k, shape in self.fields.items() if isinstance(shape, Choice)}
        # What load needs of each field, laid out once: a drain is bound by that loop.
        self._plan = [
            (slot.name, slot.parameter or slot.name, slot.required, shape.verbatim, shape)
            for slot, shape in fields.items()
        ]

    def accepts(self, value: Any) -> bool:
        tags = (tag.accepts(value[name]) for name, tag in self._tags.items() if name in value)
        return self._has_keys(value) and all(tags)

    def claims(self, raw: Any) -> bool:
        tags = (tag.claims(raw[name]) for name, tag in self._tags.items() if name in raw)
        return self._has_keys(raw) and all(tags)

    def differs_from(self, other: Shape) -> bool:
        if not isinstance(other, Record):
            return super().differs_from(other)
        return not self.required <= other.fields.keys() or any(
            self._always_writes(name) and other._always_writes(name)
            for name in self._tags.keys() & other._tags.keys()
            if self._tags[name].differs_from(other._tags[name])
        )

    def dump(self, value: Any, walk: Walk) -> Any:
        value = self.admit(value)
        self._check_keys(value, ignored=set())
        given = [name for name in self.fields if name in value]
        return {name: walk.dump(self.fields[name], value[name], Field(name)) for name in given}

    def load(self, raw: Any) -> Any:
        if type(raw) is not dict:
            raise self.mismatch(raw)
        values = {}
        for name, parameter, required, verbatim, shape in self._plan:
            if name in raw:
                item = raw[name]
                if type(item) not in verbatim:
                    try:
                        item = shape.load(item)
                    except Misfit as misfit:
                        raise misfit.at(Field(name)) from None
                values[parameter] = item
            elif required:
                self._check_keys(raw, self.retired)
        if len(values) != len(raw):
            self._check_keys(raw, self.retired)
        return values

    def _always_writes(self, name: str) -> bool:
        return name in self.required

    def _has_keys(self, data: Any) -> bool:
        return (
            isinstance(data, dict)
            and self.required <= data.keys() - self.retired <= self.fields.keys()
        )

    def _check_keys(self, data: dict[Any, Any], ignored: set[str]) -> None:
        for key in data:
            if not isinstance(key, str):
                raise Misfit("has a key that is not a str")
            if key not in self.fields and key not in ignored:
                raise Misfit(f"is not a field of {self.name}").at(key)
        if missing := self.required.difference(data):
            raise Misfit(f"is missing, and {self.name} has no default for it").at(min(missing))


class Keyed(Record):
    """A TypedDict. Like any dict it keeps the order of its keys."""

    def dump(self, value: Any, walk: Walk) -> Any:
        data = super().dump(value, walk)
        return {str.__str__(key): data[key] for key in value}

    def load(self, raw: Any) -> Any:
        values = super().load(raw)
        return {key: values[key] for key in raw if key in values}


class Instance(Record):
    """An attrs class, a dataclass or a NamedTuple."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls.__name__, cls)
        self.cls = cls

    def define(self, fields: dict[Slot, Shape]) -> None:
        super().define(fields)
        self._set_later = [slot.name for slot in fields if not slot.parameter]
        self._signature = signature_of(self.cls)
        try:
            self._signature.bind(**{slot.parameter: None for slot in fields if slot.parameter})
        except TypeError as error:
            raise Misfit(
                f"is a {self.name}, which its fields alone cannot build: {error}"
            ) from None
        parameters = self._signature.parameters.values()
        in_order = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self._positional = in_order == [slot.parameter for slot in fields]

    def accepts(self, value: Any) -> bool:
        return type(value) is self.cls

    def dump(self, value: Any, walk: Walk) -> Any:
        self.admit(value)
        data = {}
        for name, shape in self.fields.items():
            try:
                item = getattr(value, name)
            except AttributeError:
                raise Misfit("has not been set").at(Field(name)) from None
            data[name] = walk.dump(shape, item, Field(name))
        return data

    def load(self, raw: Any) -> Any:
        values = Record.load(self, raw)
        try:
            if self._positional and len(values) == len(self.fields):
                return self.cls(*values.values())  # a good deal quicker than keywords
            return self._build_in_stages(values) if self._set_later else self.cls(**values)
        except RecursionError:
            raise
        except Exception as error:
            raise Misfit(f"is refused by {self.name}: {type(error).__name__}: {error}") from error

    def _build_in_stages(self, values: dict[str, Any]) -> Any:
        later = {name: values.pop(name) for name in self._set_later if name in values}
        instance = self.cls(**values)
        for name, value in later.items():
            object.__setattr__(instance, name, value)
        return instance

    def _always_writes(self, name: str) -> bool:
        return True

    def runs_own_code(self) -> bool:
        """Whether building the class might change or refuse the values that it is given."""
        cls: Any = self.cls
        if issubclass(cls, tuple):
            return "_fields" not in vars(cls)  # a subclass, which may have its own __new__
        hooks = ("__post_init__", "__attrs_pre_init__", "__attrs_post_init__")
        attributes = attrs.fields(cls) if attrs.has(cls) else ()
        descriptors = (inspect.getattr_static(cls, name, None) for name in self.fields)
        return (
            any(hasattr(cls, hook) for hook in hooks)
            or any(attribute.converter or attribute.validator for attribute in attributes)
            or any(inspect.isdatadescriptor(d) > inspect.ismemberdescriptor(d) for d in descriptors)
            or not all(map(_is_stock, (cls.__new__, cls.__init__, cls.__setattr__)))
            or bool(self._set_later)
            or len(self._signature.parameters) != len(self.fields)
        )


def _is_stock(method: Any) -> bool:
    """Whether a method is object's, or was written by attrs or dataclasses."""
    if not inspect.isfunction(method):
        return method in (object.__new__, object.__init__, object.__setattr__)
    return (
        method.__module__ == "attr._make"
        or method.__code__.co_filename.startswith("<attrs generated")
        or method.__code__.co_qualname.startswith("__create_fn__.")
    )


def slots_of(cls: Any) -> list[Slot] | None:
    """Return the fields of an attrs class, a dataclass or a NamedTuple, else None."""
    if attrs.has(cls):
        return [
            Slot(a.name, a.alias if a.init else None, a.init and a.default is attrs.NOTHING)
            for a in attrs.fields(cls)
        ]
    if dataclasses.is_dataclass(cls):
        unset = dataclasses.MISSING
        return [
            Slot(
                f.name,
                f.name if f.init else None,
                f.init and f.default is f.default_factory is unset,
            )
            for f in dataclasses.fields(cls)
        ]
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return [Slot(name, name, name not in cls._field_defaults) for name in cls._fields]
    return None
