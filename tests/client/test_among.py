"""``ids``, and bulk actions that keep to them."""

import pytest

from pgqueue import InvalidInput, Request
from pgqueue.client import bulk


@pytest.fixture
def ids(client, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 2)
    monkeypatch.setattr(bulk, "ID_PAGE", 2)
    return [job.id for job in client.enqueue_many(Request(kind) for kind in "aabaaaa")]


def test_ids_are_newest_first(client, ids):
    assert client.ids() == ids[::-1]
    assert client.ids(limit=3) == ids[:3:-1]
    assert client.ids(kind="b") == [ids[2]]


def test_a_job_must_be_among_the_ids_and_still_match(client, ids):
    among = [ids[1], ids[2], ids[5], 2**63 - 1]
    assert client.cancel_many(state="available", kind="a", among=iter(among)) == 2
    assert client.ids(state="cancelled") == [ids[5], ids[1]]
    assert client.retry_many(state="cancelled", among=ids[:3]) == 1
    assert client.delete_many(state="available", among=[ids[0], ids[5]]) == 1
    assert client.ids() == ids[:0:-1]


def test_no_ids_means_no_jobs(client, ids):
    assert client.delete_many(state="available", among=[]) == 0
    for wrong in (ids[0], "1", [None]):
        with pytest.raises(InvalidInput, match="among"):
            client.delete_many(state="available", among=wrong)
    assert client.count() == len(ids)
