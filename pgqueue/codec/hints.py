"""Reading annotations, be they objects, strings, or evaluated lazily as in Python 3.14."""

import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from typing_extensions import Format, get_annotations

from pgqueue.codec.misfit import Field, Misfit
from pgqueue.model.errors import InvalidInput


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
    except Misfit as misfit:
        raise InvalidInput(misfit.at(Field(name)).describe(name_of(function))) from None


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
        raise Misfit(
            f"has an annotation that cannot be resolved ({error}); "
            "define or import its types at module level, outside TYPE_CHECKING"
        ) from None
