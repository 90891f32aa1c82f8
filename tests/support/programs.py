"""Finds the programs that tests run: on the machine, or else by fetching a build.

Two variables choose another PostgreSQL: PGQUEUE_TEST_POSTGRES_BIN names the folder that holds its
initdb, and PGQUEUE_TEST_POSTGRES_SUITE names a Debian release to take it from.
`python -m tests.support.programs` fetches whatever is missing, and prints where each program is.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.packages import Unavailable, from_debian

POSTGRES_PROGRAMS = "usr/lib/postgresql/*/bin/*"
PGBOUNCER_MINIMUM = (1, 22)  # psycopg's prepared statements need it
PGBOUNCER_SUITE = "trixie"  # the first Debian release with that version


@functools.cache
def postgres_bin():
    """The folder that holds postgres, initdb and pg_basebackup."""
    if folder := os.environ.get("PGQUEUE_TEST_POSTGRES_BIN"):
        return Path(folder).absolute()
    if suite := os.environ.get("PGQUEUE_TEST_POSTGRES_SUITE"):
        return from_debian("postgresql", POSTGRES_PROGRAMS, suite)
    return _first_of(
        "postgresql",
        _installed_postgres,
        lambda: from_debian("postgresql", POSTGRES_PROGRAMS),
    )


@functools.cache
def pgbouncer():
    """The path of a PgBouncer that supports prepared statements."""
    return _first_of(
        "pgbouncer",
        lambda: _recent(_installed("pgbouncer", "/usr/sbin/pgbouncer")),
        lambda: from_debian("pgbouncer", "usr/sbin/pgbouncer", PGBOUNCER_SUITE) / "pgbouncer",
        lambda: _recent(from_debian("pgbouncer", "usr/sbin/pgbouncer") / "pgbouncer"),
    )


@functools.cache
def chromium():
    """The path of a browser, for Playwright's `executable_path`."""
    return _first_of(
        "chromium",
        lambda: _installed("chromium", "chromium-browser", "google-chrome"),
        lambda: from_debian("chromium", "usr/lib/chromium/chromium", standalone=False) / "chromium",
    )


@functools.cache
def nginx():
    return _first_of(
        "nginx",
        lambda: _installed("nginx", "/usr/sbin/nginx"),
        lambda: from_debian("nginx", "usr/sbin/nginx", standalone=False) / "nginx",
    )


def _first_of(package, *sources):
    reasons = ""
    for source in sources:
        try:
            return source()
        except Unavailable as reason:
            reasons += f"  {reason}\n"
    installer = "brew install" if sys.platform == "darwin" else "sudo apt-get install"
    raise Unavailable(f"The tests need {package}:\n{reasons}Run: {installer} {package}")


def _installed(*names):
    for name in names:
        if path := shutil.which(name):
            return Path(path)
    raise Unavailable(f"{names[0]} is not installed")


def _installed_postgres():
    places = ["initdb"]
    if shutil.which("pg_config"):
        places.append(_output("pg_config", "--bindir") + "/initdb")
    places += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return _installed(*places).resolve().parent


def _recent(program):
    version = re.search(r"(\d+)\.(\d+)", _output(program, "--version"))
    if tuple(map(int, version.groups())) < PGBOUNCER_MINIMUM:
        minimum = ".".join(map(str, PGBOUNCER_MINIMUM))
        raise Unavailable(f"{program} is version {version[0]}, and {minimum} or later is needed")
    return program


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


if __name__ == "__main__":
    for find in postgres_bin, pgbouncer, chromium, nginx:
        try:
            print(find(), flush=True)
        except Unavailable as error:  # only the tests that need this program will fail
            print(error, file=sys.stderr)
