"""The supervisor: it keeps workers running in children, and frees the jobs of each that exits."""

import logging
import math
import os
import secrets
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from queue import Empty

from pgqueue.client import Client
from pgqueue.drivers.outages import is_outage
from pgqueue.model.errors import Error
from pgqueue.model.states import JobState
from pgqueue.worker.processes.process import EXIT_GRACE, Process, how_it_exited, reap_orphans
from pgqueue.worker.processes.protocol import Order, Policy, Report
from pgqueue.worker.reports import Health
from pgqueue.worker.signals import ALSO_FATAL, caught_signals

logger = logging.getLogger("pgqueue")

#: Seconds between looks at the children, and so the longest that an exit goes unnoticed.
TICK = 0.05
#: Seconds until a crashed child is replaced. No shorter than the jitter of the jobs that it freed,
#: so that a draining child finds them due.
FIRST_BACKOFF = 0.5
#: A child that has lived this many seconds was not part of a crash loop.
STEADY_AFTER = 10.0
#: Signals within this many seconds count as one. A launcher such as ``uv run`` or ``timeout`` may
#: pass on a signal that has also come directly.
SAME_SIGNAL_WITHIN = 0.3
#: A drain gives up after this many crashes in a row with no job in hand. No job is to blame for
#: those, so they would never end.
MAX_IDLE_CRASHES = 5
#: Seconds without a sign of life that fail the health check: far more than a busy host delays one.
UNHEALTHY_SILENCE = 10.0
#: Seconds that a child may take to start and still be healthy, enough to import a large project.
SLOW_START = 60.0


class Child:
    """The supervisor's handle on one child, with what that has reported."""

    def __init__(self, process: Process, policy: Policy) -> None:
        self.process, self._policy = process, policy
        self.report, self.dismissed = Report(), False
        self.born_at = time.monotonic()
        self._heard_at: float | None = None

    @property
    def leaving(self) -> bool:
        return self.dismissed or self.report.leaving

    def dismiss(self, *, now: bool = False) -> None:
        self.dismissed = True
        self.process.link.send(Order.STOP_NOW if now else Order.STOP)
        self.process.kill_in(EXIT_GRACE + (0 if now else self._policy.stop_timeout))
        if self._heard_at is None:  # it is still starting, so it reads no orders yet
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGTERM)

    def poll(self) -> int | None:
        """Take in its reports, and return its exit status if it has exited."""
        status = self.process.poll()  # first, so that its last report is not missed
        for report in self.process.link.receive():
            self.report, self._heard_at = report, time.monotonic()
        if status is not None:
            self.process.link.close()
        elif self.report.done and (self.report.stuck or self._policy.stall_timeout < math.inf):
            self.process.kill_in(2 * EXIT_GRACE)
        elif self._silence() > self._policy.stall_timeout + 1:  # its own timer prints its stacks
            self._heard_at = None
            self.process.kill_in(0)
        return status

    def health(self) -> Health:
        report = self.report
        problems, fatal = (
            ([], []) if self.leaving else (report.health.problems, report.health.fatal)
        )
        if (silence := self._silence()) > min(UNHEALTHY_SILENCE, self._policy.stall_timeout / 2):
            problems = fatal = [f"it has stalled for {silence:.0f} s"]
        elif not (report.started or problems) and time.monotonic() - self.born_at > SLOW_START:
            problems = fatal = ["it has not started"]  # one that waits for its database says so
        name = f"process {self.process.pid}: "
        return Health(problems=[name + p for p in problems], fatal=[name + p for p in fatal])

    def _silence(self) -> float:
        heard_at = self._heard_at
        return 0 if heard_at is None or self.report.done else time.monotonic() - heard_at


class Supervisor:
    """``start`` creates a child whose worker has the name that it is given.

    ``run`` supervises until a signal comes. A caller that leaves signals alone calls ``step``
    until it is false, and then ``finish``.
    """

    def __init__(
        self,
        client: Client,
        policy: Policy,
        start: Callable[[str], Process],
        name: str | None = None,
    ) -> None:
        self._client, self._policy, self._start = client, policy, start
        self._name = (name or f"{socket.gethostname()[:180]}:{os.getpid()}")[:200]
        #: Replaced, never changed, so that other threads read it without a lock.
        self.children: list[Child] = []
        #: The jobs that were left when the last drain ended.
        self.remaining: int | None = None
        #: How many children have crashed, and how many jobs have died with a child of a drain.
        self.crashes = self.killed_jobs = 0
        #: Whether it was told to stop or go quiet.
        self.interrupted = False
        self._wanted = policy.processes
        self._past_endings: Counter[str] = Counter()
        self._exit_callbacks: list[Callable[[int], object]] = []
        self._releases: list[threading.Thread] = []
        #: For each child of a drain that crashed or left a stuck job: how it ended, and the states
        #: of the jobs that were rescued.
        self._drain_crashes: list[tuple[str, list[JobState]]] = []
        self._idle_crashes = 0
        #: When each child that crashed may be replaced.
        self._restarts: list[float] = []
        self._backoff = FIRST_BACKOFF
        self._stopped_at: float | None = None
        self._stuck_exit_at = -math.inf
        self._has_started = self._fails_to_start = False
        #: Whether it ends with its last child. One that has only gone quiet stays.
        self._may_end = policy.drain
        self._reload = threading.Event()
        self._failure: str | None = None
        self._stepped_at = math.inf

    def run(self) -> None:
        """Supervise until stopped by a signal, or drained. Call it on the main thread."""
        self._check_database()
        self.after_exit(lambda _: self._client.close())  # the supervisor keeps no connection
        with caught_signals(ALSO_FATAL) as signals:
            while self.step():
                if os.getpid() == 1:
                    reap_orphans(own={child.process.pid for child in self.children})
                with suppress(Empty):
                    self._on_signal(signals.get(timeout=TICK))
            self.finish()

    def step(self) -> bool:
        """Look at the children and start those that are missing. Returns whether to go on."""
        self._stepped_at = time.monotonic()
        self._reap()
        if self._reload.is_set():
            self._reload.clear()
            self._restarts, self._backoff = [], FIRST_BACKOFF
            for child in self.children:
                child.dismiss()
        if self._may_end and not (self.children or self._wanted):
            return False
        if len(self.children) >= self._wanted and all(c.report.idle for c in self.children):
            self._tell_all(Order.FINISH)
        self._replenish()
        return True

    def finish(self) -> None:
        """Wait until the last children's jobs are freed, and raise if it has given up."""
        deadline = time.monotonic() + EXIT_GRACE
        for release in self._releases:
            release.join(max(0, deadline - time.monotonic()))
        self._count_drain_crashes()
        if self._failure:
            raise Error(self._failure)

    def stop(self, *, now: bool) -> None:
        self._stopped_at, self._may_end = self._stopped_at or time.monotonic(), True
        self.stop_replacing()
        for child in self.children:
            child.dismiss(now=now)

    def stop_replacing(self) -> None:
        self._wanted, self.interrupted = 0, True

    def reload(self) -> None:
        """Replace every child. Any thread may call it."""
        self._reload.set()

    def after_exit(self, callback: Callable[[int], object]) -> None:
        """Call this with the process id of each child that has exited, once its jobs are freed."""
        self._exit_callbacks.append(callback)

    def endings(self) -> Counter[str]:
        """How many runs have ended in each way, as far as the children have reported."""
        return sum((Counter(c.report.endings) for c in self.children), self._past_endings.copy())

    def health(self) -> Health:
        """Any thread may call it."""
        children = [child.health() for child in self.children]
        problems = [problem for child in children for problem in child.problems]
        fatal = [problem for child in children for problem in child.fatal]
        if not self._has_started:
            problems.append("no worker has started yet")
        if self._wanted and (self._restarts or self._fails_to_start):
            problems.append("a process has crashed, and is not replaced yet")
        if time.monotonic() - self._stepped_at > UNHEALTHY_SILENCE:
            problems.append("the supervisor has stalled")
            fatal.append(problems[-1])
        return Health(problems=problems, fatal=fatal)

    def _check_database(self) -> None:
        """Report wrong settings once, not in every child. Only a drain fails on an outage."""
        try:
            with self._client:
                self._client.check_schema()
        except Error as error:
            if self._policy.drain or not is_outage(error):
                raise

    def _on_signal(self, name: str) -> None:
        if name == "SIGTTIN":
            self._tell_all(Order.LOG_STACKS)
        elif name == "SIGTSTP":
            logger.info("Going quiet: no more jobs will be claimed")
            self._tell_all(Order.QUIET)
            self.stop_replacing()
        elif name in ("SIGUSR1", "SIGUSR2"):
            logger.info("Ignoring %s", name)
        elif self._stopped_at is None:
            timeout = self._policy.stop_timeout
            logger.info("Stopping: jobs have %g s to finish. Signal again to stop now", timeout)
            self.stop(now=False)
        # A closed terminal or systemd may add a SIGHUP to a stop, and means no hurry by it.
        elif name != "SIGHUP" and time.monotonic() - self._stopped_at > SAME_SIGNAL_WITHIN:
            logger.info("Stopping now")
            self.stop(now=True)

    def _tell_all(self, order: Order) -> None:
        for child in self.children:
            child.process.link.send(order)

    def _replenish(self) -> None:
        self._restarts = [at for at in self._restarts if at > time.monotonic()]
        self._releases = [release for release in self._releases if release.is_alive()]
        self._count_drain_crashes()
        children = [child for child in self.children if not child.report.ordered]
        stuck = [child for child in children if child.report.stuck]
        # A long job may keep a leaving child alive, so its replacement does not wait for it. In a
        # drain it waits unless that child is stuck, so as to see every job that was given back.
        leaving = stuck if self._policy.drain else [child for child in children if child.leaving]
        vacancies = self._wanted - len(children) + len(leaving)
        room = 2 * self._wanted - len(children)
        for child in stuck[: max(0, vacancies - max(0, room))]:  # or claiming would halt
            if not child.dismissed:
                logger.warning("Process %d is stuck, and must make room now", child.process.pid)
            child.dismiss(now=True)
        if self._policy.drain and self._releases:  # a fork is unsafe while they use the database
            return
        try:
            for _ in range(min(vacancies, room) - len(self._restarts)):
                # Host names and process ids repeat, in containers above all. This name must not.
                process = self._start(f"{self._name}:{secrets.token_hex(6)}")
                self.children = [*self.children, Child(process, self._policy)]
        except OSError as error:
            if self._policy.drain:
                self._drain_crashes.append((f"could not be created ({error})", []))
            self._back_off(f"A process could not be created ({error})", started=False)

    def _reap(self) -> None:
        for child in self.children:
            before, status = child.report, child.poll()
            if child.report.ordered != before.ordered:
                self._follow_order(child, first=not before.ordered)
            if child.report.started and not before.started:
                self._has_started, self._fails_to_start = True, False
            if status is not None:
                self.children = [other for other in self.children if other is not child]
                self._on_exit(child, how_it_exited(status))

    def _follow_order(self, child: Child, *, first: bool) -> None:
        """A child that an operator has quieted or stopped is not replaced."""
        self.interrupted = True
        if first and not child.leaving:
            self._wanted = max(0, self._wanted - 1)
        if child.report.ordered == Order.STOP:
            logger.info("Process %d was told through the database to stop", child.process.pid)
            self._may_end = True
            child.dismiss()

    def _on_exit(self, child: Child, how: str) -> None:
        report, crashed = child.report, not (child.report.done or child.dismissed)
        # On a thread, since a database that does not answer must not hold up signals.
        release = threading.Thread(
            target=self._release,
            args=[child, how, crashed],
            name="pgqueue-release",
            daemon=True,
        )
        release.start()
        self._releases.append(release)
        self._past_endings.update(report.endings)
        if report.remaining is not None:
            self.remaining, self._idle_crashes = report.remaining, 0
            if not (report.leaving or report.ordered) and child.born_at > self._stuck_exit_at:
                self._wanted = max(0, self._wanted - 1)
        if report.stuck and self._policy.drain and not self.interrupted:
            # Only a child that starts from now on is sure to see the jobs that this one leaves.
            self._stuck_exit_at, self._wanted = time.monotonic(), max(1, self._wanted)
        if report.too_old:  # the other children find that out too, and finish their jobs
            self._failure, self._may_end = report.too_old, True
            self.stop_replacing()
        if crashed:
            self.crashes += 1
            if time.monotonic() - child.born_at > STEADY_AFTER and report.started:
                self._backoff = FIRST_BACKOFF
            self._back_off(f"Process {child.process.pid} {how}", started=report.started)

    def _back_off(self, problem: str, *, started: bool) -> None:
        self._fails_to_start |= not started
        if not (self._has_started or self._policy.keep_trying):
            self._give_up(f"{problem} before its worker had started")
        elif not self._wanted:
            logger.error("%s", problem)
        else:
            logger.error("%s. Another starts in %g s", problem, self._backoff)
            self._restarts = [*self._restarts, time.monotonic() + self._backoff]
            self._backoff = min(2 * self._backoff, self._policy.longest_backoff)

    def _count_drain_crashes(self) -> None:
        while self._drain_crashes:
            how, rescued = self._drain_crashes.pop(0)
            self.killed_jobs += rescued.count(JobState.DEAD)
            self._idle_crashes = 0 if rescued else self._idle_crashes + 1
            if self._idle_crashes >= MAX_IDLE_CRASHES and self._wanted:
                self._give_up(f"the processes of the drain keep dying with no job: the last {how}")

    def _give_up(self, reason: str) -> None:
        self._failure = self._failure or reason
        self.stop(now=False)

    def _release(self, child: Child, how: str, crashed: bool) -> None:
        """Rescue the jobs of a child that has exited, without waiting for its lease."""
        process, name, rescued = child.process, child.process.link.name, []
        counts = self._policy.drain and (crashed or child.report.stuck)
        try:
            self._client.release_worker(name, exit=how)
            ended = self._client.ended_workers() if counts else []
            rescued = [job.state for each in ended if each.name == name for job in each.rescued]
        except Error as error:
            logger.warning("Jobs of process %d must wait for its lease: %s", process.pid, error)
        if counts and (crashed or rescued):
            self._drain_crashes.append((how, rescued))
        for callback in self._exit_callbacks:
            callback(process.pid)
