"""A steady load with short retention: memory, threads, connections and tables must level off."""

import argparse
import asyncio
import contextlib
import itertools
import logging
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pgqueue
from pgqueue import Request
from tests.faults.processes import Family, status
from tests.support.postgres import Postgres

RETENTION = 10
SAMPLES = 120
# Growth from the third quarter of the run to the last that still counts as level: a share of the
# earlier value, plus an amount. Tables swing with each vacuum.
TOLERANCE = {
    "MiB resident": (0.02, 1),
    "threads": (0, 1),
    "open files": (0, 2),
    "connections": (0, 2),
    "MiB stored": (0.15, 0.05),
}


def work(url):
    mux = pgqueue.Mux()
    mux.handler("plain")(lambda job: None)
    mux.handler("limited", limit=pgqueue.Limit(concurrency=4, rate=200))(lambda job: None)
    mux.handler("isolated", isolate=pgqueue.Isolate(max_jobs=100))(lambda job: None)
    mux.every(1, Request("plain", {}))

    @mux.handler("failing", backoff=lambda attempt: 0.2)
    def failing(job):
        if job.attempt == 1:
            raise ValueError(f"job {job.id} fails once")

    @mux.handler("noting", timeout=60)
    def noting(job):
        job.progress(1, 2)
        job.step("first", lambda: job.id)
        return pgqueue.Snooze(0.2, {"again": False}) if job.args["again"] else None

    @mux.handler("receiving")
    def receiving(job):
        with contextlib.suppress(ZeroDivisionError):
            job.step("fails", lambda: 1 / 0)
        job.publish("heard", job.receive("message", job.args["mailbox"]))

    @mux.handler("hooked", at_most_once=True, on_failure=lambda failed: None)
    async def hooked(job):
        await asyncio.sleep(0)
        raise ValueError(f"job {job.id} fails for good")

    logging.getLogger("pgqueue").addHandler(logging.NullHandler())
    pgqueue.Worker(pgqueue.Client(url), mux).run()


def enqueue_round(client, number):
    """Enqueue 100 jobs. Every key, group and sequence is new, so that whatever keeps one grows."""
    name = str(number)
    client.enqueue_many(
        [
            *(Request("plain", {"n": n}) for n in range(67)),
            *(Request("plain", {}, group=name, tags=[name]) for _ in range(5)),
            *(Request("plain", {"n": [number, n]}, unique=True) for n in range(5)),
            *(Request("plain", {}, sequence=name) for _ in range(3)),
            *(Request("plain", {}, delay=1) for _ in range(3)),
            *(Request("limited", {}) for _ in range(4)),
            *(Request("failing", {}) for _ in range(3)),
            *(Request("noting", {"again": True}) for _ in range(3)),
            Request("receiving", {"mailbox": name}),
            Request("hooked", {}),
            Request("isolated", {}),
        ]
    )
    client.send(name, number)
    plain = Request("plain", {})
    client.start(pgqueue.Batch(name, [plain] * 3, on_success=plain))


def measure_process(name, pid):
    fields = status(pid)
    return {
        (name, "MiB resident"): int(fields["VmRSS"].split()[0]) / 1024,
        (name, "threads"): int(fields["Threads"]),
        (name, "open files"): len(os.listdir(f"/proc/{pid}/fd")),
    }


@contextlib.contextmanager
def postgres():
    def measure():
        sizes = server.execute(
            "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"
        )
        [(connections,)] = server.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        )
        tables = {(table, "MiB stored"): size / 2**20 for table, size in sizes}
        return {("server", "connections"): connections, **tables}

    with Postgres() as server:
        yield server.url, measure


@contextlib.contextmanager
def sqlite():
    def measure():
        return {(f.name, "MiB stored"): f.stat().st_size / 2**20 for f in Path(folder).iterdir()}

    with tempfile.TemporaryDirectory(prefix="pgqueue-soak-") as folder:
        yield f"sqlite:///{folder}/jobs.db", measure


def quarters(values):
    size = len(values) // 4
    return [statistics.fmean(values[n * size : (n + 1) * size]) for n in range(4)]


def levels_off(values, unit):
    share, amount = TOLERANCE[unit]
    *_, earlier, last = quarters(values)
    return last <= earlier * (1 + share) + amount


def soak(database, seconds, rate):
    """Print the mean of each measure in each quarter of the run, and return whether all is well."""
    with database() as (url, measure), Family() as family, pgqueue.Client(url) as client:
        client.migrate()
        client.set_retention(completed=RETENTION, dead=RETENTION)
        workers = [family.python("tests.faults.soak", "--work", url) for _ in range(2)]
        pids = {"producer": os.getpid(), "worker 1": workers[0].pid, "worker 2": workers[1].pid}
        began, samples = time.monotonic(), []
        for rounds in itertools.count(1):
            enqueue_round(client, rounds)
            time.sleep(max(0, began + rounds * 100 / rate - time.monotonic()))
            if any(worker.poll() is not None for worker in workers):
                raise RuntimeError("a worker has exited")
            if time.monotonic() - began >= (len(samples) + 1) * seconds / SAMPLES:
                samples.append(measure())
                for name, pid in pids.items():
                    samples[-1] |= measure_process(name, pid)
            if len(samples) == SAMPLES:
                break
        elapsed = time.monotonic() - began
        behind = client.count() - client.count(state=["completed", "dead"])

    print(f"{rounds * 100:,} jobs in {elapsed:.0f} s; {behind:,} were unfinished at the end")
    well = behind <= rate * RETENTION
    for name, unit in samples[-1]:
        values = [sample.get((name, unit), 0) for sample in samples]
        level = levels_off(values, unit)
        means = "".join(f"{mean:9.2f}" for mean in quarters(values))
        print(f"{name + ', ' + unit:32}{means}  {'level' if level else 'GROWING'}")
        well &= level
    return well


def main():
    databases = {"postgres": postgres, "sqlite": sqlite}
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=300, help="jobs a second")
    parser.add_argument("--database", choices=databases, default="postgres")
    parser.add_argument("--work", metavar="URL", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.work)
    elif not soak(databases[options.database], options.minutes * 60, options.rate):
        sys.exit("Something did not level off, or the workers fell behind.")


if __name__ == "__main__":
    main()
