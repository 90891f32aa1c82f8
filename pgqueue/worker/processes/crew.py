"""A drain in several processes.

They are forks, so they have a script's or a notebook's handlers without importing it again.
"""

import math
import multiprocessing
import os
import pickle
import secrets
import signal
import socket
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import attrs

from pgqueue.client import Client
from pgqueue.events import JobEnded, WorkerStarted
from pgqueue.model.errors import DatabaseError, Error, InvalidInput
from pgqueue.model.states import JobState
from pgqueue.worker.completer import ENDINGS
from pgqueue.worker.draining import CTRL_C_TIMEOUT, WATCH_EVERY
from pgqueue.worker.engine import Engine
from pgqueue.worker.progress import Watch
from pgqueue.worker.reports import how_it_exited

#: Seconds between an idle member's looks for jobs that the busy ones have added or released.
IDLE_LOOK = 0.05
#: Seconds until a crashed member is replaced: by then the jobs that it held are due again.
RESTART_AFTER = 0.5
#: Crashes in a row with no job in hand. No job is to blame for those, so they would never end.
MAX_IDLE_CRASHES = 5

_WAYS = {event: way for way, event in ENDINGS.items()}


class Board:
    """What the processes share in memory. It has no lock, which a crash could leave held."""

    def __init__(self, size: int) -> None:
        self.idle = multiprocessing.RawArray("b", size)
        #: How many runs have ended in each way, by place. It outlives a member that crashes.
        self.endings = {way: multiprocessing.RawArray("q", size) for way in ENDINGS}
        #: By the monotonic clock, which is the same in every process.
        self.stop_by = multiprocessing.RawValue("d", math.inf)
        self.interrupted = multiprocessing.RawValue("b", False)
        self.parent = os.getpid()


@attrs.frozen
class Member:
    """One process's side of the drain."""

    name: str
    _place: int
    _board: Board
    _pipe: Connection

    def step(self, claim: Callable[[], float | None]) -> float | None:
        """It stays until all are idle, since a job that runs elsewhere may bring many more."""
        idle = self._board.idle
        idle[self._place] = False
        if (delay := claim()) is not None:
            return delay
        idle[self._place] = True
        return None if all(idle) else IDLE_LOOK

    def count(self, event: JobEnded) -> None:
        self._board.endings[_WAYS[type(event)]][self._place] += 1

    def announce(self, _: WorkerStarted) -> None:
        self._pipe.send("started")

    def follow_orders(self, engine: Engine) -> None:
        board = self._board
        if board.interrupted.value or os.getppid() != board.parent:
            raise KeyboardInterrupt
        if board.stop_by.value < engine.stop_by:
            engine.begin_stop(max(0, board.stop_by.value - time.monotonic()))

    def run(self, work: Callable[["Member"], object]) -> None:
        # Ctrl-C comes through the board, once. SIG_IGN would pass on to handlers' subprocesses.
        signal.signal(signal.SIGINT, lambda *_: None)
        try:
            work(self)
            self._pipe.send("done")
        except KeyboardInterrupt:
            pass
        except BaseException as error:
            self._pipe.send(_portable(error))


@attrs.define
class _Child:
    """A member, as its parent sees it."""

    name: str
    process: BaseProcess
    pipe: Connection
    #: Its last report: "started", and then "done".
    stage: str | None = None


class Crew:
    """The parent: it runs no job, and replaces a member that a job has killed."""

    def __init__(self, client: Client, size: int, name: str | None) -> None:
        if "fork" not in multiprocessing.get_all_start_methods():
            raise InvalidInput("processes= needs fork, which Windows lacks: run several scripts")
        self._client, self._board = client.joining(None), Board(size)
        self._name = (name or f"{socket.gethostname()}:{os.getpid()}")[:200]
        self._children: dict[int, _Child] = {}
        #: When each place that has no process gets one.
        self._vacant = dict.fromkeys(range(size), 0.0)
        self._killers = self._idle_crashes = 0
        self._leader = threading.current_thread()
        self.over = False

    def drain(self, work: Callable[[Member], object], watch: Watch) -> Counter[str]:
        """Call ``work`` in each process, and return how many runs ended in each way."""
        try:
            watch({})
            while self._children or (self._vacant and not self._stopping):
                self._fill(work)
                self._listen()
                watch(self._endings())
        except BaseException:
            self._abandon()
            raise
        finally:
            self.over = True
        return self._endings()

    def stop(self, timeout: float) -> bool:
        """Anyone may call it, but a member or a signal handler cannot wait for itself."""
        stop_by = self._board.stop_by
        stop_by.value = min(stop_by.value, time.monotonic() + timeout)
        may_wait = self.is_led_from_here and threading.current_thread() is not self._leader
        while may_wait and time.monotonic() < stop_by.value:
            if self.over:
                return True
            time.sleep(IDLE_LOOK)
        return self.over

    @property
    def is_led_from_here(self) -> bool:
        return os.getpid() == self._board.parent

    @property
    def _stopping(self) -> bool:
        return bool(self._board.stop_by.value < math.inf or self._board.interrupted.value)

    def _endings(self) -> Counter[str]:
        endings = Counter({way: sum(runs) for way, runs in self._board.endings.items()})
        return endings + Counter(dead=self._killers)

    def _fill(self, work: Callable[[Member], object]) -> None:
        for place, due in list(self._vacant.items()):
            if due <= time.monotonic() and not self._stopping:
                del self._vacant[place]
                ours, theirs = multiprocessing.Pipe(duplex=False)
                member = Member(f"{self._name}:{secrets.token_hex(6)}", place, self._board, theirs)
                process = multiprocessing.get_context("fork").Process(
                    target=member.run, args=[work]
                )
                with theirs:
                    process.start()
                self._children[place] = _Child(member.name, process, ours)

    def _listen(self) -> None:
        wait([child.process.sentinel for child in self._children.values()], WATCH_EVERY)
        for place, child in list(self._children.items()):
            status = child.process.exitcode  # first, so that its last report is not missed
            with suppress(EOFError):
                while child.pipe.poll():
                    if isinstance(report := child.pipe.recv(), BaseException):
                        raise report
                    child.stage = report
            if status is not None:
                self._part_with(place, status)

    def _part_with(self, place: int, status: int) -> None:
        child = self._children.pop(place)
        child.pipe.close()
        self._board.idle[place] = done = child.stage == "done"
        if done and not self._stopping:
            return
        how = how_it_exited(status)
        self._client.release_worker(child.name, exit=how)
        if self._stopping:
            return
        if child.stage is None:
            raise Error(f"a process of the drain {how} before its worker had started")
        workers = [worker for worker in self._client.ended_workers() if worker.name == child.name]
        rescued = [job for worker in workers for job in worker.rescued]
        self._killers += sum(job.state is JobState.DEAD for job in rescued)
        self._idle_crashes = 0 if rescued else self._idle_crashes + 1
        if self._idle_crashes >= MAX_IDLE_CRASHES:
            raise Error(f"the processes of the drain keep dying with no job: the last {how}")
        self._vacant[place] = time.monotonic() + RESTART_AFTER

    def _abandon(self) -> None:
        """Let the members give their jobs back. A second Ctrl-C ends them at once."""
        self._board.interrupted.value = True
        deadline = time.monotonic() + CTRL_C_TIMEOUT + 1
        try:
            for child in self._children.values():
                child.process.join(max(0, deadline - time.monotonic()))
        finally:
            for child in self._children.values():
                child.process.kill()
            for place, child in list(self._children.items()):
                child.process.join()
                with suppress(DatabaseError):  # then its lease will run out
                    self._part_with(place, child.process.exitcode or 0)


def _portable(error: BaseException) -> BaseException:
    """An error that the parent can raise, with this process's traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = Error(f"{type(error).__name__}: {error}")
    copy.add_note(f"In a process of the drain:\n{trace}")
    return copy
