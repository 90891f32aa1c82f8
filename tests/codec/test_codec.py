from __future__ import annotations

import collections
import dataclasses
import enum
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug.datastructures import MultiDict

from pgqueue.codec import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_META_BYTES,
    canonical,
    codec_for,
    decode_json,
    decoder_for,
    encode_json,
    encoder_for,
)
from pgqueue.model.errors import DecodeError, EncodeError, InvalidInput

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
BERLIN = ZoneInfo("Europe/Berlin")
PAIR = chr(0xD83D) + chr(0xDE00)
UserId = NewType("UserId", int)


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Corner(enum.Enum):
    ORIGIN = (0, 0)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


class Options(TypedDict):
    when: date
    note: NotRequired[str]


@attrs.frozen
class Card:
    number: str
    method: Literal["card"] = "card"


@dataclasses.dataclass
class Iban:
    number: str
    method: Literal["iban"] = "iban"


@attrs.frozen
class Flat:
    count: int
    name: str
    ratio: float = 1.0
    urgent: bool = False
    note: str | None = None


@attrs.frozen
class Node:
    left: Node | None = None
    right: Node | None = None


class OtherZone(tzinfo):
    def utcoffset(self, dt):
        return timedelta(0)


def box(hint):
    return dataclasses.make_dataclass("Box", [("item", hint)])


def round_trip(value):
    text = encoder_for(type(value))(value)
    assert text.isascii()
    assert type(json.loads(text)) is dict
    return decoder_for(type(value))(text)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


any_text = st.text(st.characters() | st.sampled_from("\0\ud83d\ude00\udc00"), max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | any_text
json_like = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(any_text, inner), max_leaves=8
)


@seeded
@given(json_like)
def test_untyped_values_are_refused_exactly_when_json_would_change_them(value):
    try:
        expected = json.dumps(value, allow_nan=False, separators=(",", ":"))
    except ValueError:
        expected = None
    if expected and ascii(json.loads(expected)) == ascii(value):
        assert encode_json(value, "args", len(expected)) == expected
        assert ascii(decode_json(expected)) == ascii(value)
        with pytest.raises(EncodeError, match="limit"):
            encode_json(value, "args", len(expected) - 1)
    else:
        with pytest.raises(EncodeError):
            encode_json(value, "args")


@pytest.mark.parametrize(
    "bad",
    [
        *(datetime.now(UTC), {1}, b"x", Corner.ORIGIN, {1: 2}, {Level.LOW: 1}, Card("1")),
        *(float("nan"), float("inf"), PAIR, {PAIR: 1}, [10**4300], MultiDict([("a", 1), ("a", 2)])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_untyped_refusal_names_the_field(bad):
    with pytest.raises(EncodeError, match=r'^output\["user"\]\[1\]'):
        encode_json({"id": 1, "user": [0, bad]}, "output")


def test_tuples_and_standard_dicts_count_as_json():
    ordered = collections.OrderedDict(a=1, b=(2,))
    ordered.move_to_end("a")
    assert encode_json([ordered, collections.Counter("x")], "args") == '[{"b":[2],"a":1},{"x":1}]'


def test_limits_are_named():
    assert decode_json(encode_json(nested(MAX_DEPTH), "args")) == nested(MAX_DEPTH)
    cycle, shared = [], ["x"]
    cycle += [cycle, cycle]
    for _ in range(100):
        shared = [shared, shared]
    for value, limit in [(nested(201), "200"), (cycle, "200"), (shared, "16 MiB")]:
        with pytest.raises(EncodeError, match=limit):
            encode_json(value, "args")
    with pytest.raises(EncodeError, match=r"meta .*64 KiB"):
        encode_json({"a": "é" * 20_000}, "meta", MAX_META_BYTES)


def test_typed_limits_are_named():
    chain = shared = Node()
    for _ in range(MAX_DEPTH - 1):
        chain = Node(chain)
    text = encoder_for(Node)(chain)
    assert encoder_for(Node)(decoder_for(Node)(text)) == text
    for _ in range(100):
        shared = Node(shared, shared)
    cycle = Node()
    object.__setattr__(cycle, "left", cycle)
    for value, limit in [
        (Node(chain), "200"),
        (cycle, "200"),
        (shared, "16 MiB"),
        (Flat(1, "x" * (MAX_BYTES - 5)), "16 MiB"),
        (Flat(10**4300, ""), "4300"),
        (box(list[bytes])([b"x" * 100_000] * 100_000), "16 MiB"),
    ]:
        with pytest.raises(EncodeError, match=limit):
            encoder_for(type(value))(value)


def test_decoding_allows_whitespace():
    assert decode_json(' {"a": 1}\r\n') == {"a": 1}
    assert decoder_for(Flat)('\n{"name": "a", "count": 1} ') == Flat(1, "a")


@pytest.mark.parametrize(
    "text", ["", "{", "{} x", "NaN", "[" * 100_000, "9" * 5000], ids=lambda text: text[:5]
)
def test_broken_text_is_a_decode_error(text):
    for decode in (decode_json, decoder_for(Flat), canonical):
        with pytest.raises(DecodeError):
            decode(text)


zones = st.sampled_from([None, UTC, BERLIN, timezone(timedelta(hours=-3), "BRT")])
TYPED = [
    (UUID, st.uuids()),
    (Decimal, st.decimals()),
    (bytes, st.binary()),
    (Path, st.text("a/. é").map(Path)),
    (date, st.dates()),
    (datetime, st.datetimes(timezones=zones)),
    (time, st.times(timezones=zones)),
    (timedelta, st.timedeltas()),
    (dict[int, list[Colour]], st.dictionaries(st.integers(), st.lists(st.sampled_from(Colour)))),
    (float | str | None, st.none() | st.integers() | st.floats(-1e300, 1e300) | st.text()),
]


@pytest.mark.parametrize(("hint", "values"), TYPED, ids=[str(hint) for hint, _ in TYPED])
def test_generated_typed_values_come_back_exactly(hint, values):
    cls = box(hint)

    @settings(seeded, max_examples=50)
    @given(values)
    def check(value):
        assert repr(round_trip(cls(value))) == repr(cls(value))

    check()


EXAMPLES = [
    (datetime, datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=1)),
    (datetime, datetime(2026, 3, 29, 2, 30, tzinfo=BERLIN)),
    (timedelta, timedelta.min),
    (timedelta, timedelta.max),
    (Corner, Corner.ORIGIN),
    (Access, Access.READ | Access.WRITE),
    (tuple[int, str], (1, "a")),
    (tuple[Point, ...], (Point(1, 2),)),
    (tuple[()], ()),
    (frozenset[UUID], frozenset({UUID(int=1)})),
    (dict[Level, set[int]], {Level.LOW: {1}}),
    (dict[UUID, Decimal], {UUID(int=1): Decimal("1.10")}),
    (Mapping[Colour, Sequence[int]], {Colour.RED: [1]}),
    (Options, {"when": date(2026, 1, 1)}),
    (list[Card | Iban | Point | None], [Card("1"), Iban("1"), Point(1), None]),
    (list[Literal["auto"] | int | float | Colour], ["auto", 1, 1.0, Colour.RED]),
    (Annotated[UserId, "id"], 7),
    (dict, {"a": [1, {"b": None}]}),
    (Any, [1e22, -0.0, 2**70, "\0\ud800"]),
]


@pytest.mark.parametrize(("hint", "value"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_typed_values_come_back_exactly(hint, value):
    assert repr(round_trip(box(hint)(value)).item) == repr(value)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        *((int, True), (int, "1"), (int, 1.0), (int, Colour.RED), (bool, 1), (float, float("nan"))),
        *((str, None), (str, Level.LOW), (str, PAIR), (Colour, "red"), (Literal[1], True)),
        *((list[str], "abc"), (list[int], (1,)), (set[int], frozenset()), (tuple[int], (1, 2))),
        *((dict[int, int], {"1": 1}), (dict[str, int], {1: 1}), (int | None, "1")),
        *((Any, (1,)), (Any, {"a": date.min}), (Card, Iban("1")), (Point, (1, 2))),
        *((date, datetime.now(UTC)), (datetime, datetime(2026, 1, 1, tzinfo=OtherZone()))),
        *((Options, {}), (Options, {"when": date.min, "extra": 1})),
    ],
    ids=lambda value: type(value).__name__,
)
def test_nothing_is_coerced(hint, value):
    with pytest.raises(EncodeError, match=r"^Box\W+item"):
        round_trip(box(hint)(value))


@pytest.mark.parametrize(
    "hint",
    [
        *(complex, Callable[[], int], list[complex] | None, dict[bool, int], "Undefined"),
        *(str | UUID, str | Colour, list[int] | set[int], Card | dict, box(int) | box(str)),
    ],
    ids=str,
)
def test_unsupported_annotations_are_refused_up_front(hint):
    for make in (encoder_for, decoder_for):
        with pytest.raises(InvalidInput, match=r"^Box\.item "):
            make(box(hint))


def test_only_the_very_class_is_encoded():
    with pytest.raises(InvalidInput, match="attrs class or a dataclass"):
        encoder_for(dict)
    with pytest.raises(EncodeError, match="Sub"):
        encoder_for(Flat)(type("Sub", (Flat,), {})(1, "a"))
    assert encoder_for(Flat) is encoder_for(Flat)


def test_class_features():
    @attrs.define
    class Private:
        _secret: str
        converter: int = attrs.field(alias="number", kw_only=True)
        cl: bool = True

    @dataclasses.dataclass(frozen=True)
    class Local:
        registry: ClassVar[Undefined]  # noqa: F821
        children: list[Local] = dataclasses.field(default_factory=list)
        token: UUID = dataclasses.field(init=False, default_factory=uuid4)

    for value in (Private("s", number=1), Local([Local()]), attrs.make_class("Empty", [])()):
        assert round_trip(value) == value
    assert decoder_for(Private)('{"_secret":"s","converter":1}') == Private("s", number=1)
    assert decoder_for(Local)("{}").children == []


def test_class_code_that_would_change_or_refuse_a_value_fails_the_encoder():
    @attrs.define(on_setattr=attrs.setters.NO_OP)
    class Price:
        cents: int = attrs.field(converter=lambda euros: euros * 100)
        code: str = attrs.field(default="eur", converter=str.upper)
        count: int = attrs.field(default=1, validator=attrs.validators.gt(0))

    @dataclasses.dataclass
    class Greeting:
        text: str

        def __init__(self, text):
            self.text = f"Dear {text}"

    free = Price(0)
    assert round_trip(free) == free
    free.count = 0
    for value, field in [(Price(1), "cents"), (free, "count"), (Greeting("Ada"), "text")]:
        with pytest.raises(EncodeError, match=field):
            encoder_for(type(value))(value)
        with pytest.raises(EncodeError, match=f"item.*{field}"):
            round_trip(box(type(value))(value))


def test_the_stored_form_is_what_other_languages_write():
    cls = box(tuple[bytes, timedelta, datetime])
    value = cls((b"hi", timedelta(seconds=90.5), datetime(2026, 1, 1, tzinfo=BERLIN)))
    text = '{"item":["aGk=","PT90.5S","2026-01-01T00:00:00+01:00[Europe/Berlin]"]}'
    assert encoder_for(cls)(value) == text
    foreign = '{"item":["aGk=","PT1M30.500S","2025-12-31T23:00:00Z[Europe/Berlin]"]}'
    assert repr(decoder_for(cls)(foreign)) == repr(value)


@pytest.mark.parametrize(
    ("text", "field"),
    [('{"count":1}', "name"), ('{"count":"1","name":""}', "count"), ('{"old":1}', "old")],
)
def test_args_that_no_longer_fit_name_the_field(text, field):
    with pytest.raises(DecodeError, match=field):
        decoder_for(Flat)(text)


@attrs.frozen
class Nested:
    flats: list[Flat]
    by_name: dict[str, Point | None]
    parts: tuple[UUID | int | None, ...]
    colour: Colour | Literal[1] | bool
    at: datetime
    path: Path
    extra: Any
    inner: Nested | None


def mostly(values):
    return st.integers(0, 19).flatmap(lambda n: values if n else json_like)


flats = st.builds(Flat, *(mostly(st.from_type(t)) for t in (int, str, float, bool, str)))
nesteds = st.deferred(
    lambda: st.builds(
        Nested,
        mostly(st.lists(flats, max_size=2)),
        mostly(st.dictionaries(any_text, st.none() | st.builds(Point, st.integers()), max_size=2)),
        mostly(st.lists(st.uuids() | st.integers() | st.none(), max_size=3).map(tuple)),
        mostly(st.sampled_from([*Colour, 1, True])),
        mostly(st.datetimes(timezones=zones)),
        any_text.map(Path),
        json_like,
        st.none() | nesteds,
    )
)


def outcome(function, argument):
    try:
        return ascii(function(argument))
    except (EncodeError, DecodeError):
        return "refused"


@seeded
@given(flats | nesteds)
def test_a_value_is_refused_or_comes_back_exactly(value):
    if outcome(encoder_for(type(value)), value) != "refused":
        assert ascii(round_trip(value)) == ascii(value)


@pytest.mark.parametrize(("hint", "values"), [*TYPED, (Flat, flats)])
def test_the_shortcut_writes_what_the_full_writer_does(hint, values):
    cls = box(hint)
    quick = codec_for(list[cls | None]).encode
    full = codec_for(dict[str, list[cls | None]]).encode  # A dict has no shortcut.

    @settings(seeded, max_examples=20)
    @given(mostly(values))
    def check(value):
        items = [cls(value), None]
        assert outcome(lambda each: f'{{"k":{quick(each)}}}', items) == outcome(full, {"k": items})

    check()


def test_the_depth_of_an_untyped_part_counts_from_the_top():
    cls = box(list[Any])
    assert round_trip(cls([nested(MAX_DEPTH - 2)])) == cls([nested(MAX_DEPTH - 2)])
    with pytest.raises(EncodeError, match="200"):
        encoder_for(cls)(cls([nested(MAX_DEPTH - 1)]))


BOXES = [box(hint) for hint, _ in TYPED + EXAMPLES] + [box(set), box(int), box(Flat)]


@seeded
@given(json_like | st.from_regex(r"[-PT0-9:.S]{1,12}(\[[A-Za-z/]{1,8}\])?", fullmatch=True))
def test_any_stored_data_decodes_to_a_storable_value_or_a_decode_error(raw):
    for cls in BOXES:
        try:
            value = decoder_for(cls)(json.dumps({"item": raw}))
        except DecodeError:
            continue
        text = encoder_for(cls)(value)
        assert encoder_for(cls)(decoder_for(cls)(text)) == text


def test_equal_sets_give_equal_text():
    cls = box(set[int])
    one, other = {0, 8}, set()
    other.update([8, 0])
    assert list(one) != list(other)
    assert encoder_for(cls)(cls(one)) == encoder_for(cls)(cls(other))


def test_canonical():
    text = '{"b": [{"z": 1.0, "y": "é"}], "a": 1}'
    assert canonical(text) == '{"a":1,"b":[{"y":"\\u00e9","z":1.0}]}'
    assert canonical(text, ["b", "a"]) == canonical(text)
    assert canonical(text, ["a"]) == '{"a":1}'
    with pytest.raises(InvalidInput, match="'c'"):
        canonical(text, ["c"])


CAPPED = """
import dataclasses, pydantic, resource, typing
import pgqueue
from pgqueue.codec import codec_for

@dataclasses.dataclass
class Tree:
    left: "Tree | None" = None
    right: "Tree | None" = None
    blob: bytes = b""

class Model(pydantic.BaseModel):
    rows: typing.Any

class Rows(list): pass
pgqueue.register_type(Rows, encode=list, decode=Rows, stored_as=list[Tree])

blob, tree, chain, rows = b"x" * 10_000_000, Tree(), Tree(), ["x"]
for _ in range(150):
    tree, chain, rows = Tree(tree, tree), Tree(chain, None, blob), [rows, rows]
cases = [
    (Tree, tree), (Tree, chain), (Rows, Rows([tree])), (Model, Model(rows=rows)),
    (list[Tree], [Tree(blob=blob) for _ in range(1000)]), (list[typing.Any], rows),
    (list[list[int]], [[1] * 100_000] * 100_000), (list[str], [blob.decode()] * 1000),
    (list[list[tuple[str, ...]]], [[("x" * 1000,)] * 1000] * 1000),
]
codecs = [codec_for(hint) for hint, _ in cases]
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 100 * 2**20,) * 2)
for codec, (hint, value) in zip(codecs, cases):
    try:
        codec.encode(value)
    except pgqueue.EncodeError as error:
        assert "16 MiB" in str(error), error
    else:
        raise AssertionError(hint)
"""


def test_a_shared_value_is_refused_before_it_is_expanded():
    subprocess.run([sys.executable, "-c", CAPPED], check=True)
