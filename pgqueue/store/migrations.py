"""Moving the tables between versions, and refusing a move that would harm their jobs."""

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.commands import how_to_migrate
from pgqueue.model.errors import InvalidInput, SchemaError
from pgqueue.model.records import SchemaStatus
from pgqueue.store import Store
from pgqueue.store.encryption.columns import COLUMNS
from pgqueue.store.encryption.scan import key_ids

#: From this version on, each migration states the oldest release whose workers may run on it.
RELEASES_KNOWN_FROM = 3


def schema_status(store: Store) -> SchemaStatus:
    with store.session(Mode.REPORT) as session:
        return SchemaStatus(_version(session), store.driver.statements.latest_version)


def check_schema(store: Store) -> None:
    status = schema_status(store)
    if status.current < status.latest:
        raise SchemaError(
            f"pgqueue's tables are at version {status.current} of {status.latest}:"
            f" {how_to_migrate()}"
        )


def migrate(store: Store, target: int | None = None) -> list[int]:
    """Go up or down to ``target``, safely beside other processes; return the versions run."""
    # Nothing to do needs no lock, and no right to write.
    if not _steps(store, schema_status(store).current, target):
        return []
    if target == 1 < schema_status(store).current:
        _check_fit_for_version_1(store)
    if target and target <= 2 < schema_status(store).current:
        _check_fit_for_version_2(store)
    with store.session(Mode.ATOMIC) as session:
        session.run("lock_migrations")
        if store.conn is None:  # a caller's settings are not ours to change
            session.run("limit_lock_waits")
        steps = _steps(store, current := _version(session), target)
        if 0 < current < RELEASES_KNOWN_FROM and RELEASES_KNOWN_FROM in steps:
            _check_no_leases(session)
        for statements in steps.values():
            for statement in statements:
                session.execute(statement)
    return list(steps)


def migration_script(store: Store, current: int, target: int | None) -> list[str]:
    """The statements that ``migrate`` would run, without connecting."""
    return [statement for step in _steps(store, current, target).values() for statement in step]


def _check_no_leases(session: Session) -> None:
    """Workers of 0.1.0 and 0.2.0 would go on working on tables that they do not understand."""
    if names := session.column("leased_workers"):
        raise SchemaError(
            "stop the workers of the earlier release, and migrate again. These hold leases:"
            f" {', '.join(names)}. The lease of a worker that was killed soon runs out"
        )


def _check_fit_for_version_1(store: Store) -> None:
    """Its workers would kill a job that is encrypted, and run a durable function wrongly."""
    advice = "To drop every job instead, go straight to version 0"
    for id in store.column(Mode.REPORT, "durable_job"):
        raise SchemaError(
            f"version 1 of the tables cannot hold job {id}, which has waits, children or undos, or"
            f" is a child or an undo: let such jobs complete, or purge them. {advice}"
        )
    for column in COLUMNS:
        # The others are dropped, or written anew when a worker declares its schedules.
        if {"job", "history", "note"}.intersection(column.tables) and any(key_ids(store, column)):
            raise SchemaError(
                f"version 1 of the tables cannot hold encrypted {column.what}: let the jobs that"
                f" have them end, and delete them. {advice}"
            )


def _check_fit_for_version_2(store: Store) -> None:
    """It has no mailboxes or hooks, and its workers would run again a step that has failed."""
    for key in store.column(Mode.REPORT, "any_mailbox"):
        raise SchemaError(
            f"version 2 of the tables cannot hold the messages to {key!r}: let jobs take them, or"
            " purge them"
        )
    for id in store.column(Mode.REPORT, "job_of_version_3"):
        raise SchemaError(
            f"version 2 of the tables cannot hold job {id}, which is a failure hook, or has reached"
            " a message or a step without a value: let such jobs end, or cancel them"
        )


def _steps(store: Store, current: int, target: int | None) -> dict[int, list[str]]:
    up = store.driver.statements.migrations("up")
    latest = max(up)
    if target is not None and max(current, target) > latest:
        raise InvalidInput(
            f"this release knows migrations up to {latest}, so it cannot go from"
            f" {current} to {target}: use a newer pgqueue"
        )
    if target is not None and target < current:
        down = store.driver.statements.migrations("down")
        return {n: down[n] for n in range(current, target, -1)}
    last = latest if target is None else target
    return {n: up[n] for n in range(current + 1, last + 1)}


def _version(session: Session) -> int:
    if not session.run("has_schema"):
        return 0
    if version := session.column("schema_version")[0]:
        return int(version)
    table = session.statements.place("pgqueue.migration")
    raise SchemaError(
        f"pgqueue's tables exist, but {table}, which says their version, is empty, as in a copy"
        " that was made without their data: copy that table's rows from the original too"
    )
