"""``Worker.drain(processes=)``: a supervisor whose children are forks.

A fork has a script's or a notebook's handlers without importing it again.
"""

import logging
import math
import multiprocessing
import os
import pickle
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pgqueue.client import Client
from pgqueue.model.errors import Error, InvalidInput
from pgqueue.worker.draining import Drain
from pgqueue.worker.engine import Engine
from pgqueue.worker.processes.process import Forked, Link
from pgqueue.worker.processes.protocol import Order, Policy, Report
from pgqueue.worker.processes.stuck import Neighbours
from pgqueue.worker.processes.supervisor import FIRST_BACKOFF, TICK, Supervisor
from pgqueue.worker.progress import Watch

logger = logging.getLogger("pgqueue")

#: Seconds between an idle child's looks for jobs that the busy ones have added or released.
IDLE_LOOK = 0.05


class ForkedDrain:
    """The parent runs no job. Each child calls ``open_engine`` with its worker's name."""

    def __init__(
        self,
        client: Client,
        open_engine: Callable[[str], Engine],
        *,
        processes: int,
        wait: float,
        name: str | None,
    ) -> None:
        if "fork" not in multiprocessing.get_all_start_methods():
            raise InvalidInput("processes= needs fork, which Windows lacks: run several scripts")
        self._client, self._open_engine = client, open_engine
        # As in a drain of one process, a handler may keep the GIL for as long as it likes.
        self._policy = policy = Policy(
            processes,
            drain=True,
            wait=wait,
            stop_timeout=0,
            stall_timeout=math.inf,
            longest_backoff=FIRST_BACKOFF,
        )
        self._supervisor = Supervisor(client, policy, partial(Forked, self._work), name)
        # The memory is shared, so that a handler in any child can stop them all. The monotonic
        # clock is the same in every process.
        self._stop_by = multiprocessing.RawValue("d", math.inf)
        self._parent, self._thread = os.getpid(), threading.current_thread()
        self.is_over = False

    @property
    def is_parent(self) -> bool:
        return os.getpid() == self._parent

    def run(self, watch: Watch) -> Counter[str]:
        """Returns how many runs ended in each way."""
        supervisor = self._supervisor
        try:
            watch({})
            while self._step():
                watch(self._endings())
                time.sleep(TICK)
            supervisor.finish()
        except BaseException:
            self._abandon()
            raise
        finally:
            self.is_over = True
        watch(endings := self._endings())
        return endings

    def stop(self, timeout: float) -> bool:
        """Anyone may call it, but a child or a signal handler cannot wait for itself."""
        self._stop_by.value = min(self._stop_by.value, time.monotonic() + timeout)
        may_wait = self.is_parent and threading.current_thread() is not self._thread
        while may_wait and not self.is_over and time.monotonic() < self._stop_by.value:
            time.sleep(TICK)
        return self.is_over

    def _endings(self) -> Counter[str]:
        return self._supervisor.endings() + Counter(dead=self._supervisor.killed_jobs)

    def _step(self) -> bool:
        if self._stop_by.value < math.inf:
            self._supervisor.stop_replacing()
        children = self._supervisor.children  # with those that this step finds to have exited
        goes_on = self._supervisor.step()
        for child in children:
            if child.report.error is not None:
                raise child.report.error
        return goes_on

    def _abandon(self) -> None:
        """Let the children give their jobs back. A second Ctrl-C ends them at once."""
        supervisor = self._supervisor
        try:
            supervisor.stop(now=True)
            while supervisor.step():
                time.sleep(TICK)
        finally:
            for child in supervisor.children:
                child.process.kill()
            while supervisor.step():
                time.sleep(TICK)
            with suppress(Error):  # the error that is being raised came first
                supervisor.finish()

    def _work(self, link: Link) -> None:
        """All that a child does."""
        try:
            engine = self._open_engine(link.name)
            _ForkedWorker(
                engine, self._client, self._policy, link, lambda: self._stop_by.value
            ).run()
        except KeyboardInterrupt:
            pass  # its parent has dismissed it, or has gone
        except BaseException as error:
            link.send(Report(done=True, error=_picklable(error)), wait=True)


class _ForkedWorker:
    """The inside of one child."""

    def __init__(
        self,
        engine: Engine,
        client: Client,
        policy: Policy,
        link: Link,
        stop_by: Callable[[], float],
    ) -> None:
        self._engine, self._link, self._stop_by = engine, link, stop_by
        self._drain = Drain(engine, policy.wait)
        self._neighbours = Neighbours(client, link.name, policy.stuck_grace)
        self._has_been_stuck = False
        self._orders: set[str] = set()
        self._idle, self._reporting = False, threading.Lock()
        self._remaining: int | None = None

    def run(self) -> None:
        self._report()
        # A report after each batch keeps the parent's counts right if a job kills this process.
        self._engine.after_storing(lambda _: self._report())
        self._remaining = self._drain.run(self._watch, self._claim).remaining
        self._report()

    def _claim(self) -> float | None:
        """It stays until all are idle, since a job that runs elsewhere may bring many more."""
        self._orders.update(self._link.receive())
        may_finish = Order.FINISH in self._orders or self._has_been_stuck
        delay = self._drain.claim()
        if delay is None or self._idle:
            self._idle = delay is None
            self._report()
        return IDLE_LOOK if delay is None and not may_finish else delay

    def _watch(self, _: object) -> None:
        engine, neighbours, health = self._engine, self._neighbours, self._engine.health()
        self._orders.update(self._link.receive())
        dismissed = self._link.broken or self._orders & {Order.STOP, Order.STOP_NOW}
        if health.stuck and not self._has_been_stuck:
            self._has_been_stuck = True
            engine.quiet()
            logger.info("Process %d will be replaced: a handler is stuck", os.getpid())
            self._report()
        if self._has_been_stuck:  # there is no use in waiting for that handler to unwind
            if dismissed or neighbours.are_out_of_time(health) or neighbours.have_finished(health):
                engine.begin_stop(0)
        elif dismissed:
            raise KeyboardInterrupt
        if (stop_by := self._stop_by()) < engine.stop_by:
            engine.begin_stop(max(0, stop_by - time.monotonic()))

    def _report(self) -> None:
        with self._reporting:
            report = Report(
                started=True,
                leaving=self._has_been_stuck,
                stuck=self._has_been_stuck,
                done=self._remaining is not None,
                idle=self._idle,
                endings=dict(self._engine.completer.endings),
                remaining=self._remaining,
            )
            self._link.send(report, wait=report.done)


def _picklable(error: BaseException) -> BaseException:
    """An error that the parent can raise, with this process's traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = Error(f"{type(error).__name__}: {error}")
    copy.add_note(f"In a process of the drain:\n{trace}")
    return copy
