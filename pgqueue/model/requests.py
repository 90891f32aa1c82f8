"""Kinds of job, and requests to enqueue one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, Unpack

from pgqueue.codec import decode_json, encode_json, encoder_for
from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec, make_spec, parse_options

T = TypeVar("T")

_NO_DEFAULTS: Mapping[str, Any] = {}


class Kind(NamedTuple):
    name: str
    defaults: Mapping[str, Any]


def kind(
    name: str, *, retired: Iterable[str] = (), **defaults: Unpack[Options]
) -> Callable[[type[T]], type[T]]:
    """Give an args class a stable name, and defaults for its enqueue options.

    The class is an attrs class, a dataclass or a pydantic model.

    :param retired: fields that it no longer has, whose stored values are ignored. A nested
        class's field is named by its path, as in ``"address.fax"``.
    """
    if isinstance(name, type):
        raise InvalidInput('@kind needs a name: write @pgqueue.kind("send_email")')
    declared = Kind(checks.name(name, "kind"), parse_options(defaults))
    former_fields = checks.names(retired, "retired")

    def declare(cls: type[T]) -> type[T]:
        cls.__pgqueue_kind__ = declared  # type: ignore[attr-defined]
        cls.__pgqueue_retired__ = former_fields  # type: ignore[attr-defined]
        return cls

    return declare


def kind_of(cls: type) -> Kind:
    declared: Kind | None = cls.__dict__.get("__pgqueue_kind__")  # never a parent's
    if declared is None:
        raise InvalidInput(
            f"{cls.__qualname__} is not a kind of job: decorate the class with"
            ' @pgqueue.kind("a_name"), or give a name and a dict, as in Request("a_name", {...})'
        )
    return declared


def encode_untyped(args: object) -> str:
    return "{}" if args is None else encode_json(args, "args")


class Request:
    """One job with options of its own: ``Request(args, ...)`` or ``Request("kind", {...}, ...)``.

    Args and options are checked and encoded at once, so later changes to them have no effect.
    """

    __slots__ = ("_defaults", "_fields", "encoded_args", "kind")

    def __init__(self, item: object, args: object = None, /, **options: Unpack[Options]) -> None:
        if isinstance(item, str):
            self.kind, self._defaults = checks.name(item, "kind"), _NO_DEFAULTS
            self.encoded_args = encode_untyped(args)
        elif isinstance(item, type):
            raise InvalidInput(f"give an instance of {item.__qualname__}, not the class")
        elif args is not None:
            raise InvalidInput("an args object holds all of its args: give options by keyword")
        else:
            self.kind, self._defaults = kind_of(type(item))
            self.encoded_args = encoder_for(type(item))(item)
        self._fields = parse_options(options) if options else _NO_DEFAULTS

    def __repr__(self) -> str:
        return f"<Request {self.kind!r} in queue {self.queue!r}>"

    @property
    def args(self) -> Any:
        """The args, as plain JSON."""
        return decode_json(self.encoded_args)

    @property
    def queue(self) -> str:
        return self.spec().queue

    @property
    def meta(self) -> dict[str, Any]:
        meta: dict[str, Any] = decode_json(self.spec().meta or "{}")
        return meta

    def with_args(self, args: object) -> "Request":
        """A copy with other args, given as plain JSON."""
        changed = self._with(self._fields)
        changed.encoded_args = encode_untyped(args)
        return changed

    def with_options(self, **options: Unpack[Options]) -> "Request":
        """A copy in which these options replace the request's own."""
        return self._with({**self._fields, **parse_options(options)})

    def with_meta(self, meta: Mapping[str, Any] = _NO_DEFAULTS, /, **more: Any) -> "Request":
        """A copy with these keys added to ``meta``."""
        return self.with_options(meta={**self.meta, **meta, **more})

    def under(self, shared: Mapping[str, Any]) -> "Request":
        """This request within a call whose parsed options apply where it has none of its own."""
        return self._with({**shared, **self._fields}) if shared else self

    def spec(self, shared: Mapping[str, Any] = _NO_DEFAULTS) -> Spec:
        return make_spec(self.kind, {**self._defaults, **shared, **self._fields})

    def _with(self, fields: Mapping[str, Any]) -> "Request":
        changed = object.__new__(type(self))  # far faster than copy.copy
        changed.kind, changed.encoded_args = self.kind, self.encoded_args
        changed._defaults, changed._fields = self._defaults, fields
        return changed


def as_request(item: object, args: object = None) -> Request:
    if not isinstance(item, Request):
        return Request(item, args)
    if args is not None:
        raise InvalidInput("a Request holds all of its args: give options by keyword")
    return item
