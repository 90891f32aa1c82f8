"""Finds what is wrong with an installation, and says what to do about it."""

import shlex
from collections.abc import Iterator, Mapping
from functools import cache

import attrs

from pgqueue.client.explain import describe_cycle
from pgqueue.client.lookup import live_workers
from pgqueue.client.stats import aliases_of, snapshot
from pgqueue.model import checks, commands
from pgqueue.model.durable import Unstorable
from pgqueue.model.errors import DatabaseError, DatabaseUnavailable
from pgqueue.model.filters import Selection
from pgqueue.model.records import EndedWorker, Stats, WorkerRecord
from pgqueue.model.rules import Hold, Scope
from pgqueue.model.states import JobState
from pgqueue.model.text import counted
from pgqueue.store import Store, fleet, migrations, rules
from pgqueue.store.durable import messages, revival, signals, unwinding
from pgqueue.store.flow import dead_ends
from pgqueue.store.jobs import finish, timers
from pgqueue.store.reading import counts, search
from pgqueue.store.upkeep import upkeep_of
from pgqueue.store.upkeep.findings import Blocker

#: How many unreadable jobs are looked at: enough to name the kinds, however many jobs wait.
UNREADABLE = 100
#: How many jobs that are being undone are looked at, each with a few index probes.
UNDOING = 10_000
#: How many dependencies are followed from the jobs that are held back.
FOLLOWED = 10_000
#: Seconds after which a snapshot or a wait is reported, unless the caller says otherwise.
OLD_AFTER = 300
#: The longest wait for a lock that is not reported, whatever the age of an old snapshot.
LOCK_WAIT = checks.micros(60)
#: The age at which a message is reported. Its job may rightly be at another wait for hours.
OLD_MESSAGE = checks.micros(86400)


@attrs.frozen
class Finding:
    """Something that needs an operator's attention."""

    #: ``migration``, ``lock``, ``snapshot``, ``bloat``, ``listen``, ``unhandled``, ``unreadable``,
    #: ``key``, ``unstorable``, ``undo``, ``halted``, ``cycle``, ``signal``, ``message``, ``clock``,
    #: ``hold``, ``limit``, ``leader``, ``stuck`` or ``ended``; or ``setup``, from ``advice``.
    check: str
    problem: str
    advice: str


def examine(store: Store, age: int, listen: bool, stats: Stats | None = None) -> list[Finding]:
    """A caller that has just read ``stats`` gives them, since they are most of the cost."""
    blockers = upkeep_of(store).blockers(min(age, LOCK_WAIT))
    try:
        blocked = [pid for blocker in blockers for pid in blocker.blocked]
        others = _examine_tables(store, age, listen, blocked, stats)
    except DatabaseUnavailable as error:
        # A lock on one of our tables holds up the examination too.
        if not blockers:
            raise
        others = [Finding("lock", f"The other checks could not be made: {error}", "Run it again.")]
    return [*map(_lock, blockers), *others]


def _lock(blocker: Blocker) -> Finding:
    return Finding(
        "lock",
        f"{counted(len(blocker.blocked), 'session')} waited for up to {blocker.waited:,.0f} s"
        f" for a lock that is still held by {blocker.holder}.",
        f"{blocker.remedy} Those that wait will then go on.",
    )


def _examine_tables(
    store: Store, age: int, listen: bool, blocked: list[int], stats: Stats | None
) -> list[Finding]:
    schema = migrations.schema_status(store)
    if schema.current < schema.latest:
        problem = f"The tables are at version {schema.current} of {schema.latest}."
        return [Finding("migration", problem, f"Run `{commands.migrate}`.")]
    stats = stats or snapshot(store, None)
    workers = live_workers(store)
    return [
        *_fleet(stats, workers),
        *_held_back(store, stats, aliases_of(workers), age),
        *_endings(fleet.ended_workers(store)),
        *_unreadable(store),
        *_halted_undos(store),
        *_dead_ends(store),
        *_held_signals(store),
        *_old_messages(store),
        *_clock(store),
        *_storage(store, age, blocked),
        *(_wake_ups(store) if listen else ()),
    ]


def _fleet(stats: Stats, workers: list[WorkerRecord]) -> Iterator[Finding]:
    if not stats.has_leader:
        yield Finding(
            "leader",
            "No worker leads, so finished jobs are not pruned.",
            "If this lasts beyond a lease, read the workers' logs. One that drains never leads."
            if stats.workers
            else f"No worker is alive. Start one with `{commands.program} work`.",
        )
    for queue in stats.queues.values():
        if kinds := [f"{kind} ({jobs:,})" for kind, jobs in sorted(queue.unhandled.items())]:
            more = f" and {len(kinds) - 10} more kinds" if len(kinds) > 10 else ""
            yield Finding(
                "unhandled",
                f"No worker handles these jobs in queue {queue.name}:"
                f" {', '.join(kinds[:10])}{more}.",
                "Start a worker that has their handlers and works this queue, or cancel them.",
            )
    yield from _keys(stats, workers)
    for worker in workers:
        if worker.stuck:
            yield Finding(
                "stuck",
                f"On worker {worker.name}, job {', '.join(map(str, worker.stuck))} was told to"
                " stop and has not.",
                f"Restart process {worker.pid} on {worker.host}; `{commands.program} work` does"
                " so by itself. Give the handler's blocking calls timeouts, and call job.check().",
            )


def _held_back(
    store: Store, stats: Stats, aliases: Mapping[str, str], age: int
) -> Iterator[Finding]:
    """Find jobs behind a kind's or a group's hold or limit, which are easily forgotten."""
    now = checks.moment(stats.at, "now")

    @cache
    def available_kinds() -> set[str]:
        """Read once, since a search for each kind would go through every queue."""
        return {cell.kind for cell in counts.backlog(store) if cell.state == JobState.AVAILABLE}

    def has_jobs(hold: Hold) -> bool:
        held = Selection((JobState.AVAILABLE,)).under(hold, aliases)
        if held.group or held.queues or not held.kinds:
            return bool(search.find(store, held, None, 1))
        return not available_kinds().isdisjoint(held.kinds)

    for hold in stats.holds:
        lasts = hold.until is None or checks.moment(hold.until, "until") > now + age
        is_narrow = hold.kind or hold.group is not None
        if lasts and is_narrow and has_jobs(Hold(hold.queue, hold.kind, hold.group)):
            end = f"{hold.until:%Y-%m-%d %H:%M:%S} UTC" if hold.until else "it is resumed"
            yield Finding(
                "hold",
                f"Jobs wait behind the hold on {hold}, which lasts until {end}.",
                f"If that is not meant, end it with `{commands.program} resume`.",
            )
    for own in stats.group_limits:
        due = rules.oldest_in_group(store, Hold(group=own.group)._replace(**{own.on: own.name}))
        if due is not None and now - due >= age:
            yield Finding(
                "limit",
                f"A job has waited for {(now - due) / 1e6:,.0f} s under the limit on"
                f" {Scope(own.on, own.name, own.group)}: {own.limit}.",
                f"If that is not meant, change it with `{commands.program} limits`.",
            )


def _unreadable(store: Store) -> Iterator[Finding]:
    oldest_of_kind, stopped = {}, []
    for id, kind, why in reversed(finish.unreadable(store, UNREADABLE)):
        if why.startswith(Unstorable.__name__):
            stopped.append((id, kind, why))
        else:
            oldest_of_kind[kind] = id, why
    for id, kind, why in sorted(stopped):
        yield Finding(
            "unstorable",
            f"Job {id} ({kind}) is stopped until an operator acts. {why}.",
            "Mend the code that returns the value, and check what it has done already. Then retry"
            " the job from that step, or cancel it, which runs its undos.",
        )
    for kind, (id, why) in sorted(oldest_of_kind.items()):
        yield Finding(
            "unreadable",
            f"Jobs of kind {kind} wait for a worker that can read them. Job {id}: {why}",
            "Deploy workers of the release that enqueued them within a day, or cancel them.",
        )


def _halted_undos(store: Store) -> Iterator[Finding]:
    if halted := sorted(unwinding.halted_undos(store, UNDOING)):
        (id, undo), more = halted[0], len(halted) - 1
        yield Finding(
            "undo",
            f"The undos of job {id} are halted: job {undo}, which is one of them, is dead."
            + (f" So are those of {more:,} more." if more else ""),
            f"{_retry_advice(store, undo)} To go on without it, run"
            f" `{commands.program} cancel {undo}`.",
        )


def _dead_ends(store: Store) -> Iterator[Finding]:
    dead, cycles = dead_ends.dead_ends(store, dead_ends.held_back(store), FOLLOWED)
    # A dead undo has a finding of its own.
    if halting := sorted(dead.keys() - unwinding.undos_among(store, list(dead))):
        id, more = halting[0], len(halting) - 1
        yield Finding(
            "halted",
            f"Job {id} is dead, and job {dead[id]} waits for it."
            + (f" Jobs wait for {counted(more, 'other dead job')} too." if more else ""),
            f"{_retry_advice(store, id)} To give it up, run `{commands.program} cancel {id}`:"
            " its sequence then goes on, and the jobs that need its success are cancelled.",
        )
    for cycle in cycles:
        yield Finding("cycle", *describe_cycle(store, cycle))


def _retry_advice(store: Store, id: int) -> str:
    if refusal := revival.refusal(store, "retry", id):
        return f"Job {id} cannot be retried: {refusal}."
    return f"Mend the cause and run `{commands.program} retry {id}`."


def _held_signals(store: Store) -> Iterator[Finding]:
    if id := signals.overdue_keeper(store):
        yield Finding(
            "signal",
            f"Job {id} is unfinished, and has kept the signals that are younger than itself for"
            " over twice their retention.",
            f"`{commands.program} show {id}` says what it waits for. If a deployment has dropped"
            f" that wait, `{commands.program} retry {id}` frees it. Otherwise cancel it, or"
            " lengthen the retention.",
        )


def _old_messages(store: Store) -> Iterator[Finding]:
    if mailboxes := messages.old_mailboxes(store, OLD_MESSAGE):
        (key, count), more = mailboxes[0], len(mailboxes) - 1
        command = f"{commands.program} messages {shlex.quote(key)}"
        yield Finding(
            "message",
            f"Mailbox {key} has {counted(count, 'message')} that no job has taken for over a day."
            + (f" So have {more:,} more." if more else ""),
            f"`{command}` lists them. Start the job that should receive them, or erase them by"
            f" `{command} --purge`.",
        )


def _keys(stats: Stats, workers: list[WorkerRecord]) -> Iterator[Finding]:
    for key, jobs in sorted(stats.missing_keys.items()):
        yield Finding(
            "key",
            f"{jobs:,} job(s) were put back by workers that lack encryption key {key}.",
            "Add it to the keys of every worker. The jobs wait unharmed until then.",
        )
    for key in sorted({worker.keys[0] for worker in workers if worker.keys}):
        if lacking := [worker.name for worker in workers if key not in worker.keys]:
            yield Finding(
                "key",
                f"Some workers write with encryption key {key}, but {len(lacking):,} cannot read"
                f" it, such as {lacking[0]}.",
                "Give every process a new key before any of them puts it first.",
            )


def _endings(workers: list[EndedWorker]) -> Iterator[Finding]:
    """Give one finding for each way in which workers have failed, however many did."""
    for ending in dict.fromkeys(worker.ending for worker in workers if worker.failed):
        latest, *others = (worker for worker in workers if worker.ending == ending)
        rescued = sum(len(worker.put_back) for worker in (latest, *others))
        died = sum(len(worker.died) for worker in (latest, *others))
        more = f" So did {len(others)} more in the last day." if others else ""
        yield Finding(
            "ended",
            f"Worker {latest.name} {latest.how} at {latest.ended_at:%H:%M:%S} UTC.{more}"
            f" Jobs rescued: {rescued:,}." + (f" Jobs that died: {died:,}." if died else ""),
            f"`{commands.program} workers` lists them for a day. Read their logs from around"
            " that time.",
        )


def _clock(store: Store) -> Iterator[Finding]:
    # Less than a second may be a time server's ordinary correction.
    if seconds := timers.time_ahead(store) // 1_000_000:
        yield Finding(
            "clock",
            f"The database's clock has gone back: stored times are {seconds:,} s ahead of it.",
            "Check its time service. A worker mends leases, rate limits and new jobs as it starts."
            " A schedule never repeats a tick: to fire those again, delete it and make it anew.",
        )


def _storage(store: Store, age: int, blocked: list[int]) -> Iterator[Finding]:
    for old in upkeep_of(store).old_snapshots(age, blocked):
        problem = f"Old rows cannot be cleared away: a snapshot is held by {old.holder}."
        yield Finding("snapshot", problem, old.remedy)
    for bloat in upkeep_of(store).bloat():
        yield Finding(
            "bloat",
            f"{bloat.size / 1e6:,.0f} MB are taken by {bloat.name},"
            f" which needs about {bloat.needed / 1e6:,.0f} MB.",
            "A leader that owns it rebuilds it within minutes, unless an old snapshot is held."
            f" {bloat.remedy}"
            if bloat.rebuildable
            else bloat.remedy,
        )


def _wake_ups(store: Store) -> Iterator[Finding]:
    try:
        if upkeep_of(store).hears_notices():
            return
        cause = "a test notice did not arrive"
    except DatabaseError as error:
        cause = str(error)
    yield Finding(
        "listen",
        f"LISTEN does not work ({cause}), so new jobs wait for the next poll.",
        "Behind a pooler, give workers a listen_url that leads straight to PostgreSQL.",
    )
