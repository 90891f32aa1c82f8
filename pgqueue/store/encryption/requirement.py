"""What the database itself knows of encryption: whether it has been used, and is required."""

from pgqueue.codec.keys import HEADER, SEALED, key_of
from pgqueue.drivers.session import Mode
from pgqueue.model.errors import ENCRYPTION_REQUIRED
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ARGS, CALL, COLUMNS, MESSAGE, PAYLOAD, Column
from pgqueue.store.encryption.digests import secret_of
from pgqueue.store.encryption.scan import key_ids

#: How many put-back jobs are counted, so that ``stats`` costs little however many there are.
COUNTED = 10_000

#: A plain value from before encryption was required may still be copied under these conditions:
#: as its job is retried or ends, or as its signal or message is delivered or put back.
_COPIES = {
    ("job", "args", "INSERT"): "NEW.first_due_at IS NOT NULL",
    ("history", "args", "INSERT"): "true",
    ("note", "body", "UPDATE"): "NEW.signal IS NOT NULL AND OLD.signal IS NULL",
    ("message", "payload", "INSERT"): "NEW.place < -1",  # SQLite shows a new row's place as -1
}
#: The triggers whose names release 0.2.0 chose, and which a database may therefore have.
_NAMES = {
    ("job", "args", "INSERT"): "encrypted_jobs",
    ("job", "args", "UPDATE"): "encrypted_args",
    ("history", "args", "UPDATE"): "encrypted_history",
    ("schedule", "args", "INSERT"): "encrypted_schedules",
    ("signal", "payload", "INSERT"): "encrypted_signals",
}


def require_encryption(store: Store, required: bool) -> None:
    """Create or drop the triggers that refuse plain JSON, which so cost other databases nothing.

    It is not atomic: to lock several tables at once could deadlock the application.
    """
    with store.session(Mode.ATOMIC) as session:
        secret_of(session)  # only someone with the right key may decide this
    # An operator without keys may still cancel a job, which writes an error and an action.
    columns = [each for each in COLUMNS if not each.map_texts and each.tables != ("action_log",)]
    guards = [(t, c, event) for c in columns for t in c.tables for event in ("INSERT", "UPDATE")]
    for table, column, event in guards:
        _set_guard(store, table, column, event, required, _COPIES.get((table, column.name, event)))
    # Nothing plain can be added now. So if nothing plain is stored, nothing plain can be a copy.
    copied = PAYLOAD, MESSAGE, ARGS, CALL
    if required and not any(None in key_ids(store, column) for column in copied):
        for table, column, event in guards:
            if (table, column.name, event) in _COPIES:
                _set_guard(store, table, column, event, required, None)
    change = "add_encryption_fact" if required else "drop_encryption_fact"
    store.once(Mode.WRITE, change, name="required")


def _set_guard(
    store: Store, table: str, column: Column, event: str, required: bool, unless: str | None
) -> None:
    new, old = f"NEW.{column.name}", f"OLD.{column.name}"
    conditions = [f"substr({new}, 1, {len(SEALED)}) <> '{SEALED}'"]
    if column.topic:
        conditions.append(f"NEW.topic = '{column.topic}'")
    if event == "UPDATE":
        conditions.append(f"{new} <> coalesce({old}, '')")
    if unless:
        conditions.append(f"NOT ({unless})")
    usual_name = f"encrypted_{table}_{column.topic or column.name}_{event}"
    parts = {
        "name": _NAMES.get((table, column.name, event), usual_name.lower()),
        "table": table,
        "event": f"UPDATE OF {column.name}" if event == "UPDATE" else event,
        "condition": " AND ".join(conditions),
        "message": ENCRYPTION_REQUIRED,
    }
    with store.session(Mode.ATOMIC) as session:
        session.run("lock_migrations")
        if store.conn is None:  # a caller's settings are not ours to change
            session.run("limit_lock_waits")
        session.execute(session.statements["drop_guard"].format(**parts))
        if required:
            session.execute(session.statements["create_guard"].format(**parts))


def encryption_facts(store: Store) -> set[str]:
    """Any of ``used`` (by a worker), ``secret`` and ``required``."""
    return set(store.column(Mode.READ, "encryption_facts"))


def needed_key(store: Store, id: int) -> tuple[str | None, bool]:
    """The key that a worker lacked for this live job, or else that of its args; and which it is."""
    for lacked, header in store.once(Mode.READ, "needed_key", id=id, header=HEADER):
        return lacked or key_of(header), bool(lacked)
    return None, False


def missing_keys(store: Store) -> dict[str, int]:
    """How many waiting jobs were last put back for the lack of each key."""
    return dict(store.once(Mode.READ, "missing_keys", limit=COUNTED))
