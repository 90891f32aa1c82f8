"""On SQLite, a bulk enqueue inserts one job of each spec and copies its row for the others."""

import pytest

from pgqueue import Request
from pgqueue.drivers.sqlite.session import INSERT_JOBS, MAX_COPIED_ARGS

EVERY_OPTION = {
    "queue": "mail",
    "priority": 3,
    "delay": 60,
    "expires": 600,
    "max_attempts": 2,
    "tags": ["a"],
    "meta": {"b": 1},
    "group": "acme",
    "unique": True,
}


@pytest.fixture
def client(sqlite):
    client = sqlite.client()
    client.migrate()
    return client


@pytest.mark.parametrize("options", [{}, EVERY_OPTION, {"sequence": "one", "expires": 5}])
def test_a_copy_differs_only_in_its_id_args_and_key(sqlite, client, options):
    client.enqueue_many([Request("job", {"n": n}) for n in range(2)], **options)
    cursor = sqlite.connect().execute(f"SELECT * FROM {sqlite.schema}_job")
    columns = zip(cursor.description, *cursor.fetchall(), strict=True)
    differing = {name for (name, *_), original, copy in columns if original != copy}
    assert differing == {"id", "args", *["unique_key"] * ("unique" in options)}


def test_each_job_keeps_its_own_args_and_spec(client):
    texts = ['"\\\0é😀', "x" * MAX_COPIED_ARGS, ""]
    wanted = [(f"g{n % 2}", [n, texts[n % 3]]) for n in range(INSERT_JOBS + 5)]
    jobs = client.enqueue_many(Request("job", args, group=group) for group, args in wanted)
    stored = {job.id: (job.group, job.args) for job in client.jobs(limit=2 * INSERT_JOBS)}
    assert [stored[job.id] for job in jobs] == wanted
