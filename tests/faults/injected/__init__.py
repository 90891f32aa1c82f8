"""The faults. Each takes the run and a seeded `Random`, and returns whether it took effect."""

import signal
from functools import partial

from tests.faults.fleet import PLAIN, SUPERVISOR
from tests.faults.injected import database, network, operations, signals
from tests.faults.load import PRODUCERS
from tests.faults.shop import DATABASE_ERRORS

SIGNALS = {"kill": signal.SIGKILL, "term": signal.SIGTERM, "stop": signal.SIGSTOP}
EVERYWHERE = {
    **{
        f"{verb}_{whom}": partial(signals.send_signal, signal_number, victim)
        for verb, signal_number in SIGNALS.items()
        for whom, victim in signals.VICTIMS.items()
    },
    "kill_fragile_run": partial(signals.send_signal, signal.SIGKILL, signals.in_a_fragile_run),
    "stop_fragile_run": partial(signals.send_signal, signal.SIGSTOP, signals.in_a_fragile_run),
    "term_every_process": signals.term_every_process,
    "wrong_clock": operations.wrong_clock,
    "poison_job": partial(operations.add_jobs, "poison", 1),
    "hanging_job": partial(operations.add_jobs, "hanging", 1),
    "forking_jobs": partial(operations.add_jobs, "forking", 5),
    "rolling_deploy": operations.rolling_deploy,
    "rotated_keys": operations.rotate_keys,
    "hold": operations.hold,
    "changed_schedule": operations.change_schedule,
}
FAULTS = {
    "sqlite": {
        **EVERYWHERE,
        "held_snapshot": partial(database.hold_snapshot, "BEGIN"),
        # The stopped process may hold the one write lock, and then nobody can overtake it.
        "stall_before_paying": partial(signals.stall_before_paying, 3),
        "outside_writer": partial(database.hold_lock, "BEGIN IMMEDIATE"),
        "busy_writer": database.busy_writer,
        "no_space": database.no_space_for_sqlite,
    },
    "postgres": {
        **EVERYWHERE,
        "held_snapshot": partial(database.hold_snapshot, "BEGIN ISOLATION LEVEL REPEATABLE READ"),
        "stall_before_paying": partial(signals.stall_before_paying, 20),
        "table_lock": partial(database.hold_lock, "BEGIN; LOCK TABLE {job}"),
        "no_space": database.no_space_for_postgres,
        "restart": database.restart_server,
        "crash": database.crash_server,
        "failover": database.fail_over,
        "absent_standby": database.absent_standby,
        "terminated_backends": database.terminate_backends,
        "no_free_connections": database.no_free_connections,
        "connection_limit": database.connection_limit,
        "rotated_password": database.rotate_password,
        "clock_ahead": partial(database.step_clock, 1),
        "clock_behind": partial(database.step_clock, -1),
        "cut_connections": network.cut_connections,
        "frozen_connections": network.freeze_connections,
        "lost_producer_commit": partial(network.lose_reply, b"COMMIT", PRODUCERS),
        "lost_worker_commit": partial(network.lose_reply, b"COMMIT", (*PLAIN, SUPERVISOR)),
        # The start of a Bind message: most of pgqueue's statements commit by themselves.
        "lost_statement_reply": partial(network.lose_reply, b"B\0\0", None),
    },
}
# Recovery and cron can be timed only between outages, so these are dealt one after another.
OUTAGES = {
    *("outside_writer", "busy_writer", "table_lock", "no_space", "restart", "crash", "failover"),
    *("absent_standby", "terminated_backends", "no_free_connections"),
}


def shuffled(names, chance):
    deck = sorted(chance.sample(names, len(names)), key=OUTAGES.__contains__)
    cut = chance.randrange(len(deck))
    return deck[cut:] + deck[:cut]


def inject(fault, run, chance):
    try:
        return bool(fault(run, chance))
    except DATABASE_ERRORS:  # another fault got in its way
        return False
