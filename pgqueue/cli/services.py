"""What runs beside a supervisor: the metrics server, the health file and the file watcher."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import click

from pgqueue import Client, Worker
from pgqueue.cli.app import needs_extra
from pgqueue.cli.health import write_health
from pgqueue.worker.processes.supervisor import Supervisor

logger = logging.getLogger("pgqueue")

#: Seconds between writes of the health file, well within any probe's period.
HEALTH_EVERY = 0.5
#: Seconds between looks for the metrics' files that isolated children have left.
TIDY_EVERY = 2.0


@contextmanager
def serving_metrics(
    supervisor: Supervisor,
    environment: dict[str, str],
    worker: Worker,
    client: Client,
    host: str,
    port: int,
) -> Iterator[None]:
    """``environment`` is the children's. It gains the folder to which they write their metrics."""
    with needs_extra("prometheus", "--metrics-port"):
        from prometheus_client import CollectorRegistry

        from pgqueue import metrics

    def tidy(done: threading.Event) -> None:
        while not done.wait(TIDY_EVERY):
            metrics.processes.collect_exited(folder)

    with tempfile.TemporaryDirectory(prefix="pgqueue-metrics-") as folder:
        environment[metrics.processes.FOLDER] = folder
        supervisor.after_exit(partial(metrics.child_exited, folder))
        share = metrics.WorkerMetrics(CollectorRegistry()).watch_supervisor(worker, folder)
        supervisor.after_exit(lambda _: share())
        server = metrics.serve(
            client,
            host=host,
            port=port,
            folder=folder,
            healthy=lambda: supervisor.health().fatal,
            ready=lambda: supervisor.health().problems,
        )
        with closing(server), _in_background("metrics-files", tidy):
            yield


@contextmanager
def _in_background(name: str, run: Callable[[threading.Event], None]) -> Iterator[None]:
    """``run`` is to return once the event is set."""
    done = threading.Event()
    thread = threading.Thread(target=run, args=[done], name=f"pgqueue-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def reporting_health(supervisor: Supervisor, file: Path) -> Iterator[None]:
    def write() -> None:
        health = supervisor.health()
        write_health(file, health.problems, health.fatal)

    def report(done: threading.Event) -> None:
        while not done.wait(HEALTH_EVERY):
            try:
                write()
            except OSError as error:
                logger.error("Cannot write the health file: %s", error)
                done.wait(10 * HEALTH_EVERY)

    try:
        write()
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
    try:
        with _in_background("health", report):
            yield
    finally:
        file.unlink(missing_ok=True)


@contextmanager
def reloading(supervisor: Supervisor, folder: str) -> Iterator[None]:
    with needs_extra("reload", "--reload"):
        from watchfiles import PythonFilter, watch
    logging.getLogger("watchfiles").setLevel(logging.WARNING)

    def follow(done: threading.Event) -> None:
        for changes in watch(
            folder,
            watch_filter=PythonFilter(),
            stop_event=done,
            ignore_permission_denied=True,
        ):
            logger.info("%s has changed: reloading", min(path for _, path in changes))
            supervisor.reload()

    with _in_background("reload", follow):
        yield
