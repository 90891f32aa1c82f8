"""A throw-away Redis on loopback, for the peers that need one."""

import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from benchmarks.process import RunFailed
from benchmarks.roster import CACHE
from tests.support.servers import free_port
from tests.support.waiting import eventually


@attrs.frozen
class Redis:
    """Stands where a `Database` does. Its queries are Lua scripts that return a number."""

    url: str
    """What contenders connect to."""
    direct_url: str

    def call(self, *command: str) -> str:
        client = ["redis-cli", "--no-auth-warning", "-u", self.direct_url]
        return subprocess.run([*client, *command], capture_output=True, text=True).stdout.strip()

    def value(self, script: str) -> int:
        return int(self.call("EVAL", script, "0"))

    def analyze(self) -> None:
        """Redis has no planner."""


@contextmanager
def redis_server(*, durable: bool) -> Iterator[Redis]:
    """It keeps nothing on disk, unless it is `durable`: then it syncs before each reply."""
    if not shutil.which("redis-server"):
        raise RunFailed("redis-server is not installed. Run: sudo apt-get install redis-server")
    port, password = free_port(), secrets.token_hex(12)
    settings = f"""
        bind 127.0.0.1
        port {port}
        requirepass {password}
        save ""
        appendonly {"yes" if durable else "no"}
        appendfsync always
    """
    url = f"redis://default:{password}@127.0.0.1:{port}/0"
    redis = Redis(url, url)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as folder,
        subprocess.Popen(
            ["redis-server", "-"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as server,
    ):
        try:
            with server.stdin:
                server.stdin.write(settings.encode())
            eventually(lambda: redis.call("PING") == "PONG")
            yield redis
        finally:
            server.kill()
