"""The processor time of other processes, from Linux's /proc."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from benchmarks.bench import Bench, Database


def family(pid: int) -> list[int]:
    """A process and its living descendants."""
    children = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int(file.read_text().rpartition(")")[2].split()[1]) == pid:
                children.append(int(file.parent.name))
    return [pid, *(each for child in children for each in family(child))]


def cpu_seconds(pids: Iterable[int]) -> float:
    """What these processes have used, with their children that have ended."""
    ticks = 0
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):  # Its parent counts it now.
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))  # utime, stime, cutime and cstime
    return ticks / os.sysconf("SC_CLK_TCK")


def exact_cpu_seconds(pids: Iterable[int]) -> float:
    """What the live threads of these processes have used. A tick is too coarse for a few jobs."""
    nanoseconds = 0
    for file in (file for pid in pids for file in Path(f"/proc/{pid}").glob("task/*/schedstat")):
        with suppress(FileNotFoundError, ProcessLookupError):
            nanoseconds += int(file.read_text().split()[0])
    return nanoseconds / 1e9


def postgres_cpu_seconds(bench: Bench, database: Database) -> float:
    """What the whole server has used, without the connection that asks."""
    others = "SELECT array_agg(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
    return exact_cpu_seconds(database.value(others)) + cpu_seconds([bench.postgres.pid])
