"""A `max_attempts` that the enqueuer did not give is that of the task that runs the job."""

import attrs
import pytest

from pgqueue import Mux, Request, Worker, kind, testing
from tests.field.tools import commit, table


@kind("typed", max_attempts=4)
@attrs.frozen
class Typed:
    pass


@pytest.fixture
def mux():
    mux = Mux(defaults={"backoff": 0})
    mux.task(name="twice", max_attempts=2, aliases=["former"])(lambda: 1 / 0)
    mux.handler("usual")(lambda job: None)
    return mux


def attempts(client, mux):
    Worker(client, mux).work_inline()
    return [(job.attempt, job.max_attempts) for job in reversed(client.jobs())]


def test_by_name_alone_or_among_others(client, mux):
    client.enqueue("twice")
    client.enqueue("former", unique=True)
    client.enqueue_many([Request("twice"), Request("twice", max_attempts=3), Request("usual")])
    client.enqueue("twice", max_attempts=25)
    assert attempts(client, mux) == [(2, 2), (2, 2), (2, 2), (3, 3), (1, 25), (25, 25)]


def test_from_sql(database, client, mux):
    if database.kind == "postgres":
        statements = [
            f"SELECT {database.schema}.enqueue('twice'{more})"
            for more in ("", ", max_attempts => 3")
        ]
    else:
        insert = f"INSERT INTO {table(database, 'job')}"
        statements = [
            f"{insert} (kind) VALUES ('twice')",
            f"{insert} (kind, max_attempts) VALUES ('twice', 3)",
        ]
    for statement in statements:
        commit(database, statement)
    assert [job.max_attempts for job in client.jobs()] == [3, 25]
    assert attempts(client, mux) == [(2, 2), (3, 3)]


def test_from_a_stored_schedule(client, mux):
    client.set_schedule("hourly", Request("twice"), every=3600)
    client.fire_schedule("hourly")
    assert attempts(client, mux) == [(2, 2)]


def test_from_a_class_a_handler_a_fallback_and_the_defaults(client):
    mux, seen = Mux(defaults={"max_attempts": 3}), []
    note = lambda job: seen.append(job.max_attempts)  # noqa: E731
    mux.handler(Typed)(note)
    mux.handler("own", max_attempts=5)(note)
    mux.handler("plain")(note)
    mux.fallback(note, max_attempts=6)
    for name in "typed", "own", "plain", "other":
        client.enqueue(name)
        mux.dispatch(name)
    assert attempts(client, mux) == [(1, 4), (1, 5), (1, 3), (1, 6)]
    assert seen == [4, 5, 3, 6] * 2


def test_it_stays_unset_through_a_cancel_but_not_through_an_update(client, mux):
    ids = [client.enqueue("twice").id for _ in range(3)]
    client.update(ids[0], max_attempts=3)
    for id in ids:
        client.cancel(id)
    client.update(ids[1], max_attempts=4)
    client.retry_many(state="cancelled")
    assert attempts(client, mux) == [(3, 3), (4, 4), (2, 2)]


def test_the_first_claim_decides(client):
    def with_attempts(number):
        mux = Mux()
        mux.task(name="job", max_attempts=number, backoff=60)(lambda: 1 / 0)
        return mux

    id = client.enqueue("job").id
    Worker(client, with_attempts(2)).work_one()
    testing.run_all(client, with_attempts(9), advance=3600, raise_errors=False)
    assert (client.get(id).state, client.get(id).attempt) == ("dead", 2)
