"""The least privileges that a PostgreSQL role needs for each use of the tables."""

from pgqueue.drivers.statements import Statements
from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput

#: Each may do all that the one before it may.
USES = ("reader", "producer", "worker")

_PRODUCERS_WRITES = {
    "INSERT": ["edge", "settler_inbox", "signal", "message", "encryption"],
    "INSERT, UPDATE": ["job", "workflow", "action_log"],
    "INSERT, UPDATE, DELETE": ["unique_key"],
    "DELETE": ["gate"],  # The first unique job that is encrypted removes a mark there.
}
_WRITERS_FUNCTIONS = ["enqueue", "signal", "send", "insert_job", "announce", "notify", "repair_ids"]


def grants(statements: Statements, role: str, use: str) -> list[str]:
    """The statements that give them. Objects are named, since the schema may hold others too."""
    if statements.dialect.name != "postgres":
        raise InvalidInput("SQLite has no roles: whoever may write its file may do everything")
    grantee = '"{}"'.format(checks.name(role, "ROLE").replace('"', '""'))
    tables = statements.objects("TABLE")

    def grant(privileges: str, names: list[str], kind: str = "TABLE") -> str:
        objects = statements.place(", ".join(f"pgqueue.{name}" for name in names))
        return f"GRANT {privileges} ON {kind} {objects} TO {grantee}"

    found = [
        f'GRANT USAGE ON SCHEMA "{statements.schema}" TO {grantee}',
        grant("SELECT", tables + statements.objects("VIEW")),
        grant("EXECUTE", ["now", "demand", "widest_hold"], "FUNCTION"),
    ]
    if use != "reader":
        everything = {"INSERT, UPDATE, DELETE": [name for name in tables if name != "migration"]}
        writes = _PRODUCERS_WRITES if use == "producer" else everything
        found += [grant(privileges, names) for privileges, names in writes.items()]
        found.append(grant("USAGE", statements.objects("SEQUENCE"), "SEQUENCE"))
        found.append(grant("EXECUTE", _WRITERS_FUNCTIONS, "FUNCTION"))
    return found
