"""Assertions about which jobs were enqueued."""

import textwrap
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Unpack

from pgqueue.client import Client
from pgqueue.codec import canonical, decode_json, encode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import Filters, Kind
from pgqueue.model.records import JobRecord
from pgqueue.model.requests import Request

__tracebackhide__ = True  # pytest then shows the test's line, not ours

#: Jobs that are read at once, and that a failure's message lists.
PAGE, SHOWN = 1_000, 20
DELAY_TOLERANCE = timedelta(seconds=1)


class Expected(Filters, total=False):
    """The filters of ``Client.jobs``, and more that a job must match."""

    priority: int
    max_attempts: int
    #: The ids of all its parents.
    after: Iterable[int]
    #: Its name within its workflow.
    name: str
    #: From its enqueue to when it was first due, to within a second.
    delay: Duration


def enqueued_jobs(
    client: Client,
    item: object = None,
    args: Mapping[str, object] | None = None,
    /,
    *,
    conn: object = None,
    **expected: Unpack[Expected],
) -> list[JobRecord]:
    """Every matching job, oldest first, in any state unless ``state`` is given.

    ``item`` is an args object or a task's ``request``, all of whose args must match, or else a kind
    (a name, a class or a task), with some of its ``args`` as plain JSON.
    """
    for key in expected.keys() - Expected.__annotations__.keys():
        raise checks.unknown("filter", key, Expected.__annotations__)
    # Each value of meta must be equal, where the filter would accept a part of it.
    names = Filters.__annotations__.keys() - {"meta"}
    filters: dict[str, Any] = {k: v for k, v in expected.items() if k in names}
    fields: dict[str, Any] = {k: v for k, v in expected.items() if k not in filters}
    whole = None
    if isinstance(item, Kind):
        filters["kind"] = item
    elif item is not None:
        if isinstance(item, Request) and item.template.given:
            raise InvalidInput("give its options to the assertion, and not the Request")
        request = Request(item, args)
        filters["kind"], whole = request.kind, request.args
    if args is not None:
        fields["args"] = args
    for key in fields.keys() & {"args", "meta"}:
        if not isinstance(fields[key], Mapping):
            raise checks.refuse(key, "a dict", fields[key])
        fields[key] = decode_json(encode_json(dict(fields[key]), key))
    if "after" in fields:
        fields["after"] = sorted(set(fields["after"]))

    jobs: list[JobRecord] = []
    while page := client.jobs(
        limit=PAGE, before_id=jobs[-1].id if jobs else None, conn=conn, **filters
    ):
        jobs += page
    return [
        job
        for job in reversed(jobs)
        if (whole is None or _same(job.args, whole))
        and all(_has(job, field, value) for field, value in fields.items())
    ]


def assert_enqueued(
    client: Client,
    item: object = None,
    args: Mapping[str, object] | None = None,
    /,
    *,
    count: int | None = None,
    conn: object = None,
    **expected: Unpack[Expected],
) -> JobRecord:
    """Fail unless some job matches, or exactly ``count`` do, and return the newest.

    It matches as ``enqueued_jobs`` does.
    """
    wanted = "a job" if count is None else f"{checks.integer(count, 'count')} job(s)"
    found = enqueued_jobs(client, item, args, conn=conn, **expected)
    if found and count in (None, len(found)):
        return found[-1]
    # Jobs of the same kind are the likeliest near misses.
    kind = item if item is None or isinstance(item, Kind) else Request(item).kind
    stored = enqueued_jobs(client, kind, conn=conn) or enqueued_jobs(client, conn=conn)
    hint = "" if conn is not None else " For jobs in an open transaction, pass conn=."
    raise AssertionError(
        f"Expected {wanted} matching {_wish(item, args, expected)}, but found {len(found)}. "
        + (f"Enqueued:\n{listing(stored)}" if stored else f"Nothing was enqueued.{hint}")
    )


def assert_not_enqueued(
    client: Client,
    item: object = None,
    args: Mapping[str, object] | None = None,
    /,
    *,
    conn: object = None,
    **expected: Unpack[Expected],
) -> None:
    """Fail if any job matches, as in ``enqueued_jobs``."""
    if found := enqueued_jobs(client, item, args, conn=conn, **expected):
        raise AssertionError(
            f"Expected no job matching {_wish(item, args, expected)}, but found {len(found)}:\n"
            + listing(found)
        )


def listing(jobs: list[JobRecord]) -> str:
    """The last of these jobs, a line each, for a failure's message."""
    lines = [f"... and {len(jobs) - SHOWN} before these"] if len(jobs) > SHOWN else []
    return textwrap.indent("\n".join(lines + [_line(job) for job in jobs[-SHOWN:]]), "  ")


def _line(job: JobRecord) -> str:
    optional = ("priority", "tags", "meta", "group", "sequence", "after", "name")
    details = {"queue": job.queue, "max_attempts": job.max_attempts}
    details |= {field: value for field in optional if (value := getattr(job, field))}
    if (delay := job.scheduled_at - job.created_at) >= DELAY_TOLERANCE:
        details["delay"] = round(delay.total_seconds())
    if job.errors:
        details["error"] = job.errors[-1].message
    shown = " ".join(f"{field}={value!r:.200}" for field, value in details.items())
    return f"{job.id} {job.state} {job.kind} {job.args!r:.500} {shown}"


def _wish(item: object, args: object, expected: Expected) -> str:
    parts = [repr(part) for part in (item, args) if part is not None]
    return ", ".join(parts + [f"{key}={value!r}" for key, value in expected.items()]) or "anything"


def _has(job: JobRecord, field: str, value: Any) -> bool:
    if field == "delay":
        due = job.created_at + timedelta(seconds=checks.seconds(value, "delay"))
        return abs(job.scheduled_at - due) < DELAY_TOLERANCE
    stored = getattr(job, field)
    if field in ("args", "meta"):
        return isinstance(stored, dict) and all(
            key in stored and _same(stored[key], part) for key, part in value.items()
        )
    return bool(stored == value)


def _same(first: object, second: object) -> bool:
    """Equal as JSON, where ``True`` is not 1."""
    return canonical(encode_json(first, "args")) == canonical(encode_json(second, "args"))
