"""The socket between a supervisor and one child. Its closing tells an orphan to stop."""

import json
import os
import socket
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple, Self

VARIABLE = "PGQUEUE_SUPERVISOR_LINK"


class Order(StrEnum):
    """Unlike signals, these cannot also arrive from a terminal or an init system."""

    STOP = "stop"
    STOP_NOW = "stop now"
    QUIET = "quiet"
    LOG_STACKS = "log stacks"


class Report(NamedTuple):
    """A child's whole condition, so that only the latest one matters."""

    started: bool = False
    #: It claims no more jobs, so another should take its place.
    leaving: bool = False
    #: Its worker has stopped as planned, and the process is about to exit.
    done: bool = False
    problems: tuple[str, ...] = ()
    #: The fields of a drain's ``Summary``.
    summary: dict[str, int] | None = None
    #: What an operator has told its worker through the database.
    ordered: str | None = None


class Link:
    """Lines of JSON. Neither end ever waits for the other."""

    def __init__(self, end: socket.socket, name: str) -> None:
        end.setblocking(False)
        end.set_inheritable(False)
        self._socket, self._unsent, self._unread = end, b"", b""
        #: The name of the child's Worker.
        self.name = name
        self.broken = False

    @classmethod
    def inherited(cls) -> Self | None:
        """The link to this process's supervisor, if it has one. Subprocesses will not see it."""
        if not (described := os.environ.pop(VARIABLE, None)):
            return None
        descriptor, _, name = described.partition(" ")
        return cls(socket.socket(fileno=int(descriptor)), name)

    def send(self, message: object) -> None:
        """It is dropped if the other end has long stopped reading."""
        with suppress(OSError):
            if self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
            if not self._unsent:
                line = json.dumps(message).encode() + b"\n"
                self._unsent = line[self._socket.send(line) :]

    def receive(self) -> list[Any]:
        try:
            while data := self._socket.recv(65536):
                self._unread += data
            self.broken = True
        except BlockingIOError:
            pass
        except OSError:
            self.broken = True
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        self._socket.close()
