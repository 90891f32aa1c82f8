"""From a call of a function to its arguments by parameter name, and back."""

from collections.abc import Callable
from inspect import Parameter
from typing import Any

from pgqueue.codec import signature_of
from pgqueue.model.errors import InvalidInput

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
