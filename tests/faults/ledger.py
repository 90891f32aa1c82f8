"""What every process says it did, kept outside the database.

Lines go through a named pipe. A short write to one is whole or absent even under SIGKILL, and a
file size limit on the writer does not affect it.
"""

import fcntl
import json
import os
import select
import threading
import time

from tests.faults.clock import now

#: Bytes. With this much room, the pipe need not be read, and its reader woken, at every line.
PIPE_SIZE = 2**20
READ_EVERY = 0.02
END = b"\0"


class Ledger:
    def __init__(self, folder, name="ledger"):
        self.path, self._pipe = folder / name, folder / f"{name}.pipe"
        self.fd = None

    def __enter__(self):
        """Create it. At the end of the block, all that was written is in the file."""
        os.mkfifo(self._pipe)
        self.fd = os.open(self._pipe, os.O_RDWR)
        fcntl.fcntl(self.fd, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
        self._copier = threading.Thread(target=self._copy, args=[self.path.open("wb", 0)])
        self._copier.start()
        return self

    def __exit__(self, *exc_info):
        os.write(self.fd, END)
        self._copier.join()
        os.close(self.fd)

    def _copy(self, file):
        with file:
            ended = False
            while not ended:
                time.sleep(READ_EVERY)
                lines, ended, _ = os.read(self.fd, PIPE_SIZE).partition(END)
                file.write(lines)

    def join(self):
        self.fd = os.open(self._pipe, os.O_WRONLY)
        return self

    def write(self, event, *details):
        line = (json.dumps([event, now(), os.getpid(), *details]) + "\n").encode()
        assert len(line) <= select.PIPE_BUF, line
        os.write(self.fd, line)

    def read(self):
        with self.path.open() as file:
            # Many lines at a time, which parses several times faster.
            while lines := file.readlines(PIPE_SIZE):
                yield from json.loads(f"[{','.join(lines)}]")
