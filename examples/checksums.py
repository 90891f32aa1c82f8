"""Checksum every file under a folder, with one job for each file.

Stop it or kill it at any point: run again, it skips the files that it has done, unless they have
changed. A file that cannot be read ends in the dead-letter queue, and the exit status is then 3.
"""

import argparse
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pgqueue
from pgqueue import Client, JobRecord, MoveToDlq, Mux, Request, Unique, Worker

# A killed run's jobs are rescued once its lease has run out, so a script wants a short one.
LEASE = 3
BLOCK = 2**20
SOME_UNREADABLE = 3

mux = Mux()


# The arguments are the unique key, so a file whose size or time has changed is a new job.
@mux.task(name="checksum", unique=Unique(until="deleted", per_queue=True))
def checksum(path: Path, size: int | None, changed_ns: int | None) -> str:
    digest = hashlib.sha256()
    try:
        if path.is_fifo() or path.is_char_device() or path.is_block_device():
            raise MoveToDlq("Not a regular file")  # reading it might never end
        with path.open("rb") as file:
            while block := file.read(BLOCK):
                digest.update(block)
                pgqueue.current_job().check()  # lets Ctrl-C interrupt a large file
    except OSError as error:
        raise MoveToDlq(error.strerror) from None
    return digest.hexdigest()


def files_under(folder: Path) -> Iterator[Path]:
    """Every file, and every folder that cannot be listed, so that it is reported too."""
    unlisted: list[OSError] = []
    for parent, _, names in os.walk(folder, onerror=unlisted.append):
        yield from (Path(parent, name) for name in names)
    yield from (Path(error.filename) for error in unlisted)


def job_for(path: Path) -> Request:
    with suppress(OSError):  # the task will meet the same error
        status = path.stat()
        return checksum.request(path, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns))
    return checksum.request(path, None, None)


def run(client: Client, folder: Path, left_out: set[Path]) -> list[JobRecord]:
    """Work until each file's job is final, and return those jobs."""
    queue = f"checksums-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    paths = sorted(set(files_under(folder)) - left_out, key=str)
    jobs = client.enqueue_many(map(job_for, paths), queue=queue)
    final = set(client.ids(queue=queue, state=["completed", "dead", "cancelled"]))
    done = sum(job.id in final for job in jobs)
    print(f"{len(jobs):,} files, of which {done:,} were done before", file=sys.stderr)
    worker = Worker(client, mux, queues=[queue], lease=LEASE)
    while worker.drain(wait=LEASE, progress=True).remaining:  # another run may hold the last few
        pass
    return list(client.results(jobs))


def printable(path: object) -> str:
    """A file's name may hold line ends and terminal codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(path))


def manifest_line(job: JobRecord) -> bytes:
    """As `sha256sum --check` reads it."""
    path = os.fsencode(job.args["path"])
    escaped = path.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
    return b"%s%s  %s\n" % (b"" if escaped == path else b"\\", job.output.encode(), escaped)


def report(jobs: list[JobRecord], output: Path | None) -> int:
    completed = [job for job in jobs if job.state == "completed"]
    failed = [job for job in jobs if job.state != "completed"]
    if output:
        output.write_bytes(b"".join(map(manifest_line, completed)))
    else:
        for job in completed:
            print(f"{job.output}  {printable(job.args['path'])}")
    where = f" in {printable(output)}" if output else ""
    print(f"{len(completed):,} checksums{where}, {len(failed):,} failed", file=sys.stderr)
    for job in failed:
        reason = f" ({job.errors[-1].message})" if job.errors else ""
        print(f"{job.state}: job {job.id}, {printable(job.args['path'])}{reason}", file=sys.stderr)
    return SOME_UNREADABLE if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--database-url",
        default="sqlite:///checksums.db",
        help="a SQLite or PostgreSQL URL (default: %(default)s)",
    )
    parser.add_argument("--schema", default="pgqueue", help="where the queue's tables are")
    parser.add_argument("--output", type=Path, help="write a file for `sha256sum --check`")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{printable(options.folder)} is not a folder")
    try:
        with Client(options.database_url, schema=options.schema) as client:
            client.migrate()
            own_files = [options.output] if options.output else []
            if isinstance(client.driver, pgqueue.drivers.SqliteDriver):
                own_files += [Path(client.driver.path + end) for end in ("", "-wal", "-shm")]
            jobs = run(client, options.folder.resolve(), {path.resolve() for path in own_files})
        return report(jobs, options.output)
    except (pgqueue.Error, OSError) as error:
        sys.exit(printable(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run it again to do the rest.")


if __name__ == "__main__":
    sys.exit(main())
