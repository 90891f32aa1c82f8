"""The worker's isolated children: a thread takes one, hands it a task, and watches it."""

import ctypes
import math
import mmap
import os
import re
import signal
import threading
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from pgqueue.model.errors import Error, Interrupted, InvalidInput, Unreadable
from pgqueue.mux import Mux
from pgqueue.runtime.calling import admits
from pgqueue.runtime.notes import Notes
from pgqueue.runtime.outcomes import crashed, from_exception, given_back
from pgqueue.runtime.routes import Isolate, Route
from pgqueue.runtime.run import Run, Stop, StopReason, WorkerContext
from pgqueue.store import Store
from pgqueue.worker.executor import Executor
from pgqueue.worker.handlers import Handlers
from pgqueue.worker.isolation.runner import REASONS, Runner, WorkerState, pack
from pgqueue.worker.isolation.template import Template
from pgqueue.worker.processes.process import EXIT_GRACE, Link
from pgqueue.worker.settings import Settings

#: Seconds between a thread's looks at its child's memory, and for a cancel.
TICK = 0.05


class Isolation:
    """Kinds with equal settings share children. At most, each thread has one for each setting."""

    def __init__(
        self,
        mux: Mux,
        handlers: Handlers,
        context: WorkerContext,
        settings: Settings,
        store: Store,
    ) -> None:
        self._mux, self._handlers, self._store = mux, handlers, store
        self._context, self._settings = context, settings
        #: The last one has the Mux's present code. The others only finish their jobs.
        self._generations: list[Generation] = []
        self._lock = threading.Lock()

    def start(self) -> None:
        """Make the template if any kind needs it, or raise the reason why it cannot be made."""
        if any(route.isolate for route in self._handlers.routes().values()):
            self._current()

    def close(self) -> None:
        with self._lock:
            while self._generations:
                generation = self._generations.pop()
                generation.end_idle()
                generation.template.close()

    def execute(self, task: list[Run], executor: Executor) -> None:
        """Take one job, or a chunk, through its run in a child."""
        began, runs, child = monotonic(), task, None
        try:
            if (child := self._take(task[0])) is None:
                for run in task:
                    executor.skip(run)
                return
            if runs := executor.startable(task):
                for run in runs:
                    executor.announce(run)
                child.run(runs)
        except Exception as error:
            for run in runs:
                run.started_at = min(run.started_at, monotonic())
                run.outcome = from_exception(run, error)
        if child:
            self._release(child)
        for run in runs:
            executor.finish(run, since=began)  # a kind's pace must count its children's starts

    def _take(self, run: Run) -> "Child | None":
        """A child that is ready, or ``None`` if the job must go back to be claimed again."""
        route = run.binding.route
        assert route.isolate is not None
        try:
            with self._lock:
                generation = self._current()
                present = generation.routes.get(run.binding.kind) or generation.routes.get(None)
                if present is not route and present != route:  # replaced since the claim
                    return None
                if idle := generation.idle[route.isolate]:
                    return idle.pop()
                try:
                    child = Child(generation, route.isolate, self._settings.stuck_after)
                except ConnectionError:  # the next job gets a new template
                    return None
            if child.wait_until_ready(run):
                return child
            self._release(child)
            problem = child.problem
        except (OSError, Error) as error:
            problem = str(error)
        if problem:  # the job is not to blame, so it uses no attempt
            raise Unreadable(f"an isolated process could not start: {problem}")
        return None

    def _release(self, child: "Child") -> None:
        generation = child.generation
        with self._lock:
            if not child.spent and [generation] == self._generations[-1:]:
                generation.idle[child.isolate].append(child)
                return
        child.end()
        with self._lock:
            self._close_outdated()

    def _current(self) -> "Generation":
        routes, last = self._handlers.routes(), self._generations[-1:]
        if last and last[0].routes is routes and not last[0].template.has_ended:
            return last[0]
        for generation in last:
            generation.end_idle()
        if not hasattr(os, "fork"):
            raise InvalidInput("isolate= needs fork, which Windows lacks")
        settings = {route.isolate for route in routes.values() if route.isolate}
        if any(each.max_memory for each in settings) and not os.path.exists("/proc/self/status"):
            raise InvalidInput("Isolate(max_memory=) needs Linux's /proc to read a child's memory")
        self._mux.before_fork()
        most = 2 * self._settings.threads * max(1, len(settings))  # with the spare threads
        queue_file = getattr(self._store.driver, "path", None)  # only SQLite's has one
        new = Generation(routes, self._mux, self._context, most, queue_file)
        self._generations.append(new)
        self._close_outdated()
        return new

    def _close_outdated(self) -> None:
        for generation in self._generations[:-1]:
            if not generation.numbers_in_use:
                self._generations.remove(generation)
                generation.template.close()


class Generation:
    """A template, and the children that have its code."""

    def __init__(
        self,
        routes: Mapping[str | None, Route],
        mux: Mux,
        context: WorkerContext,
        most_children: int,
        queue_file: str | None,
    ) -> None:
        def work(number: int, link: Link) -> None:
            Runner(routes, hooks, context, self.states[number], link).serve()

        self.routes, hooks = routes, mux.hooks()
        self.idle: dict[Isolate, list[Child]] = defaultdict(list)
        #: Each child has a number, which is its place in ``states``.
        self.numbers_in_use: set[int] = set()
        array = WorkerState * most_children
        self.states = array.from_buffer(mmap.mmap(-1, ctypes.sizeof(array)))
        self.template = Template(work, queue_file)

    def end_idle(self) -> None:
        children = [child for idle in self.idle.values() for child in idle]
        self.idle.clear()
        for child in children:  # first, so that they run their shutdown hooks side by side
            child.dismiss()
        for child in children:
            child.end()


class RelayedNotes(Notes):
    """The notes of a run, as its child last reported them."""

    version = 1

    def __init__(self, bodies: list[tuple[Any, ...]]) -> None:
        self._bodies = bodies

    def bodies(self, attempt: int) -> list[tuple[Any, ...]]:
        return self._bodies


class Child:
    """The worker's handle on one child. Only the thread that has taken it uses it."""

    def __init__(self, generation: Generation, isolate: Isolate, stuck_after: float) -> None:
        self.generation, self.isolate, self._stuck_after = generation, isolate, stuck_after
        in_use = generation.numbers_in_use
        self._number = next(n for n in range(len(generation.states)) if n not in in_use)
        generation.states[self._number] = WorkerState(math.inf, math.inf)
        self._state = generation.states[self._number]
        self._pid, self._link = generation.template.fork(self._number)
        in_use.add(self._number)
        self._jobs, self._first_memory, self._exit_by = 0, 0, math.inf
        self._ending: str | None = None
        #: Whether it must not run another job.
        self.spent = True
        #: Why it did not become ready, unless its job had to stop.
        self.problem: str | None = None

    def wait_until_ready(self, run: Run) -> bool:
        """The job's timeout has not begun, so start-up hooks may take long."""
        while not (messages := self._link.receive(TICK)):
            if self._link.broken:
                self.problem = f"it {self._kill()}"
                return False
            if run.due_to_stop(monotonic()):
                self._kill()
                return False
        _, self.problem = messages[0]
        self.spent = self.problem is not None
        if self.isolate.max_memory:
            self._first_memory, _ = self._memory()
        return not self.spent

    def run(self, runs: list[Run]) -> None:
        """Return once each run has its outcome."""
        link, state, first = self._link, self._state, runs[0]
        term, context = first.claim.term, first.binding.context
        state.valid_until, state.interrupt_at = term.valid_until, context.interrupt_at
        link.send([pack(run) for run in runs], wait=True)
        was_idle, self._jobs = self._jobs > 0, self._jobs + len(runs)
        self.spent = True  # until the runs end as they should
        act_at, interrupted, limit = first.deadline, False, self.isolate.max_memory or 0
        while True:
            endings = self._listen(runs, max(0, min(TICK, act_at - monotonic())))
            memory, peak = self._memory() if limit else (0, 0)
            if peak > limit:
                self._kill()
                used = f"{peak / 1e6:,.0f} MB, and its max_memory is {limit / 1e6:,.0f} MB"
                return _crash(runs, f"Out of memory: its process used {used}")
            if endings:
                # An interruption may have struck in any library, and left it in any state.
                # And memory that this job has leaked must not make a later one fail.
                leaked = memory > (self._first_memory + limit) / 2
                worn = self._jobs >= (self.isolate.max_jobs or math.inf)
                due = any(run.due_to_stop(monotonic()) for run in runs)  # it also interrupts itself
                self.spent = due or leaked or worn
                return _adopt(runs, endings)
            if link.broken or (interrupted and monotonic() >= act_at):
                how = self._kill()
                if was_idle and link.undelivered:  # it died before the handler could begin
                    return _give_back(runs)
                if interrupted:
                    return _stop(runs, f"it was asked to stop, and then its process {how}")
                return _crash(runs, f"Crashed: its process {how}")
            state.valid_until, state.interrupt_at = term.valid_until, context.interrupt_at
            if not interrupted and (interrupted := self._interrupt_if_due(runs)):
                act_at = monotonic() + self._stuck_after

    def dismiss(self) -> None:
        if self._ending is None and self._exit_by == math.inf:
            self._exit_by = monotonic() + EXIT_GRACE
            self._link.send(None)

    def end(self) -> None:
        """Let it run its shutdown hooks, then kill whatever is left of it and its subprocesses."""
        self.dismiss()
        while not (self._ending or self._link.broken) and monotonic() < self._exit_by:
            self._link.receive(TICK)
        self._kill()
        self._link.close()
        self.generation.numbers_in_use.discard(self._number)

    def _listen(self, runs: list[Run], timeout: float) -> Any:
        """Act on the child's messages. Returns the runs' endings if they have come."""
        for topic, body in self._link.receive(timeout):
            if topic == "done":
                return body
            if topic == "notes":
                runs[body[0]].notes = RelayedNotes(body[1])
            else:
                self._link.send(admits(runs), wait=True)
        return None

    def _interrupt_if_due(self, runs: list[Run]) -> bool:
        now = monotonic()
        for run in runs:
            if stop := run.due_to_stop(now):
                run.stop = stop
                self._state.stop_id, self._state.stop_reason = run.id, REASONS.index(stop.reason)
                with suppress(ProcessLookupError):
                    os.kill(self._pid, signal.SIGUSR1)
                return True
        return False

    def _memory(self) -> tuple[int, int]:
        """Its resident bytes, now and at their peak. A process that has exited has none."""
        status = b""
        with suppress(OSError):
            status = Path(f"/proc/{self._pid}/status").read_bytes()
        kilobytes = dict(re.findall(rb"Vm(RSS|HWM):\s*(\d+)", status))
        return 1024 * int(kilobytes.get(b"RSS", 0)), 1024 * int(kilobytes.get(b"HWM", 0))

    def _kill(self) -> str:
        self._ending = self._ending or self.generation.template.kill(self._pid)
        return self._ending


def _adopt(runs: list[Run], endings: list[Any]) -> None:
    for run, (outcome, death_logged, notes) in zip(runs, endings, strict=True):
        run.outcome, run.death_logged = outcome, death_logged
        run.notes = None if notes is None else RelayedNotes(notes)


def _give_back(runs: list[Run]) -> None:
    for run in runs:
        run.outcome = given_back(run, started=False)


def _crash(runs: list[Run], message: str) -> None:
    for run in runs:
        run.outcome = crashed(run, message)


def _stop(runs: list[Run], message: str) -> None:
    """End them as ``Interrupted`` would. In a chunk, one job's cancel stops the others too."""
    now = monotonic()
    for run in runs:
        run.stop = run.due_to_stop(now) or Stop(StopReason.SHUTDOWN, now)
        run.outcome = from_exception(run, Interrupted(message))
