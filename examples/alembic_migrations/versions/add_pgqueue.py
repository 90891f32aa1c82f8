"""Add pgqueue's tables."""

import sqlalchemy as sa
from alembic import context, op

import pgqueue

revision = "add_pgqueue"
down_revision = None


def upgrade():
    migrate(current=0, target=3)


def downgrade():
    migrate(current=3, target=0)


def migrate(current, target):
    # The client only has to know the kind of database: it opens no connection of its own.
    client = pgqueue.Client(f"{op.get_context().dialect.name}://")
    if context.is_offline_mode():
        for statement in client.migration_sql(current=current, target=target):
            op.execute(sa.DDL(statement.replace("%", "%%")))
    # An upgrade must not go down if `pgqueue migrate` has already gone further.
    elif target < current or client.schema_status(conn=op.get_bind()).current < target:
        client.migrate(target=target, conn=op.get_bind())
