import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    RootModel,
    SecretStr,
    create_model,
    field_validator,
)
from pydantic.alias_generators import to_camel

import pgqueue
from pgqueue import DecodeError, EncodeError, InvalidInput
from pgqueue.codec import codec_for, decoder_for, encoder_for


class Line(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)

    unit_price: Decimal
    count: int = Field(1, gt=0)


@pgqueue.kind("order", retired=["coupon"])
class Order(BaseModel):
    lines: list[Line]
    id: UUID = Field(default_factory=uuid4)
    at: datetime = datetime(2026, 1, 1, tzinfo=UTC)
    hook: HttpUrl | None = None
    weight: float = 0


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Kitten(Cat):
    pass


class Open(BaseModel, extra="allow"):
    pass


class Doubling(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def double(cls, n):
        return n * 2


def box(hint, value):
    return create_model("Box", item=(hint, ...))(item=value)


def test_a_model_is_an_args_class(client):
    order = Order(lines=[Line(unitPrice=Decimal("9.90"))], hook="https://example.com/é")
    mux, seen = pgqueue.Mux(), []
    mux.handler(Order)(lambda job: seen.append(job.args))
    job = client.enqueue(order)
    assert client.get(job.id).args["lines"] == [{"unitPrice": "9.90", "count": 1}]
    pgqueue.Worker(client, mux).drain()
    assert seen == [order]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Cat | Dog | None], [Dog(), Cat(), None]),
        (RootModel[list[date]] | None, RootModel[list[date]]([date.min])),
        (dict[int, Open], {1: Open(anything=[1])}),
    ],
    ids=str,
)
def test_models_within_other_types(annotation, value):
    codec = codec_for(annotation)
    assert repr(codec.decode(codec.encode(value))) == repr(value)


@pytest.mark.parametrize(
    "model",
    [
        box(SecretStr, "hunter2"),
        box(Any, {"day": date.min}),
        box(Any, (1,)),
        box(Cat, Kitten()),
        box(float, float("nan")),
        box(list[datetime], [datetime(2026, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))]),
        box(Doubling, Doubling(n=1)),
        box(int, 1).model_copy(update={"item": "hunter2"}),
    ],
    ids=lambda model: type(model.item).__name__,
)
def test_what_pydantic_would_change_is_refused(model):
    with pytest.raises(EncodeError, match=r"^Box\W+item") as refusal:
        encoder_for(type(model))(model)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"lines":[],"currency":"EUR"}', r'\["currency"\] is not a field'),
        ('{"lines":[{"unitPrice":"1","vat":1}]}', r'\[0\]\["vat"\] is not a field'),
        ('{"lines":[{"unitPrice":"1","count":0}]}', r"Order\.lines\[0\]\.count .* greater than 0"),
        ("{}", r"Order\.lines .* required"),
        ("[]", "of type list"),
    ],
)
def test_stored_args_that_do_not_fit_name_the_field(text, problem):
    with pytest.raises(DecodeError, match=problem):
        decoder_for(Order)(text)


def test_a_retired_field_is_ignored():
    assert decoder_for(Order)('{"lines":[],"coupon":1}').lines == []


def test_args_are_named_fields():
    with pytest.raises(InvalidInput, match="named fields"):
        encoder_for(RootModel[int])


def test_pgqueue_does_not_import_pydantic():
    code = "import sys, pgqueue.codec as c; c.codec_for(int); sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


class Fee(BaseModel):
    amount: int = Field(0, validation_alias=AliasChoices("amount", "cents", AliasPath("sum", 0)))


@pytest.mark.parametrize("extra", ["ignore", "forbid"])
@pytest.mark.parametrize("retired", [[], ["cents"]])
def test_a_model_is_read_by_any_name_that_it_accepts(extra, retired):
    @pgqueue.kind("payment", retired=retired)
    class Payment(Fee, extra=extra, populate_by_name=True):
        all_fees: dict[str, list[Fee | Cat]] = Field({}, alias="allFees")

    decode = decoder_for(Payment)
    payment = decode('{"cents":500,"all_fees":{"card":[{"cents":7},{"sum":[8]}]}}')
    assert payment == Payment(amount=500, allFees={"card": [Fee(amount=7), Fee(amount=8)]})
    with pytest.raises(DecodeError, match="vat"):
        decode('{"all_fees":{"card":[{"cents":7,"vat":1}]}}')


def test_a_union_finds_a_model_by_an_alias():
    assert codec_for(Fee | Line).decode('{"cents":7}') == Fee(amount=7)


def test_what_a_validator_raises_is_the_jobs_own_failure():
    class Closed(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def refuse(cls, n):
            raise ValueError("the shop is closed")

    with pytest.raises(ValueError, match="the shop is closed"):
        decoder_for(Closed)('{"n":1}')
