"""The promises that name a time, checked by intervals and stored times, so under any load."""

import contextlib

from pgqueue import Interrupted, Mux
from pgqueue.store import fleet
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.maintenance.chores import Maintenance
from tests.field.tools import commit, table
from tests.support.waiting import eventually
from tests.worker.helpers import PATIENCE, deafen, until_started, until_state

DEFAULT_LEASE = 30


def test_a_cancel_is_heard_within_a_second_without_any_notice(
    client, mux, start, gate, monkeypatch
):
    waits, step = [], Heartbeat.step
    monkeypatch.setattr(Heartbeat, "step", lambda self: waits.append(step(self)) or waits[-1])
    deafen(client, monkeypatch)
    heard = []

    @mux.handler("job")
    def check_once(job):
        gate.wait()
        try:
            job.check()
        except Interrupted:
            heard.append(job.id)
            raise

    id = client.enqueue("job").id
    worker = start(poll=3600, lease=3600, stuck_after=3600)
    until_started(worker)
    client.cancel(id)
    before = len(waits)
    eventually(lambda: len(waits) >= before + 2)  # the first may have begun before the cancel
    gate.set()
    eventually(lambda: client.get(id).state.is_final)
    assert heard == [id]
    assert 2 * max(waits) < 1


def test_a_dead_workers_job_is_due_again_within_two_leases(
    database, client, spawn, start, monkeypatch
):
    """The rescuer is new, which is the slowest case. Its waits age the dead worker's row."""
    id = client.enqueue("gated", {}).id
    victim = spawn(name="victim")
    victim.until_said("began")
    victim.kill()
    waits, due_in, look = [], [], Maintenance._rescue

    def look_and_skip_the_wait(self):
        wait = look(self)
        with contextlib.closing(database.connect()) as conn:
            [(state, run_at)] = conn.execute(f"SELECT state, run_at FROM {table(database, 'job')}")
        if state != "running":
            due_in.append((run_at - fleet.pulse(client.store).now) / 1e6)
            return wait
        waits.append(wait)
        times = ("heartbeat_at", "expires_at", "overdue_since")
        aged = ", ".join(f"{column} = {column} - {round(wait * 1e6)}" for column in times)
        commit(database, f"UPDATE {table(database, 'worker')} SET {aged} WHERE name = 'victim'")
        self._heartbeat.pulse()  # as it would have during the wait
        return 0

    monkeypatch.setattr(Maintenance, "_rescue", look_and_skip_the_wait)
    start(Mux(), tunings={"slow_beat": 3600})  # or a stall would pass for an outage
    eventually(lambda: due_in, PATIENCE)
    assert waits and sum(waits) + due_in[0] <= 2 * DEFAULT_LEASE
    until_state(client, id, "available")
