"""Keys, and what a thief of the database would have."""

import subprocess

import pgqueue
from pgqueue.codec.keys import Keyring
from pgqueue.drivers import Mode
from tests.support.programs import postgres_bin

OLD, NEW = pgqueue.new_key(), pgqueue.new_key()
OLD_ID, NEW_ID = Keyring([OLD, NEW]).ids


def stolen(database):
    """A dump, or the bytes of SQLite's file and its log."""
    if database.kind == "sqlite":
        # In another process, since closing a file would drop this one's locks on it.
        command = ["cat", *database.path.parent.glob(f"{database.path.name}*")]
    else:
        command = [postgres_bin() / "pg_dump", "--schema", database.schema, database.url]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode("latin-1")


def sql(client, statement, **params):
    with client.store.session(Mode.ATOMIC) as session:
        return session.execute(session.statements.compile(statement), params)


def protected(client):
    """The sorts of value under each key that has any."""
    return {key.id: set(key.values) for key in client.key_usage() if key.values}
