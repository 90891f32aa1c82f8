"""Signals to the processes that the run has started."""

import json
import os
import signal

from tests.faults import processes
from tests.faults.fleet import SUPERVISOR


def a_worker(run, chance):
    workers = run.wait_for(run.observer.live_workers, leases=4)
    return workers and chance.choice(workers).pid


def the_leader(run, chance):
    def leader():
        return next((worker.pid for worker in run.observer.live_workers() if worker.leads), None)

    return run.wait_for(leader, leases=4)


def the_supervisor(run, chance):
    run.wait_for(lambda: any(w.name == SUPERVISOR for w in run.observer.live_workers()), leases=4)
    return run.fleet.processes[SUPERVISOR].pid


def a_producer(run, chance):
    return chance.choice(list(run.load.processes.values())).pid


def in_a_fragile_run(run, chance):
    """A worker that has a job which may run at most once. Other faults seldom hit one."""
    run.load.add("fragile", 10)
    running = (
        "SELECT info FROM {worker} WHERE NOT lost"
        " AND id IN (SELECT worker_id FROM {job} WHERE kind = 'fragile' AND state = 'running')"
    )
    workers = run.wait_for(lambda: run.store.query(running), leases=10)
    return workers and json.loads(workers[0][0])["pid"]


VICTIMS = {
    "worker": a_worker,
    "leader": the_leader,
    "supervisor": the_supervisor,
    "producer": a_producer,
}


def send_signal(signal_number, victim, run, chance):
    pid = victim(run, chance)
    if not pid or not run.signal(pid, signal_number):
        return False
    if signal_number == signal.SIGSTOP:
        run.sleep(leases=chance.uniform(1.2, 3))
        processes.send(pid, signal.SIGCONT)
    return True


def stall_before_paying(most_leases, run, chance):
    """A handler stops just before `complete_in`, and goes on once another has done its job."""
    batch = run.load.add("stalling")
    word = run.settings.path / f"stalling-{batch}"
    if not run.wait_for(word.is_symlink, seconds=120):
        return False
    unpaid = f"SELECT 1 FROM {{job}} WHERE kind = 'stalling' AND tags LIKE '%batch {batch}__'"
    run.wait_for(lambda: not run.store.query(unpaid), leases=most_leases)
    processes.send(int(os.readlink(word)), signal.SIGCONT)
    return True


def term_every_process(run, chance):
    """As some hosts stop a service. The handler's subprocess dies first, on its only attempt."""
    word = run.settings.path / f"spawning-{run.load.add('spawning')}"
    if not run.wait_for(word.is_symlink, seconds=120):
        return False
    pid = int(os.readlink(word))

    def has_spawned():
        return any(
            processes.status(child).get("Name") == "sleep" for child in processes.children(pid)
        )

    if not run.wait_for(has_spawned, leases=1) or not (name := run.fleet.name_of(pid)):
        return False
    service = processes.descendants(run.fleet.processes[name].pid)
    return pid in [each for each in reversed(service) if run.signal(each, signal.SIGTERM)]
