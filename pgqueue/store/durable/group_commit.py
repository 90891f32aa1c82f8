"""Lets the threads that save steps at the same moment share one statement and one commit."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from pgqueue.model.durable import Call
from pgqueue.model.errors import DatabaseError
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable import calls

#: Characters. A larger value is saved alone, since the others would have to wait for it.
MAX_SHARED = 65_536


class _PendingSave:
    __slots__ = ("save", "saved", "turn")

    def __init__(self, save: tuple[Caller, Call]) -> None:
        self.save = save
        #: ``None`` until a commit has been tried.
        self.saved: bool | None = None
        #: Released when it has been dealt with, or its thread is the next to write.
        self.turn = threading.Lock()
        self.turn.acquire()


class GroupCommit:
    """A group commit: one of the waiting threads writes for all of them."""

    def __init__(self) -> None:
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._queue: list[_PendingSave] = []
        self._writing = False
        #: How many threads were saving at the end of the last commit.
        self._last_batch_size = 0

    def save(self, store: Store, caller: Caller, call: Call) -> bool:
        """Whether it has committed. If not, ``save_call`` can try again, and tell why not."""
        # Ctrl-C could interrupt the main thread as it leads, and a fork lacks the other threads.
        on_main = threading.current_thread() is threading.main_thread()
        if on_main or len(call.body) > MAX_SHARED or os.getpid() != self._pid:
            return bool(calls.save_calls(store, [(caller, call)]))
        pending = _PendingSave((caller, call))
        with self._lock:
            self._queue.append(pending)
            must_wait, self._writing = self._writing, True
        if must_wait:
            pending.turn.acquire()
        if pending.saved is None:
            self._write(store)
        return bool(pending.saved)

    def _write(self, store: Store) -> None:
        # The threads of the last commit are often just about to save their next steps.
        # So yield to them while the queue grows, and is shorter than it was then.
        seen = 0
        while seen < len(self._queue) < self._last_batch_size:
            seen = len(self._queue)
            time.sleep(0)
        with self._lock:
            batch, self._queue = self._queue, []
        saved: Collection[Caller] = ()
        try:
            with suppress(DatabaseError):  # the cause may lie with only one of them
                saved = calls.save_calls(store, [pending.save for pending in batch])
        finally:
            self._last_batch_size = len(batch) + len(self._queue)
            for pending in batch:
                pending.saved = pending.save[0] in saved
                pending.turn.release()
            with self._lock:
                self._writing = bool(self._queue)
                if self._writing:
                    self._queue[0].turn.release()
