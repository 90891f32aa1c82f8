"""An isolated child. Its main thread runs one job at a time, just as a thread of the pool would."""

import contextvars
import ctypes
import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import attrs

from pgqueue.model.errors import Interrupted
from pgqueue.model.work import ClaimedRow, Token
from pgqueue.mux.hooks import Hooks
from pgqueue.runtime.calling import bind
from pgqueue.runtime.interrupts import call_exposed, interrupt_if_due
from pgqueue.runtime.logs import watch_log_records
from pgqueue.runtime.redaction import describe
from pgqueue.runtime.routes import Route
from pgqueue.runtime.run import Binding, Claim, Pace, Run, StopReason, Term, WorkerContext
from pgqueue.worker.executor import Executor
from pgqueue.worker.holds import Holds
from pgqueue.worker.processes.process import Link, end_with_parent, kill_group
from pgqueue.worker.signals import ALSO_FATAL, caught_signals
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")

#: Seconds between reports of progress and logs. With the completer's half, they keep within one.
REPORT_EVERY = 0.2

REASONS = (None, *StopReason)


class WorkerState(ctypes.Structure):
    """What a child must know of its worker. The memory is shared, so a signal handler can read it.

    The times are by the monotonic clock, which is the same in every process.
    """

    _fields_ = (
        ("valid_until", ctypes.c_double),
        ("interrupt_at", ctypes.c_double),
        ("stop_id", ctypes.c_int64),  # the job that must stop
        ("stop_reason", ctypes.c_int),  # an index of REASONS
    )


class _Lane(NamedTuple):
    queue: str
    priority: int
    group: str


def pack(run: Run) -> tuple[Any, ...]:
    """A run as plain tuples, which pickle several times faster than named ones."""
    lane, claim = run.lane, run.claim
    rated = run.binding.limited and claim.permit is not None
    where = lane.queue, lane.priority, lane.group
    return run.binding.kind, rated, tuple(run.row), where, tuple(claim.token), claim.clock_offset


class Runner:
    """It sends ``(topic, body)``: "ready", then for each task "admit", "notes" and "done"."""

    def __init__(
        self,
        routes: Mapping[str | None, Route],
        hooks: Hooks,
        context: WorkerContext,
        state: WorkerState,
        link: Link,
    ) -> None:
        self._routes, self._hooks, self._state, self._link = routes, hooks, state, link
        # The worker's other threads may have held the locks of its own context at the fork.
        self._context = WorkerContext(
            context.client,
            context.store,
            context.capture_logs,
            context.redact,
            context.queue_threads,
        )
        self._term, self._holds = Term(0, math.inf), Holds(int)
        self._executor = Executor(
            Subscribers(), self._holds, lambda _: None, tuple, inline=False, raise_errors=False
        )
        self._binding = cache(self._bind)
        #: Those that are running. The bindings share this list.
        self._runs: list[Run] = []
        self._reporting = threading.Lock()

    def serve(self) -> None:
        with caught_signals(ALSO_FATAL):  # a host may signal every process, but the worker decides
            signal.signal(signal.SIGUSR1, self._on_signal)
            end_with_parent()
            watch_log_records()
            watch = partial(self._watch, os.getppid())
            threading.Thread(target=watch, name="pgqueue-reports", daemon=True).start()
            try:
                self._hooks.start()
            except BaseException as error:
                logger.exception("A start-up hook failed in an isolated process")
                self._link.send(("ready", describe(error, self._context.redact)[0]), wait=True)
                return
            self._link.send(("ready", None), wait=True)
            while task := self._link.wait_for_message():
                self._run([self._unpack(*packed) for packed in task])
            self._hooks.stop()
            if self._context.store:
                self._context.store.close()

    # The runner stands in for the ``Permit`` of a run under a rate. Only the worker can answer.

    window = math.inf

    def admit(self) -> bool:
        self._link.send(("admit", None), wait=True)
        return bool(self._link.wait_for_message())

    def _unpack(
        self, kind: str, rated: bool, row: Any, lane: Any, token: Any, clock_offset: float
    ) -> Run:
        claim = Claim(self._term, Token._make(token), clock_offset, self if rated else None)
        return Run(ClaimedRow._make(row), _Lane._make(lane), self._binding(kind, rated), claim)

    def _bind(self, kind: str, rated: bool) -> Binding:
        route = self._routes.get(kind) or self._routes[None]
        # Only the handler is interrupted, so that middleware always gets to clean up.
        route = attrs.evolve(route, handler=partial(call_exposed, route.handler, self._runs))
        return bind(kind, route, self._context, Pace(), limited=rated)

    def _run(self, runs: list[Run]) -> None:
        self._runs[:] = runs
        self._follow_worker()
        if runs[0].binding.route.chunking:
            contextvars.Context().run(self._executor.execute_chunk, runs)
        else:
            contextvars.Context().run(self._executor.execute, runs[0])
        self._holds.asked.clear()  # the worker keeps them
        with suppress(Exception):  # what is still buffered would be lost if this process is killed
            sys.stdout.flush()
        endings = [(run.outcome, run.death_logged, _notes_of(run)) for run in runs]
        with self._reporting:
            self._runs.clear()
            self._link.send(("done", endings), wait=True)

    def _follow_worker(self) -> None:
        state = self._state
        self._term.valid_until, self._context.interrupt_at = state.valid_until, state.interrupt_at
        if reason := REASONS[state.stop_reason]:
            self._term.lost = reason is StopReason.LOST
            for run in self._runs:
                if run.id == state.stop_id:
                    run.ask_to_stop(reason, time.monotonic())

    def _on_signal(self, number: int, frame: object) -> None:
        self._follow_worker()
        _have_psycopg_cancel_queries()
        interrupt_if_due()

    def _watch(self, template: int) -> None:
        main = threading.main_thread().ident or 0
        while os.getppid() == template:
            time.sleep(REPORT_EVERY)
            self._follow_worker()
            self._report_notes()
            runs, now = self._runs.copy(), time.monotonic()
            # A signal is not acted on if it comes just before a call blocks, so it is repeated.
            if any(run.due_to_stop(now) and main not in run.interrupted for run in runs):
                signal.pthread_kill(main, signal.SIGUSR1)
            if runs:  # for the handler's threads in job.sleep()
                self._context.sound_alarm()
        kill_group(os.getpid())  # nothing is left that would end it with the worker

    def _report_notes(self) -> None:
        with self._reporting:
            for place, run in enumerate(self._runs):
                if (notes := run.notes) and notes.saved_version != notes.version:
                    notes.saved_version = notes.version
                    self._link.send(("notes", (place, _notes_of(run))), wait=True)


def _have_psycopg_cancel_queries() -> None:
    """Make psycopg treat ``Interrupted`` as it does Ctrl-C, in this process alone.

    Otherwise an interrupted query would go on in the server, with its locks, and might commit
    beside the job's next run. Its connection would also be of no use to ``finally`` blocks.
    """
    if module := sys.modules.get("psycopg.connection"):
        vars(module)["_INTERRUPTED"] = (KeyboardInterrupt, SystemExit, Interrupted)


def _notes_of(run: Run) -> list[tuple[Any, ...]] | None:
    return run.notes.bodies(run.attempt) if run.notes else None
