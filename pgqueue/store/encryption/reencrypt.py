"""Rewrites what is plain or under an older key, in small transactions that wait for no row."""

from collections.abc import Iterator, Sequence

import attrs

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.errors import DecryptError, MissingKey
from pgqueue.store import Store
from pgqueue.store.encryption.digests import HIDDEN, Secret, secret_of
from pgqueue.store.encryption.places import PLACES, Found, Place, walk

#: The most rows, and about the most bytes, of one transaction: workers wait for milliseconds.
BATCH = 1_000
BATCH_BYTES = 4 * 2**20


@attrs.define
class Sweep:
    """What one walk over everything came to."""

    rewritten: int = 0
    #: Values that another transaction held, or that went elsewhere meanwhile.
    missed: int = 0
    unreadable: int = 0
    #: Why the last of those was.
    error: MissingKey | DecryptError | None = None


class _Digests:
    """The layout of a column that holds a digest, where being hidden counts as the first key."""

    def __init__(self, secret: Secret, first_key: str) -> None:
        self._secret, self._first_key = secret, first_key

    def key_ids(self, stored: str) -> set[str | None]:
        return {self._first_key if stored.startswith(HIDDEN) else None}

    def reseal(self, keys: object, stored: str) -> str:
        return stored if stored.startswith(HIDDEN) else self._secret.hide(stored)


def reencrypt(store: Store) -> Sweep:
    """One walk. It is not atomic, and whatever it has done stays done."""
    sweep = Sweep()
    with store.session(Mode.ATOMIC) as session:
        secret = secret_of(session)
    assert secret is not None
    _hide_unique_keys(store, secret, sweep)
    digests = _Digests(secret, store.keys.ids[0])
    addition = {"job_id": "bigint", "digest": "text", "added_id": "bigint"}
    places = [*PLACES, Place("digests", ("addition",), addition, "digest", digests)]
    if not sweep.missed:  # a job that holds a key must go on naming it
        places += [Place("digests", ("job", "history"), {"id": "bigint"}, "unique_key", digests)]
    current = set(store.keys.ids[:1])
    for place in places:
        for page in walk(store, place):
            for batch in _batches([found for found in page if found.key_ids - current]):
                with store.session(Mode.ATOMIC) as session:
                    _rewrite(session, place, batch, sweep)
    return sweep


def _batches(values: Sequence[Found]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for found in values:
        batch.append(found.key)
        if (size := size + found.size) >= BATCH_BYTES or len(batch) == BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _rewrite(session: Session, place: Place, keys: list[Row], sweep: Sweep) -> None:
    """Each value is read again under its row's lock, since it may have changed."""
    names = [f"given_{name}" for name in place.key]
    types = ", ".join(f"given_{name} {type}" for name, type in place.key.items())
    given = f"@rows(given, {types}, new_value text)"
    # A range on any column but the last would walk all the notes of a job for each of them.
    *first, last = place.key
    equal = [f"stored.{name} = given_{name}" for name in first]
    same = " AND ".join([*equal, f"stored.{last} @probe(given_{last})"])
    for table in place.tables:
        stored = f"pgqueue.{table} AS stored"
        lock = f"SELECT {', '.join(names)}, {place.column} FROM {given}, {stored} WHERE {same}"
        wanted = [dict(zip(names, key, strict=True)) for key in keys]
        rows = _run(session, f"{lock} @for(UPDATE OF stored SKIP LOCKED)", wanted)
        changes = []
        for *key, value in rows:
            try:
                new = value and place.layout.reseal(session.keys, value)
            except (MissingKey, DecryptError) as error:
                sweep.unreadable, sweep.error = sweep.unreadable + 1, error
            else:
                changes.append(dict(zip(names, key, strict=True), new_value=new))
        update = f"UPDATE {stored} SET {place.column} = new_value FROM {given} WHERE {same}"
        _run(session, update, changes)
        sweep.rewritten += len(changes)
        if table == "job" and rows:
            session.announce()  # a worker may have skipped the locked rows
        locked = {row[:-1] for row in rows}
        keys = [key for key in keys if key not in locked]
    sweep.missed += len(keys)


def _run(session: Session, sql: str, rows: list[dict[str, object]]) -> list[Row]:
    return session.execute(session.statements.compile(sql), {"rows": to_json(rows)}) if rows else []


def _hide_unique_keys(store: Store, secret: Secret, sweep: Sweep) -> None:
    """A key changes together with its job, whose pruning and deletion find it by its digest."""
    after = ""
    while keys := [key for (key,) in store.once(Mode.READ, "plain_keys", after=after, limit=BATCH)]:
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
