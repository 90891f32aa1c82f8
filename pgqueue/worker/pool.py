"""The threads that run handlers.

Not concurrent.futures, which blocks exit on a stuck job and costs more than a short job does.
"""

import contextvars
import itertools
import threading
from collections import deque
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeAlias

from pgqueue.events import JobStarted, ThreadEnding
from pgqueue.model.errors import Interrupted
from pgqueue.model.results import Complete, Verdict
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.mux import notes
from pgqueue.mux.context import Stop
from pgqueue.mux.job import Job
from pgqueue.mux.outcomes import from_exception, from_result, given_back, run_chunk
from pgqueue.worker.loop import Signal
from pgqueue.worker.subscribers import Subscribers

#: One job, or a chunk.
Task: TypeAlias = Job[Any] | list[Job[Any]]

#: A job that runs for longer is slow, and one that waits longer for a thread is given back.
PATIENCE = 0.1
WARY_RUNS = 20


def jobs_of(task: Task) -> list[Job[Any]]:
    return task if isinstance(task, list) else [task]


def _is_bare_complete(result: object) -> bool:
    return type(result) is Complete and result.output is None


def _failure(job: Job[Any], error: BaseException) -> Outcome:
    try:
        return from_exception(job, error)
    except BaseException:  # from the application's backoff, __str__ or log handler
        message = f"{type(error).__name__}, and another error while handling it"
        return Outcome(job.id, job._claim.token, JobState.DEAD, message=message)


class Seat:
    """One thread's place in the pool."""

    def __init__(self, capture_logs: bool, *, inline: bool = False) -> None:
        self.job: Job[Any] | None = None
        self.task: Task | None = None
        self.finished, self.seconds = 0, 0.0
        #: Whether a spare thread has taken its place, so that it ends with its stuck job.
        self.replaced = False
        self.capture_logs, self.inline = capture_logs, inline
        self.owner = threading.current_thread() if inline else None
        #: Each job runs in a copy of this, so that it inherits nothing from the last.
        self.context = contextvars.copy_context() if inline else contextvars.Context()
        self.context.run(notes.seat.set, self)


class Pool:
    def __init__(self, subscribers: Subscribers, capture_logs: bool) -> None:
        self._subscribers, self._capture_logs = subscribers, capture_logs
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._numbers = itertools.count(1)
        self._submitted = self._finished_by_retired = 0
        self._seconds_of_retired = 0.0
        self._reseating = threading.Lock()
        self.seats: list[Seat] = []
        #: Jobs whose outcome is decided, for the completer.
        self.done: deque[Job[Any]] = deque()
        self.has_done, self.runs_low = Signal(), Signal()
        #: ``runs_low`` is set whenever a job ends with no more than this many waiting.
        self.low_water = 0
        #: The tasks of each queue that has a thread cap, by identity.
        self.capped: dict[str, set[int]] = {}
        self.raise_errors = False
        #: Whether its only thread was the caller's, and has left with an exception.
        self.deserted = False

    def add_thread(self) -> None:
        seat = Seat(self._capture_logs)
        name = f"pgqueue-job-{next(self._numbers)}"
        thread = threading.Thread(target=self._serve, args=(seat,), name=name, daemon=True)
        self.seats = [*self.seats, seat]
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def replace(self, task: Task) -> None:
        """Start a spare thread in place of the one that is stuck in this task, once."""
        with self._reseating:
            for seat in self.seats:
                if seat.task is task and not seat.replaced and not seat.inline:
                    seat.replaced = True
                    self.add_thread()

    def add_caller(self) -> Seat:
        self.seats.append(Seat(self._capture_logs, inline=True))
        return self.seats[-1]

    def dismiss(self) -> None:
        """Let every thread end once it has nothing to run."""
        for _ in self.seats:
            self._tasks.put(None)

    def join(self, deadline: float) -> None:
        for thread in self._threads:
            thread.join(max(0, deadline - monotonic()))

    def submit(self, tasks: list[Task]) -> None:
        self._submitted += len(tasks)
        deque(map(self._tasks.put, tasks), 0)

    def withdraw(self) -> None:
        """Give back every task that has not started."""
        try:
            while task := self._tasks.get_nowait():
                self._submitted -= 1
                self.give_back(task)
            self._tasks.put(None)
        except Empty:
            pass

    def give_back(self, task: Task) -> None:
        for job in jobs_of(task):
            job._outcome = given_back(job, started=False)
            self.done.append(job)
        self.capped.get(job.queue, set()).discard(id(task))
        self.has_done.set()

    @property
    def waiting(self) -> int:
        return self._tasks.qsize()

    @property
    def busy(self) -> int:
        """Tasks that are waiting or running."""
        if self.deserted:
            return 0
        return self._submitted - self.work_done()[0]

    def work_done(self) -> tuple[int, float]:
        """How many tasks have ended, and the seconds that they took."""
        with self._reseating:
            finished = self._finished_by_retired + sum([seat.finished for seat in self.seats])
            return finished, self._seconds_of_retired + sum([seat.seconds for seat in self.seats])

    def running(self) -> list[Task]:
        return [task for seat in self.seats if (task := seat.task)]

    def running_jobs(self) -> list[Job[Any]]:
        return [job for task in self.running() for job in jobs_of(task)]

    def _serve(self, seat: Seat) -> None:
        self.work(seat)
        if seat.replaced:
            with self._reseating:
                self.seats = [other for other in self.seats if other is not seat]
                self._finished_by_retired += seat.finished
                self._seconds_of_retired += seat.seconds
        self._subscribers.emit(ThreadEnding())

    def work(self, seat: Seat, *, until_empty: bool = False) -> None:
        """Run tasks until dismissed. Every line here is paid for by every job."""
        get, waiting, done = self._tasks.get, self._tasks.qsize, self.done.append
        fresh_context, subscribers, capped = seat.context.copy, self._subscribers, self.capped
        has_done, runs_low = self.has_done, self.runs_low
        while not (seat.replaced or (until_empty and not waiting())) and (task := get()):
            job = task[0] if isinstance(task, list) else task
            handling, claim = job._handling, job._claim
            job._started = started = monotonic()
            seat.job, seat.task = job, task
            try:
                # It may be another worker's by now, or no longer count against its rate.
                if started > claim.term.valid_until or started > claim.start_by:
                    self.give_back(task)
                elif job is not task:
                    fresh_context().run(self._run_chunk, seat, jobs_of(task))
                else:
                    try:
                        if subscribers.want_starts:
                            self._announce(job)
                        job.args = handling.route.decode(job._row[5])
                        result = fresh_context().run(handling.call, job)
                        if job._notes or (result is not None and not _is_bare_complete(result)):
                            job._outcome = from_result(job, result)
                    except BaseException as error:
                        fresh_context().run(self._fail, seat, [job], error)
                    else:
                        job._took = monotonic() - started
                        done(job)
            finally:
                took = monotonic() - started
                if took > PATIENCE:
                    handling.pace.wary = WARY_RUNS
                elif handling.pace.wary > 0:
                    handling.pace.wary -= 1
                if capped and handling.key.queue in capped:
                    capped[handling.key.queue].discard(id(task))
                seat.job = seat.task = None
                seat.seconds += took
                seat.finished += 1
            if has_done.is_clear():
                has_done.set()
            if waiting() <= self.low_water:
                runs_low.set()

    def _announce(self, job: Job[Any]) -> None:
        event = JobStarted(job.id, job.kind, job.queue, job.attempt, job._wait_time())
        self._subscribers.emit(event)

    def _run_chunk(self, seat: Seat, chunk: list[Job[Any]]) -> None:
        jobs, unreadable = [], []
        for job in chunk:
            job._started = chunk[0]._started
            if self._subscribers.want_starts:
                self._announce(job)
            try:
                job.args = job._handling.route.decode(job._row[5])
                jobs.append(job)
            except Exception as error:  # it fails alone
                unreadable.append((job, error))
        for job, problem in unreadable:
            self._finish(job, _failure(job, problem))
        try:
            outcomes = list(map(from_result, jobs, run_chunk(jobs) if jobs else ()))
        except BaseException as error:
            self._fail(seat, jobs, error)
        else:
            for job, outcome in zip(jobs, outcomes, strict=True):
                self._finish(job, outcome)

    def _fail(self, seat: Seat, jobs: list[Job[Any]], error: BaseException) -> None:
        ctrl_c = seat.inline and isinstance(error, KeyboardInterrupt)
        # In a chunk, one job's cancel interrupts the others too. They go back free.
        bystanders = isinstance(error, Interrupted) and any(job._stop for job in jobs)
        for job in jobs:
            if bystanders and not job._stop:
                job._stop = job._reason_to_stop(monotonic()) or (Stop.SHUTDOWN, 0.0)
            self._finish(job, given_back(job, started=True) if ctrl_c else _failure(job, error))
        if ctrl_c or (self.raise_errors and not isinstance(error, Verdict | Interrupted)):
            self.has_done.set()
            raise error

    def _finish(self, job: Job[Any], outcome: Outcome) -> None:
        job._outcome, job._took = outcome, monotonic() - job._started
        self.done.append(job)
