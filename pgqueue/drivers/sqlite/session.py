"""Statements on one SQLite connection, ours or the caller's."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, repeat
from typing import Any

from pgqueue.drivers.session import Row, Session, as_claimed, as_text, to_json
from pgqueue.drivers.statements import Statements
from pgqueue.model.batches import batches
from pgqueue.model.options import Spec
from pgqueue.model.work import Attempts, ClaimedRow, LaneKey, Take, Token

#: Jobs that are inserted together.
INSERT_JOBS = 1_000
#: Longer args go in a statement of their own, which is quicker than quoting them as JSON.
MAX_COPIED_ARGS = 1_000


def read_text(stored: bytes) -> str:
    """Another program may store what is not UTF-8. That must fail one job, not every claim."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return f"(not UTF-8) {stored.decode(errors='replace')}"


class SqliteSession(Session):
    def __init__(self, conn: sqlite3.Connection, statements: Statements) -> None:
        # A new cursor escapes the caller's row factory, but not its text factory.
        self._cursor = sqlite3.Cursor(conn)
        if conn.text_factory not in (str, read_text):
            self._cursor.row_factory = lambda _, row: as_text(row)
        self.statements = statements

    def close(self) -> None:
        """Let go of the last statement. SQLite would not really close a connection that has one."""
        self._cursor.close()

    def execute(self, sql: str, params: dict[str, Any] | None = None) -> list[Row]:
        for name, value in params.items() if params else ():
            if isinstance(value, list | tuple):
                params[name] = to_json(value)  # type: ignore[index]
        return self._cursor.execute(sql, params or {}).fetchall()

    def announce(self, lanes: Mapping[LaneKey, int] | None = None) -> None:
        """Workers notice every commit by themselves."""

    def reserve_ids(self, count: int) -> list[int]:
        while not (reserved := self.column("reserve_ids", count=count)):
            self.run("add_id_counter")  # a script that resets counters has deleted its row
        [last] = reserved
        return list(range(last - count + 1, last + 1))

    def insert_jobs(
        self,
        specs: Sequence[Spec],
        args: Sequence[str],
        workflow: int | None,
        ids: Sequence[int] = (),
        keys: Sequence[str | None] = (),
    ) -> Sequence[int]:
        ids = ids or self.reserve_ids(len(specs))
        row = {"workflow_id": workflow, "now": self.column("now")[0]}
        for part in batches(zip(specs, args, ids, keys or repeat(None)), INSERT_JOBS):  # noqa: B905
            self._insert_part(part, row)
        return ids

    def _insert_part(
        self, jobs: list[tuple[Spec, str, int, str | None]], row: dict[str, Any]
    ) -> None:
        """Insert the first job of each spec, and then copy its row for the others.

        One statement copies them all, which takes half the time of a statement for each.
        """
        originals: dict[Spec, int] = {}
        copies: dict[int, dict[int, tuple[str, str | None]]] = defaultdict(dict)

        def rows() -> Iterator[dict[str, Any]]:
            previous, in_row, original = None, None, 0
            for spec, args, id, key in jobs:
                if spec is not previous:
                    previous, original = spec, originals.setdefault(spec, id)
                if id != original and len(args) <= MAX_COPIED_ARGS:
                    copies[original][id] = args, key
                    continue
                if spec is not in_row:
                    row.update(zip(Spec._fields, spec, strict=True), pending=spec.starts_pending)
                in_row, row["id"], row["args"], row["key"] = spec, id, args, key
                yield row

        self._cursor.executemany(self.statements["insert_job"], rows())
        if copies:
            self.run("copy_jobs", copies=json.dumps(copies))

    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        mixed: Collection[str],
        max_bytes: int,
        attempts: Mapping[str, Attempts],
    ) -> list[ClaimedRow]:
        if not self.run("may_claim", worker=token.worker, rules=rules_version):
            return []
        rows: list[ClaimedRow] = []
        for row in self._read_lanes(takes, mixed, rules_version):
            rows.append(row)
            if (max_bytes := max_bytes - len(row.args) - len(row.meta or "")) <= 0:
                break
        fence, usual = {"worker": token.worker, "claim": token.claim}, Attempts()
        if not attempts:
            self.run("claim", **fence, ids=[row.id for row in rows], **usual._asdict())
            return rows
        alike: dict[Attempts, list[int]] = defaultdict(list)
        for row in rows:
            alike[attempts.get(row.kind, usual)].append(row.id)
        # A job whose attempts are unset has the usual number so far.
        maybe_unset = [row.id for row in rows if row.max_attempts == usual.most]
        unset = set(self.column("with_attempts_unset", ids=maybe_unset))
        for each, ids in alike.items():
            self.run("claim", **fence, ids=ids, **each._asdict())
        return [
            row._replace(max_attempts=attempts[row.kind].most)
            if row.id in unset and row.kind in attempts
            else row
            for row in rows
        ]

    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[set[int], bool]:
        missed: set[int] = set()
        unsettled = False
        for claim, claimed in claims.items():
            [(count, done, watched)] = self.run(
                "completable", ids=claimed, worker=worker, claim=claim, keep=keep
            )
            if count < len(claimed):
                missed |= set(claimed).difference(json.loads(done))
            if watched:
                self.run("post_completed", ids=done)
                unsettled = True
            if keep:
                self.run("archive_completed", ids=done)
            self.run("tally_completed", ids=done, keep=keep)
            self.run("drop_jobs", ids=done)
        saved = ({"id": id, "output": output} for id, output in outputs.items() if id not in missed)
        self._cursor.executemany(self.statements["save_output"], saved)
        return missed, unsettled

    def _read_lanes(
        self, takes: Sequence[Take], mixed: Collection[str], rules_version: int
    ) -> Iterator[ClaimedRow]:
        """Row by row, so that no more args are read than a claim has room for.

        A job may be in two takes: one for its kind, and one for the mixed kinds.
        """
        seen: set[int] = set()
        for n, (queue, kind, priority, group, _, _, jobs) in enumerate(takes):
            lane = {"n": n, "queue": queue, "kind": kind, "priority": priority, "group": group}
            statement = self.statements["read_lane" if kind else "read_mixed_lane"]
            rows = as_claimed(self._cursor.execute(statement, lane | {"rules": rules_version}))
            wanted = (row for row in rows if row.id not in seen and (kind or row.kind in mixed))
            for row in islice(wanted, jobs):
                seen.add(row.id)
                yield row
