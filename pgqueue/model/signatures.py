"""How a function's arguments are matched to its parameters, and how its output is stored."""

from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, NamedTuple, Never, NoReturn, Union, get_args, get_origin

from pgqueue.codec import (
    BY_POSITION,
    annotation_of,
    codec_for,
    decode_json,
    encode_json,
    signature_of,
)
from pgqueue.model import checks
from pgqueue.model.errors import EncodeError, InvalidInput
from pgqueue.model.results import Complete, Verdict

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_ADVICE = '. If a decorator supplies a parameter, name it, as in @mux.task(provided=["db"])'


class Parameters:
    """Turns a call into arguments by name, which is how they are stored, and back.

    ``inspect`` takes longer over a call than all the rest of a job, so it gets only the odd ones.
    """

    def __init__(self, function: Callable[..., Any], name: str, provided: Collection[str]) -> None:
        self._function, self._name, declared = function, name, signature_of(function)
        for unknown in set(provided) - declared.parameters.keys():
            raise checks.unknown(f"parameter of {name}", unknown, declared.parameters)
        parameters = [p for p in declared.parameters.values() if p.name not in provided]
        self._signature = declared.replace(parameters=parameters)
        self._positional = [p for p in parameters if p.kind < p.VAR_POSITIONAL]
        self._names = [p.name for p in self._positional]
        variable = {p.kind: p.name for p in parameters}
        self._var_positional = variable.get(Parameter.VAR_POSITIONAL, "")
        self._var_keyword = variable.get(Parameter.VAR_KEYWORD, "")
        self.optional = {p.name for p in parameters if p.default is not p.empty}
        #: Whether every argument can be passed under its own name.
        self.all_named = all(p.kind in _NAMED for p in parameters)
        # Only a wrapper can tell how an argument was passed, so only its calls record that.
        self._wrapped = _is_wrapped(function)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Only what was given. An unknown or missing name is left for the codec to refuse."""
        names = self._names
        if self.all_named and len(args) <= len(names):
            arguments, place = kwargs.copy(), 0
            for value in args:  # for a few, far quicker than zip or enumerate
                arguments[names[place]] = value
                place += 1
            if len(arguments) != place + len(kwargs):
                self._bind(args, kwargs)
        else:
            arguments = self._bind(args, kwargs)
        if self._wrapped and (args or not self.all_named):
            arguments[BY_POSITION] = len(args)
        return arguments

    def refuse(self, args: tuple[Any, ...], kwargs: dict[str, Any], error: EncodeError) -> NoReturn:
        """Raise for a call that was not encoded. If a name is at fault, Python says it best."""
        self._bind(args, kwargs)
        raise EncodeError(f"{error}{_ADVICE * self._wrapped}") from error.__cause__

    def call(self, arguments: dict[str, Any]) -> Any:
        """Pass each argument as the caller did, if the arguments say how that was."""
        named = arguments.copy()
        count = named.pop(BY_POSITION, 0 if self.all_named else None)
        rest, more = named.pop(self._var_positional, ()), named.pop(self._var_keyword, {})
        # A parameter that was left out may come before one that was given.
        args = [named.pop(p.name, p.default) for p in self._positional[: None if rest else count]]
        return self._function(*args, *rest, **named, **more)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            problem = f"the arguments do not fit {self._name}: {error}"
            raise InvalidInput(problem + _ADVICE * self._wrapped) from None


def _is_wrapped(function: object) -> bool:
    """Whether its signature is that of another function, which it calls."""
    if isinstance(function, partial):
        return _is_wrapped(function.func)
    own = (function, type(function).__call__)
    return any(hasattr(each, name) for each in own for name in ("__wrapped__", "__signature__"))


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
