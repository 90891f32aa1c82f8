"""What the command line and the dashboard both do: act on jobs, and say what came of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from pgqueue.client import bulk
from pgqueue.client.actions import (
    ASKED_TO_STOP,
    CANCEL,
    CANCELLED,
    RESUME,
    RETRY,
    RETRY_FROM_STEP,
    WOKEN,
    Action,
    Effect,
    JobAction,
)
from pgqueue.client.client import MAX_PAGE, Client
from pgqueue.client.lookup import state_of
from pgqueue.drivers.session import Mode
from pgqueue.model.durable import CallRecord
from pgqueue.model.errors import DatabaseError, Error, WrongState
from pgqueue.model.filters import Filters
from pgqueue.model.masking import scrub
from pgqueue.model.records import HoldRecord, JobRecord
from pgqueue.model.rules import Hold
from pgqueue.model.states import WAITING, JobState
from pgqueue.model.text import counted
from pgqueue.store.durable.revival import refusal_from
from pgqueue.store.flow import settle
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.store.rules import oldest_in_group
from pgqueue.store.store import Transaction

#: The fields that hold a job's data, which has no place in a log that outlives the job.
DATA_FIELDS = ("args", "meta", "payload")
#: How many holds are probed for jobs in common with another. Each takes a statement.
MAX_PROBED = 10


@contextmanager
def locked(client: Client, action: Action, target: object) -> Iterator[Client]:
    """The client in one transaction, in which nobody else can change the action's target.

    A check of what the operator saw is then atomic with the action. The block must not write
    through any other client, which on SQLite would wait for this one.
    """
    with client.store.session(Mode.ATOMIC) as session:
        action.lock(session, target)
        transaction = Transaction(client.store, session)
        yield client.joining(lambda: transaction)


def check_seen(action: JobAction, job: JobRecord, seen: str | None) -> None:
    """Refuse a job that the action is not offered for, or that is not as the operator saw it."""
    # Whoever asks a running job to stop also wants it cancelled once it waits again.
    if seen not in (None, JobState.RUNNING, action.seen(job)):
        raise WrongState(f"job {job.id} has changed since you saw it, and is now {job.state}")
    if job.state not in action.states and not (seen and job.state in WAITING):
        advice = action.refused.get(job.state, "it starts once nothing holds it back")
        raise WrongState(f"cannot {action.name} job {job.id}, which is {job.state}: {advice}")


@repeated_after_deadlock
def act_on_seen_job(client: Client, action: JobAction, id: int, seen: str | None) -> Effect:
    """``act_on_job``, if the job is still as ``action.seen`` described it to the operator."""
    place = settle.inbox_end(client.store)
    with locked(client, action, id) as locking:
        check_seen(action, locking.get(id, max_bytes=0), seen)
        effect = act_on_job(locking, action, id)
    settle.settle_after(client.store, [id], place, bulk.BATCH)
    return effect


def act_on_job(client: Client, action: JobAction, id: int) -> Effect:
    """Say what was done, or raise ``WrongState`` if nothing could be."""
    store = client.store.on(client.connection())
    before, _ = state_of(store, id)
    if action is RETRY and before == JobState.PENDING and client.waiting_for(id):
        bulk.apply_to_job(store, action, id)
        return WOKEN
    if action is not CANCEL:
        bulk.apply_to_job(store, action, id)
        return action.effect_on(before)
    # A cancel is judged by the state that it leaves, since a running job may end in any.
    bulk.apply(store, action, [id])
    after, _ = state_of(store, id)
    if before == JobState.CANCELLED or after in (JobState.COMPLETED, JobState.DEAD):
        raise WrongState(f"cannot cancel job {id}, which is {after}: {action.refused[after]}")
    return action.effect_on(after)


def act_on_matches(
    client: Client,
    action: JobAction,
    filters: Filters,
    among: Collection[int] | None,
    progress: bulk.OnProgress = lambda done: None,
    skipped: bulk.OnSkip | None = None,
) -> Counter[Effect]:
    """Act on every match, and count the jobs by effect."""
    store, done = client.store.on(client.connection()), Counter[Effect]()
    states = bulk.selection_for(action, filters).states
    for effect in action.effects:
        if alike := [state for state in states if state in effect.states]:
            done[effect] = bulk.apply_to_matches(
                store,
                action,
                {**filters, "state": alike},
                among,
                lambda jobs: progress(done.total() + jobs),
                skipped,
            )
    return done


def may_retry_from_step(job: JobRecord) -> bool:
    return job.state in RETRY_FROM_STEP.states or job.unreadable


def calls_to_forget(client: Client, id: int, step: str, max_bytes: int = 0) -> list[CallRecord]:
    """What a retry from this step would forget. It raises if that retry would be refused."""
    if not may_retry_from_step(job := client.get(id, max_bytes=0)):
        raise WrongState(
            f"job {id} is {job.state}: only a dead or cancelled job is retried from a step,"
            " or one that is stopped at a value"
        )
    calls = client.forgotten_by(id, step, max_bytes=max_bytes)
    if reason := refusal_from(client.store.on(client.connection()), id, step):
        raise WrongState(f"cannot retry job {id} from {step!r}: {reason}")
    return calls


def cancel_workflow(client: Client, id: int) -> str:
    """Say how many of its jobs were cancelled, and how many could only be asked to stop."""
    running = set(client.ids(workflow=id, state=JobState.RUNNING))
    done = client.cancel_workflow(id)
    running.update(client.ids(workflow=id, state=JobState.RUNNING))  # Some may have just begun.
    asked = min(len(running), done)
    return report({CANCELLED: done - asked, ASKED_TO_STOP: asked})


def hold_in_force(client: Client, jobs: Hold) -> HoldRecord | None:
    """The hold that has exactly these selectors."""
    holds = client.holds(group=jobs.group, limit=MAX_PAGE)
    return next((hold for hold in holds if selectors_of(hold) == jobs), None)


def selectors_of(hold: HoldRecord) -> Hold:
    return Hold(hold.queue, hold.kind, hold.group)


def holds_on(client: Client, jobs: Hold, holds: Iterable[HoldRecord]) -> Iterator[HoldRecord]:
    """Those holds that name a queue, kind or group of these jobs, or keep back one that is due."""
    for place, hold in enumerate(holds):
        pairs = list(zip(jobs, selectors_of(hold), strict=True))
        if in_both := [ours == theirs for ours, theirs in pairs if None not in (ours, theirs)]:
            if all(in_both):
                yield hold
        elif hold.group is None and place < MAX_PROBED:
            both = Hold(jobs.queue or hold.queue, jobs.kind or hold.kind, jobs.group)
            if _has_due_jobs(client, both):
                yield hold


def has_jobs(client: Client, jobs: Hold) -> bool:
    """Whether any job matches. If none does, a name in a new rule may be misspelt."""
    return bool(client.ids(limit=1, queue=jobs.queue, kind=jobs.kind, group=jobs.group or None))


def _has_due_jobs(client: Client, jobs: Hold) -> bool:
    if jobs.group:
        return oldest_in_group(client.store, jobs) is not None
    return bool(client.ids(limit=1, state=JobState.AVAILABLE, queue=jobs.queue, kind=jobs.kind))


def resume(client: Client, jobs: Hold) -> tuple[str, bool]:
    """End a hold, and say what came of it. Also returns whether that falls short of the aim."""
    with locked(client, RESUME, jobs) as locking:
        was_paused = hold_in_force(locking, jobs)
        locking.resume(jobs.queue, kind=jobs.kind, group=jobs.group)
    holds = client.holds(limit=MAX_PAGE)
    others = [str(hold) for hold in holds_on(client, jobs, holds)]
    what = str(jobs)
    said = RESUME.report(what) if was_paused else f"{what[0].upper()}{what[1:]} was not paused."
    if others:
        more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
        said += f" Still paused: {'; '.join(others[:3])}{more}."
    return said, bool(others or not was_paused)


def report(effects: Mapping[Effect, int]) -> str:
    sentences = [effect.done.format(counted(n, "job")) for effect, n in effects.items() if n]
    return " ".join(sentences) or "No job was changed."


def logged_target(action: Action, fields: Mapping[str, Iterable[object]]) -> str:
    """What the log of actions says that it was for, such as ``jobs: state dead, kind charge``."""
    # Each value is masked by itself, since several ids in a row can look like a card's number.
    parts = [" ".join([name, *(scrub(str(v)) for v in values)]) for name, values in fields.items()]
    return f"{action.subject}: {', '.join(parts)}"


@contextmanager
def logging_outcome(client: Client, entry: int, said: list[str]) -> Iterator[None]:
    """Complete an entry of the log with what the block has ``said``, and with any refusal."""
    try:
        yield
    except DatabaseError:
        raise  # Nobody knows how much was done, so the entry gets no outcome.
    except Error as error:
        client.record_outcome(entry, " ".join([*said, logged_refusal(error)]))
        raise
    client.record_outcome(entry, " ".join(said))


def logged_refusal(error: Error) -> str:
    return f"Refused: {scrub(str(error))}"
