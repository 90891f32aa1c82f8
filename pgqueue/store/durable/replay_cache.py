"""Keeps the calls of a long function in its worker, so that a wake-up reads only the new ones.

Otherwise a loop of N waits would read N squared rows. A call that has its outcome changes only
after the job has used an attempt, or when a retry forgets it together with all the later ones. So
what is kept still holds if the attempt is the same, and its last call is stored unchanged.

A place that is missing, after a rollback or a forgotten failure, is never filled. A job cannot
leave a run while a transaction that holds one of its calls is open, and later runs add to the end.
"""

import threading
from typing import NamedTuple

from pgqueue.model.durable import OPEN, Call
from pgqueue.store import Store
from pgqueue.store.durable.calls import EARLY_CALLS, all_calls, late_calls

#: About the most memory for all of a worker's jobs together: 70,000 small calls.
MAX_BYTES = 32 * 2**20
#: About what a call takes beside its texts.
CALL_BYTES = 450


class _Kept(NamedTuple):
    attempt: int
    #: In the order of their places.
    calls: dict[str, Call]
    size: int


class ReplayCache:
    """The cache of one worker."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        #: By job, the one that has waited longest first.
        self._kept: dict[int, _Kept] = {}
        self._size = 0

    def __contains__(self, id: int) -> bool:
        return id in self._kept

    def keep(self, id: int, attempt: int, saved: dict[str, Call]) -> None:
        """Cache the calls that a run read when it began, up to the first that may yet change."""
        if len(saved) <= EARLY_CALLS:
            return
        calls, count, size = saved.copy(), 0, 0
        for call in saved.values():
            if call.state in OPEN:
                break
            count, size = count + 1, size + CALL_BYTES + len(call.body) + len(call.detail or "")
        while len(calls) > count:
            calls.popitem()
        last_place = next((call.place for call in reversed(calls.values())), 0)
        if last_place > EARLY_CALLS and size <= self._max_bytes:
            with self._lock:
                self._drop(id)
                self._kept[id], self._size = _Kept(attempt, calls, size), self._size + size
                while self._size > self._max_bytes:
                    self._drop(next(iter(self._kept)))

    def read(self, store: Store, id: int, attempt: int) -> dict[str, Call]:
        """All of a job's calls, by name."""
        with self._lock:
            kept = self._drop(id)
        if kept and kept.attempt == attempt:
            last = next(reversed(kept.calls.values()))
            newer = late_calls(store, id, last.place)
            if newer.get(last.name) == last:
                return kept.calls | newer
        return all_calls(store, id)

    def _drop(self, id: int) -> _Kept | None:
        if kept := self._kept.pop(id, None):
            self._size -= kept.size
        return kept
