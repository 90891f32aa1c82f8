"""A throw-away PgBouncer on loopback."""

from psycopg.conninfo import conninfo_to_dict

from tests.support.programs import pgbouncer
from tests.support.servers import Sandbox, free_port, with_port

CONFIG = """
[databases]
* = host={host} port={port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = {auth_type}
auth_file = users.txt
pool_mode = {mode}
default_pool_size = {pool_size}
max_client_conn = 400
max_prepared_statements = {max_prepared_statements}
"""


class PgBouncer:
    """Runs for the length of a `with` block. Connect to `url` in place of `postgres_url`."""

    def __init__(self, postgres_url, prepared_statements, pool_size=10, mode="transaction"):
        self.port = free_port()
        self.url = with_port(postgres_url, self.port)
        target = {"host": "127.0.0.1", "port": 5432, "password": ""}
        target |= conninfo_to_dict(postgres_url)
        self._users = '"{user}" "{password}"\n'.format_map(target)
        self._config = CONFIG.format(
            host=target["host"],
            port=target["port"],
            listen_port=self.port,
            auth_type="scram-sha-256" if target["password"] else "trust",
            pool_size=pool_size,
            mode=mode,
            max_prepared_statements=200 if prepared_statements else 0,
        )

    def __enter__(self):
        program = pgbouncer()
        self._sandbox = Sandbox("pgbouncer")
        try:
            self._sandbox.write("users.txt", self._users)
            config = self._sandbox.write("pgbouncer.ini", self._config)
            self._sandbox.start(program, config, url=self.url)
        except BaseException:
            self._sandbox.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self._sandbox.close()

    @property
    def log(self):
        return self._sandbox.log.read_text()
