"""Names, ids and lists, in the forms in which applications have them."""

import enum
import itertools

import pytest

from pgqueue import Batch, InvalidInput, Mux, Request, Unique, Worker, Workflow


class Name(str, enum.Enum):  # noqa: UP042  # unlike a StrEnum, its str() is not its value
    SHOP = "shop"
    AVAILABLE = "available"


def test_a_name_may_be_a_subclass_of_str(client):
    shop = Name.SHOP
    options = {"queue": shop, "group": shop, "tags": [shop], "meta": {shop: shop}}
    job = client.enqueue(shop, {shop: shop}, unique=Unique(key=shop), **options)
    record = client.get(job.id)
    assert (record.kind, record.queue, record.group, *record.tags) == ("shop",) * 4
    assert record.args == record.meta == {"shop": "shop"}
    assert client.enqueue("shop", unique=Unique(key="shop")).duplicate
    assert client.count(state=Name.AVAILABLE, kind=shop, queue=shop, tags=shop, group=shop) == 1


def test_an_id_may_be_its_digits(client):
    first, second = (str(client.enqueue("a").id) for _ in range(2))
    third = client.enqueue("a", after=[first]).id
    assert client.get(first).id == int(first)
    assert first in client.why_waiting(str(third))
    assert [job.id for job in client.jobs(before_id=second)] == [int(first)]
    assert client.cancel(second).state == client.wait(second).state == "cancelled"
    assert client.retry(second).state == "available"
    assert client.cancel_many(state="available", among=[second]) == 1
    client.delete(second)
    flow = str(client.start(Batch("b", [Request("a")])).id)
    client.extend(flow, [Request("a")])
    assert client.workflow(flow).name == "b"
    assert client.cancel_workflow(flow) == client.retry_workflow(flow) == 2
    with pytest.raises(InvalidInput, match="a list of job ids"):
        client.cancel_many(state="available", among=first)
    for junk in ("", "1.0", "-1", "²", "9" * 19, "9" * 5000, True):
        with pytest.raises(InvalidInput, match="whole number"):
            client.get(junk)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: Request("a", tags=itertools.repeat("x")),
        lambda client: Request("a", after=itertools.count(1)),
        lambda client: Unique(fields=itertools.repeat("x")),
        lambda client: Workflow("w").add(Request("a"), name="a", after=itertools.repeat("x")),
        lambda client: Worker(client, Mux(), queues=itertools.repeat("x")),
        lambda client: client.count(kind=itertools.repeat("x")),
        lambda client: client.count(state=itertools.repeat("dead")),
        lambda client: client.cancel_many(state="available", among=itertools.count(1)),
    ],
)
def test_an_endless_iterable_is_refused(client, call):
    with pytest.raises(InvalidInput, match="more than the limit"):
        call(client)
