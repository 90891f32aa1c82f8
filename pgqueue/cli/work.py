"""``work``. The supervisor runs the same command line again for each child."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import click

from pgqueue import Worker
from pgqueue.cli.app import DatabaseCommand, embedding_app
from pgqueue.cli.health import health_file_option
from pgqueue.cli.loader import load_worker
from pgqueue.cli.logs import flush_each_line, set_up_logging
from pgqueue.cli.options import DURATION, SIZE, Parsed, flatten, given
from pgqueue.cli.services import reloading, reporting_health, serving_metrics
from pgqueue.model.text import counted
from pgqueue.worker.processes.process import Link, Spawned
from pgqueue.worker.processes.protocol import Policy
from pgqueue.worker.processes.spawned import SpawnedWorker
from pgqueue.worker.processes.supervisor import Supervisor

LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
FORMATS = click.Choice(["text", "json"], case_sensitive=False)
_PAIR = re.compile(r"\s*([^=]*[^=\s])\s*(?:=\s*([0-9]+(?:\.[0-9]+)?)\s*)?")  # queue or queue=2.5


def _pairs(text: str) -> list[tuple[str, float | None]]:
    pairs = []
    for item in text.split(","):
        if not (match := _PAIR.fullmatch(item)):
            raise ValueError(f"{item!r} is not a queue, or queue=number")
        queue = match[1]
        if queue[0] == queue[-1] == '"':
            queue = queue[1:-1]
        elif len(words := queue.split()) > 1:  # A worker would wait on a queue that nobody uses.
            raise ValueError(
                f"put commas between queues, as in {','.join(words)}; if the space is part of"
                f" one queue's name, write '\"{queue}\"'"
            )
        pairs.append((queue, float(match[2]) if match[2] else None))
    return pairs


def _queues(ctx: click.Context, option: click.Parameter, typed: Any) -> object:
    weights = dict(flatten(ctx, option, typed))
    if all(weight is None for weight in weights.values()):
        return list(weights)
    return {queue: 1 if weight is None else weight for queue, weight in weights.items()}


def _caps(ctx: click.Context, option: click.Parameter, typed: Any) -> dict[str, int] | None:
    caps = dict(flatten(ctx, option, typed))
    if any(cap is None or cap % 1 for cap in caps.values()):
        raise click.BadParameter("write a queue and a whole number, as in video=2")
    return {queue: int(cap) for queue, cap in caps.items()} or None


@click.command(cls=DatabaseCommand)
@click.argument("target", required=False)
@click.option(
    "-q",
    "--queues",
    "--queue",
    type=Parsed("queues", _pairs),
    multiple=True,
    callback=_queues,
    help="In strict order (mail,bulk) or by weight (mail=3,bulk=1). The default is all, fairly.",
)
@click.option("--threads", type=int, help="Jobs at once in each process. The default is 10.")
@click.option(
    "--max-threads",
    type=Parsed("queue=n", _pairs),
    multiple=True,
    callback=_caps,
    help="The most threads that a queue may use.",
)
@click.option("--lease", type=DURATION, help="How long a silent worker keeps its jobs: 30s.")
@click.option("--poll", type=DURATION, help="How often to look without a wake-up: 1s.")
@click.option("--stuck-after", type=DURATION, help="How long a timeout may be ignored: 5s.")
@click.option("--stuck-grace", type=DURATION, help="How long a stuck job's neighbours get: 10m.")
@click.option("--capture-logs", is_flag=True, default=None, help="Store each job's log with it.")
@click.option("-p", "--processes", type=click.IntRange(1, 1000), help="The default is 1.")
@click.option("--drain", is_flag=True, help="Exit once nothing is due.")
@click.option("--wait", type=DURATION, help="With --drain, also wait for jobs due this soon.")
@click.option("--stop-timeout", type=DURATION, help="How long jobs get to finish at a stop: 25s.")
@click.option("--stall-timeout", type=DURATION, help="End a process that is frozen this long: 60s.")
@click.option("--max-jobs", type=click.IntRange(1), help="Replace a process after so many jobs.")
@click.option("--max-memory", type=SIZE, help="Replace a process that has used, say, 500MB.")
@click.option("--reload", is_flag=True, help="Restart when a Python file under here changes.")
@health_file_option
@click.option(
    "--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics, /healthz and /readyz."
)
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="Their address.")
@click.option("--log-level", type=LEVELS, help="The default is info.")
@click.option("--log-format", type=FORMATS, help="Replaces the application's root log handlers.")
def work(
    target: str | None,
    reload: bool,
    health_file: Path | None,
    metrics_port: int | None,
    metrics_host: str,
    log_level: str | None,
    log_format: str | None,
    **options: Any,
) -> None:
    """Run workers under a supervisor.

    TARGET is module:attribute: a Mux, a Worker, or a function that returns one.
    """
    # Before the application is imported, since it may change the folder or the environment.
    link = Link.inherited()
    # Unbuffered for the sake of handlers' C libraries and Python subprocesses.
    environment = {"PYTHONUNBUFFERED": "1", **os.environ}
    command, folder = [sys.executable, *sys.orig_argv[1:]], os.getcwd()
    flush_each_line()
    options = given(options)
    typed = {name: options.pop(name) for name in Policy._fields if name in options}
    policy = Policy(**typed, keep_trying=reload)
    if policy.wait and not policy.drain:
        raise click.UsageError("--wait needs --drain")
    if reload and policy.drain:
        raise click.UsageError("give --reload or --drain, not both")
    if policy.stall_timeout < 1:
        raise click.UsageError("--stall-timeout must be at least 1s")
    worker = load_worker(target, options)
    app = embedding_app()
    called_from_python = app is not None and not app.supervised
    if not called_from_python:  # such a caller keeps its own logging
        set_up_logging(log_level, log_format)
    if called_from_python or sys.platform == "win32":
        if reload or metrics_port or typed.keys() - {"drain", "wait", "stop_timeout"}:
            raise click.UsageError("these options need a supervisor: run `work` from a Unix shell")
        _work_here(worker, policy)
        return
    if "stall_timeout" not in typed:
        # Someone who expects handlers to hold the GIL for long has already given a long lease.
        policy = policy._replace(stall_timeout=max(policy.stall_timeout, 2 * worker.lease))
    if link:
        if metrics_port:
            from pgqueue.metrics import instrument

            instrument(worker)
        SpawnedWorker(worker, policy, link).run()
        return
    client = worker.supervising_client()
    supervisor = Supervisor(client, policy, partial(Spawned, command, folder, environment))
    with ExitStack() as stack:
        if metrics_port:
            stack.enter_context(
                serving_metrics(supervisor, environment, worker, client, metrics_host, metrics_port)
            )
        if health_file:
            stack.enter_context(reporting_health(supervisor, health_file))
        if reload:
            stack.enter_context(reloading(supervisor, folder))
        supervisor.run()
    if policy.drain:
        if supervisor.remaining is None or supervisor.interrupted:
            raise click.ClickException("stopped before the queue was drained")
        _report_drain(supervisor.endings(), supervisor.remaining, supervisor.crashes)


def _work_here(worker: Worker, policy: Policy) -> None:
    if policy.drain:
        endings = attrs.asdict(worker.drain(wait=policy.wait))
        _report_drain(endings, endings.pop("remaining"), crashes=0)
    else:
        worker.run(stop_timeout=policy.stop_timeout)


def _report_drain(endings: Mapping[str, int], remaining: int, crashes: int) -> None:
    runs = ", ".join(f"{n:,} {ending}" for ending, n in endings.items() if n)
    lost = f" Runs in {counted(crashes, 'crashed worker')} are not counted." if crashes else ""
    click.echo(f"Drained: {runs or 'nothing'}; {remaining:,} remaining.{lost}")
