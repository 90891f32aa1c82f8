"""Faults of the database that the run has started."""

import contextlib
import os
import resource
import subprocess
import time

import psycopg

from tests.faults import processes
from tests.faults.evidence import EVERYONE
from tests.faults.fleet import PLAIN

END_BACKENDS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE '{}'"
END_EVERY_BACKEND = END_BACKENDS.format("shop%")
#: The fewest connections that the manual says a worker needs.
FEW_CONNECTIONS = 4


def hold_snapshot(begin, run, chance):
    with run.store.connect() as conn:
        conn.execute(begin)
        conn.execute(run.store.spell("SELECT max(id) FROM {job}")).fetchall()
        run.sleep(leases=4)
    return True


def hold_lock(statement, run, chance):
    with run.outage(), run.store.connect() as conn:
        conn.execute(run.store.spell(statement))
        run.sleep(leases=chance.uniform(0.5, 1.5))
    return True


def busy_writer(run, chance):
    """The application writes back to back, for longer than it takes to declare a worker lost."""
    with run.server_lock, run.strain(EVERYONE), run.store.connect() as conn:
        for _ in range(4):
            conn.execute("BEGIN IMMEDIATE")
            run.sleep(leases=0.7)
            conn.commit()
            time.sleep(0.01)
    return True


def no_space_for_sqlite(run, chance):
    """Every write to a file fails in the workers and the producers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, hard))

    workers = run.wait_for(run.observer.live_workers, leases=4) or []
    with run.outage():
        pids = [process.pid for process in (*workers, *run.load.processes.values())]
        limit(0)
        run.sleep(leases=chance.uniform(0.5, 1.5))
        limit(soft)
    return bool(workers)


def no_space_for_postgres(run, chance):
    """The server's processes can write no file. It panics, as on a full disk, and recovers."""
    with run.outage():
        server = run.store.server
        owner = os.stat(f"/proc/{server.pid}")
        with run.store.connect() as conn:
            limited = processes.children(server.pid)
            # Only their own user may limit them. One that has just ended is no matter.
            script = 'for pid; do prlimit --pid "$pid" --fsize=0:; done'
            subprocess.run(
                ["sh", "-c", script, "limit", *map(str, limited)],
                user=owner.st_uid,
                group=owner.st_gid,
                stderr=subprocess.DEVNULL,
            )
            with contextlib.suppress(psycopg.OperationalError):
                conn.execute("INSERT INTO orders VALUES (0); CHECKPOINT")
        panicked = run.wait_for(lambda: not any(map(processes.is_alive, limited)), seconds=30)
        if not panicked:
            server.crash()
            server.start()
        run.wait_for(lambda: run.store.query("SELECT 1"), seconds=120)
    return panicked


def restart_server(run, chance):
    with run.outage():
        run.store.server.restart()
    return True


def crash_server(run, chance):
    with run.outage():
        run.store.server.crash()
        run.store.server.start()
    return True


def fail_over(run, chance):
    with run.server_lock:
        standby = run.store.server.standby()
        # Commits wait for the standby only once the checkpointer has read the new setting. The
        # write after that returns when the standby has every earlier commit too.
        run.store.query("CHECKPOINT")
        run.store.query("INSERT INTO orders VALUES (0)")
        with run.outage():
            run.store.fail_over(standby)
    return True


def absent_standby(run, chance):
    """Every commit waits for a standby that is not there, until its client gives up."""

    def wait_for(names):
        run.store.query(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        run.store.query("SELECT pg_reload_conf()")

    with run.outage():
        wait_for("absent")
        try:
            time.sleep(run.settings.timeout + 1)
            run.sleep(leases=0.5)
            return run.store.query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        finally:
            wait_for("")


def terminate_backends(run, chance):
    with run.outage():
        return bool(run.store.query(END_EVERY_BACKEND))


def no_free_connections(run, chance):
    with run.outage():
        run.store.query("ALTER DATABASE postgres CONNECTION LIMIT 3")
        run.store.query(END_EVERY_BACKEND)
        run.sleep(leases=chance.uniform(0.5, 1.5))
        run.store.query("ALTER DATABASE postgres CONNECTION LIMIT -1")
    return True


def connection_limit(run, chance):
    """One worker has to connect afresh under a limit, and may not lose its lease to that."""
    name = chance.choice(PLAIN)
    role = run.store.roles[name]
    with run.strain(name):
        run.administer(f"ALTER ROLE {role} CONNECTION LIMIT {FEW_CONNECTIONS}")
        ended = run.administer(END_BACKENDS.format(role))
        run.sleep(leases=3)
        run.administer(f"ALTER ROLE {role} CONNECTION LIMIT -1")
    return ended


def rotate_password(run, chance):
    """A process is given a new login. Its old one is then revoked, and its sessions are ended."""
    name = chance.choice(list(run.store.roles))
    with run.server_lock:
        old = run.store.roles[name]
        run.store.issue_login(name)
    # A process that is starting has read its login by now, and would exit if that were wrong.
    run.sleep(leases=0.5)
    with run.strain(name):
        run.administer(f"ALTER ROLE {old} PASSWORD NULL")
        ended = run.administer(END_BACKENDS.format(old))
        run.sleep(leases=1)
    return ended


def step_clock(leaps, run, chance):
    """The database's clock is hours wrong for a while. No tick is due while it is behind."""
    with run.clock_lock, run.strain(EVERYONE) if leaps < 0 else contextlib.nullcontext():
        run.set_clock(leaps)
        run.sleep(leases=chance.uniform(0.2, 3))
        run.set_clock(0)
    return True
