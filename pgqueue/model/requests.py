"""Kinds of job, and requests to enqueue one."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, Unpack

from pgqueue.codec import decode_json, encode_json, encoder_for
from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec, make_spec, parse_options
from pgqueue.model.signatures import PLAIN_JSON, Returns

T = TypeVar("T")

_NOTHING: Mapping[str, Any] = {}


class Template(NamedTuple):
    """All of a request but its args. The requests of one class or task share one."""

    kind: str
    #: Parsed options: those that the kind declares, and those that were given for these jobs.
    defaults: Mapping[str, Any] = _NOTHING
    given: Mapping[str, Any] = _NOTHING
    returns: Returns = PLAIN_JSON

    def with_given(self, given: Mapping[str, Any]) -> "Template":
        return Template(self.kind, self.defaults, given, self.returns)

    def spec(self, shared: Mapping[str, Any]) -> Spec:
        return make_spec(self.kind, {**self.defaults, **shared, **self.given})


class TaskKind:
    """A task, as far as the layers below the Mux need to know it."""

    template: Template
    __name__: str
    request: Callable[..., "Request"]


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
    declared = Template(checks.name(name, "kind"), parse_options(defaults))
    former_fields = checks.names(retired, "retired")

    def declare(cls: type[T]) -> type[T]:
        if inspect.isroutine(cls):
            raise InvalidInput(f"@kind is for a class: write @mux.task(name={name!r})")
        cls.__pgqueue_kind__ = declared  # type: ignore[attr-defined]
        cls.__pgqueue_retired__ = former_fields  # type: ignore[attr-defined]
        return cls

    return declare


def template_of(cls: type) -> Template:
    declared: Template | None = cls.__dict__.get("__pgqueue_kind__")  # never a parent's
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

    A task makes one with ``request``. Args and options are checked and encoded at once, so later
    changes to them have no effect.
    """

    __slots__ = ("encoded_args", "template")

    template: Template
    encoded_args: str

    def __init__(self, item: object, args: object = None, /, **options: Unpack[Options]) -> None:
        if isinstance(item, str):
            template, self.encoded_args = Template(checks.name(item, "kind")), encode_untyped(args)
        elif callable(item) and not hasattr(type(item), "__pgqueue_kind__"):
            request = _call_without_arguments(item, args)
            template, self.encoded_args = request.template, request.encoded_args
        elif args is not None:
            raise InvalidInput("an args object holds all of its args: give options by keyword")
        elif isinstance(item, Request):
            template, self.encoded_args = item.template, item.encoded_args
        else:
            template, self.encoded_args = template_of(type(item)), encoder_for(type(item))(item)
        if options:
            template = template.with_given({**template.given, **parse_options(options)})
        self.template = template

    def __repr__(self) -> str:
        return f"<Request {self.kind!r} in queue {self.queue!r}>"

    @property
    def kind(self) -> str:
        return self.template.kind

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
        return make_request(self.template, encode_untyped(args))

    def with_options(self, **options: Unpack[Options]) -> "Request":
        """A copy in which these options replace the request's own."""
        return self._with({**self.template.given, **parse_options(options)})

    def with_meta(self, meta: Mapping[str, Any] = _NOTHING, /, **more: Any) -> "Request":
        """A copy with these keys added to ``meta``."""
        return self.with_options(meta={**self.meta, **meta, **more})

    def under(self, shared: Mapping[str, Any]) -> "Request":
        """This request within a call whose parsed options apply where it has none of its own."""
        return self._with({**shared, **self.template.given}) if shared else self

    def inheriting(self, inherited: Mapping[str, Any]) -> "Request":
        """This request with parsed options that apply where neither it nor its kind has its own."""
        if not inherited:
            return self
        template = self.template._replace(defaults={**inherited, **self.template.defaults})
        return make_request(template, self.encoded_args)

    def spec(self, shared: Mapping[str, Any] = _NOTHING) -> Spec:
        return self.template.spec(shared)

    def _with(self, given: Mapping[str, Any]) -> "Request":
        return make_request(self.template.with_given(given), self.encoded_args)


_new = object.__new__


def make_request(template: Template, encoded_args: str) -> Request:
    request = _new(Request)
    request.template = template
    request.encoded_args = encoded_args
    return request


def as_request(item: object, args: object = None) -> Request:
    if not isinstance(item, Request):
        return Request(item, args)
    if args is not None:
        raise InvalidInput("a Request holds all of its args: give options by keyword")
    return item


def _call_without_arguments(item: object, args: object) -> Request:
    """A bare task stands for a call with no arguments. Any other callable is a mistake."""
    if isinstance(item, TaskKind) and args is None:
        return item.request()
    raise not_an_item(item)


def not_an_item(item: object) -> InvalidInput:
    """What to write in place of a class, a function, or a kind followed by its arguments."""
    if not callable(item):
        return InvalidInput('give args as one dict, and options by keyword: ("a_name", {...}, ...)')
    if isinstance(item, type):
        return InvalidInput(f"give an instance of {item.__qualname__}, not the class")
    name = getattr(item, "__name__", "")
    name = name if name.isidentifier() else "the_function"
    calls = f"write {name}.enqueue(...), or {name}.request(...) where an item is wanted"
    if isinstance(item, TaskKind):
        return InvalidInput(f"a task takes its own arguments: {calls}")
    return InvalidInput(f"a function is not a job: decorate it with @mux.task, and {calls}")
