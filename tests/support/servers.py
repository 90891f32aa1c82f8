"""What every throw-away server needs: a port, a folder, an ordinary user and a sure end."""

import atexit
import os
import pwd
import secrets
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.waiting import eventually

# Waits for its input to close, which the kernel does even if the test run is killed outright.
JANITOR = """
read -r _
if pid=$(cat "$1/pid" 2>/dev/null) && kill -QUIT "$pid"; then
    for _ in $(seq 50); do kill -0 "$pid" || break; sleep 0.1; done
fi
rm -rf "$1"
"""


def free_port():
    """A port below the ephemeral range, so no outgoing connection takes it during a restart.

    Its UDP twin stays bound, so that no other test process picks it while its server is down.
    """
    while True:
        port = 15000 + secrets.randbelow(17000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                reservation.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                reservation.close()
                continue
        atexit.register(reservation.close)
        return port


def with_port(url, port):
    """The same URL, leading to another port on loopback."""
    parts = urlsplit(url)
    login, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{login}{at}127.0.0.1:{port}").geturl()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _accepts_connections(url):
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


class Sandbox:
    """A temporary folder and the one server that runs in it. Neither outlives this process."""

    def __init__(self, name):
        self.path = Path(tempfile.mkdtemp(prefix=f"pgqueue-{name}-"))
        self.log = self.path / "log"
        self.process = None
        self._janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, "janitor", self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._options = {"cwd": self.path, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # PostgreSQL and PgBouncer refuse to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self.path, user.pw_uid, user.pw_gid)
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def write(self, name, text):
        file = self.path / name
        file.write_text(text)
        file.chmod(0o644)
        return file

    def run(self, *command):
        """Run a set-up command as the server's user."""
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}")

    def start(self, *command, url):
        """Start the server, and wait until it accepts a connection to `url`."""
        self.launch(*command, is_ready=lambda: _accepts_connections(url))

    def launch(self, *command, is_ready):
        """Start the server, and wait until it is ready."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, start_new_session=True, **self._options
            )
        self.write("pid", str(self.process.pid))

        def has_started():
            if self.process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{self.log.read_text()[-4000:]}")
            return is_ready()

        eventually(has_started, timeout=120)

    def stop(self, signal_number):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait()
            self.process = None
            (self.path / "pid").unlink()

    def close(self):
        self.stop(signal.SIGQUIT)
        if self._janitor.poll() is None:
            self._janitor.communicate(b"\n")  # a forked child may still hold the pipe open
