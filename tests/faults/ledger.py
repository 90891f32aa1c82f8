"""What every process says it did, kept outside the database.

Lines go through a named pipe. A short write to one is whole or absent even under SIGKILL, and a
file size limit on the writer does not affect it.
"""

import json
import os
import select

from tests.faults.clock import now
from tests.support.waiting import eventually


class Ledger:
    def __init__(self, folder, name="ledger"):
        self.path, self._pipe = folder / name, folder / f"{name}.pipe"
        self.fd = None

    def create(self, family):
        os.mkfifo(self._pipe)
        self.fd = os.open(self._pipe, os.O_RDWR)
        with self.path.open("wb") as file:
            family.start("cat", self._pipe, stdout=file)
        return self

    def join(self):
        self.fd = os.open(self._pipe, os.O_WRONLY)
        return self

    def write(self, event, *details):
        line = (json.dumps([event, now(), os.getpid(), *details]) + "\n").encode()
        assert len(line) <= select.PIPE_BUF, line
        os.write(self.fd, line)

    def close(self):
        """Return once all that was written is in the file."""
        self.write("closed")
        eventually(self._is_closed, timeout=60)
        os.close(self.fd)

    def _is_closed(self):
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 2**16))
            return b'["closed"' in file.read()

    def read(self):
        with self.path.open() as file:
            for line in file:
                if line.startswith('["closed"'):
                    return
                yield json.loads(line)
