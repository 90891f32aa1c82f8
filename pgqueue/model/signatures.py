"""How a function's arguments are matched to its parameters, and how its output is stored."""

from collections.abc import Callable
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, NamedTuple, Never, NoReturn, Union, get_args, get_origin

from pgqueue.codec import annotation_of, codec_for, decode_json, encode_json, signature_of
from pgqueue.model.errors import InvalidInput
from pgqueue.model.results import Complete, Verdict

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Parameters:
    """``inspect`` takes longer over a call than all the rest of a job, so it gets the odd ones."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name, self._signature = function, name, signature_of(function)
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self.optional = {p.name for p in parameters if p.default is not p.empty}
        #: Whether every argument can be passed under its own name.
        self.all_named = all(p.kind in _NAMED for p in parameters)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Only what was given. An unknown or missing name is left for the codec to refuse."""
        positional = self._positional
        if self.all_named and len(args) <= len(positional):
            arguments, place = kwargs.copy(), 0
            for value in args:  # for a few, far quicker than zip or enumerate
                arguments[positional[place]] = value
                place += 1
            if len(arguments) == place + len(kwargs):
                return arguments
        return self.bind(args, kwargs)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The same, but it refuses every call that Python would, in Python's words."""
        try:
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"the arguments do not fit {self._name}: {error}") from None

    def call(self, arguments: dict[str, Any]) -> Any:
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()  # one that is left out may come before one that is given
        return self._function(*bound.args, **bound.kwargs)


class Returns(NamedTuple):
    """Both directions. The output ``None`` is stored as no text at all."""

    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any]
    allows_none: bool

    @classmethod
    def of(cls, function: Callable[..., Any], name: str) -> "Returns":
        """By a function's return annotation, less the results that are no output."""
        hint = annotation_of(function, "return")
        members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        types = [NoneType if each is None else each for each in members if not _is_result(each)]
        if Complete in members:  # it may hold any of the other types, or nothing
            types = [*types, NoneType] if set(types) - {NoneType} else []
        if not types or Any in types:
            types = [Any]
        codec = codec_for(Union[tuple(types)], f"the return value of {name}")  # noqa: UP007
        return cls(codec.encode, codec.decode, NoneType in types or Any in types)

    def encode(self, value: object) -> str | None:
        return None if value is None and self.allows_none else self.to_text(value)

    def decode(self, text: str | None) -> Any:
        return self.from_text("null" if text is None else text)


def _is_result(hint: object) -> bool:
    is_verdict = isinstance(hint, type) and issubclass(hint, Verdict)
    return is_verdict or hint in (Complete, NoReturn, Never)


#: The output of a handler.
PLAIN_JSON = Returns(lambda value: encode_json(value, "output"), decode_json, allows_none=True)
