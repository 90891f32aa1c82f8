"""Statements on one PostgreSQL connection, ours or the caller's."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any

from psycopg.errors import LockNotAvailable

from pgqueue.drivers.postgres import notices
from pgqueue.drivers.postgres.connection import Fetch
from pgqueue.drivers.session import Row, Session, as_claimed, to_json
from pgqueue.drivers.statements import Statements
from pgqueue.model.batches import batches_by_bytes
from pgqueue.model.options import OPTION_COLUMNS, Spec, one_if_alike
from pgqueue.model.states import JobState
from pgqueue.model.work import Attempts, ClaimedRow, LaneKey, Notice, Take, Token

#: The most jobs, and about the most bytes, in one statement, which then takes well under a second.
INSERT_JOBS = 20_000
INSERT_BYTES = 32 * 2**20

_ESCAPE = re.compile(r"\\(?:u....|.)")
_TIMING = ("delay", "run_at", "expires_at", "expires_after", "starts_pending")
_SPEC_FIELDS = {
    field: attrgetter(field) for field in (*OPTION_COLUMNS, "group", "max_attempts", *_TIMING)
}
_TAKE_COLUMNS = ("queues", "lane_kinds", "priorities", "groups", "run_ats", "ids", "counts")
_lane_of = attrgetter("queue", "priority", "group", "kind")


class PostgresSession(Session):
    """The hot paths in PostgreSQL's SQL, for any library that can run a statement.

    :param fetch: runs a statement with a dict of parameters, or with ``None``, and returns its rows
        as tuples. A parameter is ``None``, a bool, a number, or text of a type that is inferred.
    :param notify: whether to wake workers.
    :param commits: whether the end of the session is a commit, which makes an enqueue cheaper.
    """

    def __init__(
        self, fetch: Fetch, statements: Statements, notify: bool = True, *, commits: bool = False
    ) -> None:
        self._fetch, self.statements = fetch, statements
        self.notify, self._commits = notify, commits

    def execute(self, sql: str, params: dict[str, Any] | None = None) -> list[Row]:
        if params:
            for name, value in params.items():
                if isinstance(value, (list, tuple)):
                    params[name] = _array(value)
                elif type(value) is JobState:
                    params[name] = value.value
        return self._fetch(sql, params)

    def announce(self, lanes: Mapping[LaneKey, int] | None = None) -> None:
        if self.notify:
            self.run_rows("announce", notices.encode(lanes))

    def send(self, notice: Notice) -> None:
        if self.notify and notice.busy:
            self.run("announce_busy", worker=notice.busy)
        elif self.notify:
            self.run_rows("announce", [notices.encode_news(notice)])

    def is_lock_timeout(self, error: Exception) -> bool:
        return isinstance(error, LockNotAvailable)

    def reserve_ids(self, count: int) -> list[int]:
        return sorted(json.loads(self.column("reserve_ids", count=count)[0]))

    def insert_plain_job(self, spec: Spec, args: str) -> int:
        # All as text: each further type would cost a caller's cursor another dumper.
        params = {
            "kind": spec.kind,
            "queue": spec.queue,
            "priority": str(spec.priority),
            "group": spec.group,
            "max_attempts": None if spec.max_attempts is None else str(spec.max_attempts),
            "args": args,
            "tags": spec.tags,
            "meta": spec.meta,
            "delay": str(spec.delay),
            "run_at": None if spec.run_at is None else str(spec.run_at),
            "expires_at": None if spec.expires_at is None else str(spec.expires_at),
            "expires_after": None if spec.expires_after is None else str(spec.expires_after),
            "lane": notices.encode_lane(_lane_of(spec)) if self.notify else None,
            "commits": str(self._commits),
        }
        id: int = self._fetch(self.statements["insert_plain_job"], params)[0][0]
        return id

    def insert_jobs(
        self,
        specs: Sequence[Spec],
        args: Sequence[str],
        workflow: int | None,
        ids: Sequence[int] = (),
        keys: Sequence[str | None] = (),
    ) -> Sequence[int]:
        inserted: list[int] = []
        lanes: dict[LaneKey, int] = {}
        for texts in batches_by_bytes(args, len, INSERT_BYTES, INSERT_JOBS):
            part = slice(len(inserted), len(inserted) + len(texts))
            distinct = one_if_alike(specs[part])
            params = {
                "each_id": _lines(ids[part]),
                "each_args": "\n".join(texts),
                "each_key": _lines(keys[part]),
            }
            for column, value_of in _SPEC_FIELDS.items():
                values = list(map(value_of, distinct))
                alike = values.count(values[0]) == len(values)
                params[column] = values[0] if alike else None  # type: ignore[assignment]
                params[f"each_{column}"] = "" if alike else _lines(values)
            [(new_ids, since)] = self.run("insert_jobs", workflow_id=workflow, **params)
            inserted += sorted(json.loads(new_ids))
            if since is not None:
                lanes = {LaneKey(*key): since for key in set(map(_lane_of, distinct))} | lanes
        if lanes:
            self.announce(lanes)
        return inserted

    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        mixed: Collection[str],
        max_bytes: int,
        attempts: Mapping[str, Attempts],
    ) -> list[ClaimedRow]:
        fence = {"worker": token.worker, "claim": token.claim, "rules": rules_version}
        columns = dict(zip(_TAKE_COLUMNS, zip(*takes, strict=True), strict=True))
        kinds = to_json(dict.fromkeys(mixed, 0))
        stored = to_json(attempts) if attempts else None
        rows = self.run(
            "claim", max_bytes=max_bytes, kinds=kinds, attempts=stored, **fence, **columns
        )
        return list(as_claimed(rows))

    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[Collection[int], bool]:
        lots = [{"claim": n, "ids": _array(ids)} for n, ids in claims.items()]
        [(done, unsettled)] = self.run(
            "complete",
            rows=to_json(lots),
            worker=worker,
            count=sum(map(len, claims.values())),
            outputs=to_json(outputs) if outputs else None,
            keep=keep,
        )
        missed = () if done is None else set().union(*claims.values()) - set(json.loads(done))
        return missed, unsettled


def _array(values: Sequence[object]) -> str:
    """JSON quotes names as an array literal does, far faster than psycopg's adapter."""
    items = to_json(values)[1:-1]
    if "\\" in items:  # an array has only two of JSON's escapes, and would read "\n" as "n"
        items = _ESCAPE.sub(lambda escape: "\\" + json.loads(f'"{escape[0]}"'), items)
    return f"{{{items}}}"


def _lines(values: Sequence[object]) -> str:
    return "\n".join(["" if value is None else str(value) for value in values])
