"""Keeps a template, and so its children, off the connections that it inherits from the worker."""

import os
import socket
import stat
from contextlib import suppress

#: How a SQLite file begins, and where it says that it is in WAL mode.
SQLITE_HEADER = b"SQLite format 3\0"
WAL_OFFSET, WAL_VERSION = 18, b"\2"


def open_sqlite_file(queue_file: str | None) -> str | None:
    """The path of an inherited SQLite file in which a child could lose committed data.

    A fork inherits SQLite's record of its locks, but not the locks, so even its new connections
    would run unlocked. An idle connection holds a lock only in WAL mode. The queue's file counts in
    any mode, since every child may write to it.
    """
    for descriptor in _descriptors(stat.S_IFREG):
        with suppress(OSError):  # it may be open only for writing
            header = os.pread(descriptor, WAL_OFFSET + 1, 0)
            path = os.path.realpath(f"/dev/fd/{descriptor}")
            if header.startswith(SQLITE_HEADER) and (
                header.endswith(WAL_VERSION) or (queue_file and os.path.samefile(path, queue_file))
            ):
                return path
    return None


def cut_connections() -> None:
    """Make each inherited connection to a server look as if the server had closed it.

    Two processes that took turns on one could read each other's replies. Pools now connect anew,
    and the worker's own copy is untouched.
    """
    dead, peer = socket.socketpair()
    peer.close()
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)  # or wrapping a socket would make the worker's copy non-blocking
    for descriptor in _descriptors(stat.S_IFSOCK):
        with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as copy:
            # The ends of a socket pair have no address, and are meant to be inherited.
            if copy.type == socket.SOCK_STREAM and copy.getpeername():
                os.dup2(dead.fileno(), descriptor, inheritable=False)
    socket.setdefaulttimeout(timeout)
    dead.close()


def _descriptors(kind: int) -> list[int]:
    """Those of one kind of file, apart from the standard streams."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # the listing's own is closed by now
            if descriptor > 2 and stat.S_IFMT(os.fstat(descriptor).st_mode) == kind:
                found.append(descriptor)
    return found
