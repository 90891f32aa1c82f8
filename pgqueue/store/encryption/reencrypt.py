"""Rewrites what is plain or under an older key, in small transactions that wait for no row."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.batches import batches_by_bytes
from pgqueue.model.errors import DecryptError, MissingKey
from pgqueue.store import Store
from pgqueue.store.encryption.columns import COLUMNS, PRIMARY_KEYS, Column, Fields
from pgqueue.store.encryption.digests import HIDDEN, Secret, secret_of
from pgqueue.store.encryption.scan import Scanned, scan

#: The most rows, and about the most bytes, of one transaction: workers wait for milliseconds.
BATCH = 1_000
BATCH_BYTES = 4 * 2**20

#: Digests are hidden rather than sealed, so they have no context.
_ADDITION_DIGESTS = Column("digests", ("addition",), "digest", repr)
_JOB_DIGESTS = Column("digests", ("job", "history"), "unique_key", repr)


@attrs.define
class Sweep:
    """The result of one pass over every column."""

    rewritten: int = 0
    #: Values whose row another transaction held, or had just moved.
    missed: int = 0
    unreadable: int = 0
    #: Why the last unreadable value could not be read.
    error: MissingKey | DecryptError | None = None


def reencrypt(store: Store) -> Sweep:
    """Make one pass. It is not atomic, and whatever it has done stays done."""
    sweep, current = Sweep(), set(store.keys.ids[:1])
    with store.session(Mode.ATOMIC) as session:
        secret = secret_of(session)
    assert secret is not None
    _hide_unique_keys(store, secret, sweep)
    # A job must keep the plain digest for as long as the row of its unique key has it.
    digests = [_ADDITION_DIGESTS] if sweep.missed else [_ADDITION_DIGESTS, _JOB_DIGESTS]
    for column in COLUMNS:
        for page in scan(store, column):
            for batch in _batches([row for row in page if column.key_ids(row.value) - current]):
                _rewrite(store, column, batch, partial(column.reseal, store.keys), sweep)
    for column in digests:
        for page in scan(store, column):
            for batch in _batches([row for row in page if not row.value.startswith(HIDDEN)]):
                _rewrite(store, column, batch, lambda digest, _: secret.hide(digest), sweep)
    return sweep


def _batches(rows: Sequence[Scanned]) -> Iterator[list[Row]]:
    for batch in batches_by_bytes(rows, lambda row: row.size, BATCH_BYTES, BATCH):
        yield [row.primary_key for row in batch]


def _rewrite(
    store: Store,
    column: Column,
    primary_keys: list[Row],
    change: Callable[[str, Fields], str],
    sweep: Sweep,
) -> None:
    """Each value is read again under its row's lock, since it may have changed."""
    types = PRIMARY_KEYS[column.tables[0]]
    names = [f"given_{name}" for name in types]
    given = f"@rows(given, {', '.join(f'given_{n} {t}' for n, t in types.items())}, new_value text)"
    # A range on any column but the last would walk all the notes of a job for each of them.
    *first, last = types
    equal = [f"stored.{name} = given_{name}" for name in first]
    same = " AND ".join([*equal, f"stored.{last} @probe(given_{last})"])
    read = [*types, *column.context_columns, column.name]
    with store.session(Mode.ATOMIC) as session:
        for table in column.tables:
            stored = f"pgqueue.{table} AS stored"
            lock = f"SELECT {', '.join(read)} FROM {given}, {stored} WHERE {same}"
            wanted = [dict(zip(names, key, strict=True)) for key in primary_keys]
            rows = _run(session, f"{lock} @for(UPDATE OF stored SKIP LOCKED)", wanted)
            changes = []
            for row in rows:
                try:
                    new = row[-1] and change(row[-1], dict(zip(read, row, strict=True)))
                except (MissingKey, DecryptError) as error:
                    sweep.unreadable, sweep.error = sweep.unreadable + 1, error
                else:
                    changes.append(dict(zip(names, row, strict=False), new_value=new))
            update = f"UPDATE {stored} SET {column.name} = new_value FROM {given} WHERE {same}"
            _run(session, update, changes)
            sweep.rewritten += len(changes)
            if table == "job" and rows:
                session.announce()  # a worker may have skipped the locked rows
            locked = {row[: len(names)] for row in rows}
            primary_keys = [key for key in primary_keys if key not in locked]
    sweep.missed += len(primary_keys)


def _run(session: Session, sql: str, rows: list[dict[str, object]]) -> list[Row]:
    return session.execute(session.statements.compile(sql), {"rows": to_json(rows)}) if rows else []


def _hide_unique_keys(store: Store, secret: Secret, sweep: Sweep) -> None:
    """A unique key and its job change together, since pruning finds the key by the job's digest."""
    after = ""
    while keys := store.column(Mode.READ, "plain_keys", after=after, limit=BATCH):
        with store.session(Mode.ATOMIC) as session:
            holders: dict[str, int] = dict(session.run("try_lock_keys", keys=keys))
            ids = list(holders.values())
            locked = {*session.column("lock_jobs", ids=ids)}
            locked.update(session.column("try_lock_history", ids=ids))
            busy = set(session.column("states", ids=ids)) - locked
            rows = [
                {"plain": key, "hidden": secret.hide(key), "holder": id}
                for key, id in holders.items()
                if id not in busy
            ]
            for statement in ("copy_keys_hidden", "hide_job_keys", "hide_history_keys"):
                session.run_rows(statement, rows)
            session.run("drop_keys", keys=[row["plain"] for row in rows])
            session.announce()  # a worker may have skipped the locked rows
        sweep.rewritten += len(rows)
        sweep.missed += len(keys) - len(rows)
        after = keys[-1]
