"""The contract between pgqueue and a database.

Each method is one whole operation, atomic unless it says otherwise. Policy lives above. Times and
durations are microseconds by the database's clock. ``pgqueue.testing`` has the conformance suite.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, Self

from pgqueue.model.filters import Selection
from pgqueue.model.options import Spec
from pgqueue.model.records import (
    DeadLetters,
    Enqueued,
    JobRecord,
    SchemaStatus,
    WorkerRecord,
    WorkflowRecord,
)
from pgqueue.model.rules import Rules, Scope
from pgqueue.model.schedules import Schedule, StoredSchedule
from pgqueue.model.states import JobState
from pgqueue.model.storage import Bloat, OldSnapshot
from pgqueue.model.work import (
    ActivityRow,
    Cell,
    ClaimedRow,
    Finished,
    Gate,
    LaneHead,
    LaneKey,
    Note,
    Notice,
    Outcome,
    Pulse,
    RunningJob,
    Settled,
    Take,
    Token,
    Usage,
)


class Listener(Protocol):
    """A source of wake-ups. They are hints: polling finds every job without them."""

    def wait(self, timeout: float) -> list[Notice]:
        """Block until there are notices, or for ``timeout`` seconds. Reconnects after an error."""

    def close(self) -> None: ...


class Connecting(Protocol):
    """Connections and the schema."""

    def on(self, conn: object) -> Self:
        """This driver on the caller's connection, which it never commits, closes or changes."""

    def in_transaction(self) -> bool:
        """Whether a write would now join a transaction that the caller ends."""

    def separate(self, timeout: float) -> Self:
        """This driver on new connections of its own, each call limited to ``timeout`` seconds."""

    def listener(self) -> Listener: ...

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""

    def schema_status(self) -> SchemaStatus: ...

    def migrate(self, target: int | None = None) -> list[int]:
        """Go up or down to ``target``, safely beside other processes; return the versions run."""

    def migration_script(self, current: int, target: int | None) -> list[str]:
        """The statements that ``migrate`` would run, without connecting."""


class Producing(Protocol):
    """Adding jobs."""

    def insert(self, specs: Sequence[Spec], args: Sequence[str]) -> list[Enqueued]:
        """Add all the jobs or none, with ids in order. A duplicate is a result, not an error."""

    def insert_workflow(
        self, workflow: int | str, specs: Sequence[Spec], args: Sequence[str]
    ) -> tuple[int, list[Enqueued]]:
        """Add jobs to the workflow with this id, or to a new one with this name."""

    def declare_schedules(self, schedules: Sequence[Schedule]) -> None:
        """Store them. One that is new, or has a new timing, counts its ticks from now."""

    def fire_schedule(self, schedule: Schedule, tick: int | None) -> Enqueued | None:
        """Enqueue its job unless it is paused or that tick was fired. With no tick, always."""


class Working(Protocol):
    """Claiming and finishing jobs. None of these waits for a job's row."""

    def lanes(
        self, queues: Collection[str] | None, resume: Mapping[str, LaneKey], limit: int
    ) -> list[LaneHead]:
        """Up to ``limit`` lanes with available jobs per queue, descending, after ``resume``."""

    def peek(self, takes: Sequence[Take]) -> list[tuple[int, int, int]]:
        """The run time, id and take index of each job that ``claim`` would consider."""

    def usage(self, scopes: Collection[Scope]) -> Usage: ...

    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        gates: Sequence[Gate],
        max_bytes: int,
    ) -> list[ClaimedRow] | None:
        """Mark jobs running, and count an attempt. Stops once their args reach ``max_bytes``.

        Claims nothing under stale rules or for a lost worker. Returns ``None`` at a closed gate.
        """

    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[Collection[int], bool]:
        """The short way to complete jobs, given as the ids of each claim number.

        Without ``keep``, it may leave no history. Returns the ids that are left for ``finish``,
        and whether other jobs wait on any.
        """

    def finish(self, outcomes: Sequence[Outcome]) -> Finished:
        """Apply each outcome whose token still owns its job, honouring requests to cancel."""

    def save_notes(self, notes: Sequence[Note]) -> int:
        """Store those whose token owns, or finished, their job; return how many."""

    def steps(self, id: int) -> dict[str, str]: ...

    def running(self) -> list[RunningJob]: ...


class Maintaining(Protocol):
    """Workers' leases, and the chores. Any number of workers may do a chore at once."""

    def register(self, name: str, info: Mapping[str, Any], lease: int) -> int:
        """Add a worker and return its id, which is never reused."""

    def heartbeat(
        self,
        worker: int,
        lease: int,
        state: str,
        stuck: Sequence[int],
        info: Mapping[str, Any] | None,
    ) -> bool:
        """Renew a lease, even an overdue one, unless the worker was declared lost."""

    def set_trial(self, worker: int, job: int | None) -> bool:
        """Record the job that a worker runs alone. Fails while another worker has one."""

    def declare_lost(self, name: str | None = None, *, sure: bool = True) -> int:
        """End for good every overdue lease, or those of this name; return how many are lost.

        Unless ``sure``, only those that an earlier call found overdue, most of a lease ago.
        """

    def forget_workers(self, ids: Sequence[int]) -> None: ...

    def lead(self, worker: int, lease: int) -> int | None:
        """Take or renew the leadership, and return its term."""

    def pulse(self) -> Pulse: ...

    def promote(self, limit: int) -> int:
        """Make due jobs available."""

    def settle(self, limit: int) -> Settled:
        """Release or end the pending jobs whose parents, sequence or workflow have changed."""

    def sweep_cancellations(self) -> None:
        """Carry out the requests to cancel jobs that stopped running without seeing them."""

    def prune(
        self, state: JobState, queue: str, kind: str, before: int, after_id: int, limit: int
    ) -> int | None:
        """Delete a batch that ended before a time and that nothing needs; return where to go on."""

    def tidy(self) -> bool:
        """Fold counters and drop what has expired. Returns whether there is more to do."""

    def record_backlog(self, available: Mapping[str, int]) -> None: ...


class Inspecting(Protocol):
    """Reading."""

    def records(self, ids: Sequence[int], max_bytes: int | None = None) -> list[JobRecord]:
        """Those of the jobs that exist, in the order given."""

    def states(self, ids: Sequence[int]) -> dict[int, tuple[JobState, str]]:
        """The state and queue of those of the jobs that exist."""

    def find(self, selection: Selection, before_id: int | None, limit: int) -> list[int]:
        """The ids of matching jobs, highest first."""

    def count(self, selection: Selection) -> int: ...

    def next_due(self, selection: Selection, within: int) -> int | None:
        """How long until a scheduled or retryable job of these queues and kinds is due."""

    def totals(self) -> list[Cell]:
        """How many final jobs are kept."""

    def backlog(self) -> list[Cell]:
        """How many jobs are not final. Large counts may be estimates, to bound the cost."""

    def activity(self, since: int, step: int, queue: str | None) -> list[ActivityRow]: ...

    def dead_letters(self, sample: int) -> list[DeadLetters]:
        """Group the newest ``sample`` dead jobs of each queue and kind."""

    def rules(self) -> Rules: ...

    def workers(self, with_jobs: bool = True) -> list[WorkerRecord]: ...

    def schedules(self) -> list[StoredSchedule]: ...

    def workflows(self, before_id: int, limit: int) -> list[WorkflowRecord]: ...

    def workflow_jobs(self, workflow: int, names: Collection[str]) -> dict[str, int]: ...

    def parent_outputs(self, id: int) -> list[tuple[int, str | None, str | None]]:
        """The id, name and output of a job's completed parents; for a callback, of its workflow."""

    def sequence_head(self, sequence: str) -> int | None:
        """The job that a sequence is at: the dead one that halts it, or else its first."""


class Operating(Protocol):
    """What operators do. Actions touch only jobs in ``states``, and return those ids."""

    def retry(self, ids: Sequence[int], states: Sequence[JobState]) -> list[int]: ...

    def cancel(self, ids: Sequence[int], states: Sequence[JobState]) -> list[int]: ...

    def delete(self, ids: Sequence[int], states: Sequence[JobState]) -> list[int]: ...

    def set_rules(self, changes: Sequence[tuple[str, str, str | None]]) -> None:
        """Store or, with no value, drop rows as ``Rules.from_rows`` reads them."""

    def pause_schedule(self, name: str, paused: bool) -> bool: ...

    def delete_schedule(self, name: str) -> bool: ...

    def shift_times(self, by: int) -> None:
        """Move stored times back, as if this much time had passed. For tests."""


class Upkeep(Protocol):
    """The storage itself. The checks read no job, so they cost the same at any size."""

    def old_snapshots(self, older_than: int) -> list[OldSnapshot]: ...

    def bloat(self) -> list[Bloat]: ...

    def hears_notices(self) -> bool:
        """Whether a listener hears a notice that is sent now."""

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        """Remove what interrupted rebuilds have left behind, as far as this role may."""

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        """Rebuild it, blocking no job, and return whether it did. Gives up unless ``go_on()``."""


class Driver(Connecting, Producing, Working, Maintaining, Inspecting, Operating, Upkeep, Protocol):
    """Everything that pgqueue asks of a database. Thread-safe and fork-safe."""
