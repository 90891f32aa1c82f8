"""Encoders and decoders for args classes, for the parameters of functions, and for any type."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from pgqueue.codec import generated, hints, plain
from pgqueue.codec.annotations import Survey
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.models import is_model, is_root_model
from pgqueue.codec.records import Record, slots_of
from pgqueue.codec.shapes import Entries, Items, OneOf, Shape
from pgqueue.model.errors import DecodeError, EncodeError, InvalidInput

T = TypeVar("T")


class Codec(NamedTuple):
    """Both directions for one type. Their errors name the field that does not fit."""

    #: From a value to JSON text, or ``EncodeError``.
    encode: Callable[[Any], str]
    #: From JSON text to the value, or ``DecodeError``.
    decode: Callable[[str], Any]


def encoder_for(cls: type[T]) -> Callable[[T], str]:
    """Return the function that writes an args object as a JSON object."""
    return _class_codec(cls).encode  # type: ignore[arg-type]


def decoder_for(cls: type[T]) -> Callable[[str], T]:
    """Return the function that reads an args object, ignoring the fields its kind has retired."""
    return _class_codec(cls).decode  # type: ignore[arg-type]


def codec_for(annotation: Any, what: str = "output") -> Codec:
    """Return the codec for any annotation, or raise ``InvalidInput`` if it cannot be stored.

    ``Any``, at any depth, gives plain JSON values, in which a tuple counts as a list: a value is
    checked only once its work is done. ``what`` is its name in messages. Codecs are cached.
    """
    try:
        hash(annotation)
    except TypeError:  # as Annotated[int, []] is
        return _annotation_codec.__wrapped__(annotation, what)
    return _annotation_codec(annotation, what)


def parameters_codec(function: Callable[..., Any], retired: Iterable[str] = ()) -> Codec:
    """Return the codec for calls of a function, or raise ``InvalidInput``. Keep it: none is cached.

    Its values are dicts by parameter name, as ``inspect.BoundArguments.arguments`` is: ``*args``
    is a tuple and ``**kwargs`` a dict, each under its name. Only the names given are stored, in
    the order of the signature. A parameter with no annotation holds plain JSON values, and one
    whose default is ``None`` takes ``None``. An unknown or missing name is an error both ways,
    except that the stored values of ``retired`` names are ignored.
    """
    return _build(Survey.of_parameters, function, hints.name_of(function), "args do", retired)


@cache
def _class_codec(cls: type) -> Codec:
    if not isinstance(cls, type) or is_root_model(cls) or not _has_fields(cls):
        raise InvalidInput(
            f"{hints.name_of(cls)} is not an attrs class or a dataclass, nor a pydantic 2 model "
            "with named fields; decorate it with @attrs.frozen"
        )
    retired = vars(cls).get("__pgqueue_retired__", ())  # from @pgqueue.kind, and never a parent's
    return _build(Survey.of_annotation, cls, cls.__name__, "args do", retired)


def _has_fields(cls: type) -> bool:
    return is_model(cls) or slots_of(cls) is not None


@lru_cache(maxsize=1024)  # bounded, since a handler may define a class on every run
def _annotation_codec(annotation: Any, what: str) -> Codec:
    return _build(Survey.of_annotation, annotation, what, "value does", (), tuples=True)


def _build(
    find_shape: Callable[[Survey, Any], Shape],
    source: Any,
    name: str,
    subject: str,
    retired: Iterable[str],
    *,
    tuples: bool = False,
) -> Codec:
    survey = Survey()
    try:
        root = find_shape(survey, source)
    except Misfit as misfit:
        raise InvalidInput(misfit.describe(name)) from None
    for path in retired:
        if not _retire(root, *path.split(".")):
            raise InvalidInput(
                f"{name} cannot retire {path!r}: name a field that it no longer has, as in "
                '"fax", or one that a nested dataclass or attrs class had, as in "address.fax"'
            )
    runs_own_code = survey.runs_own_code

    def encode(value: Any) -> str:
        try:
            text = root.to_text(value, tuples=tuples)
            if runs_own_code:
                _rehearse(root, text)
        except Misfit as misfit:
            raise EncodeError(misfit.describe(name, "annotate it with its type")) from None
        except RecursionError:
            raise EncodeError(plain.too_deep().describe(name)) from None
        return text

    def decode(text: str) -> Any:
        try:
            return root.load(plain.decode_json(text))
        except (Misfit, RecursionError) as error:
            misfit = error if isinstance(error, Misfit) else plain.too_deep()
            raise DecodeError(f"stored {subject} not fit: {misfit.describe(name)}") from None

    return Codec(encode if runs_own_code else generated.encoder(root, encode), decode)


def _retire(shape: Shape, name: str, *below: str) -> bool:
    """Have the records at the end of a path ignore its last name. Return whether there were any."""
    if isinstance(shape, Record):
        if below:
            return name in shape.fields and _retire(shape.fields[name], *below)
        if name not in shape.fields:
            shape.retired.add(name)
        return name in shape.retired
    parts: list[Shape] = []
    if isinstance(shape, OneOf):
        parts = shape.members
    elif isinstance(shape, Entries):
        parts = [shape.value]
    elif isinstance(shape, Items):
        parts = [shape.items] if isinstance(shape.items, Shape) else shape.items
    outcomes = [_retire(part, name, *below) for part in parts]
    return any(outcomes)


def _rehearse(shape: Shape, text: str) -> None:
    """Rebuild the value now, so that the caller and not the worker learns if it would change."""
    again = shape.to_text(shape.load(plain.decode_json(text)))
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
