"""Short ways to bring a driver's jobs into each state."""

from functools import cached_property
from itertools import count
from typing import Any, Protocol

from pgqueue.model.options import Spec
from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.model.work import START, ClaimedRow, LaneKey, Outcome, Take, Token
from pgqueue.store import Store, fleet, rules
from pgqueue.store.flow import settle
from pgqueue.store.jobs import claim, enqueue, results
from pgqueue.store.reading import read

SECOND = 1_000_000
HOUR = 3600 * SECOND
ANY_STATE = tuple(JobState)
LANE = LaneKey("default", 0, "", "a")
INFO: dict[str, Any] = {
    "host": "here",
    "pid": 1,
    "threads": 2,
    "queues": None,
    "kinds": ["a"],
    "schedules": [],
    "limits": {},
}


def take(lane: LaneKey, jobs: int) -> Take:
    return lane.queue, lane.kind, lane.priority, lane.group, *START, jobs


class CallerConnection(Protocol):
    def commit(self) -> object: ...

    def rollback(self) -> object: ...


class Rig:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._claims = count(1)

    @cached_property
    def worker(self) -> int:
        return fleet.register(self.store, "rig", INFO, HOUR)

    def now(self) -> int:
        return fleet.pulse(self.store).now

    def add(self, kind: str = "a", args: str = "{}", **fields: Any) -> int:
        return enqueue.insert(self.store, [Spec(kind, **fields)], [args])[0].id

    def get(self, id: int) -> JobRecord:
        [record] = read.records(self.store, [id])
        return record

    def states(self, *ids: int) -> list[JobState | None]:
        found = read.states(self.store, ids)
        return [found[id][0] if id in found else None for id in ids]

    def token(self) -> Token:
        return Token(self.worker, next(self._claims))

    def claim(
        self,
        jobs: int = 100,
        token: Token | None = None,
        max_bytes: int = 2**20,
        lane: LaneKey = LANE,
    ) -> list[ClaimedRow]:
        """Claim from one lane, and sort the rows."""
        version, takes = rules.read_rules(self.store).version, [take(lane, jobs)]
        return sorted(
            claim.claim_jobs(self.store, token or self.token(), version, takes, (), max_bytes)
        )

    def start(self, id: int) -> Token:
        job, token = self.get(id), self.token()
        rows = self.claim(
            1, token, lane=LaneKey(job.queue, job.priority, job.group or "", job.kind)
        )
        assert [row.id for row in rows] == [id], "it is not the first of its lane"
        return token

    def run(self, id: int, state: JobState = JobState.COMPLETED, **outcome: Any) -> int:
        finished = results.finish(self.store, [Outcome(id, self.start(id), state, **outcome)])
        assert finished.stored == {id: state}
        return id

    def settle(self) -> None:
        for _ in range(100):
            if not settle.settle(self.store, 100).more:
                return
        raise AssertionError("settling does not end")
