"""A fork of the worker that has no threads, and so can fork children safely and quickly.

It kills them when its link to the worker breaks, so none outlives the worker.
"""

import gc
import multiprocessing.util
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from pgqueue.model.errors import InvalidInput
from pgqueue.worker.isolation.inherited import cut_connections, open_sqlite_file
from pgqueue.worker.processes.process import (
    Detached,
    Link,
    end_with_parent,
    how_it_exited,
    kill_group,
)
from pgqueue.worker.signals import ALSO_FATAL, caught_signals

#: Seconds between looks at the children. The worker hears of most exits sooner, by their links.
LOOK_EVERY = 0.25
#: Seconds between looks at a process that was just killed.
REAP_EVERY = 0.001

#: All that a child does, given its number and its link.
Work = Callable[[int, Link], object]


class Template:
    """The worker's handle on the process. Any thread may call it."""

    def __init__(self, work: Work, queue_file: str | None) -> None:
        self._process = Detached(partial(_serve, work, queue_file), "template")
        self._link, self._asking = self._process.link, threading.Lock()
        # As a process exits, multiprocessing waits for its forks. It calls this first.
        self._close_link = multiprocessing.util.Finalize(self, self._link.close, exitpriority=0)
        try:
            if path := self._reply():
                raise InvalidInput(
                    f"isolate= cannot fork while this process has a connection to {path}, since"
                    " SQLite could then lose committed data: close it before the worker starts,"
                    " and let handlers or start-up hooks open their own"
                )
        except BaseException:
            self.close()
            raise

    @property
    def has_ended(self) -> bool:
        """As far as the last request has shown."""
        return self._link.broken

    def fork(self, number: int) -> tuple[int, Link]:
        """Returns the new child's process id and link, or raises ``OSError``."""
        with self._asking:
            self._link.send(("fork", number), wait=True)
            link, reply = self._link.take_over(str(number)), self._reply()
        if isinstance(reply, OSError):
            raise reply
        if link is None:  # the child finds its link broken, and exits
            raise OSError("the worker may open no more files")
        return reply, link

    def kill(self, pid: int) -> str:
        """End a child and its subprocesses, unless it has exited, and return how it ended."""
        with self._asking:
            self._link.send(("kill", pid), wait=True)
            try:
                return how_it_exited(self._reply())
            except ConnectionError:
                kill_group(pid)
                return "ended with the process that it was forked from"

    def close(self) -> None:
        """End it, with any children that it still has."""
        with self._asking:
            self._link.broken = True
            self._close_link()
        deadline = time.monotonic() + 1
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(REAP_EVERY)

    def _reply(self) -> Any:
        reply = self._link.wait_for_message()
        if reply is None:
            raise ConnectionError("the process that isolated jobs are forked from has ended")
        return reply


def _serve(work: Work, queue_file: str | None, link: Link) -> None:
    end_with_parent()  # a stopped process would never see its link break
    signal.set_wakeup_fd(-1)  # or an event loop of the worker's would hear this process's signals
    with caught_signals(ALSO_FATAL):  # a host may signal every process, but the worker decides
        cut_connections()
        gc.freeze()  # a child's collections would write to every object, and so copy its page
        link.send(open_sqlite_file(queue_file) or "", wait=True)
        children = _Children(work, link)
        try:
            while not link.broken:
                for order, subject in link.receive(LOOK_EVERY):
                    obey = children.fork if order == "fork" else children.kill
                    link.send(obey(subject), wait=True)
                children.reap()
        finally:
            for child in children.alive.values():
                child.kill()


class _Children:
    def __init__(self, work: Work, link: Link) -> None:
        self._work, self._link = work, link
        self.alive: dict[int, Detached] = {}
        #: The exit statuses that the worker has not asked for yet.
        self._statuses: dict[int, int] = {}

    def reap(self) -> None:
        for pid, child in list(self.alive.items()):
            if (status := child.poll()) is not None:
                self._statuses[pid] = status
                del self.alive[pid]

    def fork(self, number: int) -> int | OSError:
        try:
            child = Detached(partial(self._work, number), str(number))
        except OSError as error:
            self._link.hand_over(None)
            return error
        self.alive[child.pid] = child
        self._link.hand_over(child.link)
        return child.pid

    def kill(self, pid: int) -> int:
        if child := self.alive.pop(pid, None):
            child.kill()
            while (status := child.poll()) is None:
                time.sleep(REAP_EVERY)
            return status
        return self._statuses.pop(pid)
