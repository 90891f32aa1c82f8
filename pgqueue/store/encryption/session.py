"""The one place where values are sealed on their way to the database.

The store's modules write plain values. When a statement writes a table that has a column in
``COLUMNS``, the parameter or field of ``:rows`` that is named ``COLUMN`` or ``new_COLUMN`` is
sealed here. Its row must also give what the column's context reads, such as the job's kind.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from pgqueue.codec.keys import Keyring
from pgqueue.drivers.session import Row, Session, to_json
from pgqueue.model.errors import Unreadable
from pgqueue.model.options import Spec
from pgqueue.model.work import Attempts, ClaimedRow, LaneKey, Notice, Take, Token
from pgqueue.store.encryption.columns import ARGS, COLUMNS, OUTPUT, Column


class SealingSession(Session):
    """Wraps a driver's session. A store without keys does not use it, and so pays nothing."""

    def __init__(self, session: Session, keys: Keyring) -> None:
        self._session, self.keys, self.statements = session, keys, session.statements
        self.notify = session.notify

    def run(self, statement: str, /, **params: Any) -> list[Row]:
        prefix = self.statements.dialect.prefix.format(self.statements.schema)
        if fields := _sealed_fields(self.statements[statement], prefix):
            if "rows" in params:
                rows = json.loads(params["rows"])
                params["rows"] = to_json([self._seal(row, fields) for row in rows])
            self._seal(params, fields)
        return self._session.run(statement, **params)

    def _seal(self, row: dict[str, Any], fields: Mapping[str, list[Column]]) -> dict[str, Any]:
        for field in fields.keys() & row.keys():
            if row[field] is not None:
                # This fails for a topic of notes that is not listed, rather than store it plain.
                [column] = [each for each in fields[field] if each.topic == row.get("topic")]
                row[field] = column.seal(self.keys, row[field], row)
        return row

    def insert_plain_job(self, spec: Spec, args: str) -> int:
        return self._session.insert_plain_job(spec, self.keys.seal(args, _args_context(spec.kind)))

    def insert_jobs(
        self,
        specs: Sequence[Spec],
        args: Sequence[str],
        workflow: int | None,
        ids: Sequence[int] = (),
        keys: Sequence[str | None] = (),
    ) -> Sequence[int]:
        sealed = list(map(self.keys.seal, args, [_args_context(spec.kind) for spec in specs]))
        return self._session.insert_jobs(specs, sealed, workflow, ids, keys)

    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        mixed: Collection[str],
        max_bytes: int,
        attempts: Mapping[str, Attempts],
    ) -> list[ClaimedRow]:
        """Args that cannot be opened stay sealed. They are not JSON, so only their job fails."""
        rows = self._session.claim(token, rules_version, takes, mixed, max_bytes, attempts)
        for n, row in enumerate(rows):
            try:
                rows[n] = row._replace(args=self.keys.open(row.args, _args_context(row.kind)))
            except Unreadable:
                continue
        return rows

    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[Collection[int], bool]:
        sealed = {id: OUTPUT.seal(self.keys, output, {"id": id}) for id, output in outputs.items()}
        return self._session.complete(worker, claims, sealed, keep)

    def execute(self, sql: str, params: dict[str, Any] | None = None) -> list[Row]:
        return self._session.execute(sql, params)

    def announce(self, lanes: Mapping[LaneKey, int] | None = None) -> None:
        self._session.announce(lanes)

    def send(self, notice: Notice) -> None:
        self._session.send(notice)

    def is_lock_timeout(self, error: Exception) -> bool:
        return self._session.is_lock_timeout(error)

    def reserve_ids(self, count: int) -> list[int]:
        return self._session.reserve_ids(count)


@lru_cache
def _args_context(kind: str) -> str:
    return ARGS.context({"kind": kind})


@cache
def _sealed_fields(sql: str, prefix: str) -> dict[str, list[Column]]:
    """The names under which a statement may be given a job's data, and the columns of each."""
    tables = set(re.findall(rf"(?:INSERT INTO|UPDATE)\s+{re.escape(prefix)}(\w+)", sql))
    fields: dict[str, list[Column]] = {}
    for column in COLUMNS:
        if tables.intersection(column.tables):
            for field in (column.name, f"new_{column.name}"):
                fields.setdefault(field, []).append(column)
    return fields
