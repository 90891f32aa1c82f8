"""Lets the threads that save steps at the same moment share one statement and one commit."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from pgqueue.model.calls import Call
from pgqueue.model.errors import DatabaseError
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable import calls

#: Characters. A larger value is saved alone, since the others would have to wait for it.
MAX_SHARED = 65_536


class _Ticket:
    __slots__ = ("called", "save", "saved")

    def __init__(self, save: tuple[Caller, Call]) -> None:
        self.save = save
        #: None while it is in line.
        self.saved: bool | None = None
        #: Released when it has been dealt with, or its thread is the next to write.
        self.called = threading.Lock()
        self.called.acquire()


class SharedCommits:
    """One thread at a time writes for all that are in line. There is no thread of its own."""

    def __init__(self) -> None:
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._line: list[_Ticket] = []
        self._writing = False
        #: How many threads were saving at the end of the last commit.
        self._most = 0

    def save(self, store: Store, caller: Caller, call: Call) -> bool:
        """Whether it has committed. If not, ``save_call`` can try again, and tell why not."""
        # Ctrl-C could take the main thread out of the line, and a fork has none of the others.
        on_main = threading.current_thread() is threading.main_thread()
        if on_main or len(call.body) > MAX_SHARED or os.getpid() != self._pid:
            return bool(calls.save_calls(store, [(caller, call)]))
        ticket = _Ticket((caller, call))
        with self._lock:
            self._line.append(ticket)
            must_wait, self._writing = self._writing, True
        if must_wait:
            ticket.called.acquire()
        if ticket.saved is None:
            self._write(store)
        return bool(ticket.saved)

    def _write(self, store: Store) -> None:
        # Threads that the last commit let go are often just about to be in line again.
        # So give way to them for as long as the line grows, and is shorter than it was then.
        seen = 0
        while seen < len(self._line) < self._most:
            seen = len(self._line)
            time.sleep(0)
        with self._lock:
            tickets, self._line = self._line, []
        saved: Collection[Caller] = ()
        try:
            with suppress(DatabaseError):  # the cause may lie with only one of them
                saved = calls.save_calls(store, [ticket.save for ticket in tickets])
        finally:
            self._most = len(tickets) + len(self._line)
            for ticket in tickets:
                ticket.saved = ticket.save[0] in saved
                ticket.called.release()
            with self._lock:
                self._writing = bool(self._line)
                if self._writing:
                    self._line[0].called.release()
