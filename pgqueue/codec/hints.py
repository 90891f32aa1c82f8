"""The fields of classes, and annotations: objects, strings, or lazy as in Python 3.14."""

import dataclasses
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Final, NamedTuple, NotRequired, Required

import attrs
from typing_extensions import Format, ReadOnly, get_annotations, is_typeddict

from pgqueue.codec.errors import FieldName, InvalidInput, Mismatch

#: Wrappers that do not change how a type is stored.
QUALIFIERS = (Annotated, Final, Required, NotRequired, ReadOnly)


class ClassField(NamedTuple):
    name: str
    #: Its name in the constructor, if that takes it.
    parameter: str | None
    required: bool


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """As ``inspect.signature``, but an annotation that names something undefined is no error."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def annotation_of(function: Callable[..., Any], name: str) -> Any:
    """Return the type of a parameter, or of ``"return"``; ``Any`` where there is no annotation.

    Raises ``InvalidInput`` if that one annotation cannot be resolved.
    """
    signature = signature_of(function)
    hint = (
        signature.return_annotation if name == "return" else signature.parameters[name].annotation
    )
    if hint is signature.empty:
        return Any
    source = inspect.unwrap(function.func if isinstance(function, partial) else function)
    try:
        return resolve(hint, source, {})
    except Mismatch as mismatch:
        raise InvalidInput(mismatch.at(FieldName(name)).describe(name_of(function))) from None


def name_of(thing: object) -> str:
    return getattr(thing, "__name__", type(thing).__name__)


def own_annotations(cls: type) -> dict[str, Any]:
    """The annotations in the body of a class, unresolved."""
    return get_annotations(cls, format=Format.FORWARDREF)


def substitute(hint: Any, variables: Mapping[Any, Any]) -> Any:
    """The annotation with its type variables replaced by the types that they stand for."""
    if isinstance(hint, typing.TypeVar):
        return variables.get(hint, hint)
    # A bare generic class has parameters too, but they are its own.
    free = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    if not any(variable in variables for variable in free):
        return hint
    return hint[tuple(variables.get(variable, variable) for variable in free)]


def lineage(cls: type, arguments: Iterable[Any]) -> Iterator[tuple[type, dict[Any, Any]]]:
    """A class and each of its bases, with what the type variables in its body stand for."""
    variables = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
    yield cls, variables
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        if isinstance(origin := typing.get_origin(base) or base, type):
            yield from lineage(origin, [substitute(a, variables) for a in typing.get_args(base)])


def resolve(hint: Any, owner: Any, local_names: Mapping[str, Any]) -> Any:
    """Evaluate one annotation of a class or function, so that no other one can make it fail."""
    module = sys.modules.get(owner.__module__)
    global_names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    variables = {variable.__name__: variable for variable in getattr(owner, "__type_params__", ())}
    holder = type("Holder", (), {"__annotations__": {"hint": hint}})  # Only a class takes Final.
    try:
        scope = {**local_names, **variables}
        return typing.get_type_hints(holder, global_names, scope, include_extras=True)["hint"]
    except Exception as error:
        raise Mismatch(
            f"has an annotation that cannot be resolved ({error}); "
            "define or import its types at module level, outside TYPE_CHECKING"
        ) from None


def fields_of(cls: Any) -> list[ClassField] | None:
    """Return the fields of an attrs class, a dataclass, a NamedTuple or a TypedDict."""
    if attrs.has(cls):
        return [
            ClassField(a.name, a.alias if a.init else None, a.init and a.default is attrs.NOTHING)
            for a in attrs.fields(cls)
        ]
    if dataclasses.is_dataclass(cls):
        unset = dataclasses.MISSING
        return [
            ClassField(
                f.name,
                f.name if f.init else None,
                f.init and f.default is f.default_factory is unset,
            )
            for f in dataclasses.fields(cls)
        ]
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return [ClassField(name, name, name not in cls._field_defaults) for name in cls._fields]
    if is_typeddict(cls):
        return [ClassField(key, key, key in cls.__required_keys__) for key in own_annotations(cls)]
    return None


def owner_of(cls: type, name: str, lineage: Iterable[type]) -> type:
    """The class that declares a field."""
    # A TypedDict repeats the annotations of its bases as its own, and has none of them in its MRO.
    candidates = reversed([*lineage]) if is_typeddict(cls) else cls.__mro__
    return next((base for base in candidates if name in own_annotations(base)), cls)


def is_required(hint: Any, otherwise: bool) -> bool:
    """TypedDict itself does not see ``Required`` or ``NotRequired`` in a string annotation."""
    origin = typing.get_origin(hint)
    if origin in (Required, NotRequired):
        return origin is Required
    return is_required(typing.get_args(hint)[0], otherwise) if origin in QUALIFIERS else otherwise


def attribute(name: str, hint: Any, *, required: bool = True, **options: Any) -> Any:
    """A field in the form that cattrs's code generators take."""
    flags = dict.fromkeys(["repr", "cmp", "hash", "inherited"], False)
    make: Any = attrs.Attribute
    default = attrs.NOTHING if required else None
    return make(name, default, validator=None, init=True, type=hint, **flags, **options)


def check_constructor(cls: type, fields: Iterable[ClassField]) -> None:
    try:
        signature_of(cls).bind(**{field.parameter: None for field in fields if field.parameter})
    except TypeError as error:
        problem = f"is a {cls.__name__}, which its fields alone cannot build: {error}"
        raise Mismatch(problem) from None


def takes_in_order(cls: type, fields: Iterable[ClassField]) -> bool:
    """Whether the required fields can be passed by position, which is quicker than by name."""
    required = [field.parameter for field in fields if field.required]
    parameters = signature_of(cls).parameters.values()
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return positional[: len(required)] == required


def runs_own_code(cls: Any) -> bool:
    """Whether building the class might change or refuse the values that it is given."""
    if (fields := fields_of(cls)) is None or is_typeddict(cls):
        return False
    if issubclass(cls, tuple):
        return "_fields" not in vars(cls)  # A subclass may have its own __new__.
    hooks = ("__post_init__", "__attrs_pre_init__", "__attrs_post_init__")
    attributes = attrs.fields(cls) if attrs.has(cls) else ()
    descriptors = (inspect.getattr_static(cls, field.name, None) for field in fields)
    return (
        any(hasattr(cls, hook) for hook in hooks)
        or any(each.converter or each.validator for each in attributes)
        or any(inspect.isdatadescriptor(d) > inspect.ismemberdescriptor(d) for d in descriptors)
        or not all(map(_is_generated, (cls.__new__, cls.__init__, cls.__setattr__)))
        or not all(field.parameter for field in fields)
        or len(signature_of(cls).parameters) != len(fields)
    )


def _is_generated(method: Any) -> bool:
    """Whether a method is object's, or was written by attrs or dataclasses."""
    if not inspect.isfunction(method):
        return method in (object.__new__, object.__init__, object.__setattr__)
    return (
        method.__module__ == "attr._make"
        or method.__code__.co_filename.startswith("<attrs generated")
        or method.__code__.co_qualname.startswith("__create_fn__.")
    )
