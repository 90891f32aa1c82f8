"""What a contender implements, and the loop that lets the harness drive it.

A contender is a process that takes a database URL, reads one JSON array ``[command, *arguments]``
a line, answers each with one JSON line, and exits when its input closes. The commands are
methods of `Server`. Jobs carry a number, which the handler records and nothing more.

Peers import this module in their own environments, so it uses only the standard library.
"""

import json
import os
import sys
import threading
import time
import traceback
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

Record = Callable[[int], None]
Work = Callable[[], object]


class JobQueue(Protocol):
    def migrate(self) -> None: ...

    def enqueue_each(self, numbers: range) -> None:
        """Enqueue with one call and one commit per job."""

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        """Enqueue in bulk and return the ids."""

    def worker(self, record: Record) -> Work:
        """Register a handler that calls `record` with each number. The result works for ever."""


class EverydayQueue(Protocol):
    """What a contender adds to take the load in ``everyday.py``."""

    def enqueue_everyday(self, specs: Sequence[Any]) -> None: ...

    def everyday_worker(self, record: Record) -> Work: ...


class NappingQueue(Protocol):
    def napping_worker(self, seconds: float, record: Record) -> Work:
        """As `worker`, but each job then sleeps, as if it called another service."""


def across_forks(record: Record) -> Record:
    """A `record` that this process's forks can call too."""
    reading, writing = os.pipe()

    def collect() -> None:
        while data := os.read(reading, 65536):
            for number in array("i", data):
                record(number)
            time.sleep(0.005)  # Reading in bulk costs the worker less.

    def send(number: int) -> None:
        os.write(writing, array("i", [number]))

    threading.Thread(target=collect, daemon=True).start()
    return send


class Server:
    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._make_worker = queue.worker
        self._numbers = array("i")
        self._start_times: dict[int, float] = {}
        self._work_requested = threading.Event()

    def ping(self) -> None:
        """Answered once the imports are done."""

    def migrate(self) -> None:
        self._queue.migrate()

    def enqueue_each(self, start: int, stop: int) -> float:
        """Return when the first call began, on the clock that all processes share."""
        began = time.monotonic()
        self._queue.enqueue_each(range(start, stop))
        return began

    def enqueue_at(self, arrivals: Sequence[tuple[int, float]]) -> list[tuple[int, float]]:
        """Enqueue each number at its time, and return when each was committed."""
        commits = []
        for number, due in arrivals:
            time.sleep(max(0, due - time.monotonic()))
            self._queue.enqueue_each(range(number, number + 1))
            commits.append((number, time.monotonic()))
        return commits

    def enqueue_many(self, start: int, stop: int) -> int:
        return len(self._queue.enqueue_many(range(start, stop)))

    def enqueue_everyday(self, specs: Sequence[Any]) -> None:
        self._queue.enqueue_everyday(specs)

    def expect_everyday(self, kinds: Sequence[str]) -> None:
        """Make `prepare` register the everyday handlers. `kinds` is for other languages."""
        self._make_worker = self._queue.everyday_worker

    def expect_naps(self, seconds: float) -> None:
        self._make_worker = partial(self._queue.napping_worker, seconds)

    def prepare(self, with_start_times: bool) -> None:
        record = self._record_with_time if with_start_times else self._numbers.append
        self._work = self._make_worker(record)

    def work(self) -> None:
        self._work_requested.set()

    def count(self) -> int:
        return len(self._numbers)

    def numbers(self) -> list[int]:
        return self._numbers.tolist()

    def start_time(self, number: int) -> float | None:
        return self._start_times.get(number)

    def start_times(self) -> list[tuple[int, float]]:
        return list(self._start_times.copy().items())

    def _record_with_time(self, number: int) -> None:
        self._start_times[number] = time.monotonic()
        self._numbers.append(number)

    def _answer_commands(self) -> None:
        try:
            # Not sys.stdin, which a pool's forks close, and would find locked by this thread.
            for line in os.fdopen(0):
                command, *arguments = json.loads(line)
                print(json.dumps(getattr(self, command)(*arguments)), flush=True)
        except Exception:
            traceback.print_exc()
        # The database is about to be dropped, so a graceful stop would only cost time.
        os._exit(0)

    def run(self) -> None:
        # The worker gets the main thread, as it would in production.
        threading.Thread(target=self._answer_commands, daemon=True).start()
        self._work_requested.wait()
        self._work()


def serve(make_queue: Callable[..., JobQueue]) -> None:
    """Run a contender, built from the command line's arguments."""
    Server(make_queue(*sys.argv[1:])).run()
