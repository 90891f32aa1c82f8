"""The Store: a driver, and the list of what can be done with it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pgqueue.codec.keys import NO_KEYS, Keyring
from pgqueue.drivers import Driver
from pgqueue.drivers.dialects import Dialect
from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.store import (
    action_log,
    calls,
    children,
    claim,
    counts,
    dead_letters,
    dependants,
    durable,
    encryption,
    endings,
    enqueue,
    erase,
    expiry,
    finish,
    fleet,
    groups,
    holds,
    kinds,
    operate,
    places,
    prune,
    read,
    reencrypt,
    revival,
    rules,
    scan,
    schedules,
    schema,
    search,
    settle,
    signals,
    timeline,
    timers,
    traces,
    unwinding,
    update,
)
from pgqueue.store.upkeep import PostgresUpkeep, SqliteUpkeep


class Store:
    """Each operation is a plain function in the module of its subject.

    An operation is atomic unless it says otherwise. Times and durations are microseconds by the
    database's clock.
    """

    def __init__(self, driver: Driver, conn: object = None, keys: Keyring = NO_KEYS) -> None:
        self.driver = driver
        #: Values come in and go out plain. Each operation seals or opens its own.
        self.keys = keys
        #: The caller's connection, whose transaction every operation joins.
        self.conn = conn
        #: How far the search for the tags of jobs that have gone has come.
        self.tags_swept_to = 0

    @property
    def dialect(self) -> Dialect:
        return self.driver.statements.dialect

    @property
    def upkeep(self) -> PostgresUpkeep | SqliteUpkeep:
        return SqliteUpkeep(self) if self.dialect.name == "sqlite" else PostgresUpkeep(self)

    def on(self, conn: object) -> "Store":
        """This store on the caller's connection, which it never commits, closes or changes."""
        return Store(self.driver, conn, self.keys)

    def separate(self, timeout: float) -> "Store":
        """This store on new connections of its own, each call limited to ``timeout`` seconds."""
        return Store(self.driver.separate(timeout), keys=self.keys)

    def in_transaction(self) -> bool:
        """Whether a write would now join a transaction that the caller ends."""
        return self.driver.in_transaction(self.conn)

    def close(self) -> None:
        self.driver.close()

    def session(self, mode: Mode) -> AbstractContextManager[Session]:
        return self._keyed_session(mode) if self.keys else self.driver.session(mode, self.conn)

    @contextmanager
    def _keyed_session(self, mode: Mode) -> Iterator[Session]:
        with self.driver.session(mode, self.conn) as session:
            session.keys = self.keys
            yield session

    def once(self, mode: Mode, statement: str, /, **params: Any) -> list[Row]:
        """Run one named statement."""
        with self.session(mode) as session:
            return session.run(statement, **params)

    schema_status = schema.schema_status
    check_schema = schema.check_schema
    migrate = schema.migrate
    migration_script = schema.migration_script

    insert = enqueue.insert
    insert_workflow = enqueue.insert_workflow

    survey = claim.survey
    lanes = claim.lanes
    newest_lanes = claim.newest_lanes
    peek = claim.peek
    limited_claim = claim.limited_claim
    extend_starts = claim.extend_starts
    take_back_starts = claim.take_back_starts
    running = claim.running
    claim = claim.claim

    complete = finish.complete
    save_notes = finish.save_notes
    unreadable = finish.unreadable
    finish = finish.finish

    calls_ahead = calls.calls_ahead
    save_call = calls.save_call
    save_calls = calls.save_calls
    late_calls = calls.late_calls
    has_call = calls.has_call
    calls = calls.calls
    send_signal = signals.send_signal
    first_signal = signals.first_signal
    lineage = children.lineage
    spawn = children.spawn
    gather = children.gather
    halted_undos = unwinding.halted_undos
    undo_ahead = unwinding.undo_ahead
    undos_among = unwinding.undos_among
    refusals = revival.refusals
    clear_functions = durable.clear_functions
    current_wait = timeline.current_wait
    forgotten_by = timeline.forgotten_by
    timeline = timeline.timeline

    sequence_head = settle.sequence_head
    inbox_end = settle.inbox_end
    settle_after = settle.settle_after
    settle = settle.settle

    register = fleet.register
    heartbeat = fleet.heartbeat
    order_workers = fleet.order_workers
    set_trial = fleet.set_trial
    declare_lost = fleet.declare_lost
    forget_workers = fleet.forget_workers
    lead = fleet.lead
    pulse = fleet.pulse
    workers = fleet.workers

    now = read.now
    records = read.records
    states = read.states
    workflows = read.workflows
    workflow_jobs = read.workflow_jobs
    parent_outputs = read.parent_outputs

    find = search.find
    find_among = search.find_among
    count = search.count
    scan = scan.scan
    next_due = search.next_due
    dead_letters = dead_letters.dead_letters
    with_undos = dependants.with_undos
    dependants = dependants.dependants

    record_rescues = endings.record_rescues
    record_exit = endings.record_exit
    ended_workers = endings.ended_workers

    record_action = action_log.record_action
    record_outcome = action_log.record_outcome
    actions = action_log.actions

    totals = counts.totals
    backlog = counts.backlog
    some_queues = counts.some_queues
    activity = counts.activity
    record_backlog = counts.record_backlog
    tidy = counts.tidy

    save_timings = kinds.save_timings
    kind_history = kinds.kind_history
    kinds = kinds.kinds

    retry = operate.retry
    retry_from = operate.retry_from
    cancel = operate.cancel
    sweep_cancellations = operate.sweep_cancellations
    delete = operate.delete
    update = update.update
    shift_times = operate.shift_times

    erase_ended = erase.erase_ended
    sweep_erasures = erase.sweep_erasures
    erase = erase.erase
    parents_of = traces.parents_of
    unfinished_among = traces.unfinished_among
    erase_signals = traces.erase_signals
    erase_schedules = traces.erase_schedules
    erase_from_actions = traces.erase_from_actions

    retentions = rules.retentions
    update_rules = rules.update_rules
    set_rules = rules.set_rules
    rules = rules.rules

    wide_rules = holds.wide_rules
    rules_for = holds.rules_for
    group_limits = holds.group_limits
    oldest_in_group = holds.oldest_in_group
    holds = holds.holds
    largest_groups = groups.largest_groups
    running_in_groups = groups.running_in_groups

    declare_schedules = schedules.declare_schedules
    set_schedule = schedules.set_schedule
    absent_schedules = schedules.absent_schedules
    pause_schedule = schedules.pause_schedule
    delete_schedule = schedules.delete_schedule
    fire_schedule = schedules.fire_schedule
    fire_declared = schedules.fire_declared
    fire_stored = schedules.fire_stored
    schedules = schedules.schedules

    cancel_expired = expiry.cancel_expired

    promote = timers.promote
    promote_fairly = timers.promote_fairly
    time_ahead = timers.time_ahead
    rewind = timers.rewind

    encryption_facts = encryption.encryption_facts
    require_encryption = encryption.require_encryption
    needed_key = encryption.needed_key
    missing_keys = encryption.missing_keys
    key_usage = places.key_usage
    reencrypt = reencrypt.reencrypt

    prunable = prune.prunable
    prune = prune.prune
