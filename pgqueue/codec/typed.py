"""Encoders and decoders for args classes."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pgqueue.codec import plain, shortcuts
from pgqueue.codec.annotations import Survey
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.shapes import Shape
from pgqueue.model.errors import DecodeError, EncodeError, InvalidInput

T = TypeVar("T")


def encoder_for(cls: type[T]) -> Callable[[T], str]:
    """Return the function that writes a ``cls`` as a JSON object, or raises ``EncodeError``."""
    return _codec(cls)[0]  # type: ignore[arg-type]


def decoder_for(cls: type[T]) -> Callable[[str], T]:
    """Return the function that reads a ``cls`` from JSON text, or raises ``DecodeError``."""
    return _codec(cls)[1]  # type: ignore[arg-type]


@cache
def _codec(cls: type) -> tuple[Callable[[Any], str], Callable[[str], Any]]:
    try:
        survey = Survey(cls)
    except Misfit as misfit:
        raise InvalidInput(misfit.describe(getattr(cls, "__name__", "the args type"))) from None
    root, runs_own_code = survey.root, survey.runs_own_code

    def encode(value: Any) -> str:
        try:
            text = root.to_text(value)
            if runs_own_code:
                _rehearse(root, text)
        except Misfit as misfit:
            raise EncodeError(misfit.describe(root.name)) from None
        return text

    def decode(text: str) -> Any:
        try:
            return _read(root, text)
        except Misfit as misfit:
            raise DecodeError(f"stored args do not fit: {misfit.describe(root.name)}") from None

    if runs_own_code:
        return encode, decode
    return shortcuts.encoder(root, encode), shortcuts.decoder(root, decode)


def _read(shape: Shape, text: str) -> Any:
    try:
        return shape.load(plain.decode_json(text))
    except RecursionError:
        raise plain.too_deep() from None


def _rehearse(shape: Shape, text: str) -> None:
    """Rebuild the value now, so that the caller and not the worker learns if it would change."""
    again = shape.to_text(_read(shape, text))
    if again != text:
        _compare(plain.decode_json(text), plain.decode_json(again))


def _compare(before: Any, after: Any) -> None:
    if type(before) is type(after) is dict and before.keys() == after.keys():
        for name in before:
            try:
                _compare(before[name], after[name])
            except Misfit as misfit:
                raise misfit.at(Field(name) if name.isidentifier() else name) from None
    elif plain.sorted_text(before) != plain.sorted_text(after):
        raise Misfit(
            "would come back changed by its class's converter or initialiser; "
            "make that code leave a finished value as it is, or move it to a classmethod"
        )
