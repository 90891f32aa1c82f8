"""Filters on content and time give the same answers on both databases, however text is spelled."""

from datetime import UTC, datetime, timedelta

import pytest

from pgqueue import InvalidInput, MoveToDlq, Mux, Request, Worker
from pgqueue.store.reading import search

ARGS = {
    "order": {"order": 1042, "to": {"mail": "Ada@Example.com", "zip": "10115"}, "items": [1, 2]},
    "float": {"order": 1042.0, "paid": True},
    "text": {"order": "1042", "paid": 1, "note": None},
    "german": {"street": "Große STRAẞE 5", "name": "Ünal"},
    "escapes": {"path": 'C:\\new "x"\n100%_\0done', "emoji": "🙂"},
    "lines": {"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]},
    "scalar": "order",
}
#: As programs in other languages may write them.
FOREIGN = {
    "raw": '{"city": "KÖLN", "way": "Straße"}',
    "go": '{"html": "\\u003cb\\u003e\\u0041ll", "url": "a\\/b"}',
    "java": '{"big": 1.2345678E7}',
    "broken": "{not json",
}


def change(database, sql, *params):
    on_sqlite = database.kind == "sqlite"
    table = "pgqueue_job" if on_sqlite else f"{database.schema}.job"
    with database.connect() as conn:
        conn.execute(sql.format(table).replace("?", "?" if on_sqlite else "%s"), params)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(search, "FIRST_WINDOW", 3)
    monkeypatch.setattr(search, "LARGEST_WINDOW", 6)
    monkeypatch.setattr(search, "READ_JOBS", 2)


def test_content_filters(database, client):
    mux = Mux()
    mux.handler("failed")(lambda job: MoveToDlq("Kein Preis für 77"))
    client.enqueue("failed", tags=["Kunde:Ö"], meta={"trace": {"id": "abc", "n": 1}})
    Worker(client, mux).drain()
    client.enqueue_many(Request(kind, args) for kind, args in ARGS.items())
    for kind, text in FOREIGN.items():
        change(database, "UPDATE {} SET args = ? WHERE id = ?", text, client.enqueue(kind).id)

    cases = [
        ({"args": {"order": 1042}}, "order float"),
        ({"args": {"order": "1042"}}, "text"),
        ({"args": {"order": 104}}, ""),
        ({"args": {"paid": True}}, "float"),
        ({"args": {"paid": 1}}, "text"),
        ({"args": {"note": None}}, "text"),
        ({"args": {"to": {"zip": "10115"}, "items": [2]}}, "order"),
        ({"args": {"to": {"mail": "ada@example.com"}}}, ""),
        ({"args": {"zip": "10115"}}, ""),
        ({"args": {"lines": [{"sku": "b"}]}}, "lines"),
        ({"args": {"lines": [{"sku": "b", "n": 1}]}}, ""),
        ({"args": {"path": ARGS["escapes"]["path"]}}, "escapes"),
        ({"args": {"city": "KÖLN"}}, "raw"),
        ({"args": {"html": "<b>All", "url": "a/b"}}, "go"),
        ({"args": {"big": 12345678}}, "java"),
        ({"args": {"order": 1042}, "kind": "float"}, "float"),
        ({"meta": {"trace": {"id": "abc"}}}, "failed"),
        ({"meta": {"trace": {"id": "ab"}}}, ""),
        ({"search": "1042"}, "order float text"),
        ({"search": "1042", "args": {"paid": 1}}, "text"),
        ({"search": "ADA@example"}, "order"),
        ({"search": "strasse"}, "german raw"),
        ({"search": "ünal"}, "german"),
        ({"search": "köln"}, "raw"),
        ({"search": "🙂"}, "escapes"),
        ({"search": '\\new "X"\n'}, "escapes"),
        ({"search": "%_\0"}, "escapes"),
        ({"search": "u00"}, ""),
        ({"search": "1_42"}, ""),
        ({"search": "all"}, "go"),
        ({"search": "not json"}, "broken"),
        ({"search": "kunde:ö"}, "failed"),
        ({"search": "ABC"}, "failed"),
        ({"search": "preis FÜR", "state": "dead"}, "failed"),
        ({"search": "preis", "error": "Kein Preis für <*>"}, "failed"),
        ({"search": "preis", "state": "available"}, ""),
    ]
    everything = client.ids()
    for filters, kinds in cases:
        found = client.jobs(**filters)
        assert [job.kind for job in reversed(found)] == kinds.split(), filters
        assert client.count(**filters) == len(found)
    assert client.delete_many(state="available", search="1042", among=everything[:-2]) == 2
    assert [job.kind for job in client.jobs(search="1042")] == ["order"]


def test_times(database, client):
    ids = [job.id for job in client.enqueue_many([Request("job")] * 40)]
    start = datetime(2026, 1, 1, tzinfo=UTC)
    first = int(start.timestamp()) * 10**6
    change(database, "UPDATE {} SET created_at = ? + (id - ?) * 86400000000", first, ids[0])
    since, until = start + timedelta(days=10), start + timedelta(days=20)
    assert client.ids(since=since) == ids[10:][::-1]
    assert client.ids(until=until) == ids[:20][::-1]
    assert client.ids(since=since, until=until, kind="job") == ids[10:20][::-1]
    assert client.count(until=start) == 0


def test_a_search_says_how_far_it_has_looked_and_goes_on(client):
    ids = [job.id for job in client.enqueue_many(Request("job", n % 5 * "x") for n in range(40))]
    wanted = [id for n, id in enumerate(ids) if n % 5 >= 3][::-1]
    for options in ({"timeout": 0}, {"limit": 3}, {"limit": 1}):
        pages = [client.search(" XXX ", **options)]
        while pages[-1].before_id:
            assert pages[-1].looked_back_to == client.get(ids[0]).created_at
            pages.append(client.search("xxx", before_id=pages[-1].before_id, **options))
        assert len(pages) > 2
        assert [job.id for page in pages for job in page.jobs] == wanted


def test_a_search_for_an_id_leads_with_that_job(client):
    first = client.enqueue("first").id
    second = client.enqueue("second", {"after": first}).id
    assert [job.id for job in client.search(str(first)).jobs] == [first, second]
    assert [job.id for job in client.search(f"#{first}").jobs] == [first]
    assert [job.id for job in client.search(str(first), kind="second").jobs] == [second]


@pytest.mark.parametrize(
    "filters",
    [
        {"args": [1]},
        {"args": {"at": datetime.now(UTC)}},
        {"meta": "x"},
        {"search": ""},
        {"search": 1042},
        {"search": "x" * 2001},
        {"since": datetime.fromisoformat("2026-01-01")},
    ],
)
def test_bad_filters_are_refused(sqlite, filters):
    with pytest.raises(InvalidInput, match=next(iter(filters))):
        sqlite.client().jobs(**filters)
