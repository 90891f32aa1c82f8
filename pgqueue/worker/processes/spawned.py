"""The inside of a child of ``pgqueue work``. Its main thread only reports and takes orders."""

import faulthandler
import itertools
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

import attrs

from pgqueue.events import InternalError, JobStarted, WorkerOrdered, WorkerStarted
from pgqueue.model.releases import WorkerTooOld
from pgqueue.worker.processes.process import EXIT_GRACE, Link
from pgqueue.worker.processes.protocol import Order, Policy, Report
from pgqueue.worker.processes.stuck import Neighbours
from pgqueue.worker.reports import Summary
from pgqueue.worker.signals import ALSO_FATAL, caught_signals, log_stacks
from pgqueue.worker.worker import Worker

logger = logging.getLogger("pgqueue")

#: Seconds between reports, and so the longest that an order waits.
TICK = 0.1
#: The stop timeout of a process that is only being recycled: a year, so no job is cut short.
RECYCLING_TIMEOUT = 365 * 86400.0
#: What signals mean. Any other means "stop", and never "stop now": an init system may signal this
#: process as well as the supervisor, whose order would then be the second.
ORDERS = {"SIGTSTP": Order.QUIET, "SIGTTIN": Order.LOG_STACKS, "SIGUSR1": None, "SIGUSR2": None}
#: The descriptor, since the application may have replaced ``sys.stderr`` with something fileless.
STDERR = 2


class SpawnedWorker:
    def __init__(self, worker: Worker, policy: Policy, link: Link) -> None:
        self._worker, self._policy, self._link = worker, policy, link
        self._has_started = self._has_been_stuck = False
        self._neighbours = Neighbours(worker.client, link.name, policy.stuck_grace)
        #: Set once the worker can be stopped: it has started, or waits for its database.
        self._under_way = threading.Event()
        self._jobs, self._has_worked, self._retiring = itertools.count(1), False, False
        self._outcome: Future[Summary | None] = Future()
        self._stop_timeout, self._reporting = math.inf, threading.Lock()
        self._ordered: str | None = None
        worker.name = link.name
        worker.subscribe(self._note_order, WorkerOrdered)
        worker.subscribe(self._announce, WorkerStarted)
        worker.subscribe(lambda _: self._under_way.set(), WorkerStarted, InternalError)
        if policy.max_jobs or policy.max_memory:
            self._stop_counting = worker.subscribe(self._count, JobStarted)

    def run(self) -> None:
        """Work until it is time for the process to exit."""
        with caught_signals(ALSO_FATAL) as signals:
            self._link.send(Report())
            orders = self._link.receive()
            if self._link.broken or {Order.STOP, Order.STOP_NOW, Order.QUIET}.intersection(orders):
                self._link.send(Report(leaving=True, done=True))
                return
            if any(route.isolate for route in self._worker.mux.routes().values()):
                self._worker.mux.before_fork()  # here too, for this thread's own connections
            self._restart_stall_timer()  # the very first job may freeze the interpreter
            _in_thread(self._work)
            while not wait([self._outcome], TICK).done:
                self._restart_stall_timer()
                if self._under_way.is_set():
                    while not signals.empty():
                        if meaning := ORDERS.get(signals.get(), Order.STOP):
                            self._obey(meaning)
                    for order in self._link.receive():
                        self._obey(order)
                    self._stop_if_needed()
                self._report()
        self._prepare_exit()

    def _restart_stall_timer(self) -> None:
        """It needs no GIL, so it also ends an orphan whose interpreter is frozen."""
        faulthandler.dump_traceback_later(self._policy.stall_timeout, exit=True, file=STDERR)

    def _work(self) -> None:
        try:
            if self._policy.drain:
                self._outcome.set_result(self._worker.drain(wait=self._policy.wait))
            else:
                self._worker.run(stop_timeout=self._policy.stop_timeout)
                self._outcome.set_result(None)
        except BaseException as error:
            self._outcome.set_exception(error)

    def _note_order(self, event: WorkerOrdered) -> None:
        """The worker obeys by itself. The supervisor must know, or it would start another."""
        self._ordered = event.order

    def _count(self, _: JobStarted) -> None:
        self._has_worked = True
        started = next(self._jobs)
        if started == 1 and not self._policy.max_jobs:
            self._stop_counting()  # an event for every job has a cost
        elif started == self._policy.max_jobs:
            self._retire(f"it has started {self._policy.max_jobs} job(s)")

    def _retire(self, reason: str) -> None:
        """Go quiet first: a crash counts against a job only while its worker is not stopping."""
        if not self._leaving:
            self._retiring = True
            self._worker.quiet()
            logger.info("Process %d will be replaced: %s", os.getpid(), reason)

    @property
    def _leaving(self) -> bool:
        return self._retiring or self._stop_timeout < math.inf

    def _announce(self, _: WorkerStarted) -> None:
        """Report at once, or a crash in the first job would look like a failure to start."""
        with self._reporting:
            self._has_started = True
            self._link.send(Report(started=True))

    def _report(self) -> None:
        with self._reporting:
            report = self._condition()
            if self._under_way.is_set():
                report = report._replace(health=self._worker.health())
            self._link.send(report)

    def _condition(self) -> Report:
        return Report(
            self._has_started, self._leaving, ordered=self._ordered, stuck=self._has_been_stuck
        )

    def _obey(self, order: Order) -> None:
        if order == Order.QUIET:
            self._worker.quiet()
        elif order == Order.LOG_STACKS:
            log_stacks()
        elif order in (Order.STOP, Order.STOP_NOW):
            self._stop(self._policy.stop_timeout if order == Order.STOP else 0)

    def _stop_if_needed(self) -> None:
        policy, health = self._policy, self._worker.health()
        if self._link.broken:
            self._stop(policy.stop_timeout, "its supervisor has gone")
        if health.stuck and not self._has_been_stuck:
            self._has_been_stuck = True
            self._retire("a handler is stuck")
            _in_thread(self._stop_after_the_neighbours)  # a slow database must not delay reports
        if self._neighbours.are_out_of_time(health):
            self._stop(policy.stop_timeout, "a handler is still stuck after --stuck-grace")
        if self._retiring and not health.running:
            self._stop(RECYCLING_TIMEOUT)
        # Not before its first job, or a limit that is too low would let no work be done.
        if policy.max_memory and self._has_worked and (peak := _peak_memory()) > policy.max_memory:
            self._retire(f"it has used {peak / 1e6:.0f} MB")

    def _stop(self, timeout: float, reason: str | None = None) -> None:
        if timeout < self._stop_timeout:
            self._stop_timeout = timeout
            _in_thread(lambda: self._worker.stop(timeout))
            if reason:
                logger.warning("Process %d is stopping: %s", os.getpid(), reason)

    def _stop_after_the_neighbours(self) -> None:
        while not wait([self._outcome], TICK).done:
            if self._neighbours.have_finished(self._worker.health()):
                self._worker.stop(0)
                return

    def _prepare_exit(self) -> None:
        # Exit handlers get their turn, but a thread that a stuck handler began cannot hold it up.
        faulthandler.dump_traceback_later(EXIT_GRACE, exit=True, file=STDERR)
        report = self._condition()._replace(started=True, done=True)
        if isinstance(error := self._outcome.exception(), WorkerTooOld):
            report = report._replace(too_old=str(error))
        elif summary := self._outcome.result():
            endings = attrs.asdict(summary)
            report = report._replace(remaining=endings.pop("remaining"), endings=endings)
        self._link.send(report, wait=True)
        if self._link.broken and self._worker.health().running:
            logging.shutdown()
            os.killpg(0, signal.SIGKILL)  # nobody else is left to end what its handlers started


def _in_thread(run: Callable[[], object]) -> None:
    threading.Thread(target=run, name="supervised", daemon=True).start()


def _peak_memory() -> int:
    """In bytes."""
    import resource  # Windows lacks it, and must be able to import the command line

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
