"""The invariants, with worker processes of which some are killed in the middle of jobs."""

import json
import random
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

from pgqueue import Batch, Request, Workflow
from tests.store.flow import fleet_worker
from tests.store.flow.fleet_worker import read
from tests.support.waiting import eventually
from tests.worker.helpers import end_lease

LIVE = ["pending", "scheduled", "available", "running", "retryable"]


class Run(NamedTuple):
    """Times are line numbers of the journal. A killed run ends with its process."""

    id: int
    start: int
    end: int
    killed: bool


def enqueue_everything(client):
    dice = random.Random(1)

    def job(kind="plain", hang=False, **options):
        return Request(kind, {"hang": hang, "fail": dice.random() < 0.2}, **options)

    # Every slot is lost with a killed worker, so the rest run only if the slots come back.
    client.enqueue_many(job("limited", hang=3 <= n < 6) for n in range(40))
    client.enqueue_many([Request("rated")] * 40)
    client.enqueue_many(job(hang=n == 7, sequence=f"s{n % 5}") for n in range(50))
    graph = Workflow("graph")
    for n in range(50):
        after = [str(parent) for parent in dice.sample(range(n), min(n // 5, 3))]
        graph.add(job(hang=n == 2), name=str(n), after=after)
    client.start(graph)
    for n in range(8):
        members = [job(hang=n == 0), job(), job(), Request("plain", {"add": True})]
        client.start(Batch("batch", members, on_success=job(), on_finish=job()))


def work_and_kill(database, client, journal):
    """Keep three workers going, and kill each one in which a job hangs."""
    command = [sys.executable, fleet_worker.__file__, database.url, database.schema, journal]
    workers = {}
    with ExitStack() as stack:

        def all_done():
            while len(workers) < 3:
                process = stack.enter_context(subprocess.Popen(command))
                stack.callback(process.kill)
                workers[process.pid] = process
            for pid in {pid for event, pid, _ in read(journal) if event == "hang"} & workers.keys():
                workers[pid].kill()
                workers.pop(pid).wait()
                with journal.open("a") as file:
                    file.write(json.dumps(["killed", pid, None]) + "\n")
                end_lease(database, pid)
            return client.count(state=LIVE) == 0

        eventually(all_done, timeout=150)


def runs_in(journal):
    runs, running = [], {}
    for line, (event, pid, id) in enumerate(read(journal)):
        if event == "start":
            running[pid, id] = line
        for key in [key for key in running if key[0] == pid]:
            if event == "killed" or (event == "end" and key[1] == id):
                runs.append(Run(key[1], running.pop(key), line, event == "killed"))
    assert not running
    return sorted(runs, key=lambda run: run.start)


def most_at_once(runs):
    return max(sum(other.start <= run.start < other.end for other in runs) for run in runs)


def test_the_invariants_hold_while_workers_are_killed(database, client, tmp_path):
    journal = tmp_path / "journal"
    journal.touch()
    enqueue_everything(client)
    work_and_kill(database, client, journal)
    runs, jobs = runs_in(journal), {job.id: job for job in client.jobs(limit=1000)}
    first_start = {run.id: run.start for run in reversed(runs)}
    last_end = {run.id: run.end for run in runs}

    assert {job.state for job in jobs.values()} == {"completed"}
    assert first_start.keys() == jobs.keys()
    killed = [jobs[run.id] for run in runs if run.killed]
    assert any(job.kind == "limited" for job in killed)
    assert any(job.sequence for job in killed)
    assert any(job.workflow_id for job in killed)

    limited = [run for run in runs if jobs[run.id].kind == "limited"]
    assert 1 < most_at_once(limited) <= fleet_worker.CONCURRENCY
    starts = sorted(job.started_at for job in jobs.values() if job.kind == "rated")
    windows = zip(starts, starts[fleet_worker.RATE :], strict=False)
    assert min((last - first).total_seconds() for first, last in windows) >= fleet_worker.PER

    for name in {job.sequence for job in jobs.values()} - {None}:
        sequence = [run for run in runs if jobs[run.id].sequence == name]
        assert most_at_once(sequence) == 1
        assert [run.id for run in sequence] == sorted(run.id for run in sequence)

    members, callbacks = defaultdict(list), defaultdict(list)
    for job in jobs.values():
        (callbacks if job.awaits else members)[job.workflow_id].append(job)
    for job in jobs.values():
        parents = [member.id for member in members[job.workflow_id]] if job.awaits else job.after
        assert all(last_end[parent] < first_start[job.id] for parent in parents)
    assert [sorted(job.awaits for job in pair) for pair in callbacks.values()] == [
        ["finish", "success"]
    ] * 8
