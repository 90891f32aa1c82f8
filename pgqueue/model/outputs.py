"""How the output of a kind of job is stored and read back."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, NamedTuple, Never, NoReturn, Union, get_args, get_origin

from pgqueue.codec import annotation_of, codec_for, decode_json, encode_json
from pgqueue.model.results import Complete, Verdict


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
