"""Writes to the ledger, ten times a second, which workers are alive and which hold jobs."""

import contextlib
import json
from typing import NamedTuple

from tests.faults.clock import now, true_time
from tests.faults.shop import DATABASE_ERRORS

LOOK = """
SELECT id, heartbeat_at, CASE WHEN lost THEN 'lost' ELSE state END, info,
    id = (SELECT worker_id FROM {leader})
FROM {worker}
UNION ALL
SELECT DISTINCT worker_id, 0, 'holding', '', false FROM {job}
WHERE state = 'running' AND {row_is_free}
"""


class Sighting(NamedTuple):
    id: int
    heartbeat_at: float
    state: str
    pid: int
    name: str | None
    leads: bool


class Observer:
    def __init__(self, run):
        self._run = run
        self._opened, self._conn = contextlib.ExitStack(), None
        self._workers = []

    def look(self):
        began, run = now(), self._run
        try:
            self._conn = self._conn or self._opened.enter_context(run.store.connect())
            rows = self._conn.execute(run.store.spell(LOOK)).fetchall()
        except DATABASE_ERRORS:
            self.close()
            return 0.1
        workers, holding = [], []
        for id, heartbeat_at, state, info, leads in rows:
            if state == "holding":
                holding.append(id)
            else:
                pid = json.loads(info)["pid"]
                name = run.fleet.name_of(pid)
                beat = true_time(heartbeat_at / 1e6, began)
                workers.append(Sighting(id, beat, state, pid, name, bool(leads)))
        self._workers = sorted(workers)[-30:]  # a line of the ledger has room for no more
        run.ledger.write("seen", began, self._workers, holding)
        return 0.1

    def close(self):
        self._opened.close()
        self._conn = None

    def live_workers(self):
        fresh = now() - self._run.settings.lease
        return [
            worker
            for worker in self._workers
            if worker.state == "running"
            and worker.heartbeat_at > fresh
            and self._run.fleet.name_of(worker.pid)
        ]
