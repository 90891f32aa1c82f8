"""Starts, watches and ends one child process. It knows nothing of workers or jobs."""

import io
import logging
import math
import multiprocessing
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any, Self

logger = logging.getLogger("pgqueue")

VARIABLE = "PGQUEUE_SUPERVISOR_LINK"
#: Seconds that a child may take to exit once its work has ended, or should have. It is enough for
#: hooks and exit handlers, and with the default stop timeout it makes Kubernetes's 30 s.
EXIT_GRACE = 5.0

#: Each message begins with its length.
_LENGTH = struct.Struct("Q")
_READ_SIZE = 65536

_links: "weakref.WeakSet[Link]" = weakref.WeakSet()
_this_thread = threading.local()


class Link:
    """Pickled messages between a parent and one child. It breaks when either process ends."""

    def __init__(self, end: socket.socket, name: str) -> None:
        end.setblocking(True)
        end.set_inheritable(False)
        self._socket, self._unsent, self._unread = end, memoryview(b""), bytearray()
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        self._arrivals = select.poll()
        self._arrivals.register(end, select.POLLIN)
        #: The name that the parent has given the child.
        self.name = name
        self.broken = False
        #: Whether it broke before the other end had read all that was sent.
        self.undelivered = False
        _links.add(self)

    @classmethod
    def inherited(cls) -> Self | None:
        """The link of a ``Spawned`` process to its parent. Its own subprocesses will not see it."""
        if not (described := os.environ.pop(VARIABLE, None)):
            return None
        descriptor, _, name = described.partition(" ")
        return cls(socket.socket(fileno=int(descriptor)), name)

    def send(self, message: object, *, wait: bool = False) -> None:
        """Without ``wait``, the message is dropped if the other end has long stopped reading."""
        body, flags = pickle.dumps(message), 0 if wait else socket.MSG_DONTWAIT
        with self._sending:
            try:
                self._flush(flags)
                self._unsent = memoryview(_LENGTH.pack(len(body)) + body)
                self._flush(flags)
            except BlockingIOError:
                pass
            except OSError:
                self.broken = self.undelivered = True

    def wait_for_message(self) -> Any:
        """Where the two ends take turns. It returns ``None`` if the link breaks."""
        while not self.broken:
            for message in self.receive(timeout=None):
                return message
        return None

    def receive(self, timeout: float | None = 0) -> list[Any]:
        """The whole messages that have arrived, after waiting so long for the first bytes."""
        messages, unread = [], self._unread
        with self._receiving:
            size = _READ_SIZE
            while size == _READ_SIZE and self._arrivals.poll(timeout and 1000 * timeout):
                try:
                    data = self._socket.recv(_READ_SIZE)
                except OSError as error:
                    data = b""
                    self.undelivered |= isinstance(error, ConnectionResetError)
                unread += data
                size, timeout, self.broken = len(data), 0, self.broken or not data
            while len(unread) >= _LENGTH.size:
                if len(unread) < (end := _LENGTH.size + _LENGTH.unpack_from(unread)[0]):
                    break
                messages.append(pickle.loads(unread[_LENGTH.size : end]))
                del unread[:end]
        return messages

    def hand_over(self, link: "Link | None") -> None:
        """Move another link to the other process, whose next read must be ``take_over``."""
        socket.send_fds(self._socket, [b"."], [link._socket.fileno()] if link else [])
        if link:
            link.close()

    def take_over(self, name: str) -> "Link | None":
        _, descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
        return Link(socket.socket(fileno=descriptors[0]), name) if descriptors else None

    def _flush(self, flags: int) -> None:
        while self._unsent:
            self._unsent = self._unsent[self._socket.send(self._unsent, flags) :]

    def close(self) -> None:
        self._socket.close()


def _after_fork() -> None:
    # A fork's copy of a link would hide the death of its owner from the other end.
    for link in list(_links):
        link.close()
    # multiprocessing closes stdin, which would hang if a thread was reading it at the fork.
    if vars(_this_thread).pop("is_forking", False):
        sys.stdin = io.StringIO()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


class Process(ABC):
    """A child, as its parent sees it. The parent calls ``poll`` until that returns a status."""

    pid: int
    link: Link
    _kill_at = math.inf

    def poll(self) -> int | None:
        """Kill it if its time is up, and return its exit status, if it has exited."""
        if (status := self._status()) is None and time.monotonic() >= self._kill_at:
            logger.error("Process %d does not respond: killing it", self.pid)
            self._kill_at = math.inf
            self.kill()
        return status

    def kill_in(self, seconds: float) -> None:
        """Give it at most this long to exit."""
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def _status(self) -> int | None: ...


class Spawned(Process):
    """A program, which finds its link with ``Link.inherited``. Its subprocesses end with it."""

    def __init__(
        self, command: list[str], folder: str, environment: Mapping[str, str], name: str
    ) -> None:
        ours, theirs = socket.socketpair()
        self.link = Link(ours, name)
        with theirs:
            self._popen = subprocess.Popen(
                command,
                cwd=folder,
                env={**environment, VARIABLE: f"{theirs.fileno()} {name}"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # a terminal's Ctrl-C is for the parent alone
            )
        self.pid = self._popen.pid

    def kill(self) -> None:
        kill_group(self.pid)

    def _status(self) -> int | None:
        if (status := self._popen.poll()) is not None:
            self.kill()  # what its handlers started must not go on beside the jobs' next runs
        return status


class Forked(Process):
    """A fork that calls ``run`` with its link. It shares its parent's terminal."""

    def __init__(self, run: Callable[[Link], object], name: str) -> None:
        def main() -> None:
            self._leave_parent()
            run(Link(theirs, name))

        ours, theirs = socket.socketpair()
        self.link = Link(ours, name)
        self._process = multiprocessing.get_context("fork").Process(target=main)
        _this_thread.is_forking = True
        try:
            with theirs:
                self._process.start()
        finally:
            _this_thread.is_forking = False
        self.pid = self._process.pid or 0

    def kill(self) -> None:
        self._process.kill()

    def _leave_parent(self) -> None:
        # Ctrl-C is for the parent alone. SIG_IGN would pass on to the child's subprocesses.
        signal.signal(signal.SIGINT, lambda *_: None)

    def _status(self) -> int | None:
        return self._process.exitcode


class Detached(Forked):
    """A fork with a session of its own. Its subprocesses end with it."""

    def kill(self) -> None:
        super().kill()  # it may have no session yet
        kill_group(self.pid)

    def _leave_parent(self) -> None:
        os.setsid()

    def _status(self) -> int | None:
        if (status := super()._status()) is not None:
            kill_group(self.pid)
        return status


def end_with_parent() -> None:
    """Have Linux kill this ``Detached`` process and its subprocesses once its parent has gone.

    The kernel does so when the parent's end of a pipe closes, so it needs no GIL.
    """
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):
        import fcntl  # Windows lacks it, and must be able to import the command line

        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def how_it_exited(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def reap_orphans(own: Container[int]) -> None:
    """Collect each exited child but those in ``own``, or it would stay a zombie for good.

    This is the duty of PID 1, which adopts every process whose parent has gone. A supervisor is
    PID 1 in a container that has no init.
    """
    if sys.platform == "linux":
        with suppress(ChildProcessError):  # there are no children
            # WNOWAIT only looks, so the status of one of our own is left for its Popen.
            while exited := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if exited.si_pid in own:
                    return
                os.waitpid(exited.si_pid, 0)
