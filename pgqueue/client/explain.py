"""Says why a job has not started."""

from operator import itemgetter

from pgqueue.client.lookup import live_workers
from pgqueue.client.stats import limits_on
from pgqueue.model import checks, commands
from pgqueue.model.durable import Unstorable
from pgqueue.model.records import JobRecord, WorkerRecord
from pgqueue.model.rules import FOREVER
from pgqueue.model.states import WAITING, JobState
from pgqueue.store import Store
from pgqueue.store.durable import timeline, unwinding
from pgqueue.store.encryption import requirement
from pgqueue.store.flow import settle
from pgqueue.store.flow.dead_ends import dead_ends
from pgqueue.store.reading import read
from pgqueue.store.rules import rules_for

#: How many of a job's parents a sentence names.
NAMED_PARENTS = 10
#: How many dependencies are followed from one job, in search of a cycle.
FOLLOWED = 2_000


def why_waiting(store: Store, job: JobRecord) -> str | None:
    if job.state not in WAITING:
        return None
    if job.unreadable and job.errors and job.errors[-1].message.startswith(Unstorable.__name__):
        return f"It is stopped until an operator acts. {job.errors[-1].message}."
    call = timeline.current_wait(store, job.id)
    if call or job.state == JobState.PENDING:
        reason = f"It waits for {call.describe()}." if call else _why_pending(store, job)
        dead, cycles = dead_ends(store, [job.id], FOLLOWED)
        if cycles:
            return " ".join([reason, *describe_cycle(store, cycles[0])])
        if dead and not any(f" {id} (dead)" in reason for id in dead):
            return f"{reason} It cannot go on because of job {min(dead)} (dead)."
        return reason
    workers = live_workers(store)
    if key := _lacking_key(store, job, workers):
        return f"It needs encryption key {key}, which no running worker for it has."
    if job.state != JobState.AVAILABLE:
        return f"It is due at {job.run_at:%Y-%m-%d %H:%M:%S} UTC."
    return _why_available(store, job, [each for each in workers if each.state == "running"])


def describe_cycle(store: Store, cycle: list[int]) -> tuple[str, str]:
    """The problem, and the cancel that costs least: of a job that has not begun, and is no undo."""
    undos = unwinding.undos_among(store, cycle)
    jobs = read.records(store, cycle, 0)
    live = [job for job in jobs if not job.state.is_final] or jobs
    victim = max(live, key=lambda job: (job.started_at is None, job.id not in undos, job.id))
    chain = ", which waits for ".join(map(str, [*cycle[1:], cycle[0]]))
    cost = " That job is an undo, so its work must be done another way." * (victim.id in undos)
    return (
        f"Jobs wait for each other in a cycle: job {cycle[0]} waits for {chain}.",
        f"Break the cycle with `{commands.program} cancel {victim.id}`.{cost}",
    )


def _why_pending(store: Store, job: JobRecord) -> str:
    def other(id: int | None) -> str | None:
        """The id and state of another job, if there is one."""
        found = read.states(store, [id]) if id and id != job.id else {}
        return f"{id} ({found[id][0]})" if id in found else None

    # Only an undo waits for its own parent.
    if job.parent_id in job.after and (undo := other(unwinding.undo_ahead(store, job.parent_id))):
        return f"It undoes job {job.parent_id}, after the undo {undo}."
    parents = [
        f"{id} ({state})"
        for id, (state, _) in sorted(read.states(store, job.after).items())
        if state != JobState.COMPLETED and id != job.parent_id
    ]
    if parents:
        more = f" and {len(parents) - NAMED_PARENTS} more" if len(parents) > NAMED_PARENTS else ""
        return f"It waits for job {', '.join(parents[:NAMED_PARENTS])}{more}."
    if job.awaits:
        verb = "succeed" if job.awaits == "success" else "finish"
        return f"It waits for the other jobs of workflow {job.workflow_id} to {verb}."
    if job.sequence and (head := other(settle.sequence_head(store, job.sequence))):
        return f"Sequence {job.sequence} is at job {head}."
    return "Nothing holds it back any more: the next worker to look will release it."


def _lacking_key(store: Store, job: JobRecord, workers: list[WorkerRecord]) -> str | None:
    """The encryption key that the job needs, if none of the workers that could run it has that."""
    key, put_back = requirement.needed_key(store, job.id)
    serving = [worker for worker in workers if worker.handles(job.queue, job.kind)]
    lacked = (serving or put_back) and not any(key in worker.keys for worker in serving)
    return key if lacked else None


def _why_available(store: Store, job: JobRecord, workers: list[WorkerRecord]) -> str:
    serving = [worker for worker in workers if worker.handles(job.queue, job.kind)]
    # The rules of a handler's kind cover its aliases, which only its workers know.
    kinds = dict.fromkeys([job.kind, *(w.aliases.get(job.kind, job.kind) for w in serving)])
    group = job.group or ""
    rules = rules_for(store, job.queue, kinds, group)
    holds = [hold for of_group in rules.holds.values() for hold in of_group.items()]
    hold, until = max(holds, key=itemgetter(1), default=(None, 0))
    if until > read.now(store):
        what, end = str(hold), None if until == FOREVER else checks.to_datetime(int(until))
        lasting = f" until {end:%Y-%m-%d %H:%M:%S} UTC" if end else ""
        return f"{what[0].upper()}{what[1:]} is paused{lasting}."
    if not serving:
        return f"No running worker handles {job.kind} in queue {job.queue}."
    for scope, limit in limits_on(rules, workers, job.queue, kinds, group).items():
        return f"It waits for its turn under the limit on {scope}: {limit}."
    return "It waits for a free thread."
