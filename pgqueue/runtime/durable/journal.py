"""What all named calls share: finding an outcome by name, saving one, and unwinding at a wait."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from pgqueue.codec import decode_json
from pgqueue.drivers.transactions import holds_writes, is_open, may_hold_write_lock
from pgqueue.model.checks import MAX_INT
from pgqueue.model.durable import MAX_CALLS, OPEN, Call, Sort, State, Wait
from pgqueue.model.errors import (
    DatabaseError,
    DatabaseUnavailable,
    DecodeError,
    InvalidInput,
    JobLost,
    Suspended,
    Unreadable,
)
from pgqueue.model.results import MoveToDlq
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller, Note, Outcome
from pgqueue.runtime.notes import Journal, OpenStep
from pgqueue.runtime.run import Run
from pgqueue.store import Store
from pgqueue.store.durable import calls
from pgqueue.store.durable.calls import lost
from pgqueue.store.jobs import results

T = TypeVar("T")

#: A framework's middleware sets it to a function that tells whether a transaction is open.
in_transaction: ContextVar[Callable[[], bool]] = ContextVar("pgqueue_in_transaction")

#: Seconds between tries while the database is away: little beside a restart or a failover.
RETRY_EVERY = 0.1
#: Heartbeats that may get through while a call keeps failing: a default lease of them. After that
#: the fault is the call's own, and no outage.
MAX_HEARTBEATS = 15

#: How a handler spells each sort of call.
_METHODS = {"wait": "job.wait", "signal": "job.wait_for", "message": "job.receive"}


class SavedCalls:
    """A run's way to its job's saved calls, on behalf of the call or the key of this name."""

    __slots__ = ("_joins", "journal", "name", "run", "store")

    def __init__(self, run: Run, store: Store, name: str, conn: object = None) -> None:
        self.run, self.name, self._joins = run, name, conn is not None
        self.store = store.on(conn) if self._joins else store
        self.journal: Journal = run.open_notes().journal or self.read(self._open_journal)

    def retry_outages(self, function: Callable[..., T], *args: object) -> T:
        """Repeat a call to the store while the database is away, however long that lasts.

        To give up would repeat a step's effect, and a handler might take the error for an outcome.
        """
        renewals: set[float] = set()
        while True:
            try:
                return function(*args)
            except (DatabaseError, JobLost) as error:
                renewals.add(self.run.claim.term.valid_until)
                is_outage = isinstance(error, DatabaseUnavailable) and self.store.conn is None
                if not is_outage or len(renewals) > MAX_HEARTBEATS:
                    if not self._joins:  # or else it is the handler's transaction that has failed
                        self.run.open_notes().store_error = error
                    raise
                self.run.check()
            time.sleep(RETRY_EVERY)

    def read(self, function: Callable[..., T], *args: object) -> T:
        """Fetch or decode what is stored. A handler must not take a failure here for an outcome."""
        try:
            return self.retry_outages(function, *args)
        except Unreadable as error:
            stop_as_unreadable(self.run, error)
        except DecodeError as error:
            _stop_at_outcome(self.run, self.name, error)

    def _open_journal(self) -> Journal:
        """One statement reads for all the jobs that were claimed together."""
        run, claim, replays = self.run, self.run.claim, self.run.binding.context.replays
        # The caller's snapshot may be too old for the other jobs, and its locks may block the read.
        if not self._joins and claim.calls is None and len(claim.ids) > 1:
            with claim.reading:
                if claim.calls is None:
                    claim.calls = calls.calls_ahead(
                        self.store, [i for i in claim.ids if i not in replays]
                    )
        saved = claim.calls.pop(run.id, None) if claim.calls else None
        if saved is None:
            saved = replays.read(self.store, run.id, run.attempt)
        last = next((call.place for call in reversed(saved.values())), 0)
        last_non_step = next((c.place for c in reversed(saved.values()) if c.sort != "step"), 0)
        notes = run.open_notes()
        notes.journal = notes.journal or Journal(saved, last, last_non_step)
        return notes.journal


class NamedCall(SavedCalls):
    """One named call of a run, from when the handler reaches it until it has an outcome."""

    __slots__ = ("caller", "saved", "sort")

    def __init__(self, run: Run, name: str, sort: Sort, conn: object = None) -> None:
        self.sort, self.caller = sort, Caller(run.id, run.claim.token)
        raise_if_stopped(run)
        if (store := run.binding.context.store) is None:
            needs_database(self.method)
        super().__init__(run, store, name, conn)
        #: What an earlier run has saved of it.
        self.saved: Call | None = self.journal.saved.get(name)
        if name in self.journal.used or (self.saved and self.saved.sort != sort):
            self.read(self._refuse_a_second_use)
        if self.saved is None and self.journal.last_place >= MAX_CALLS:
            raise MoveToDlq(
                f"a job has at most {MAX_CALLS:,} steps, waits, calls and undos, and"
                f" {name!r} would be one more: give each more work, or go on in a new job"
            )
        if sort not in ("step", "undo"):
            self._refuse_unless_it_can_wait()
        if self.journal.unsaved or self.journal.uncommitted:
            self._save_failures()

    def __str__(self) -> str:
        return f"{self.method}({self.name!r})"

    @property
    def method(self) -> str:
        return _METHODS.get(self.sort) or f"job.{self.sort}"

    def new(self, state: State, body: str = "null") -> Call:
        self.journal.last_place = self.journal.reached = place = self.journal.last_place + 1
        if self.sort != "step":
            self.journal.last_non_step = place
        return Call(self.name, self.sort, state, place, body)

    def enclosing_step(self) -> OpenStep | None:
        """The innermost step whose function this thread is running."""
        for step in self.journal.open_steps[::-1]:
            if step.thread == threading.get_ident():
                return step
        return None

    def save(self, call: Call) -> Call:
        """It is saved even if another thread has since reached a wait, or a step would repeat."""
        if unreadable := self.run.open_notes().unreadable:  # a step's function may have caught it
            raise unreadable
        if self.journal.published_in_step:
            self._save_published()
        if not self.retry_outages(self._write, call):
            self.run.open_notes().store_error = error = lost(self.caller)
            raise error
        if self._joins:
            self.journal.joined = self.store.conn, self.name
        return call

    def mark_used(self) -> None:
        """The handler is about to get the outcome, so the name is used up."""
        self.journal.used.add(self.name)
        if self.saved:
            self.journal.reached = max(self.journal.reached, self.saved.place)
        if self.sort not in ("step", "undo") and (self.saved is None or self.saved.state in OPEN):
            _renew_attempts(self.run)

    def suspend(self, wait: Wait) -> NoReturn:
        """The outcome is set here, so that a handler which swallows the exception still waits."""
        state = JobState.SCHEDULED if self.sort == "wait" else JobState.PENDING
        _renew_attempts(self.run)
        outcome = Outcome(*self.caller, state, refund=True, wait=wait)
        self.run.outcome = with_attempts(self.run, outcome)
        self.run.binding.context.replays.keep(self.run.id, self.run.attempt, self.journal.saved)
        self.journal.raised.clear()  # their tracebacks refer to the run
        raise _suspended(self.run, wait)

    def _must_join(self) -> bool:
        """Whether a write on the worker's own connection would wait for the handler's."""
        return self._joins and (
            self.run.open_notes().completed_in or may_hold_write_lock(self.store.conn)
        )

    def _save_published(self) -> None:
        """Store the values before the outcome of their step, which a replay then skips."""
        self.journal.published_in_step = False
        notes = [Note(*self.caller, *body) for body in self.run.open_notes().published_bodies()]
        store = self.store if self._must_join() else self.run.binding.context.store
        self.retry_outages(results.save_published, store, self.caller, notes)

    def _save_failures(self) -> None:
        """The handler has gone on after a step's failure, so that failure is now an outcome.

        It is saved on the worker's own connection if it can be, where no rollback can undo it.
        """
        journal, store, must_join = self.journal, self.run.binding.context.store, self._must_join()
        if journal.published_in_step:
            self._save_published()
        with journal.saving:
            new, earlier = journal.unsaved[:], journal.uncommitted
            intact = (
                must_join and earlier and calls.has_call(self.store, self.run.id, earlier[-1].name)
            )
            for call in new if intact else earlier + new:
                if not self.retry_outages(
                    calls.save_call, self.store if must_join else store, self.caller, call
                ):
                    raise lost(self.caller)
            journal.uncommitted = earlier + new if must_join else []
            del journal.unsaved[: len(new)]

    def _write(self, call: Call) -> bool:
        """Try a shared commit first. That skips a job whose row is locked, so then wait for it."""
        commits = self.run.binding.context.commits
        shared = not self._joins and commits.save(self.store, self.caller, call)
        return shared or calls.save_call(self.store, self.caller, call)

    def _refuse_a_second_use(self) -> None:
        """Refuse a name that this run has used, or that was saved for another sort of call."""
        name = self.name
        if self.saved and name not in self.journal.used:
            raise Unreadable(
                f"{name!r} was saved as a {self.saved.sort}, and now names {self.method}:"
                " give the new call a name of its own"
            )
        if calls.has_call(self.store, self.run.id, name):  # or else its first use was rolled back
            what = "step" if self.sort == "step" else "the name"
            raise MoveToDlq(
                f"{what} {name!r} was used twice in one run: give each step, wait, call and"
                " undo its own name"
            )
        self.saved = None

    def _refuse_unless_it_can_wait(self) -> None:
        if self.run.binding.route.chunking:
            raise MoveToDlq(f"a chunk handler cannot wait, as {self} would: use a plain handler")
        if step := self.enclosing_step():
            raise MoveToDlq(
                f"{self} is inside the step {step.name!r}, whose first half would run again at each"
                " wake-up: move it out of the step"
            )
        if (self.saved is None or self.saved.state in OPEN) and self._in_transaction():
            raise MoveToDlq(
                f"{self} is inside an open transaction, which a wait would roll back:"
                " commit before it"
            )

    def _in_transaction(self) -> bool:
        """Whether the handler visibly has a transaction open. A test's own does not count."""
        notes = self.run.open_notes()
        if notes.completed_in or ((probe := in_transaction.get(None)) and probe()):
            return True
        conn, name = self.journal.joined or (None, "")
        if conn is None or conn is self.store.conn:
            return False
        # A pool may have lent the connection to another thread since, so its state proves nothing.
        return holds_writes(conn) or (
            is_open(conn) and not calls.has_call(self.store, self.run.id, name)
        )


def replayed(run: Run, name: str, sort: Sort) -> Call | None:
    """The call, if an earlier run has done it and ``NamedCall`` would have nothing to check.

    Each wake-up of a long function passes all its earlier calls, so this is the short way.
    """
    if not ((notes := run.notes) and (journal := notes.journal)):
        return None
    call = journal.saved.get(name)
    if call is None or call.state != "done" or call.sort != sort or name in journal.used:
        return None
    if (
        run.outcome
        or notes.unreadable
        or journal.open_steps
        or journal.unsaved
        or journal.uncommitted
    ):
        return None
    journal.used.add(name)
    if call.place > journal.reached:
        journal.reached = call.place
    return call


def decoded(run: Run, call: Call, decode: Callable[[str], Any] = decode_json) -> Any:
    try:
        return decode(call.body)
    except DecodeError as error:
        _stop_at_outcome(run, call.name, error)


def publish(run: Run, key: str, body: str) -> None:
    """A run that is unwinding shows nothing, since its function has not really come that far."""
    notes, store = run.open_notes(), run.binding.context.store
    if store and not (notes.unreadable or (run.outcome and run.outcome.wait)):
        notes.publish(key, body, notes.journal or SavedCalls(run, store, key).journal)


def with_attempts(run: Run, outcome: Outcome) -> Outcome:
    """The outcome, with the attempts that the run's waits have given back."""
    prior, most = run.row.prior_attempts, run.row.max_attempts
    return outcome._replace(attempts=(prior, most)) if prior else outcome


def _renew_attempts(run: Run) -> None:
    """A wait starts the count of attempts and the backoff afresh, even one that is over at once."""
    row, prior = run.row, run.attempt - 1
    if (used := prior - (row.prior_attempts or 0)) > 0:
        most = min(row.max_attempts + used, MAX_INT)
        run.row = row._replace(prior_attempts=prior, max_attempts=most)


def raise_if_stopped(run: Run) -> None:
    """A run that has met a wait or an unreadable outcome may save nothing, even in ``finally``.

    Nor may one whose call the store could not finish, or whose step has raised what is never saved.
    Its handler may have taken that error for the call's failure, which a rerun would not meet.
    """
    if run.outcome and run.outcome.wait:
        raise _suspended(run, run.outcome.wait)
    if run.notes and (error := run.notes.unreadable or run.notes.store_error or escaping(run)):
        raise error


def escaping(run: Run) -> Exception | None:
    """What a step has raised that ends the run even if the handler catches it."""
    return run.notes.journal.escaping if run.notes and run.notes.journal else None


def stop_as_unreadable(run: Run, error: Unreadable) -> NoReturn:
    """The job goes back even if the handler catches this, so it cannot take another branch."""
    run.open_notes().unreadable = error
    raise error


def needs_database(feature: str) -> NoReturn:
    raise InvalidInput(
        f"{feature} needs a stored job, and dispatch stores nothing: use Worker.work_inline()"
    )


def _stop_at_outcome(run: Run, name: str, error: DecodeError) -> NoReturn:
    """It may have been saved by a newer release."""
    stop_as_unreadable(run, Unreadable(f"the outcome of {name!r} cannot be read: {error}"))


def _suspended(run: Run, wait: Wait) -> Suspended:
    return Suspended(f"job {run.id} waits at {wait.name!r}", reason="wait")
