"""Tells a database that is down from a mistake in how it is reached."""

import re
import socket

from pgqueue.model.errors import DatabaseUnavailable

# libpq gives a failed connection no error code. A mistake in other words is waited out like an
# outage, with its cause in the log.
_MISTAKE = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|permission denied"
    r'|(database|role) ".*" does not exist|not permitted to log in|no such (database|user)'
    rf"|\[Errno {socket.EAI_NONAME}\]|invalid \S+ value|certificate|does not support SSL"
    r"|unable to open database file|readonly database",
    re.IGNORECASE,
)


def is_outage(error: BaseException) -> bool:
    """Whether waiting may help, as it would not with a wrong password, database or path."""
    return isinstance(error, DatabaseUnavailable) and not _MISTAKE.search(str(error))
