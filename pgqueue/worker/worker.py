"""The Worker: the ways to run an engine."""

import atexit
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from queue import Empty
from typing import Any, Self, TypeVar

from pgqueue.client import Client
from pgqueue.events import Event, WorkerOrdered
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import Error, InvalidInput
from pgqueue.model.records import JobRecord
from pgqueue.mux import Mux
from pgqueue.runtime.failure_hooks import with_hooks
from pgqueue.store.jobs.finish import ReportingStore
from pgqueue.store.reading import search
from pgqueue.worker import inline
from pgqueue.worker.draining import Drain, live_jobs
from pgqueue.worker.engine import SHORTEST_STOP, Engine
from pgqueue.worker.logger import keep_logger_enabled
from pgqueue.worker.maintenance.housekeeping import PRUNE_EVERY
from pgqueue.worker.processes.forks import ForkedDrain
from pgqueue.worker.progress import progress_bar, unwatched
from pgqueue.worker.reports import Health, Summary
from pgqueue.worker.settings import Queues, Settings
from pgqueue.worker.signals import caught_signals, log_stacks
from pgqueue.worker.subscribers import Subscribers

E = TypeVar("E", bound=Event)

#: Seconds that jobs get to finish at a stop: within the 30 that most hosts allow before a kill.
STOP_TIMEOUT = 25
#: As for ``pgqueue work``: more than any machine has cores.
MAX_PROCESSES = 1000


class Worker:
    """Runs the handlers of a Mux on a pool of threads.

    :param queues: ``None`` works every queue in fair rotation, a list is strict order, and a dict
        gives weights.
    :param threads: how many jobs run at once.
    :param max_threads: the most threads that each named queue may use.
    :param lease: for how long it may fail to prove that it is alive before its jobs are rescued.
    :param poll: how often it looks for jobs when no notice arrives.
    :param stuck_after: how long a handler may ignore its timeout before it counts as stuck, or,
        if it is isolated, any interruption before it is killed.
    :param capture_logs: whether a job's own log records are stored with it.
    :param redact: gets each error message, traceback and log line, and returns what to store.
    :param name: how ``Client.workers`` lists it. The default is the host and process id.
    """

    def __init__(
        self,
        client: Client,
        mux: Mux,
        *,
        queues: str | Iterable[str] | Mapping[str, float] | None = None,
        threads: int = 10,
        max_threads: Mapping[str, int] | None = None,
        lease: Duration = 30,
        poll: Duration = 1,
        stuck_after: Duration = 5,
        capture_logs: bool = False,
        redact: Callable[[str], str] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(client, Client) or not isinstance(mux, Mux):
            raise InvalidInput("a Worker takes a Client and a Mux: Worker(Client(url), mux)")
        if checks.seconds(lease, "lease") < 0.1:
            raise checks.refuse("lease", "at least 0.1 seconds", lease)
        if redact is not None and not callable(redact):
            raise checks.refuse("redact", "a function from text to text", redact)
        self.client, self.mux, self._redact = client, mux, redact
        self._settings = Settings(
            name=None if name is None else checks.name(name, "name"),
            queues=Queues.parse(queues, max_threads),
            threads=checks.integer(threads, "threads", 1, 10_000),
            lease=checks.seconds(lease, "lease"),
            poll=checks.seconds(poll, "poll", positive=True),
            stuck_after=checks.seconds(stuck_after, "stuck_after"),
            capture_logs=capture_logs,
        )
        self._subscribers = Subscribers()
        self._engine: Engine | None = None
        self._forks: ForkedDrain | None = None
        self._schema_checked = False
        self._prune_at = -math.inf
        self._pid = os.getpid()
        self._stop_timeout: float = STOP_TIMEOUT
        self.subscribe(self._obey, WorkerOrdered)
        for callback, event_types in mux.subscriptions():
            self.subscribe(callback, *event_types)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def name(self) -> str | None:
        """How ``Client.workers`` lists it. A change applies from its next start."""
        return self._settings.name

    @name.setter
    def name(self, name: str) -> None:
        self._settings.name = checks.name(name, "name")

    @property
    def lease(self) -> float:
        """In seconds."""
        return self._settings.lease

    def subscribe(
        self, callback: Callable[[E], object], *event_types: type[E]
    ) -> Callable[[], None]:
        """Call ``callback`` with each event of these types, or any. Call the result to undo it.

        It is called on the worker's threads, so keep it quick. Its errors are only logged.
        """
        if not callable(callback) or (isinstance(callback, type) and issubclass(callback, Event)):
            raise checks.refuse("the first argument", "the function to call", callback)
        for kind in event_types:
            if not (isinstance(kind, type) and issubclass(kind, Event)):
                raise checks.refuse("an event type", "a class from pgqueue.events", kind)
        subscription = (callback, event_types or (Event,))
        self._subscribers.add(subscription)
        return lambda: self._subscribers.remove(subscription)

    def run(self, *, stop_timeout: Duration = STOP_TIMEOUT) -> None:
        """Work until stopped. It waits for a database that is down, and raises on a mistake.

        On the main thread, SIGTERM and SIGINT stop it (a second one stops it now), SIGTSTP makes
        it quiet, and SIGTTIN logs every thread's stack.
        """
        timeout = self._stop_timeout = checks.seconds(stop_timeout, "stop_timeout")
        with caught_signals() as signals:
            engine = self._serve(give_up=True)
            try:
                while not engine.closed.is_set() and time.monotonic() < engine.stop_by:
                    with suppress(Empty):
                        stopping = engine.stop_by < math.inf
                        name = signals.get(timeout=0.01 if stopping else 0.1)
                        if name == "SIGTSTP":
                            engine.quiet()
                        elif name == "SIGTTIN":
                            log_stacks()
                        else:
                            self._begin_stop(engine, 0 if stopping else timeout)
            except BaseException:  # from a signal handler of the application's
                self.stop(0)
                raise
        if engine.closed.is_set() and (error := engine.start_error or engine.too_old):
            raise error

    def start(self) -> None:
        """Work in the background. It touches no signal handler.

        A mistake such as a wrong password is raised. If the database is down, it returns, and the
        worker begins once that is up.
        """
        self._serve(give_up=False)

    def stop(self, timeout: Duration = STOP_TIMEOUT) -> bool:
        """Stop claiming, let running jobs finish, and return within ``timeout`` whether all did.

        Shortly before the time is up, ``job.check()`` raises. A handler that outlasts it keeps its
        job, and has its result stored, for as long as the process lives.
        """
        patience = checks.seconds(timeout, "timeout")
        if forks := self._running_forks():
            return forks.stop(patience)
        if (engine := self._running()) is None:
            if self._engine and self._engine.is_stopping and self._pid == os.getpid():
                self._engine.begin_stop(patience)  # a drain prunes after its engine has closed
            return True
        self._begin_stop(engine, patience)
        if engine.owns_current_thread():  # a handler or subscriber would be waiting for itself
            return False
        return engine.closed.wait(max(patience, SHORTEST_STOP))

    def quiet(self) -> None:
        """Finish the running jobs and claim no more, but stay alive."""
        if engine := self._running():
            engine.quiet()

    def add_queue(self, queue: str, *, weight: float = 1, max_threads: int | None = None) -> None:
        """Also work this queue, from now on. Under strict order it comes last."""
        self._set_queues(self._settings.queues.adding(queue, weight, max_threads))

    def remove_queue(self, queue: str) -> None:
        """Claim no more from this queue. Its running jobs finish."""
        self._set_queues(self._settings.queues.removing(queue))

    def health(self) -> Health:
        """Whether each of its threads is making progress. It does not touch the database."""
        engine = self._running()
        return engine.health() if engine else Health(problems=["it is not running"])

    def drain(self, *, wait: Duration = 0, processes: int = 1, progress: bool = False) -> Summary:
        """Work with the pool until nothing is running here or due within ``wait``.

        :param processes: above 1, so many forks of this process do the work, each with its own
            threads, hooks and subscribers. One that a job kills, or is stuck in, is replaced.
        :param progress: whether to show a bar on standard error.
        """
        patience, threads = checks.seconds(wait, "wait"), self._settings.threads
        checks.integer(processes, "processes", 1, MAX_PROCESSES)
        with progress_bar(self._count_remaining) if progress else nullcontext(unwatched) as watch:
            if processes == 1:
                return Drain(self._open(threads=threads), patience).run(watch)
            self._refuse_a_second_run()
            client = self.supervising_client()
            client.check_schema()
            self.mux.before_fork()
            self._forks = ForkedDrain(
                client, self._open_as, processes=processes, wait=patience, name=self.name
            )
            endings = self._forks.run(watch)
        return Summary(**endings, remaining=self._count_remaining())

    def work_inline(
        self, *, wait: Duration = 0, conn: object = None, raise_errors: bool = False
    ) -> Summary:
        """Like ``drain``, with every handler on the calling thread.

        With ``conn``, everything happens inside that transaction, ``job.client`` included: for
        tests. With ``raise_errors``, a handler's exception is stored and then raised.
        """
        patience = checks.seconds(wait, "wait")
        engine = self._open(
            threads=1,
            one_at_a_time=conn is not None,
            conn=conn,
            inline=True,
            raise_errors=raise_errors,
        )
        if conn is None:
            return Drain(engine, patience).run(unwatched)
        return inline.drain_in_transaction(engine, patience)

    def work_one(self, *, conn: object = None, raise_errors: bool = False) -> JobRecord | None:
        """Run one due job on the calling thread and return it, or ``None`` if none is due."""
        engine = self._open(
            threads=1, one_at_a_time=True, conn=conn, inline=True, raise_errors=raise_errors
        )
        job = inline.work_one(engine)
        # A loop of these calls may be the application's only worker, so it prunes when it is idle.
        if job is None and conn is None and time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + PRUNE_EVERY
            for _ in engine.housekeeping.catch_up():
                pass
        return job

    def supervising_client(self) -> Client:
        """A client for a supervisor. The subscribers hear of each job that its rescues end.

        :meta private:
        """
        client = self.client.joining(None)
        client.store = ReportingStore(client.store, self._subscribers.report_ending)
        return client

    def _running(self) -> Engine | None:
        engine = self._engine
        # After a fork, the engine and its threads are the parent's.
        return (
            engine if engine and not engine.closed.is_set() and self._pid == os.getpid() else None
        )

    def _running_forks(self) -> ForkedDrain | None:
        return self._forks if self._forks and not self._forks.is_over else None

    def _refuse_a_second_run(self) -> None:
        if self._running() or ((forks := self._running_forks()) and forks.is_parent):
            raise Error("this Worker is already working: stop it first, or make another")

    def _count_remaining(self) -> int:
        store = self.client.store
        kinds = with_hooks(self.mux.routes())
        return search.count(store, live_jobs(store, self._settings.queues, kinds))

    @contextmanager
    def _new_engine(self, **options: Any) -> Iterator[Engine]:
        """It counts as running from now on, unless the block fails."""
        self._refuse_a_second_run()
        keep_logger_enabled()
        engine = Engine(
            self.client, self.mux, self._settings, self._subscribers, redact=self._redact, **options
        )
        self._engine, self._pid = engine, os.getpid()
        with ExitStack() as on_failure:
            on_failure.callback(setattr, self, "_engine", None)
            engine.set_up()
            on_failure.callback(engine.tear_down)
            yield engine
            on_failure.pop_all()

    def _open(self, **options: Any) -> Engine:
        with self._new_engine(**options) as engine:
            # Once is enough for a loop of work_one, where it would be a third of the statements.
            engine.open(check_schema=not self._schema_checked)
        self._schema_checked = True
        return engine

    def _open_as(self, name: str) -> Engine:
        self.name = name
        return self._open(threads=self._settings.threads)

    def _serve(self, *, give_up: bool) -> Engine:
        threads = self._settings.threads
        with self._new_engine(threads=threads, schedules=self.mux.schedules) as engine:
            engine.serve(give_up=give_up)
        # A script that forgets stop() still stores the results that it has.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        return engine

    def _obey(self, event: WorkerOrdered) -> None:
        """An order is for this process alone, even if it is one of a drain's."""
        if event.order == "quiet":
            self.quiet()
        elif engine := self._running():
            self._begin_stop(engine, self._stop_timeout)

    def _at_exit(self) -> None:
        if engine := self._running():
            engine.begin_stop(0)
            engine.closed.wait(self._settings.tunings.exit_timeout)

    def _begin_stop(self, engine: Engine, timeout: float) -> None:
        engine.begin_stop(timeout)
        atexit.unregister(self._at_exit)

    def _set_queues(self, queues: Queues) -> None:
        self._settings.queues = queues
        if engine := self._running():
            engine.dispatcher.wake()
            engine.heartbeat.signal.set()
