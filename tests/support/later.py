"""What a later release does to the tables."""

from pgqueue.drivers.session import Mode
from pgqueue.model.releases import as_number


def migrate_further(client, oldest_release):
    """Record a made-up migration, on which workers from this release on may run."""
    row = f"{client.schema_status().current + 1}, {as_number(oldest_release)}"
    with client.store.session(Mode.ATOMIC) as session:
        session.execute(session.statements.place(f"INSERT INTO pgqueue.migration VALUES ({row})"))
