"""One run of a worker: its parts, and the threads that they run on.

A job passes from the dispatcher, which claims it, to the pool, which runs it, and on to the
completer, which stores its outcome. The heartbeat, the maintenance, the scheduler, the
housekeeping and the watchdog work beside those three. Each part has a ``step``, which its thread
calls in a loop. The last methods of ``Engine`` pass the news of one part on to the others.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from pgqueue.client import Client
from pgqueue.drivers import Listener
from pgqueue.drivers.outages import is_outage
from pgqueue.events import WorkerQuiet, WorkerStarted, WorkerStopped, WorkerStopping
from pgqueue.model.errors import DatabaseError
from pgqueue.model.releases import WorkerTooOld
from pgqueue.model.schedules import Schedule
from pgqueue.model.states import JobState
from pgqueue.model.work import Notice, Outcome, Pulse
from pgqueue.mux import Mux
from pgqueue.runtime.failure_hooks import declare_hooks
from pgqueue.runtime.logs import watch_log_records
from pgqueue.runtime.redaction import Redact
from pgqueue.runtime.run import WorkerContext
from pgqueue.store import Store, fleet, migrations
from pgqueue.store.jobs.finish import ReportingStore
from pgqueue.worker.claiming import Claimer, Dispatcher
from pgqueue.worker.completer import Completer, Stored
from pgqueue.worker.handlers import Handlers
from pgqueue.worker.holds import Holds
from pgqueue.worker.isolation import Isolation
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.loop import MIN_BACKOFF, Loops, Signal
from pgqueue.worker.maintenance.chores import Maintenance
from pgqueue.worker.maintenance.housekeeping import Housekeeping
from pgqueue.worker.maintenance.scheduler import Scheduler
from pgqueue.worker.maintenance.typos import QueueTypos
from pgqueue.worker.memory import MemoryTrimmer
from pgqueue.worker.peers import Peers
from pgqueue.worker.pool import ThreadPool, Watchdog
from pgqueue.worker.reports import Health
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")

#: Seconds between looks for stuck handlers, and for the last job's end while a caller waits.
WATCH_EVERY = 0.25
WATCH_STOP_EVERY = 0.005
#: Seconds that the listener blocks at a time, and so the longest that it outlives a stop.
LISTEN_SLICE = 0.2
#: Seconds that even a stop "now" leaves to store the results that it has.
SHORTEST_STOP = 0.25
#: The most seconds between tries of what has failed, so that work resumes soon after an outage.
LONGEST_BACKOFF = 2.0
#: The threads that jobs depend on. Without the others, a worker only polls and does not prune.
VITAL = ("dispatcher", "maintenance", "scheduler", "completer", "heartbeat", "watchdog")


class Engine:
    """``Worker.run`` and ``start`` call ``serve``. ``draining`` and ``inline`` drive the rest.

    :param threads: how many jobs run at once.
    :param schedules: returns the Mux's schedules. Without it, no schedule is fired.
    :param inline: whether handlers run on the calling thread.
    :param one_at_a_time: whether that thread also claims and stores, a job at a time.
    :param conn: a connection in whose transaction everything happens.
    """

    def __init__(
        self,
        client: Client,
        mux: Mux,
        settings: Settings,
        subscribers: Subscribers,
        *,
        threads: int,
        schedules: Callable[[], Sequence[Schedule]] | None = None,
        redact: Redact | None = None,
        inline: bool = False,
        raise_errors: bool = False,
        one_at_a_time: bool = False,
        conn: object = None,
    ) -> None:
        self.settings, self._client, self._subscribers = settings, client, subscribers
        self._threads = 0 if inline else threads
        self._fires_schedules, self._one_at_a_time = schedules is not None, one_at_a_time
        self.in_transaction = conn is not None

        # The worker has its own connections, so that handlers cannot exhaust them.
        self._timeout = max(settings.lease / 2, 10)
        self._own_stores: list[Store] = []
        if conn is None:
            # A single job is not worth new connections.
            self.store = store = client.store if one_at_a_time else self._connect(self._timeout)
            for_handlers = client.joining(None), client.store
        else:
            self.store = store = client.store.on(conn)
            for_handlers = client.joining(lambda: conn), store
        self._context = context = WorkerContext(
            *for_handlers,
            settings.capture_logs,
            redact,
            lambda queue: settings.queues.max_threads.get(queue),
        )

        self.handlers, self._hooks = Handlers(mux), mux.hooks()
        self._described_routes = self.handlers.routes()
        info = {"threads": threads, "schedules": [], "keys": store.keys.ids}
        info |= self.handlers.describe()
        self.heartbeat = heartbeat = Heartbeat(
            store, settings, info, context, subscribers, self._on_pulse, self._has_jobs
        )
        self._peers = peers = Peers(store, settings, heartbeat)

        # The parts that a job passes through.
        holds = Holds(heartbeat.clock.now)
        self._isolation = isolation = (
            None if inline else Isolation(mux, self.handlers, context, settings, store)
        )
        self.pool = pool = ThreadPool(
            context, store, subscribers, holds, isolation, inline=inline, raise_errors=raise_errors
        )
        self.completer = Completer(store, settings.tunings, pool, subscribers, self._on_stored)
        self.claimer = claimer = Claimer(
            store, settings, self.handlers.routes, pool, heartbeat, subscribers, threads
        )
        self.dispatcher = Dispatcher(
            store, settings, claimer, pool, self.completer, peers, claim_ahead=not one_at_a_time
        )

        # The parts that work beside them.
        self._typos = QueueTypos(store, settings)
        self.maintenance = Maintenance(
            ReportingStore(store, subscribers.report_ending),
            settings,
            heartbeat,
            peers,
            self._on_announced,
            claimer.give_back_doubtful,
            self._typos,
        )
        self._scheduler = Scheduler(
            store, settings.tunings, heartbeat, schedules or list, self._on_announced
        )
        self.housekeeping = Housekeeping(
            store, settings.tunings, self._may_prune, lambda: claimer.rules
        )
        self._watchdog = Watchdog(settings, pool, subscribers, heartbeat.report_stuck)
        self._memory = MemoryTrimmer(pool)

        backoff = min(LONGEST_BACKOFF, settings.lease / 10)
        self.loops = Loops(subscribers.report_error, backoff, settings.tunings.longest_wait)
        self._stored_callbacks: list[Callable[[Stored], None]] = []
        #: Why it has not started: an outage that it waits out, or a mistake that it gave up on.
        self.start_error: Exception | None = None
        #: Set if it stops because a migration needs a later release.
        self.too_old: WorkerTooOld | None = None
        #: When, by the monotonic clock, callers stop waiting for it to close.
        self.stop_by = math.inf
        self.closed = threading.Event()
        self._stopping, self._wake_watchdog = threading.Event(), Signal()
        self._first_stop, self._first_close = threading.Lock(), threading.Lock()

    # Starting

    def set_up(self) -> None:
        """Call it first. Isolated children are not to inherit what the start-up hooks make."""
        with ExitStack() as on_failure:
            if self._isolation:
                on_failure.callback(self._isolation.close)
                self._isolation.start()
            self._hooks.start()
            on_failure.pop_all()

    def tear_down(self) -> None:
        """Undo ``set_up``. ``close`` does so too."""
        if self._isolation:
            self._isolation.close()
        self._hooks.stop()

    def open(self, *, check_schema: bool = True) -> None:
        """Connect and register. After a failure it may be called again."""
        try:
            if not self._one_at_a_time:
                # Where connections are scarce, the heartbeat's comes first.
                migrations.check_schema(self._heartbeat_store)
                self._typos.look()
            elif check_schema:
                migrations.check_schema(self.store)
            self._scheduler.declare()
            declare_hooks(self.store, self.handlers.routes())
            if not self.heartbeat.has_lease:  # an earlier try may have registered it
                self.heartbeat.register()
            self.claimer.follow_rules()
            self.claimer.resume_turns()
            self.heartbeat.pulse()
        except BaseException:
            self._disconnect()
            raise
        watch_log_records()
        self._subscribers.emit(WorkerStarted())

    def serve(self, *, give_up: bool) -> None:
        """Work until stopped, beginning now or once the database is up.

        A mistake, such as a wrong password, is raised if the first try meets it. If it shows only
        after an outage, the engine keeps trying, unless it may ``give_up`` and close.
        """
        try:
            self.open()
        except Exception as error:
            if not is_outage(error):
                raise
            self.start_error = error
            threading.Thread(
                target=self._serve_later, args=[error, give_up], name="pgqueue-start", daemon=True
            ).start()
        else:
            self._serve_now()

    def start_threads(self, dispatch: Callable[[], float]) -> None:
        """Start all but the leader's thread. ``dispatch`` is the step of the dispatcher's."""
        for _ in range(self._threads):
            self.pool.add_thread()
        listener, start = self.store.driver.listener(), self.loops.start
        start("dispatcher", dispatch, self.pool.runs_low)
        start("listener", lambda: self._listen(listener), Signal(), on_end=listener.close)
        start("maintenance", self.maintenance.step, self.maintenance.signal)
        if self._fires_schedules:
            start("scheduler", self._scheduler.step, self._scheduler.signal)
        self.keep_alive()

    def keep_alive(self) -> None:
        """Start the threads that even one long job on the calling thread needs."""
        self.loops.start("completer", self.completer.step, self.pool.has_done)
        after = self.heartbeat.move_to(self._heartbeat_store)
        self.loops.start("heartbeat", self._beat, self.heartbeat.signal, after=after)
        self.loops.start("watchdog", self._keep_watch, self._wake_watchdog)

    def _serve_now(self) -> None:
        self._peers.join()
        self.completer.gather_when_quiet()
        self.heartbeat.stand_for_leader()
        self.loops.start("housekeeping", self.housekeeping.step, self.housekeeping.signal)
        self.start_threads(self.dispatcher.step)
        self.start_error = None
        logger.info("Worker %d has started", self.heartbeat.term.worker)

    def _serve_later(self, error: Exception, give_up: bool) -> None:
        delay = MIN_BACKOFF
        while is_outage(error) or not give_up:
            with suppress(Exception):  # the application's log filters may raise
                self._subscribers.report_error("start-up", error)
            if self._stopping.wait(delay):
                self.start_error = None
                break
            try:
                self.open()
            except Exception as latest:
                self.start_error = error = latest
                delay = min(2 * delay, LONGEST_BACKOFF)
            else:
                self._serve_now()
                return
        self.tear_down()
        self.closed.set()

    @cached_property
    def _heartbeat_store(self) -> Store:
        return self._connect(max(self.settings.lease / 4, 0.5))

    def _connect(self, timeout: float) -> Store:
        self._own_stores.append(self._client.store.separate(timeout))
        return self._own_stores[-1]

    # Stopping

    @property
    def is_stopping(self) -> bool:
        return self._first_stop.locked()

    def quiet(self) -> None:
        if not self.dispatcher.quiet:
            self._stop_claiming("quiet")
            if self.is_stopping:  # another thread has begun a stop meanwhile
                self._stop_claiming("stopping")
            self._subscribers.emit(WorkerQuiet())

    def begin_stop(self, timeout: float) -> None:
        """Stop claiming. The watchdog closes down once the last job is stored, however late."""
        now, to_unwind = time.monotonic(), min(2.0, timeout / 4)
        self.stop_by = min(self.stop_by, now + max(timeout, SHORTEST_STOP))
        if first := self._first_stop.acquire(blocking=False):
            self._stop_claiming("stopping")  # or it could claim a job that it has just interrupted
        self._context.interrupt_by(now + timeout - to_unwind)
        try:
            if first:
                self._subscribers.emit(WorkerStopping())  # before the watchdog's WorkerStopped
        finally:
            self._stopping.set()
            self._wake_watchdog.set()

    def close(self) -> None:
        """Remove the worker's row and end its threads. No handler is running by now."""
        if not self._first_close.acquire(blocking=False):
            self.closed.wait(self._timeout)
            return
        self.loops.stop()
        self.pool.dismiss()
        try:
            # A heartbeat that found its row gone would register again.
            self.loops.join(time.monotonic() + self._timeout, "heartbeat")
            self.claimer.give_back_doubtful(everything=self.dispatcher.in_hand > 0)
            fleet.forget_workers(self.store, [self.heartbeat.term.worker])
            with suppress(DatabaseError):  # no job depends on these
                self.claimer.save_turns()
                self.completer.save_timings(at_once=True)
        except DatabaseError as error:
            logger.warning("The worker could not sign off, so its lease will run out: %s", error)
        finally:
            self.heartbeat.step_down()
            deadline = time.monotonic() + 1
            self.pool.join(deadline)
            self.loops.join(deadline, *(self.loops.by_name.keys() - {"watchdog", "listener"}))
            self._disconnect()
            try:
                self.tear_down()
                self._subscribers.emit(WorkerStopped())
            finally:
                self.closed.set()

    def _stop_claiming(self, state: str) -> None:
        self.heartbeat.report_state(state)
        self.dispatcher.fall_quiet()

    def _disconnect(self) -> None:
        for store in self._own_stores:
            store.close()

    # Watching

    def health(self) -> Health:
        if error := self.start_error:
            return Health(problems=[f"it cannot start yet: {error}"])
        loops = {name: loop for name, loop in self.loops.by_name.items() if name in VITAL}
        long_ago = time.monotonic() - self._timeout - 2 * self.settings.tunings.longest_wait
        # A restart would not mend the database, and would lose the results that wait for it.
        blames_database = any(loop.database_error_at > long_ago for loop in loops.values())
        problems, fatal = [], []
        for name, loop in loops.items():
            if loop.failures > 2 or loop.progressed_at < long_ago:
                problems.append(f"the {name} {'is failing' if loop.failures else 'has stalled'}")
                if loop.progressed_at < long_ago and not blames_database:
                    fatal.append(problems[-1])
        if not self.heartbeat.has_lease:
            problems.append("its lease has run out")
        if stuck := self._watchdog.stuck_threads:
            problems.append(f"{stuck} handler(s) are stuck")
            fatal.append(problems[-1])
        running, leader = len(self.pool.running()), self.heartbeat.leads
        return Health(problems=problems, fatal=fatal, running=running, stuck=stuck, leader=leader)

    def owns_current_thread(self) -> bool:
        return self.loops.owns_current_thread() or self.pool.owns_current_thread()

    def _beat(self) -> float:
        try:
            return self.heartbeat.step()
        except WorkerTooOld as error:
            if not self.too_old:
                self.too_old = error
                logger.error("This worker will stop once its jobs have ended: %s", error)
                self.begin_stop(math.inf)
            # Its jobs still need the lease, and news of cancels.
            self.heartbeat.pulse()
            return self.heartbeat.interval

    def _keep_watch(self) -> float:
        self._watchdog.step()
        self._memory.step()
        if not self._stopping.is_set():
            return WATCH_EVERY
        if not self.dispatcher.has_let_go or self.pool.busy or self.completer.backlog:
            return WATCH_STOP_EVERY if time.monotonic() < self.stop_by else WATCH_EVERY
        self._memory.trim()  # the script or notebook may live on
        self.close()
        return math.inf

    def _may_prune(self) -> bool:
        # A clock that has leapt ahead would prune jobs before their time.
        return self.heartbeat.leads and not self.heartbeat.clock.has_leapt_far

    # Passing on news

    def after_storing(self, callback: Callable[[Stored], None]) -> None:
        """Have the completer call this after each batch of outcomes."""
        self._stored_callbacks.append(callback)

    def _listen(self, listener: Listener) -> float:
        try:
            for notice in listener.wait(LISTEN_SLICE):
                if notice.rules:
                    if notice.queue and notice.queue in self.settings.queues:
                        self.heartbeat.pulse_soon()
                    continue
                if not (notice.queue or notice.inbox or notice.busy):
                    self.heartbeat.pulse_soon()
                self._answer(self._peers.hear(notice))
        except BaseException:
            self._peers.leave()
            raise
        return 0

    def _answer(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            if notice.inbox:
                self.maintenance.hear_of_posts(incomplete=notice.incomplete)
            else:
                self.dispatcher.notify(notice)

    def _has_jobs(self) -> bool:
        return self.dispatcher.in_hand > 0

    def _on_pulse(self, pulse: Pulse) -> None:
        self.maintenance.hear(pulse)
        self._scheduler.hear(pulse)
        self.pool.cancel(pulse.cancelling)
        self.dispatcher.hear_of_rules(pulse.rules_version)
        if self.heartbeat.leads:  # a new leader begins at once, since it may live for seconds
            self.housekeeping.signal.set()
        if (routes := self.handlers.routes()) is not self._described_routes:
            self._described_routes = routes
            self.heartbeat.tell(**self.handlers.describe())
            self.dispatcher.notify(Notice())
        self._answer(self._peers.follow(pulse.listeners))

    def _on_stored(self, stored: Stored) -> bool:
        """Returns whether other jobs wait for such outcomes, so that the next are not delayed."""
        self.claimer.hear_of_ended(stored.limited)
        for callback in self._stored_callbacks:
            callback(stored)
        if self._one_at_a_time:  # the calling thread looks for itself
            return True
        if stored.unsettled:
            self.maintenance.hear_of_posts()
        if stored.requeued:
            if any(_sets_a_timer(run.outcome) for run in stored.requeued):
                self.maintenance.hear_of_timers()
            self.dispatcher.hear_of_requeued(stored.requeued)
        if stored.limited:
            self.dispatcher.wake()
        return stored.unsettled or (bool(stored.limited) and self.claimer.short_of_room)

    def _on_announced(self) -> None:
        """A chore has made jobs available. Where notices work, it has also sent one for them."""
        if not self._peers.hears_notices:
            self.dispatcher.notify(Notice())


def _sets_a_timer(outcome: Outcome | None) -> bool:
    """A job that is available again has none, and nor has one that waits for its children."""
    if outcome is None or outcome.state is JobState.AVAILABLE:
        return False
    return outcome.wait is None or outcome.wait.call is not None
