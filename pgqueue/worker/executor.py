"""Takes a claimed job through its run, on the thread that calls it."""

from collections.abc import Callable, Collection
from time import monotonic
from typing import Any

from pgqueue.events import JobStarted
from pgqueue.model.errors import DecodeError, Interrupted, Unreadable
from pgqueue.model.results import Verdict
from pgqueue.model.signatures import Parameters
from pgqueue.model.states import JobState
from pgqueue.model.work import EXPIRED
from pgqueue.mux.tasks import Task
from pgqueue.runtime.calling import call_chunk
from pgqueue.runtime.interrupts import call_exposed
from pgqueue.runtime.job import Job, running_job
from pgqueue.runtime.outcomes import from_exception, from_result, given_back, log_swallowed
from pgqueue.runtime.run import Run, Stop, StopReason
from pgqueue.store.encryption.columns import ARGS
from pgqueue.worker.holds import Holds
from pgqueue.worker.subscribers import Subscribers

#: The modules that every handler is called through.
CALLERS = (
    __name__,
    call_chunk.__module__,
    call_exposed.__module__,
    Task.__module__,
    Parameters.__module__,
)


class Executor:
    def __init__(
        self,
        subscribers: Subscribers,
        holds: Holds,
        on_done: Callable[[Run], None],
        read_cancels: Callable[[], Collection[int]],
        *,
        inline: bool,
        raise_errors: bool,
    ) -> None:
        """``inline`` means on the application's own thread, where Ctrl-C arrives."""
        self._subscribers, self._on_done, self._read_cancels = subscribers, on_done, read_cancels
        self._inline, self._raise_errors = inline, raise_errors
        self._holds = holds
        self._cancelled: Collection[int] = ()

    def hear_of_cancels(self, ids: Collection[int]) -> None:
        self._cancelled = frozenset(ids)

    def execute(self, run: Run) -> None:
        """This runs for every job, so it avoids calls that most jobs do not need."""
        run.started_at = started_at = monotonic()
        if started_at > run.claim.term.valid_until or run.id in self._cancelled:
            self.skip(run)
            return
        holds = self._holds
        if (holds.asked or run.claim.token.claim <= holds.last_stale_claim) and holds.keep_back(
            run
        ):
            self.skip(run)
            return
        if run.row.expires_at is not None and run.started_too_late:
            self._expire(run)
            return
        try:
            running_job.set(job := self._prepare(run))
            result = run.binding.call(job)
            if result is not None or run.notes:
                log_swallowed(run, None)
                run.outcome = run.outcome or from_result(run, result)
                holds.hear(run)
        except BaseException as error:
            self._fail([run], error)
        else:
            run.took = monotonic() - started_at
            self._on_done(run)

    def execute_chunk(self, chunk: list[Run]) -> None:
        runs, jobs = [], []
        for run in self.startable(chunk):
            try:
                jobs.append(self._prepare(run))
                runs.append(run)
            except Exception as error:  # it fails alone
                run.outcome = from_exception(run, error)
                self.finish(run)
        if not jobs:
            return
        try:
            running_job.set(jobs[0])
            for run, result in zip(runs, call_chunk(jobs), strict=True):
                run.outcome = run.outcome or from_result(run, result)
        except BaseException as error:
            self._fail(runs, error)
        else:
            for run in runs:
                self.finish(run)

    def startable(self, task: list[Run]) -> list[Run]:
        """Start the runs' clocks, and end those that may no longer start."""
        cancelled = self._cancelled
        if task[0].binding.route.chunking:  # it may have been filling for long, so read them anew
            cancelled = {*cancelled, *self._read_cancels()}
        runs, started_at = [], monotonic()
        for run in task:
            run.started_at = started_at
            lost = started_at > run.claim.term.valid_until
            if lost or run.id in cancelled or self._holds.keep_back(run):
                self.skip(run)
            elif run.started_too_late:
                self._expire(run)
            else:
                runs.append(run)
        return runs

    def announce(self, run: Run) -> None:
        if self._subscribers.want_starts:
            run.announced = True
            self._subscribers.emit(
                JobStarted(run.id, run.binding.kind, run.lane.queue, run.attempt, run.waited)
            )

    def skip(self, run: Run) -> None:
        """Give back a job that was cancelled or held, or that may be another worker's by now.

        The store sees the request to cancel, if that still stands.
        """
        run.outcome = given_back(run, started=False)
        self._on_done(run)

    def _expire(self, run: Run) -> None:
        unstarted = given_back(run, started=False)
        run.outcome = unstarted._replace(state=JobState.CANCELLED, message=EXPIRED)
        self._on_done(run)

    def _prepare(self, run: Run) -> Job[Any]:
        """Announce the run, and decode its args."""
        if self._subscribers.want_starts:
            self.announce(run)
        try:
            return Job(run, run.binding.route.decode(run.encoded_args))
        except DecodeError as error:  # they may have been written by a newer release
            if store := run.binding.context.store:
                # If the args are still sealed, this raises the reason.
                ARGS.open(store.keys, run.encoded_args, kind=run.binding.kind)
            raise Unreadable(str(error)) from error

    def _fail(self, runs: list[Run], error: BaseException) -> None:
        _drop_own_frames(error)
        ctrl_c = self._inline and isinstance(error, KeyboardInterrupt)
        # In a chunk, one job's cancel interrupts the others too. They use no attempt.
        interrupted = isinstance(error, Interrupted) and any(run.stop for run in runs)
        for run in runs:
            if interrupted:
                run.stop = run.due_to_stop(now := monotonic()) or Stop(StopReason.SHUTDOWN, now)
            log_swallowed(run, error)
            if run.outcome is None:
                run.outcome = (
                    given_back(run, started=True) if ctrl_c else from_exception(run, error)
                )
            self.finish(run)
        if ctrl_c or (self._raise_errors and not isinstance(error, Verdict | Interrupted)):
            raise error

    def finish(self, run: Run, *, since: float | None = None) -> None:
        """Pass on a run that has its outcome. It has taken the time since it started."""
        run.took = monotonic() - (since or run.started_at)
        self._holds.hear(run)
        self._on_done(run)


def _drop_own_frames(error: BaseException) -> None:
    """Start its traceback at the application's code. Ours would be half of what is stored."""
    entry = error.__traceback__
    while entry and entry.tb_next and entry.tb_frame.f_globals.get("__name__") in CALLERS:
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)
