"""What the tests of running workers share."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path

from pgqueue import Request, events
from tests.field.tools import commit, table
from tests.support.waiting import eventually

PATIENCE = 30
#: For a rescuer, which soon trusts itself. A stall may cost a worker such a lease.
SHORT_LEASE = 0.5


def enqueue(client, kind, count, args=None, **options):
    return [job.id for job in client.enqueue_many([Request(kind, args or {}, **options)] * count)]


def until_count(client, count, **filters):
    __tracebackhide__ = True
    eventually(lambda: client.count(**filters) == count, PATIENCE)


def until_state(client, id, state):
    __tracebackhide__ = True
    return eventually(lambda: (job := client.get(id)).state == state and job, PATIENCE)


def is_gone(pid):
    """Whether a process has ended, though nobody may have collected it yet."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def seen(worker, kind):
    return [event for event in worker.events if isinstance(event, kind)]


def until_started(worker, jobs=1):
    __tracebackhide__ = True
    eventually(lambda: len(seen(worker, events.JobStarted)) >= jobs, PATIENCE)


def until_beats(client, name, beats):
    """Let time pass by a worker's own pulse. It needs `QUICK_BEATS` or a short lease."""
    times = set()

    def enough():
        times.update(w.heartbeat_at for w in client.workers() if w.name == name)
        return len(times) > beats

    eventually(enough, PATIENCE)


def outlast_leases(database, client, name):
    """Let two default leases pass, half at a time, and let it beat in between."""
    half = 15_000_000
    aged = f"heartbeat_at = heartbeat_at - {half}, expires_at = expires_at - {half}"
    for _ in range(4):
        commit(database, f"UPDATE {table(database, 'worker')} SET {aged} WHERE name = '{name}'")
        until_beats(client, name, 2)


def end_lease(database, name):
    """Let the lease of a worker that was killed run out now."""
    workers = table(database, "worker")
    commit(database, f"UPDATE {workers} SET expires_at = heartbeat_at WHERE name = '{name}'")


def deafen(client, monkeypatch):
    """Let no notice reach this client's workers, as behind a pooler."""

    class Deaf:
        def wait(self, timeout):
            time.sleep(timeout)
            return []

        def close(self):
            pass

    monkeypatch.setattr(type(client.driver), "listener", lambda _: Deaf())


class Overlap:
    """Counts how many threads are inside it at once."""

    def __init__(self):
        self.now = self.most = 0
        self._lock = threading.Lock()

    def __enter__(self):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)

    def __exit__(self, *exc_info):
        with self._lock:
            self.now -= 1


class Process:
    """A running app.py. All those of one test share a folder."""

    def __init__(self, popen, folder, database):
        self._popen, self._folder, self._database = popen, folder, database
        self.send, self.poll = popen.send_signal, popen.poll

    @property
    def output(self):
        return (self._folder / "output").read_text()

    def until_said(self, text, times=1):
        __tracebackhide__ = True
        try:
            eventually(lambda: self.output.count(text) >= times, PATIENCE)
        except AssertionError:
            raise AssertionError(f"Not {times} times {text!r} in:\n{self.output}") from None

    def open_gate(self):
        (self._folder / "gate").touch()

    def wait(self):
        return self._popen.wait(PATIENCE)

    def kill(self):
        self._popen.kill()
        self.wait()

    def freeze(self):
        with contextlib.closing(self._database.connect()) as conn:
            if self._database.kind == "sqlite":  # or it might freeze with the one write lock
                conn.execute("BEGIN IMMEDIATE")
            self.send(signal.SIGSTOP)
            os.waitpid(self._popen.pid, os.WUNTRACED)
