"""Delivers events."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from pgqueue.events import Event, InternalError, JobCancelled, JobDead, JobStarted
from pgqueue.model.errors import DatabaseError
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.mux.mux import Subscription
from pgqueue.store.jobs.finish import Locked

logger = logging.getLogger("pgqueue")

#: Seconds between log lines about one repeating error, so that an outage does not flood the log.
LOG_EVERY = 10.0


class Subscribers:
    def __init__(self) -> None:
        #: Replaced, never changed, so that threads read it without a lock.
        self._all: tuple[Subscription, ...] = ()
        #: Read before every job, where a call would be felt.
        self.want_starts = False
        self._by_type: dict[type[Event], list[Callable[[Any], object]]] = {}
        self._changing = threading.Lock()
        self._silent_until: dict[tuple[str, type], float] = {}

    def add(self, subscription: Subscription) -> None:
        with self._changing:
            self._replace((*self._all, subscription))

    def remove(self, subscription: Subscription) -> None:
        with self._changing:
            self._replace(tuple(s for s in self._all if s is not subscription))

    def _replace(self, subscriptions: tuple[Subscription, ...]) -> None:
        self._all, self._by_type = subscriptions, {}
        self.want_starts = bool(self.of(JobStarted))

    def of(self, kind: type[Event]) -> list[Callable[[Any], object]]:
        cache = self._by_type
        if kind not in cache:
            cache[kind] = [callback for callback, types in self._all if issubclass(kind, types)]
        return cache[kind]

    def emit(self, event: Event) -> None:
        self.emit_all(type(event), (event,))

    def emit_all(self, kind: type[Event], events: Iterable[Event]) -> None:
        """``events`` are all of this class. They are not asked for unless someone wants them."""
        callbacks = self.of(kind)
        for event in events if callbacks else ():
            for callback in callbacks:
                try:
                    callback(event)
                except BaseException as error:
                    on_main = threading.current_thread() is threading.main_thread()
                    if on_main and isinstance(error, KeyboardInterrupt):
                        raise
                    logger.exception("A subscriber failed on %s", kind.__name__)

    def report_ending(self, job: Locked, outcome: Outcome) -> None:
        """This job has become dead or cancelled with no run here: by a rescue, say, or expiry."""
        event = JobDead if outcome.state == JobState.DEAD else JobCancelled
        self.emit(event(job.id, job.kind, job.queue, job.attempt, 0.0, 0.0, outcome.message))

    def report_error(self, source: str, error: BaseException) -> None:
        # An outage is one line now and then; a bug gets its traceback.
        now, cause = time.monotonic(), (source, type(error))
        if now >= self._silent_until.get(cause, now):
            self._silent_until[cause] = now + LOG_EVERY
            trace = None if isinstance(error, DatabaseError) else error
            logger.error("The %s failed and will try again: %s", source, error, exc_info=trace)
        self.emit(InternalError(source, error))
