"""Encoders and decoders for args classes, for the parameters of functions, and for any type."""

from collections.abc import Callable, Container, Iterable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from typing_extensions import is_typeddict

from pgqueue.codec import hints, plain, pydantic
from pgqueue.codec.errors import DecodeError, EncodeError, InvalidInput, Mismatch, RefusedByClass
from pgqueue.codec.types import StoredType, TypeResolver, retire

T = TypeVar("T")


class Codec(NamedTuple):
    """Both directions for one type. Their errors name the field that does not fit."""

    #: From a value to JSON text, or ``EncodeError``.
    encode: Callable[[Any], str]
    #: From JSON text to the value, or ``DecodeError``. Args raise what their class raises.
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


def parameters_codec(
    function: Callable[..., Any], retired: Iterable[str] = (), provided: Container[str] = ()
) -> Codec:
    """Return the codec for calls of a function, less its ``provided`` parameters. None is cached.

    Its values are dicts by parameter name, as ``inspect.BoundArguments.arguments`` is: ``*args``
    is a tuple and ``**kwargs`` a dict, each under its name. Only the names given are stored, in
    the order of the signature. A parameter with no annotation holds plain JSON values, and one
    whose default is ``None`` takes ``None``. An unknown or missing name is an error both ways,
    except that the stored values of ``retired`` names are ignored. A parameter whose type cannot be
    stored is an error only in a call that gives it.
    """
    resolve = partial(TypeResolver.of_parameters, provided=provided)
    return _build(resolve, function, hints.name_of(function), retired)


@cache
def _class_codec(cls: type) -> Codec:
    if not isinstance(cls, type) or pydantic.is_root(cls) or not _has_fields(cls):
        raise InvalidInput(
            f"{hints.name_of(cls)} is not an attrs class or a dataclass, nor a pydantic 2 model "
            "with named fields; decorate it with @attrs.frozen"
        )
    retired = vars(cls).get("__pgqueue_retired__", ())  # from @pgqueue.kind, and never a parent's
    return _build(TypeResolver.of_annotation, cls, cls.__name__, retired)


def _has_fields(cls: type) -> bool:
    return pydantic.is_model(cls) or (hints.fields_of(cls) is not None and not is_typeddict(cls))


@lru_cache(maxsize=1024)  # bounded, since a handler may define a class on every run
def _annotation_codec(annotation: Any, what: str) -> Codec:
    return _build(TypeResolver.of_annotation, annotation, what, (), is_args=False)


def _build(
    resolve: Callable[[TypeResolver, Any], StoredType],
    source: Any,
    name: str,
    retired: Iterable[str],
    *,
    is_args: bool = True,
) -> Codec:
    # cattrs takes a while to import, and a program with no typed values does not need it.
    from pgqueue.codec.reading import TypeReaders
    from pgqueue.codec.writing import TypeWriters, check_unchanged

    resolver = TypeResolver()
    try:
        root = resolve(resolver, source)
    except Mismatch as mismatch:
        raise InvalidInput(mismatch.describe(name)) from None
    for path in retired:
        if not retire(root, *path.split(".")):
            raise InvalidInput(
                f"{name} cannot retire {path!r}: name a field that it no longer has, as in "
                '"fax", or one that a nested dataclass or attrs class had, as in "address.fax"'
            )
    readers = TypeReaders()
    read, write = readers.of(root), TypeWriters(readers).to_text(root, tuples=not is_args)
    runs_own_code, decode_json = resolver.runs_own_code, plain.decode_json

    def encode(value: Any) -> str:
        try:
            text = write(value)
            if runs_own_code and (again := write(read(decode_json(text)))) != text:
                check_unchanged(decode_json(text), decode_json(again))
        except Mismatch as mismatch:
            raise EncodeError(mismatch.describe(name, "annotate it with its type")) from None
        except RecursionError:
            raise EncodeError(plain.too_deep().describe(name)) from None
        return text

    def decode(text: str) -> Any:
        try:
            return read(decode_json(text))
        except Mismatch as error:
            mismatch = error
        except RecursionError:
            mismatch = plain.too_deep()
        # The stored data fits the class, so what its code raises is the job's own failure.
        if is_args and isinstance(mismatch, RefusedByClass):
            raise mismatch.error
        subject = "args do" if is_args else "value does"
        raise DecodeError(f"stored {subject} not fit: {mismatch.describe(name)}")

    return Codec(encode, decode)
