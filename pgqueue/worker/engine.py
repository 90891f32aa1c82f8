"""One run of a worker: its parts, wired together, from its first heartbeat to its last."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from pgqueue.client import Client
from pgqueue.drivers import Listener
from pgqueue.events import WorkerQuiet, WorkerStarted, WorkerStopped, WorkerStopping
from pgqueue.model.errors import DatabaseError
from pgqueue.model.filters import Selection
from pgqueue.model.schedules import Schedule
from pgqueue.model.work import Notice, Pulse
from pgqueue.mux import Mux
from pgqueue.runtime.logs import watch_log_records
from pgqueue.runtime.redaction import Redact
from pgqueue.runtime.run import WorkerContext
from pgqueue.store import Store, fleet, migrations
from pgqueue.worker.claiming import Claimer, Dispatcher
from pgqueue.worker.completer import Completer, Stored
from pgqueue.worker.draining import Draining, live_jobs
from pgqueue.worker.handlers import Handlers
from pgqueue.worker.holds import Holds
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.loop import LONGEST_WAIT, Loop, Signal
from pgqueue.worker.maintenance.chores import Chore, Maintenance
from pgqueue.worker.maintenance.housekeeping import Housekeeping
from pgqueue.worker.maintenance.scheduler import Scheduler
from pgqueue.worker.pool import Pool
from pgqueue.worker.reports import Health
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers
from pgqueue.worker.typos import LOOK_EVERY, Typos
from pgqueue.worker.watchdog import Watchdog

logger = logging.getLogger("pgqueue")

#: Seconds between looks for stuck handlers, and for the last job's end while a caller waits.
WATCH_EVERY = 0.25
WATCH_STOP_EVERY = 0.005
#: Seconds that the listener blocks at a time, and so the longest that it outlives a stop.
LISTEN_SLICE = 0.2
#: Seconds that even a stop "now" leaves to store the results that it has.
SHORTEST_STOP = 0.25
#: Seconds within which ``work_one`` needs no heartbeat. Its threads cost more than most jobs do.
QUICK_JOB = 0.05


class Engine:
    #: There is one once it is open.
    last_pulse: Pulse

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
        self._client, self._settings, self._subscribers = client, settings, subscribers
        self._fires_schedules, self._conn = schedules is not None, conn
        self._timeout = max(settings.lease / 2, 10)
        self._one_at_a_time = one_at_a_time
        #: Handlers cannot exhaust these stores' connections, and a stalled one is soon replaced.
        self._own_stores: list[Store] = []
        if conn is None:
            # A single job is not worth new connections.
            self.store = client.store if one_at_a_time else self._separate(self._timeout)
            for_handlers = client.joining(None), client.store
        else:
            self.store = client.store.on(conn)
            for_handlers = client.joining(lambda: conn), self.store
        self._context = WorkerContext(*for_handlers, settings.capture_logs, redact)
        store, self._handlers, self.hooks = self.store, Handlers(mux), mux.hooks()
        routes, self._typos = self._handlers.routes, Typos(store, settings)
        self._described = routes()
        info = {"threads": threads, "schedules": [], "keys": store.keys.ids}
        info |= self._handlers.describe()
        self.heartbeat = heart = Heartbeat(
            store, settings, info, self._context, subscribers, self._hear
        )
        holds = Holds(heart.database_now)
        self.pool = pool = Pool(
            self._context, store, subscribers, holds, inline=inline, raise_errors=raise_errors
        )
        self.completer = completer = Completer(store, pool, subscribers, self._stored)
        self.claimer = claimer = Claimer(store, settings, routes, pool, heart, subscribers, threads)
        self.dispatcher = Dispatcher(
            store,
            settings,
            claimer,
            pool,
            completer,
            claim_ahead=not one_at_a_time,
        )
        proofreading = Chore(self._typos.look, time.monotonic() + LOOK_EVERY)
        self.maintenance = Maintenance(
            store, heart, settings.lease, self._new_work, claimer.give_back_strays, proofreading
        )
        self._scheduler = Scheduler(store, heart, schedules or list, self._new_work)
        # A clock that has leapt ahead would prune jobs before their time.
        self.housekeeping = Housekeeping(
            store, lambda: heart.leads and not heart.clock.has_leapt_far, lambda: claimer.rules
        )
        self._watchdog = Watchdog(settings, pool, subscribers, heart.report_stuck)
        self._watch = Signal()
        self._loops: dict[str, Loop] = {}
        self._deferred: threading.Timer | None = None
        self._draining: Draining | None = None
        #: Whether other jobs wait on one that was run in step.
        self.left_unsettled = False
        self._first_stop, self._closing = threading.Lock(), threading.Lock()
        #: Why it has not started yet, while it waits for its database.
        self._cannot_start: Exception | None = None
        #: When, by the monotonic clock, callers stop waiting for it to close.
        self.stop_by = math.inf
        self.stopping, self.closed = threading.Event(), threading.Event()

    def selection(self) -> Selection:
        return live_jobs(self.store, self._settings.queues, self._handlers.routes())

    def open(self, *, check_schema: bool = True) -> None:
        """Connect and register. After a failure it may be called again."""
        try:
            if self._conn is None and not self._one_at_a_time:
                # Where connections are scarce, the heartbeat's comes first.
                migrations.check_schema(self._heartbeats_store)
            elif check_schema:
                migrations.check_schema(self.store)
            if not self._one_at_a_time:
                self._typos.look()
            self._scheduler.declare()
            if time.monotonic() >= self.heartbeat.term.valid_until:  # not if an earlier try did
                self.heartbeat.register()
            self.claimer.follow_rules()
            self.heartbeat.pulse()
        except BaseException:
            self._disconnect()
            raise
        watch_log_records()
        self._subscribers.emit(WorkerStarted())

    def draining(self, wait: float) -> Draining:
        self.maintenance.rescue_without_jitter()
        parts = (self.store, self.dispatcher, self.maintenance, self.heartbeat, self.selection)
        aliases, rescues = self._handlers.aliases, self._conn is None
        self._draining = Draining(*parts, aliases, wait=wait, rescues=rescues)
        return self._draining

    def keep_alive(self, *, only_if_slow: bool = False) -> None:
        """Start the threads that even one job on the calling thread needs, unless it is quick."""
        if self._conn is not None:  # no thread can use this connection, so nothing renews the lease
            self.heartbeat.never_expire()
            return
        if only_if_slow:
            delay = min(QUICK_JOB, self._settings.lease / 10)
            self._deferred = threading.Timer(delay, self.keep_alive)
            self._deferred.name, self._deferred.daemon = "pgqueue-deferred", True
            self._deferred.start()
            return
        self._start("completer", self.completer.step, self.pool.has_done)
        after = self.heartbeat.move_to(self._heartbeats_store)
        self._start("heartbeat", self.heartbeat.step, self.heartbeat.signal, after=after)
        self._start("watchdog", self._keep_watch, self._watch)

    def start(self, dispatch: Callable[[], float], *, lead: bool) -> None:
        """Start every background thread. The pool's are the caller's to add."""
        listener = self.store.driver.listener()
        if lead:
            self.heartbeat.stand_for_leader()
            self._start("housekeeping", self.housekeeping.step, self.housekeeping.signal)
        self._start("dispatcher", dispatch, self.pool.runs_low)
        self._start("listener", lambda: self._listen(listener), Signal(), on_end=listener.close)
        self._start("maintenance", self.maintenance.step, self.maintenance.signal)
        if self._fires_schedules:
            self._start("scheduler", self._scheduler.step, self._scheduler.signal)
        self.keep_alive()

    def store_results(self) -> None:
        """Return once the outcome of every job that has ended is stored."""
        if self.completer.backlog and self._cancel_deferred():
            try:
                with suppress(Exception):  # the completer's thread will meet it, and report it
                    self.completer.step()
            finally:
                if self.completer.backlog:
                    self.keep_alive()
        while self.completer.backlog:
            delay = 0.001 if "completer" in self._loops else self.completer.step()
            time.sleep(delay if self.completer.backlog else 0)

    def is_own_thread(self) -> bool:
        here = threading.current_thread()
        return (
            any(loop.thread is here for loop in self._loops.values())
            or self.pool.owns_current_thread()
        )

    def quiet(self) -> None:
        if not self.dispatcher.quiet:
            self._fall_quiet("quiet")
            if self._first_stop.locked():  # a stop on another thread has crossed this
                self._fall_quiet("stopping")
            self._subscribers.emit(WorkerQuiet())

    def begin_stop(self, timeout: float) -> None:
        """Stop claiming. The watchdog closes down once the last job is stored, however late."""
        now, to_unwind = time.monotonic(), min(2.0, timeout / 4)
        self.stop_by = min(self.stop_by, now + max(timeout, SHORTEST_STOP))
        if first := self._first_stop.acquire(blocking=False):
            self._fall_quiet("stopping")  # or it could claim a job that it has just interrupted
        self._context.interrupt_by(now + timeout - to_unwind)
        try:
            if first:
                self._subscribers.emit(WorkerStopping())  # before the watchdog's WorkerStopped
        finally:
            self.stopping.set()
            self._watch.set()

    def close(self) -> None:
        """Remove the worker's row and end its threads. No handler is running by now."""
        if not self._closing.acquire(blocking=False):
            self.closed.wait(self._timeout)
            return
        self._cancel_deferred()
        for loop in self._loops.values():
            loop.stop()
        self.pool.dismiss()
        try:
            if heartbeat := self._loops.get("heartbeat"):
                heartbeat.join(self._timeout)  # or it would find its row gone, and register again
            self.claimer.give_back_strays(everything=self.dispatcher.in_hand > 0)
            fleet.forget_workers(self.store, [self.heartbeat.term.worker])
            with suppress(DatabaseError):  # they are only statistics
                self.completer.save_timings(at_once=True)
        except DatabaseError as error:
            logger.warning("The worker could not sign off, so its lease will run out: %s", error)
        finally:
            self.heartbeat.step_down()
            deadline = time.monotonic() + 1
            self.pool.join(deadline)
            for name, loop in self._loops.items():
                if name not in ("watchdog", "listener"):
                    loop.join(deadline - time.monotonic())
            self._disconnect()
            try:
                self.hooks.stop()
                self._subscribers.emit(WorkerStopped())
            finally:
                self.closed.set()

    def report_start(self, obstacle: Exception | None) -> None:
        """Say why it has not started yet, or ``None`` once it has."""
        self._cannot_start = obstacle

    def health(self) -> Health:
        if error := self._cannot_start:
            return Health(problems=[f"it cannot start yet: {error}"])
        now, stuck = time.monotonic(), self._watchdog.stuck_threads
        problems = [
            f"the {name} is failing" if loop.failures else f"the {name} has stalled"
            for name, loop in self._loops.items()
            if name not in ("housekeeping", "listener")
            and (loop.failures > 2 or now - loop.progressed_at > self._timeout + 2 * LONGEST_WAIT)
        ]
        if now > self.heartbeat.term.valid_until:
            problems.append("its lease has run out")
        if stuck:
            problems.append(f"{stuck} handler(s) are stuck")
        running = len(self.pool.running())
        return Health(problems=problems, running=running, stuck=stuck, leader=self.heartbeat.leads)

    def _start(
        self,
        name: str,
        step: Callable[[], float],
        signal: Signal,
        *,
        after: float = 0,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        report, backoff = self._subscribers.report_error, min(2.0, self._settings.lease / 10)
        loop = Loop(name, step, signal, on_error=report, max_backoff=backoff, on_end=on_end)
        self._loops = {**self._loops, name: loop}
        loop.start(after)

    @cached_property
    def _heartbeats_store(self) -> Store:
        return self._separate(max(self._settings.lease / 4, 0.5))

    def _cancel_deferred(self) -> bool:
        """Returns whether that has kept the threads of ``keep_alive`` from starting."""
        timer, self._deferred = self._deferred, None
        if timer is None:
            return False
        timer.cancel()
        timer.join()
        return not self._loops

    def _separate(self, timeout: float) -> Store:
        self._own_stores.append(self._client.store.separate(timeout))
        return self._own_stores[-1]

    def _disconnect(self) -> None:
        for store in self._own_stores:
            store.close()

    def _fall_quiet(self, state: str) -> None:
        self.heartbeat.report_state(state)
        self.dispatcher.fall_quiet()

    def _keep_watch(self) -> float:
        self._watchdog.step()
        if not self.stopping.is_set():
            return WATCH_EVERY
        if not self.dispatcher.has_let_go or self.pool.busy or self.completer.backlog:
            return WATCH_STOP_EVERY if time.monotonic() < self.stop_by else WATCH_EVERY
        self.close()
        return math.inf

    def _listen(self, listener: Listener) -> float:
        for notice in listener.wait(LISTEN_SLICE):
            if notice.inbox:
                self.maintenance.hear_of_posts()
                continue
            self.dispatcher.notify(notice)
            if notice.queue is None:
                self.heartbeat.signal.set()
        return 0

    def _hear(self, pulse: Pulse) -> None:
        self.last_pulse = pulse
        self.maintenance.hear(pulse)
        self._scheduler.hear(pulse)
        self.pool.cancel(pulse.cancelling)
        self.dispatcher.hear_of_rules(pulse.rules_version)
        if (routes := self._handlers.routes()) is not self._described:
            self._described = routes
            self.heartbeat.tell(**self._handlers.describe())
            self._new_work()

    def _stored(self, stored: Stored) -> bool:
        self.claimer.hear_of_ended(stored.limited)
        if self._draining:
            self._draining.hear_of_requeued(stored.requeued)
        if self._one_at_a_time:  # the calling thread looks for itself
            self.left_unsettled |= stored.unsettled
            return True
        if stored.unsettled:
            self.maintenance.request(self.maintenance.settling)
        if stored.requeued:
            self.heartbeat.signal.set()  # its next pulse tells when they are due
            self.dispatcher.hear_of_requeued(stored.requeued)
        if stored.limited or (self._draining and not self.dispatcher.in_hand):
            self.dispatcher.wake()
        return stored.unsettled or (bool(stored.limited) and self.claimer.short_of_room)

    def _new_work(self) -> None:
        self.dispatcher.notify(Notice())
