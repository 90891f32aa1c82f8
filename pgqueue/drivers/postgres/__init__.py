"""PostgreSQL: the driver on psycopg, and the parts that a driver on another library can use."""

from pgqueue.drivers.postgres.driver import PsycopgDriver
from pgqueue.drivers.postgres.errors import for_sqlstate
from pgqueue.drivers.postgres.notices import channel, decode
from pgqueue.drivers.postgres.session import PostgresSession
from pgqueue.drivers.postgres.settings import begin

__all__ = ["PostgresSession", "PsycopgDriver", "begin", "channel", "decode", "for_sqlstate"]
