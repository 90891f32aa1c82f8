"""The workers: who is blamed for a crash, who is declared lost, and how soon jobs are rescued."""

import signal

from tests.faults.checks.facts import CLOCK_GRAIN
from tests.faults.evidence import EVERYONE

#: Leases from the end of a fault until a worker that it silenced is recorded as lost, at most.
AFTERMATH = 4


def check_poison(facts):
    for row in facts.kinds["poison"]:
        # A crash is not counted during a shutdown, and convicts nobody beside a long job.
        counted = [run for run in facts.runs(row) if not _was_leaving(facts, run)]
        if row.state == "dead" and (row.crashes < 3 or len(counted) > 4):
            yield f"{row} killed {len(counted)} processes"
    poisoned = {run.worker for run in facts.runs_of(facts.kinds["poison"])}
    for _, _, id, worker, crashes in facts.notes["convicted"]:
        if worker in poisoned or crashes < 3:
            yield f"job {id} was blamed for the end of worker {worker}, at crash {crashes}"


def _was_leaving(facts, run):
    asked = (
        pid == run.pid and number == signal.SIGTERM and at < run.began
        for at, _, pid, number in facts.notes["signalled"]
    )
    hung = (other.pid == run.pid for other in facts.runs_of(facts.kinds["hanging"]))
    return run.worker in facts.timeline.stopping or any(asked) or any(hung)


def check_lease(facts):
    """No worker is lost within its lease, or to a strain that it is promised to withstand."""
    lease = facts.evidence.lease
    for worker, pid, stored_time in facts.evidence.lost:
        at, heartbeat = facts.true_time(stored_time), facts.timeline.leased_until(worker)
        if _was_hit(facts, pid, heartbeat - AFTERMATH * lease, at):
            continue
        if at - heartbeat < lease - CLOCK_GRAIN:
            yield f"worker {worker} was lost at {at:.2f}, {at - heartbeat:.2f} s after a heartbeat"
        names = {EVERYONE, facts.timeline.names.get(worker)}
        strained, excused = (
            any(
                name in names and began < at and heartbeat - lease < ended
                for ended, _, began, name in facts.notes[event]
            )
            for event in ("strain", "trouble")
        )
        if strained and not excused and _starved_for(facts, pid, heartbeat, at) < lease / 2:
            yield f"worker {worker} was healthy, but was lost under a strain at {at:.2f}"


def _was_hit(facts, pid, since, until):
    """Whether the harness or a job stopped or ended this process, or its supervisor."""
    pids = {pid, *(parent for _, started, parent, _ in facts.notes["started"] if started == pid)}
    hits = [
        (at, target == pid and number == signal.SIGKILL)
        for at, _, target, number in facts.notes["signalled"]
        if target in pids
    ]
    for kind in "poison", "stalling", "hanging":
        runs = facts.runs_of(facts.kinds[kind])
        hits += [(run.began, kind == "poison") for run in runs if run.pid == pid]
    # When the clock comes back, even a worker that died long before gets a new heartbeat.
    born = max((at for at, by, *_ in facts.notes["started"] if by == pid and at < until), default=0)
    return any((min(born, since) if is_fatal else since) < at < until for at, is_fatal in hits)


def _starved_for(facts, pid, since, until):
    """The seconds of this time in which the process mostly waited for a processor."""
    spans = ((began, ended) for ended, by, began in facts.notes["starved"] if by == pid)
    return sum(max(0, min(ended, until) - max(began, since)) for began, ended in spans)


def check_recovery(facts):
    for worker, (seconds, at) in facts.timeline.waits_for_rescue().items():
        if seconds > 2 * facts.evidence.lease:
            yield f"at {at:.2f}, worker {worker}'s jobs had waited {seconds:.2f} s for rescue"


def check_survival(facts):
    notes = facts.notes
    hit = {pid for _, _, pid, number in notes["signalled"] if number != signal.SIGSTOP}
    hit |= {run.pid for run in facts.runs_of(facts.kinds["poison"])}
    for _, _, name, pid, code in notes["exited"]:
        if code > 0 or pid not in hit:
            yield f"{name} (process {pid}) exited by itself, with status {code}"
    for _, _, complaint in notes["unwell"]:
        yield complaint
