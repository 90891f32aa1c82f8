"""``workers``."""

from collections.abc import Callable

import click

from pgqueue import Client, EndedWorker, WorkerRecord
from pgqueue.cli.app import Topic, open_client
from pgqueue.cli.audit import logged
from pgqueue.cli.options import IDS, confirm, flatten, json_option, stacked, yes_option
from pgqueue.cli.output import cell, print_json, print_table, relative, say
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.model.text import counted


@click.group(cls=Topic)
def workers() -> None:
    """List the workers, or make them go quiet or stop."""


which_workers = stacked(
    click.argument("ids", type=IDS, nargs=-1, callback=flatten),
    click.option("--all", "every", is_flag=True, help="Every worker that there is now."),
    yes_option,
)


@workers.command()
@which_workers
def quiet(ids: list[int], every: bool, yes: bool) -> None:
    """Make workers finish their jobs and claim no more."""
    _check_workers(ids, every, "Tell every worker to go quiet?", yes)
    client = open_client()
    _order(client, actions.QUIET_WORKER, ids, client.quiet_worker, client.quiet_all_workers)


@workers.command()
@which_workers
def stop(ids: list[int], every: bool, yes: bool) -> None:
    """Make workers stop, as SIGTERM would. A supervisor does not replace them."""
    _check_workers(ids, every, "Tell every worker to stop?", yes)
    client = open_client()
    _order(client, actions.STOP_WORKER, ids, client.stop_worker, client.stop_all_workers)


def _check_workers(ids: list[int], every: bool, question: str, yes: bool) -> None:
    if bool(ids) == every:
        raise click.UsageError("give either the workers' ids, as `workers` lists them, or --all")
    if every:
        confirm(question, yes)


def _order(
    client: Client,
    action: Action,
    ids: list[int],
    order_one: Callable[[int], None],
    order_all: Callable[[], int],
) -> None:
    with logged(client, action) as tell:
        if not ids:
            tell(action.report(counted(order_all(), "worker")))
        for id in ids:
            order_one(id)
            tell(action.report(f"worker {id}"))


@workers.command("list")
@click.option("--ended", is_flag=True, help="Only those that ended in the last day.")
@json_option
def list_workers(ended: bool, as_json: bool) -> None:
    """List the workers and what they hold, and those that ended in the last day."""
    client = open_client()
    if as_json:
        print_json(client.ended_workers() if ended else client.workers())
    elif ended:
        _print_ended(client.ended_workers())
    else:
        _print_workers(client.workers())
        if gone := client.ended_workers():
            say("")
            _print_ended(gone)


def _print_ended(records: list[EndedWorker]) -> None:
    rows = [
        (
            w.id,
            w.name,
            relative(w.ended_at),
            cell(w.how, "red" if w.failed else ""),
            w.put_back,
            w.died,
        )
        for w in records
    ]
    headings = [">ID", "NAME", "ENDED", "HOW", "RESCUED", "DIED"]
    print_table(headings, rows, "No worker has ended in the last day.")


def _print_workers(records: list[WorkerRecord]) -> None:
    rows = [
        (
            w.id,
            w.name,
            f"{w.state}{', leader' if w.leader else ''}" if w.alive else cell("silent", "red"),
            w.order,
            "(all)" if w.queues is None else w.queues,
            w.threads,
            len(w.running),
            cell(w.stuck, "red"),
            relative(w.heartbeat_at),
        )
        for w in records
    ]
    headings = [">ID", "NAME", "STATE", "TOLD", "QUEUES", ">THREADS", ">JOBS", "STUCK", "SEEN"]
    print_table(headings, rows, "There are no workers.")
