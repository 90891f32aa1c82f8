"""Subclasses, generics, retired fields, registered types, parameters and return values."""

import collections
import dataclasses
import enum
import functools
import inspect
import subprocess
import sys
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Final, Generic, Literal, NotRequired, TypeVar, Unpack
from uuid import UUID

import attrs
import pytest
import typing_extensions

import pgqueue
from pgqueue import DecodeError, EncodeError, InvalidInput
from pgqueue.codec import (
    annotation_of,
    codec_for,
    decoder_for,
    encode_json,
    encoder_for,
    parameters_codec,
)

T = TypeVar("T")
ID = UUID(int=1)


class Status(str, enum.Enum):  # noqa: UP042  # unlike a StrEnum, its str() is not its value
    PAID = "paid"


class Level(enum.IntEnum):
    LOW = 1


class Text(str):
    def __str__(self):
        return self


class Real(float):
    pass


class Rows(list):
    pass


Pair = collections.namedtuple("Pair", "x y")


def through(annotation, value):
    codec = codec_for(annotation)
    return codec.decode(codec.encode(value))


@pytest.mark.parametrize(
    ("annotation", "value", "plain"),
    [
        (str, Status.PAID, "paid"),
        (str | None, Text("é"), "é"),
        (int, Level.LOW, 1),
        (float, Real(1.5), 1.5),
        (Literal["paid"], Status.PAID, "paid"),
        (list[str], Rows([Text("a")]), ["a"]),
        (tuple[int, ...], Pair(1, Level.LOW), (1, 1)),
        (dict[str, int], collections.OrderedDict({Status.PAID: Level.LOW}), {"paid": 1}),
        (dict[int, bool], {Level.LOW: True}, {1: True}),
        (list[Any], [{Status.PAID: Rows([Real(2)])}], [{"paid": [2.0]}]),
        (Any, {Status.PAID: Pair(Text("a"), Level.LOW)}, {"paid": ["a", 1]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_subclass_is_stored_as_the_plain_value_that_it_equals(annotation, value, plain):
    assert repr(through(annotation, value)) == repr(plain)


def test_a_subclass_meets_the_limits_of_its_base():
    cycle = Rows()
    cycle.append(cycle)
    for value, problem in [(Real("nan"), "nan"), (cycle, "200"), (Text("x" * 2**24), "16 MiB")]:
        with pytest.raises(EncodeError, match=problem):
            encode_json([value], "args")


@dataclasses.dataclass
class Page(Generic[T]):
    items: list[T]
    next: "Page[T] | None" = None


@attrs.frozen
class Base(Generic[T]):
    first: T


@attrs.frozen
class Derived(Base[date], Generic[T]):
    second: T


@dataclasses.dataclass
class Key(Generic[T]):
    id: "Final[int]"


class Entry(typing_extensions.TypedDict, Generic[T]):
    value: typing_extensions.ReadOnly[T]
    note: "typing_extensions.ReadOnly[NotRequired[str]]"


class Dated(Entry[date]):
    id: UUID


Pages = typing_extensions.TypeAliasType("Pages", list[Page[T]], type_params=(T,))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (tuple[Page[UUID], Page[date]], (Page([ID], Page([ID])), Page([date.min]))),
        (Page, Page([1, "a"])),
        (Key[complex], Key(1)),
        (Derived[UUID], Derived(date.min, ID)),
        (Entry[Decimal], {"value": Decimal("1.10")}),
        (Dated, {"id": ID, "note": "", "value": date.min}),
        (Pages[UUID], [Page([ID])]),
        (Iterable[UUID], [ID]),
        (Annotated[UUID, []], ID),
        (None, None),
    ],
    ids=str,
)
def test_generic_and_other_annotations(annotation, value):
    assert repr(through(annotation, value)) == repr(value)


def test_errors_of_any_annotation_name_the_field():
    with pytest.raises(EncodeError, match=r"^output\.next\.items\[0\] is of type str"):
        codec_for(Page[UUID]).encode(Page([], Page(["x"])))
    with pytest.raises(DecodeError, match=r"receipt\.items\[1\] is of type str"):
        codec_for(Page[int], "receipt").decode('{"items":[1,"2"]}')
    with pytest.raises(InvalidInput, match=r"^output\.items .* look alike"):
        codec_for(dataclasses.make_dataclass("Box", [("items", str | UUID)]))
    with pytest.raises(InvalidInput, match="register_type"):
        codec_for(complex)


def test_an_annotation_that_is_not_defined_at_run_time():
    # From Python 3.14 on, such a name needs no quotes.
    name = "Missing" if sys.version_info >= (3, 14) else "'Missing'"
    scope = {"ClassVar": ClassVar, "__name__": __name__}
    exec(
        f"class Broken:\n n: int\n user: {name}\n"
        f"class Fine:\n n: int\n cache: ClassVar[{name}]\n"
        f"def half(n: int) -> {name}: ...",
        scope,
    )
    with pytest.raises(InvalidInput, match=r"^Broken\.user .*Missing.*TYPE_CHECKING"):
        encoder_for(dataclasses.dataclass(scope["Broken"]))
    fine = dataclasses.dataclass(scope["Fine"])
    assert through(fine, fine(1)) == fine(1)
    assert parameters_codec(scope["half"]).encode({"n": 1}) == '{"n":1}'
    with pytest.raises(InvalidInput, match=r"^half\.return .*Missing"):
        annotation_of(scope["half"], "return")


@dataclasses.dataclass
class Address:
    city: str


def order_kind(*retired):
    fields = [("id", int), ("stops", list[Address | None])]
    return pgqueue.kind("order", retired=retired)(dataclasses.make_dataclass("Order", fields))


def test_only_retired_fields_are_ignored():
    stored = '{"id":1,"coupon":[],"stops":[{"city":"Oslo","fax":1},null]}'
    order = order_kind("coupon", "stops.fax")
    assert decoder_for(order)(stored) == order(1, [Address("Oslo"), None])
    for retired, field in [("coupon", "fax"), ("stops.fax", "coupon")]:
        with pytest.raises(DecodeError, match=f"{field}.* is not a field"):
            decoder_for(order_kind(retired))(stored)


@pytest.mark.parametrize("path", ["id", "stops.city", "id.x", "nowhere.x"])
def test_a_field_in_use_cannot_be_retired(path):
    with pytest.raises(InvalidInput, match="cannot retire"):
        decoder_for(order_kind(path))


def test_a_registered_type():
    @dataclasses.dataclass(frozen=True)
    class Money:
        amount: Decimal
        currency: str

    class Host(IPv4Address):
        pass

    pgqueue.register_type(
        Money,
        stored_as=tuple[Decimal, str],
        encode=lambda money: (money.amount, money.currency.upper()),
        decode=lambda pair: Money(*pair),
    )
    pgqueue.register_type(Host, encode=str, decode=Host)
    codec = codec_for(dict[Host, Money | None])
    prices = {Host("10.0.0.1"): Money(Decimal("9.90"), "EUR")}
    assert codec.encode(prices) == '{"10.0.0.1":["9.90","EUR"]}'
    assert codec.decode(codec.encode(prices)) == prices
    with pytest.raises(EncodeError, match=r"10\.0\.0\.1.* would come back changed"):
        codec.encode({Host("10.0.0.1"): Money(Decimal(1), "eur")})
    with pytest.raises(DecodeError, match=r"output\[0\] is refused by Host"):
        codec_for(list[Host]).decode('["nonsense"]')
    pgqueue.register_type(Host, encode=lambda host: str(int(host)), decode=lambda n: Host(int(n)))
    assert codec.encode({Host("0.0.0.7"): None}) == '{"7":null}'
    for cls, problem in [(Money, "already in use"), (str, "JSON does not hold")]:
        with pytest.raises(InvalidInput, match=problem):
            pgqueue.register_type(cls, encode=str, decode=cls)


def resize(image: "UUID", width: int = 800, extra=(), *sizes: int, at: date = None, **more: date):  # noqa: RUF013
    """A function with every kind of parameter."""


@pytest.mark.parametrize(
    ("args", "kwargs", "stored"),
    [
        ((), {}, ""),
        ((Level.LOW,), {"at": None}, ',"width":1,"at":null'),
        ((), {"extra": {"a": [1]}, "width": 2}, ',"width":2,"extra":{"a":[1]}'),
        ((1, 2, 3), {"x": date.min}, ',"width":1,"extra":2,"sizes":[3],"more":{"x":"0001-01-01"}'),
    ],
)
def test_only_the_given_arguments_are_stored(args, kwargs, stored):
    codec = parameters_codec(functools.wraps(resize)(lambda: None))
    arguments = inspect.signature(resize).bind(ID, *args, **kwargs).arguments
    text = codec.encode(dict(reversed(arguments.items())))
    assert text == f'{{"image":"{ID}"{stored}}}'
    assert codec.decode(text) == arguments


def test_arguments_that_do_not_fit():
    codec = parameters_codec(resize, retired=["height"])
    assert codec.decode(f'{{"image":"{ID}","height":1}}') == {"image": ID}
    assert codec.decode(codec.encode({"image": ID, "extra": (1, 2)}))["extra"] == [1, 2]
    for arguments, problem in [
        ({}, "image.* is missing"),
        ({"image": ID, "height": 1}, "height.* is not a field of resize"),
        ({"image": ID, "width": "1"}, r"resize\.width is of type str"),
        ({"image": ID, "extra": ID}, r"resize\.extra is of type UUID.*annotate it"),
    ]:
        with pytest.raises(EncodeError, match=problem):
            codec.encode(arguments)
    for text, field in [
        ("{}", "image"),
        (f'{{"image":"{ID}","depth":1}}', "depth"),
        ("[]", "list"),
    ]:
        with pytest.raises(DecodeError, match=field):
            codec.decode(text)
    assert parameters_codec(lambda: None).encode({}) == "{}"


def test_the_advice_for_an_object_suits_where_it_was_given():
    with pytest.raises(EncodeError, match=r"dataclasses\.asdict\(\)$"):
        encode_json(Address("Oslo"), "output")
    with pytest.raises(EncodeError, match=r"attrs\.asdict\(\), or declare its type in an args"):
        encode_json({"a": Base(1)}, "args")


def subclass(cls, *args):
    return type("Sub", (cls,), {})(*args)


@pytest.mark.parametrize(
    ("cls", "args"),
    [
        *((datetime, (2026, 1, 1, 9)), (date, (2026, 1, 1)), (time, (9,)), (timedelta, (1,))),
        *((Decimal, ("1.10",)), (UUID, (str(ID),)), (bytes, (b"x",)), (PurePosixPath, ("a/b",))),
        *((set, ([1],)), (frozenset, ([1],)), (Pair, (1, 2))),
    ],
)
def test_a_subclass_of_any_supported_type_is_stored_as_the_value_that_it_equals(cls, args):
    for annotation in (cls, cls | int | None):
        assert repr(through(annotation, subclass(cls, *args))) == repr(cls(*args))


def test_a_subclass_that_holds_more_than_its_base_is_refused():
    class Nanoseconds(datetime):
        def __eq__(self, other):
            return self is other

    for annotation, value in [
        (datetime, Nanoseconds(2026, 1, 1)),
        (date, subclass(datetime, 1, 1, 1)),
    ]:
        with pytest.raises(EncodeError, match="is of type"):
            codec_for(annotation).encode(value)


FROZEN = """
import dataclasses, datetime, freezegun, pydantic

Model = pydantic.create_model("Model", at=(datetime.datetime, ...))
with freezegun.freeze_time("2026-01-01 09:00"):
    from pgqueue.codec import codec_for

    fields = [("at", datetime.datetime), ("day", datetime.date)]
    Stamp = dataclasses.make_dataclass("Stamp", fields)
    stamp = Stamp(datetime.datetime.now(), datetime.date.today())
    assert codec_for(Stamp).encode(stamp) == '{"at":"2026-01-01T09:00:00","day":"2026-01-01"}'
    assert codec_for(Stamp).decode(codec_for(Stamp).encode(stamp)) == stamp

codec = codec_for(datetime.datetime)
with freezegun.freeze_time("2026-01-01 09:00"):
    assert codec.encode(datetime.datetime.now(datetime.UTC)) == '"2026-01-01T09:00:00+00:00"'
    assert codec_for(Model).encode(Model(at=datetime.datetime.now()))
"""


def test_times_can_be_stored_under_freezegun_whenever_pgqueue_was_imported():
    subprocess.run([sys.executable, "-c", FROZEN], check=True)


class Scope(typing_extensions.TypedDict):
    tenant: UUID
    since: NotRequired[date]


def test_unpacked_parameters(client):
    mux = pgqueue.Mux(client=client)

    @mux.task
    def export(*size: Unpack[tuple[int, date]], **scope: Unpack[Scope]) -> str:  # noqa: UP044
        return repr((size, scope))

    job = export.enqueue(1, date.min, tenant=ID)
    pgqueue.Worker(client, mux).drain()
    assert client.get(job.id).output == repr(((1, date.min), {"tenant": ID}))
    for wrong in ({}, {"since": date.min}, {"tenant": ID, "user": 1}, {"tenant": "1"}):
        with pytest.raises(InvalidInput, match="scope"):
            export.enqueue(1, date.min, **wrong)


def test_what_an_args_class_raises_is_the_jobs_own_failure(client):
    @pgqueue.kind("refund")
    @dataclasses.dataclass
    class Refund:
        cents: int

        def __post_init__(self):
            raise KeyError("no such currency")

    mux = pgqueue.Mux()
    mux.handler(Refund)(lambda job: None)
    job = client.enqueue(pgqueue.Request("refund", {"cents": 1}, max_attempts=1))
    pgqueue.Worker(client, mux).drain()
    record = client.get(job.id)
    assert record.state == "dead"
    assert "KeyError" in record.errors[0].message
    with pytest.raises(DecodeError, match="is not a field"):
        decoder_for(Refund)('{"cents":1,"newer":2}')
    # A step's saved value must never raise something that the handler might catch.
    with pytest.raises(DecodeError, match="no such currency"):
        codec_for(Refund).decode('{"cents":1}')
