"""The supervisor: it keeps its children running, and frees the jobs of each one that exits."""

import logging
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from queue import Empty

from pgqueue.client import Client
from pgqueue.drivers.outages import is_outage
from pgqueue.model.errors import Error
from pgqueue.worker.processes.link import Order
from pgqueue.worker.processes.orphans import reap_orphans
from pgqueue.worker.processes.plan import EXIT_GRACE, Launch, Plan
from pgqueue.worker.processes.process import UNHEALTHY_SILENCE, Process
from pgqueue.worker.reports import how_it_exited
from pgqueue.worker.signals import ALSO_FATAL, caught_signals

logger = logging.getLogger("pgqueue")

#: Seconds between looks at the children, and so the longest that an exit goes unnoticed.
TICK = 0.05
#: Seconds until a crashed child is replaced. No shorter than the jitter of the jobs that it freed,
#: so that a draining child finds them due.
FIRST_BACKOFF = 0.5
#: Where the doubling ends, so that work resumes soon after a long fault is mended.
LONGEST_BACKOFF = 30.0
#: A child that has lived this many seconds was not part of a crash loop.
STEADY_AFTER = 10.0
#: Signals within this many seconds count as one. A launcher such as ``uv run`` or ``timeout`` may
#: pass on a signal that has also come directly.
SAME_SIGNAL_WITHIN = 0.3
#: A drain gives up after this many children in a row have failed to start, some 8 s of backoff.
MAX_FAILED_STARTS = 5


class Supervisor:
    def __init__(self, client: Client, plan: Plan, launch: Launch) -> None:
        self._client, self._plan, self.launch = client, plan, launch
        #: Called with the process id of each child that has exited.
        self.on_exit: Callable[[int], object] = lambda pid: None
        #: Whether to go on even if the very first child cannot start.
        self.keep_trying = False
        #: What drains have reported: runs by outcome, and the jobs left at the end.
        self.endings: Counter[str] = Counter()
        self.remaining: int | None = None
        self.crashes = 0
        #: Whether it was told to stop or go quiet.
        self.interrupted = False
        self._children: list[Process] = []
        self._releases: list[threading.Thread] = []
        self._wanted = plan.processes
        #: When each child that crashed may be replaced.
        self._restarts: list[float] = []
        self._backoff, self._failed_starts = FIRST_BACKOFF, 0
        self._stopped_at: float | None = None
        self._has_started = self._told_to_stop = False
        self._reload = threading.Event()
        self._failure: str | None = None
        self._ticked_at = math.inf

    def run(self) -> None:
        """Supervise until stopped by a signal, or drained. Call it on the main thread."""
        self._check_database()
        with caught_signals(ALSO_FATAL) as signals:
            while True:
                self._ticked_at = time.monotonic()
                self._reap()
                if self._reload.is_set():
                    self._replace_children()
                if not self._children and (
                    self._stopped_at
                    or ((self._plan.drain or self._told_to_stop) and not self._wanted)
                ):
                    break
                self._replenish()
                with suppress(Empty):
                    self._on_signal(signals.get(timeout=TICK))
            deadline = time.monotonic() + EXIT_GRACE
            for release in self._releases:
                release.join(max(0, deadline - time.monotonic()))
        if self._failure:
            raise Error(self._failure)

    def reload(self) -> None:
        """Replace every child. Any thread may call it."""
        self._reload.set()

    def problems(self) -> list[str]:
        """Why it is not healthy. Any thread may call it."""
        found = [problem for child in self._children for problem in child.problems()]
        if not self._has_started:
            found.append("no worker has started yet")
        if self._wanted and (self._restarts or self._failed_starts):
            found.append("a process has crashed, and is not replaced yet")
        if time.monotonic() - self._ticked_at > UNHEALTHY_SILENCE:
            found.append("the supervisor has stalled")
        return found

    def _check_database(self) -> None:
        """Report wrong settings once, not in every child. Only a drain fails on an outage."""
        try:
            with self._client:  # the supervisor keeps no connection
                self._client.check_schema()
        except Error as error:
            if self._plan.drain or not is_outage(error):
                raise

    def _on_signal(self, name: str) -> None:
        if name == "SIGTTIN":
            self._tell_all(Order.LOG_STACKS)
        elif name == "SIGTSTP":
            logger.info("Going quiet: no more jobs will be claimed")
            self._tell_all(Order.QUIET)
            self._wanted, self.interrupted = 0, True
        elif name in ("SIGUSR1", "SIGUSR2"):
            logger.info("Ignoring %s", name)
        elif self._stopped_at is None:
            timeout = self._plan.stop_timeout
            logger.info("Stopping: jobs have %g s to finish. Signal again to stop now", timeout)
            self._stop(now=False)
        # A closed terminal or systemd may add a SIGHUP to a stop, and means no hurry by it.
        elif name != "SIGHUP" and time.monotonic() - self._stopped_at > SAME_SIGNAL_WITHIN:
            logger.info("Stopping now")
            self._stop(now=True)

    def _tell_all(self, order: Order) -> None:
        for child in self._children:
            child.tell(order)

    def _stop(self, *, now: bool) -> None:
        self._stopped_at, self._wanted = self._stopped_at or time.monotonic(), 0
        self.interrupted = True
        for child in self._children:
            child.dismiss(now=now)

    def _replace_children(self) -> None:
        self._reload.clear()
        self._restarts, self._backoff = [], FIRST_BACKOFF
        for child in self._children:
            child.dismiss()

    def _replenish(self) -> None:
        self._restarts = [at for at in self._restarts if at > time.monotonic()]
        self._releases = [release for release in self._releases if release.is_alive()]
        children = [child for child in self._children if not child.report.ordered]
        if self._plan.drain:
            # The next child must see every job that the last one gave back.
            vacancies = self._wanted - len(children) - len(self._releases)
        else:
            # A long job may keep a leaving child alive, so its replacement does not wait for it.
            staying = sum(not child.leaving for child in children)
            vacancies = min(self._wanted - staying, 2 * self._wanted - len(children))
        if vacancies > len(self._restarts):
            try:
                self._children = [*self._children, Process(self.launch, self._plan)]
            except OSError as error:
                self._back_off(f"A process could not be created ({error})", started=False)

    def _reap(self) -> None:
        for child in self._children:
            before, status = child.report, child.poll()
            if child.report.ordered != before.ordered:
                self._follow_order(child, first=not before.ordered)
            if child.report.started and not before.started:
                self._has_started, self._failed_starts = True, 0
            if status is not None:
                self._children = [other for other in self._children if other is not child]
                self._release(child, status)
                self._account_for(child, status)
        if os.getpid() == 1:
            reap_orphans(own={child.pid for child in self._children})

    def _follow_order(self, child: Process, *, first: bool) -> None:
        """A child that an operator has quieted or stopped is not replaced."""
        self.interrupted = True
        if first and not child.leaving:
            self._wanted = max(0, self._wanted - 1)
        if child.report.ordered == Order.STOP:
            logger.info("Process %d was told through the database to stop", child.pid)
            self._told_to_stop = True
            child.dismiss()

    def _account_for(self, child: Process, status: int) -> None:
        report = child.report
        if report.summary:
            self.remaining = report.summary.pop("remaining")
            self.endings.update(report.summary)
            if not (report.leaving or report.ordered):
                self._wanted = max(0, self._wanted - 1)
        if report.done or child.dismissed:
            return
        self.crashes += 1
        if time.monotonic() - child.born_at > STEADY_AFTER and report.started:
            self._backoff = FIRST_BACKOFF
        how = how_it_exited(status)
        self._back_off(f"Process {child.pid} {how}", started=report.started)

    def _back_off(self, problem: str, *, started: bool) -> None:
        self._failed_starts += not started
        hopeless = not self._has_started or (
            self._plan.drain and self._failed_starts >= MAX_FAILED_STARTS
        )
        if hopeless and not self.keep_trying:
            self._failure = f"{problem} before its worker had started"
            self._stop(now=False)
            return
        logger.error("%s. Another starts in %g s", problem, self._backoff)
        self._restarts = [*self._restarts, time.monotonic() + self._backoff]
        self._backoff = min(2 * self._backoff, LONGEST_BACKOFF)

    def _release(self, child: Process, status: int) -> None:
        """On a thread, since a database that does not answer must not hold up signals."""

        def release() -> None:
            try:
                with self._client:
                    self._client.release_worker(child.name, exit=how_it_exited(status))
            except Error as error:
                logger.warning("Jobs of process %d must wait for its lease: %s", child.pid, error)
            self.on_exit(child.pid)

        self._releases.append(threading.Thread(target=release, name="pgqueue-release", daemon=True))
        self._releases[-1].start()
