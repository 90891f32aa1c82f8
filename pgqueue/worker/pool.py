"""The threads that run handlers, and the watchdog that replaces those that are stuck.

The pool is not built on concurrent.futures, which blocks exit on a stuck job and costs more than a
short job does.
"""

import contextvars
import itertools
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from operator import attrgetter
from queue import Empty, SimpleQueue
from time import monotonic, sleep
from typing import TypeAlias, TypeVar

import attrs

from pgqueue.events import JobStuck, ThreadEnding
from pgqueue.model.errors import DatabaseError
from pgqueue.runtime.calling import bind
from pgqueue.runtime.outcomes import given_back
from pgqueue.runtime.routes import Route
from pgqueue.runtime.run import Binding, Pace, Run, StopReason, WorkerContext
from pgqueue.store import Store, fleet
from pgqueue.worker.executor import Executor
from pgqueue.worker.holds import Holds
from pgqueue.worker.isolation import Isolation
from pgqueue.worker.loop import Signal
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")

STUCK = "Job %d (%s) is stuck: it ignores its timeout. isolate=True would make the timeout exact"

#: Tasks a second that a thread must keep up to go on alone. More threads would gain little there.
SOLO_RATE = 10_000
#: Tasks in one claim from which that is tried, which is that rate for as long as a claim lasts.
SOLO_BATCH = 300
#: Seconds between looks at its progress, and the most between tries that fail.
SOLO_LOOK, SOLO_PAUSE = 0.005, 2.0

#: What one thread takes on at a time: one job, or a chunk.
Task: TypeAlias = Run | list[Run]
N = TypeVar("N", int, float)

_finished_of: "Callable[[PoolThread], int]" = attrgetter("finished")
_seconds_of: "Callable[[PoolThread], float]" = attrgetter("seconds")


def runs_of(task: Task) -> list[Run]:
    return task if isinstance(task, list) else [task]


@attrs.define(eq=False)
class PoolThread:
    """What one thread is doing and has done. Only that thread writes it, so it has no lock."""

    thread: threading.Thread = attrs.field(init=False)
    task: Task | None = None
    finished: int = 0
    seconds: float = 0.0
    #: Whether a spare thread has taken its place, so that it ends with its stuck job.
    replaced: bool = False


class Solo:
    """Lets one thread run very quick tasks alone, while the others sleep.

    Such tasks need only the interpreter, and threads that pass it back and forth lose up to a third
    of their time. One sleeping thread watches, and wakes the rest as soon as the tasks slow down.
    """

    def __init__(self) -> None:
        self.is_on = False
        self._runner: PoolThread | None = None
        self._watching = threading.Lock()
        self._try_at, self._pause = 0.0, SOLO_LOOK

    def consider(self, tasks: int) -> None:
        """A worker claims so many tasks at once only if they have been very quick."""
        if tasks >= SOLO_BATCH and not self.is_on and monotonic() >= self._try_at:
            self._runner, self.is_on = None, True

    def runs_alone(self, thread: PoolThread) -> bool:
        """The first thread to ask does. Any other returns only when it is needed again."""
        runner = self._runner = self._runner or thread
        if runner is thread:
            return True
        with self._watching:
            slow_looks = 0
            while self.is_on and self._runner is runner:
                before = runner.finished
                sleep(SOLO_LOOK)
                if runner.finished - before >= SOLO_RATE * SOLO_LOOK:
                    slow_looks, self._pause = 0, SOLO_LOOK
                elif (slow_looks := slow_looks + 1) > 1:  # one may be a claim that had the GIL
                    self._pause = min(4 * self._pause, SOLO_PAUSE)
                    self._try_at, self.is_on = monotonic() + self._pause, False
        return False


class ThreadPool:
    def __init__(
        self,
        context: WorkerContext,
        store: Store,
        subscribers: Subscribers,
        holds: Holds,
        isolation: Isolation | None = None,
        *,
        inline: bool = False,
        raise_errors: bool = False,
    ) -> None:
        """An ``inline`` pool has one thread, the caller's, which works in ``work_here``.

        Without ``isolation``, isolated kinds run on the threads too.
        """
        self._context, self._store, self._subscribers = context, store, subscribers
        self._inline, self._isolation = inline, isolation
        #: Runs whose outcome is decided, for the completer.
        self.done: deque[Run] = deque()
        self.has_done, self.runs_low = Signal(), Signal()
        self.holds = holds
        self._executor = Executor(
            subscribers,
            self.holds,
            self.done.append,
            self._read_cancels,
            inline=inline,
            raise_errors=raise_errors,
        )
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self.last_submitted: Task | None = None
        self._submitted = self._low_water = 0
        self._paces: dict[str, Pace] = defaultdict(Pace)
        #: The tasks, by identity, of each queue that ``tasks_in`` was asked about.
        self._counted: dict[str, set[int]] = {}
        self._numbers = itertools.count(1)
        self._resizing = threading.Lock()
        #: The sums of the threads that were replaced and have ended.
        self._retired = PoolThread()
        #: Replaced, never changed, so that it is read without a lock.
        self._threads: list[PoolThread] = []
        self._abandoned, self._solo = False, Solo()
        if inline:
            self._threads = [PoolThread()]
            self._threads[0].thread = threading.current_thread()

    def bind(self, kind: str, route: Route, *, limited: bool, keep: bool) -> Binding:
        """What the runs of a kind in one queue share."""
        return bind(kind, route, self._context, self._paces[kind], limited=limited, keep=keep)

    def is_slow(self, kind: str) -> bool:
        return kind in self._paces and self._paces[kind].slow

    @property
    def size(self) -> int:
        """Its threads, counting both a stuck one and its spare."""
        return len(self._threads)

    @property
    def waiting(self) -> int:
        return self._tasks.qsize()

    @property
    def busy(self) -> int:
        """Tasks that are waiting or running."""
        return 0 if self._abandoned else self._submitted - self._sum(_finished_of)

    def work_done(self) -> tuple[int, float]:
        """How many tasks have ended, and the seconds that they took."""
        return self._sum(_finished_of), self._sum(_seconds_of)

    def _sum(self, count_of: Callable[[PoolThread], N]) -> N:
        with self._resizing:
            return sum(map(count_of, self._threads), count_of(self._retired))

    def running(self) -> list[Task]:
        return [task for thread in self._threads if (task := thread.task)]

    def overdue(self, since: float) -> list[Task]:
        """The tasks whose timeout had passed by then. An isolated one is killed instead."""
        return [
            task
            for task in self.running()
            for run in runs_of(task)[:1]
            if run.deadline <= since and not (run.binding.route.isolate and self._isolation)
        ]

    def runs(self) -> list[Run]:
        """Those that are on a thread."""
        return [run for task in self.running() for run in runs_of(task)]

    def tasks_in(self, queue: str) -> int:
        """How many of a queue's tasks are waiting or running. Counting begins when first asked."""
        if queue not in self._counted:
            counted = self._counted[queue] = set()
            for thread in self._threads:
                if (task := thread.task) and runs_of(task)[0].lane.queue == queue:
                    counted.add(id(task))
                    if thread.task is not task:  # it ended meanwhile
                        counted.discard(id(task))
        return len(self._counted[queue])

    def owns_current_thread(self) -> bool:
        return any(each.thread is threading.current_thread() for each in self._threads)

    def set_low_water(self, tasks: int) -> None:
        """Set ``runs_low`` whenever a task ends with no more than this many waiting."""
        self._low_water = tasks

    def submit(self, tasks: Sequence[Task]) -> None:
        self._submitted += len(tasks)
        self.last_submitted = tasks[-1] if tasks else self.last_submitted
        for task in tasks if self._counted else ():
            self._counted.get(runs_of(task)[0].lane.queue, set()).add(id(task))
        self._solo.consider(len(tasks))
        deque(map(self._tasks.put, tasks), 0)

    def withdraw(self) -> list[Task]:
        """Take out every task that has not started."""
        tasks: list[Task] = []
        with suppress(Empty):
            # One call keeps the GIL throughout, so no thread starts a task from among these.
            tasks.extend(iter(self._tasks.get_nowait, None))
            self._tasks.put(None)
        self._submitted -= len(tasks)
        return tasks

    def give_back(self, task: Task) -> None:
        for run in runs_of(task):
            run.outcome = given_back(run, started=False)
            self.done.append(run)
        self._counted.get(run.lane.queue, set()).discard(id(task))
        self.has_done.set()

    def cancel(self, ids: Collection[int]) -> None:
        """These are all the jobs with a request to cancel: stop those that run, and start none."""
        self._executor.hear_of_cancels(wanted := set(ids))
        for run in self.runs() if wanted else ():
            if run.id in wanted and not run.stop:
                run.ask_to_stop(StopReason.CANCEL, monotonic())
                self._context.sound_alarm()

    def add_thread(self) -> None:
        new, name = PoolThread(), f"pgqueue-job-{next(self._numbers)}"
        new.thread = threading.Thread(target=self._serve, args=(new,), name=name, daemon=True)
        self._threads = [*self._threads, new]
        new.thread.start()

    def replace(self, task: Task) -> None:
        """Start a spare thread in place of the one that is stuck in this task, once."""
        with self._resizing:
            for thread in self._threads:
                if thread.task is task and not thread.replaced and not self._inline:
                    thread.replaced = True
                    self.add_thread()
                    self.runs_low.set()

    def dismiss(self) -> None:
        """Let every thread end once it has nothing to run."""
        for _ in self._threads:
            self._tasks.put(None)

    def join(self, deadline: float) -> None:
        for each in () if self._inline else self._threads:
            each.thread.join(max(0, deadline - monotonic()))

    def work_here(self, *, until_empty: bool = False) -> None:
        """Run an inline pool's tasks. Handlers see the caller's context variables."""
        try:
            self._work(self._threads[0], contextvars.copy_context(), until_empty=until_empty)
        except BaseException:
            self._abandoned = True  # no thread is left to finish anything
            self._threads[0].task = None
            self.has_done.set()
            raise

    def _serve(self, thread: PoolThread) -> None:
        self._work(thread, contextvars.Context(), until_empty=False)
        if thread.replaced:
            with self._resizing:
                self._threads = [other for other in self._threads if other is not thread]
                self._retired.finished += thread.finished
                self._retired.seconds += thread.seconds
        self._subscribers.emit(ThreadEnding())

    def _work(
        self, thread: PoolThread, variables: contextvars.Context, *, until_empty: bool
    ) -> None:
        """Run tasks until dismissed. This loop runs for every job, so it avoids calls."""
        get, waiting, counted = self._tasks.get, self._tasks.qsize, self._counted
        execute, execute_chunk = self._executor.execute, self._executor.execute_chunk
        has_done, runs_low, solo = self.has_done, self.runs_low, self._solo
        while not (thread.replaced or (until_empty and not waiting())) and (task := get()):
            thread.task = task
            # Each task gets a copy of the context variables, so it inherits nothing from the last.
            run = task if isinstance(task, Run) else task[-1]
            if run.binding.route.isolate and self._isolation:
                self._isolation.execute(runs_of(task), self._executor)
            elif isinstance(task, Run):
                variables.copy().run(execute, task)
            else:
                variables.copy().run(execute_chunk, task)
            if run.took:  # one that was skipped says nothing of its kind's pace
                run.binding.pace.record(run.took)
            thread.task = None
            if counted and run.lane.queue in counted:
                counted[run.lane.queue].discard(id(task))
            thread.seconds += run.took
            thread.finished += 1
            if has_done.is_clear():
                has_done.set()
            if waiting() <= self._low_water:
                runs_low.set()
            if solo.is_on and solo.runs_alone(thread):
                # Claims are sized as if every thread worked, so it counts its time for each.
                thread.seconds += run.took * (len(self._threads) - 1)

    def _read_cancels(self) -> Collection[int]:
        try:
            return fleet.pulse(self._store).cancelling
        except DatabaseError:  # an outage does not keep a claimed job from running
            return ()


class Watchdog:
    """Notices handlers that go on past their timeout. Nothing is injected into a thread."""

    def __init__(
        self,
        settings: Settings,
        pool: ThreadPool,
        subscribers: Subscribers,
        on_change: Callable[[list[int]], None],
    ) -> None:
        """``on_change`` gets the ids of all the stuck jobs."""
        self._settings, self._pool = settings, pool
        self._subscribers, self._on_change = subscribers, on_change
        self._stuck: set[int] = set()
        self.stuck_threads = 0

    def step(self) -> None:
        # A job that ignores a cancel is not stuck: a new process would cost its neighbours.
        tasks = self._pool.overdue(since=monotonic() - self._settings.stuck_after)
        for task in tasks:  # spare threads take their place, up to as many again
            if self._pool.size < 2 * self._settings.threads:
                self._pool.replace(task)
        self.stuck_threads = len(tasks)
        self._report([run for task in tasks for run in runs_of(task)])

    def _report(self, stuck: list[Run]) -> None:
        known, self._stuck = self._stuck, {run.id for run in stuck}
        if known != self._stuck:
            self._on_change(sorted(self._stuck))
        for run in stuck:
            if run.id not in known:
                kind = run.binding.kind
                logger.error(STUCK, run.id, kind)
                self._subscribers.emit(JobStuck(run.id, kind, run.lane.queue, run.attempt))
