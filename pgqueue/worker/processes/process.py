"""One child, as its supervisor sees it."""

import logging
import math
import os
import secrets
import signal
import socket
import subprocess
import time
from contextlib import suppress

from pgqueue.worker.processes.link import VARIABLE, Link, Order, Report
from pgqueue.worker.processes.plan import EXIT_GRACE, Launch, Plan

logger = logging.getLogger("pgqueue")

#: Seconds without a sign of life that fail the health check: far more than a busy host delays one.
UNHEALTHY_SILENCE = 10.0
#: Seconds that a child may take to start and still be healthy, enough to import a large project.
SLOW_START = 60.0


class Process:
    def __init__(self, launch: Launch, plan: Plan) -> None:
        # Host names and process ids repeat, in containers above all. This name must not.
        self.name = f"{socket.gethostname()[:200]}:{os.getpid()}:{secrets.token_hex(6)}"
        ours, theirs = socket.socketpair()
        with theirs:
            self._popen = subprocess.Popen(
                launch.command,
                cwd=launch.folder,
                env={**launch.environment, VARIABLE: f"{theirs.fileno()} {self.name}"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # a terminal's Ctrl-C is for the supervisor alone
            )
        self.pid, self._plan, self._link = self._popen.pid, plan, Link(ours, self.name)
        self.report, self.dismissed = Report(), False
        self.born_at = time.monotonic()
        self._heard_at: float | None = None
        self._kill_at = math.inf

    @property
    def leaving(self) -> bool:
        return self.dismissed or self.report.leaving

    def tell(self, order: Order) -> None:
        self._link.send(order)

    def dismiss(self, *, now: bool = False) -> None:
        self.dismissed = True
        self.tell(Order.STOP_NOW if now else Order.STOP)
        self._kill_in(EXIT_GRACE + (0 if now else self._plan.stop_timeout))
        if self._heard_at is None:  # still importing, so it reads no orders yet
            self._popen.terminate()

    def poll(self) -> int | None:
        """Take in its reports, kill it if it is overdue, and return its exit status, if any."""
        status, now = self._popen.poll(), time.monotonic()
        for fields in self._link.receive():
            self.report, self._heard_at = Report(*fields), now
        if self.report.done:
            self._kill_in(2 * EXIT_GRACE)
        # A second after the child's own timer, which prints its stacks.
        overdue = now > self._kill_at or self._silence() > self._plan.stall_timeout + 1
        if status is None and overdue:
            logger.error("Process %d does not respond: killing it", self.pid)
            self._kill_at, self._heard_at = math.inf, None
            self._kill_group()
        if status is not None:
            # What its handlers started must not go on beside the jobs' next runs.
            self._kill_group()
            self._link.close()
        return status

    def problems(self) -> list[str]:
        if (silence := self._silence()) > min(UNHEALTHY_SILENCE, self._plan.stall_timeout / 2):
            found = [f"it has stalled for {silence:.0f} s"]
        elif not self.report.started and time.monotonic() - self.born_at > SLOW_START:
            found = list(self.report.problems) or ["it has not started"]
        else:
            found = [] if self.leaving else list(self.report.problems)
        return [f"process {self.pid}: {problem}" for problem in found]

    def _silence(self) -> float:
        heard_at = self._heard_at
        return 0 if heard_at is None or self.report.done else time.monotonic() - heard_at

    def _kill_in(self, seconds: float) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
