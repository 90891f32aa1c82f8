"""Shapes with named fields: attrs classes, dataclasses, NamedTuples and TypedDicts."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs

from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.shapes import Choice, Shape, Walk, load_at


class Slot(NamedTuple):
    """One field. ``parameter`` is its name in the constructor, if that takes it."""

    name: str
    parameter: str | None
    required: bool


class Record(Shape):
    """A JSON object with known keys. As it stands, this is the shape of a TypedDict."""

    def __init__(self, cls: type, runtime_type: type = dict) -> None:
        super().__init__(cls.__name__, [runtime_type], [dict])
        self.cls = cls
        self.fields: dict[str, Shape] = {}
        self._required: set[str] = set()

    def define(self, fields: dict[Slot, Shape]) -> None:
        """Set the fields, after construction because they may refer to this very shape."""
        self.fields = {slot.name: shape for slot, shape in fields.items()}
        self._required = {slot.name for slot in fields if slot.required}
        self._tags = {k: shape for k, shape in self.fields.items() if isinstance(shape, Choice)}

    def accepts(self, value: Any) -> bool:
        tags = (tag.accepts(value[name]) for name, tag in self._tags.items() if name in value)
        return self._has_keys(value) and all(tags)

    def claims(self, raw: Any) -> bool:
        tags = (tag.claims(raw[name]) for name, tag in self._tags.items() if name in raw)
        return self._has_keys(raw) and all(tags)

    def differs_from(self, other: Shape) -> bool:
        if not isinstance(other, Record):
            return super().differs_from(other)
        return not self._required <= other.fields.keys() or any(
            self._always_writes(name) and other._always_writes(name)
            for name in self._tags.keys() & other._tags.keys()
            if self._tags[name].differs_from(other._tags[name])
        )

    def dump(self, value: Any, walk: Walk) -> Any:
        self.expect(value, self.types)
        self._check_keys(value)
        shapes = map(self.fields.__getitem__, value)
        return dict(zip(value, map(walk.dump, shapes, value.values(), value), strict=True))

    def load(self, raw: Any) -> Any:
        self.expect(raw, self.stored)
        self._check_keys(raw)
        shapes = map(self.fields.__getitem__, raw)
        return dict(zip(raw, map(load_at, shapes, raw, raw.values()), strict=True))

    def _always_writes(self, name: str) -> bool:
        return name in self._required

    def _has_keys(self, data: Any) -> bool:
        return type(data) is dict and self._required <= data.keys() <= self.fields.keys()

    def _check_keys(self, data: dict[Any, Any]) -> None:
        for key in data:
            if type(key) is not str:
                raise Misfit("has a key that is not a str")
            if key not in self.fields:
                raise Misfit(f"is not a field of {self.name}").at(key)
        if missing := self._required.difference(data):
            raise Misfit(f"is missing, and {self.name} has no default for it").at(min(missing))


class Instance(Record):
    """An attrs class, a dataclass or a NamedTuple. cattrs generates the code that builds one."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls, cls)

    def define(self, fields: dict[Slot, Shape]) -> None:
        super().define(fields)
        self.slots = list(fields)
        self._steps = [(Field(name), shape) for name, shape in self.fields.items()]
        self._set_later = [Field(slot.name) for slot in fields if not slot.parameter]
        passed = {slot: shape for slot, shape in fields.items() if slot.parameter}
        self.signature = inspect.signature(self.cls)
        try:
            self.signature.bind(**{slot.parameter: None for slot in fields if slot.parameter})
        except TypeError as error:
            raise Misfit(
                f"is a {self.name}, which its fields alone cannot build: {error}"
            ) from None
        self._build = _builder(self.cls, passed)

    def accepts(self, value: Any) -> bool:
        return type(value) is self.cls

    def dump(self, value: Any, walk: Walk) -> Any:
        self.expect(value, self.types)
        data = {}
        for name, (step, shape) in zip(self.fields, self._steps, strict=True):
            try:
                item = getattr(value, name)
            except AttributeError:
                raise Misfit("has not been set").at(step) from None
            data[name] = walk.dump(shape, item, step)
        return data

    def load(self, raw: Any) -> Any:
        self.expect(raw, self.stored)
        if raw.keys() != self.fields.keys():
            self._check_keys(raw)
        try:
            value = self._build(raw, self.cls)
        except (Misfit, RecursionError):
            raise
        except Exception as error:
            raise Misfit(f"is refused by {self.name}: {type(error).__name__}: {error}") from error
        for name in self._set_later:
            if name in raw:
                object.__setattr__(value, str(name), load_at(self.fields[name], name, raw[name]))
        return value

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
            or len(self.signature.parameters) != len(self.slots)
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


def _builder(cls: type, fields: dict[Slot, Shape]) -> Callable[[dict[str, Any], Any], Any]:
    """Have cattrs build ``cls`` with our strict loaders, since its own hooks coerce.

    Each field gets a marker type of its own, so that its hook knows the field's name.
    """
    converter = cattrs.BaseConverter(detailed_validation=False)
    attributes = {}
    for slot, shape in fields.items():
        marker = type(slot.name, (), {})
        converter.register_structure_hook(marker, partial(load_at, shape, Field(slot.name)))
        default = attrs.NOTHING if slot.required else None  # cattrs leaves defaults to the class
        attributes[slot.name] = attrs.field(type=marker, alias=slot.parameter, default=default)
    outline = attrs.make_class("Outline", attributes, kw_only=True, init=False)
    return make_dict_structure_fn_from_attrs(
        list(attrs.fields(outline)),
        cls,
        converter,
        _cattrs_forbid_extra_keys=False,
        _cattrs_use_linecache=False,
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
