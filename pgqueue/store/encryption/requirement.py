"""What the database itself knows of encryption: whether it has been used, and is required."""

from pgqueue.codec.keys import HEADER, SEALED, key_of
from pgqueue.drivers.session import Mode
from pgqueue.model.errors import ENCRYPTION_REQUIRED
from pgqueue.store import Store
from pgqueue.store.encryption.digests import secret_of

#: How many put-back jobs are counted, so that ``stats`` costs little however many there are.
COUNTED = 10_000

_PLAIN = f"substr(NEW.args, 1, {len(SEALED)}) <> '{SEALED}'"
#: The triggers that refuse plain values, from any program: their tables, events and conditions.
#: They exist only while encryption is required, and so cost other databases nothing.
GUARDS = {
    # A job that has been due before is being retried, and comes with the args that it had.
    "encrypted_jobs": ("job", "INSERT", f"{_PLAIN} AND NEW.first_due_at IS NULL"),
    "encrypted_args": ("job", "UPDATE OF args", f"{_PLAIN} AND NEW.args <> OLD.args"),
    "encrypted_history": ("history", "UPDATE OF args", f"{_PLAIN} AND NEW.args <> OLD.args"),
    "encrypted_schedules": ("schedule", "INSERT", _PLAIN),
    "encrypted_signals": ("signal", "INSERT", _PLAIN.replace("args", "payload")),
}


def require_encryption(store: Store, required: bool) -> None:
    """It is not atomic: to lock several tables at once could deadlock the application."""
    with store.session(Mode.ATOMIC) as session:
        secret_of(session)  # only who has the right key may decide this
    for name, (table, event, condition) in GUARDS.items():
        parts = {"name": name, "table": table, "event": event, "condition": condition}
        with store.session(Mode.ATOMIC) as session:
            session.run("lock_migrations")
            if store.conn is None:  # a caller's settings are not ours to change
                session.run("limit_lock_waits")
            session.execute(session.statements["drop_guard"].format(**parts))
            if required:
                create = session.statements["create_guard"]
                session.execute(create.format(**parts, message=ENCRYPTION_REQUIRED))
    change = "add_encryption_fact" if required else "drop_encryption_fact"
    store.once(Mode.WRITE, change, name="required")


def encryption_facts(store: Store) -> set[str]:
    """Any of ``used`` (by a worker), ``secret`` and ``required``."""
    return {name for (name,) in store.once(Mode.READ, "encryption_facts")}


def needed_key(store: Store, id: int) -> tuple[str | None, bool]:
    """The key that a worker lacked for this live job, or else that of its args; and which it is."""
    for lacked, header in store.once(Mode.READ, "needed_key", id=id, header=HEADER):
        return lacked or key_of(header), bool(lacked)
    return None, False


def missing_keys(store: Store) -> dict[str, int]:
    """How many waiting jobs were last put back for the lack of each key."""
    return dict(store.once(Mode.READ, "missing_keys", limit=COUNTED))
