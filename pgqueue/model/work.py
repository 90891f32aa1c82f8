"""What passes between a worker and its driver. Times are the database's, in microseconds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pgqueue.model.durable import Call, Wait
from pgqueue.model.options import DEFAULT_ATTEMPTS
from pgqueue.model.rules import Hold, Scope
from pgqueue.model.states import JobState

#: A job's place in its lane: when it is due, then its id.
Position: TypeAlias = tuple[int, int]
START: Position = (-(2**62), 0)

#: A lane's jobs are usually counted no further than this.
FEW_IN_A_LANE = 8


class LaneKey(NamedTuple):
    """Jobs that differ in nothing that decides who may run them, or when. A lane is a FIFO."""

    queue: str
    priority: int
    group: str
    kind: str


class SurveyedKind(NamedTuple):
    """A kind that has available jobs in a queue."""

    span: str  # the first name of the range in which the queue was found
    queue: str
    kind: str
    priority: int  # the highest
    jobs: int  # counted only so far, and only if the worker does not mix this kind with others


class Page(NamedTuple):
    """The lanes of a queue below a priority and group. No kind stands for all the mixed kinds."""

    queue: str
    kind: str | None
    priority: int
    group: str


class LaneHead(NamedTuple):
    key: tuple[int, str]  # priority and group
    position: Position
    size: int


# The first jobs of a lane. A plain tuple, since there may be one for every job: queue, kind ("" for
# all mixed kinds), priority, group, the position to begin at (run_at, id), and how many jobs.
Take: TypeAlias = tuple[str, str, int, str, int, int, int]


class Token(NamedTuple):
    """Fences every write about a running job. Worker ids and their claim numbers never repeat."""

    worker: int
    claim: int


NO_TOKEN = Token(0, 0)


class Attempts(NamedTuple):
    """What a claim stores on the jobs of a kind, for whoever may have to rescue them."""

    most: int = DEFAULT_ATTEMPTS  # unless the enqueuer gave a number
    at_most_once: bool = False


class ClaimedRow(NamedTuple):
    """A job as a claim returns it. Rows sort in the order of their lane.

    Each field after ``attempt`` is the column of that name, which ``@claimed_columns`` selects.
    """

    run_at: int
    id: int
    take: int  # the index of its Take
    attempt: int
    kind: str
    args: str
    tags: str | None
    meta: str | None
    max_attempts: int
    crashes: int = 0
    first_due_at: int | None = None
    workflow_id: int | None = None
    expires_at: int | None = None
    prior_attempts: int | None = None  # those that it had used when it reached its latest wait


class Start(NamedTuple):
    """Where starts are counted against a rate."""

    bucket: Scope
    slot: int  # starts that are close in time share one
    window: int


#: Why a job was cancelled at its expiry.
EXPIRED = "Expired: no attempt could start in time"
#: Why a job with ``at_most_once`` is dead, though its handler did not fail.
CUT_SHORT = "Interrupted: its run was cut short, and it may run at most once"
LOST = "Lost: its worker died or lost its lease, and it may run at most once"


class Outcome(NamedTuple):
    """What becomes of a running job."""

    id: int
    token: Token
    state: JobState
    delay: int | None = None  # None keeps the job's place in its lane
    refund: bool = False  # the run uses no attempt
    started: bool = True
    crashes: int | None = 0  # None leaves the count as it is
    message: str | None = None
    traceback: str | None = None
    output: str | None = None
    args: str | None = None
    unreadable: bool = False  # the worker could not read it, and the store chooses the delay
    dead_after: int | None = None  # for how long it may stay unreadable
    wait: Wait | None = None  # where it stops, until something wakes it
    uncaught: str | None = None  # the named call whose failure made it dead
    calls: tuple[Call, ...] = ()  # named calls to save with it
    forgotten: tuple[str, ...] = ()  # the stored names of steps' failures to delete
    missing_key: str | None = None  # the id of the key that it is unreadable without
    snoozed: bool = False
    hold: tuple[Hold, int] | None = None  # which jobs to hold back, and for how long
    attempts: tuple[int, int] | None = None  # its new prior_attempts and max_attempts


class Finished(NamedTuple):
    """The fate of outcomes, by job id. One that is neither stored nor busy has lost its job."""

    stored: Mapping[int, JobState]
    earlier: frozenset[int]  # stored by complete_in, or by a call whose reply was lost
    busy: frozenset[int]  # an open transaction holds the row: try again
    unsettled: bool  # other jobs wait on one of these


class Caller(NamedTuple):
    """A run of a job, on whose behalf something is written."""

    id: int
    token: Token


class Note(NamedTuple):
    """A running job's progress, log or published value."""

    id: int
    token: Token
    topic: str
    name: str
    body: str
    #: For a published value, how far its function had come, and whether that was in a replay.
    version: int | None = None
    replayed: bool = False


class RunningJob(NamedTuple):
    id: int
    token: Token
    queue: str
    kind: str
    attempt: int
    max_attempts: int
    crashes: int
    at_most_once: bool | None
    prior_attempts: int | None


class Pulse(NamedTuple):
    """What a worker must hear of soon, even without notices."""

    now: int
    rules_version: int
    cancelling: Sequence[int]
    next_due: int | None
    unsettled: bool
    next_schedule: int | None  # when the first stored schedule is due
    deleted_schedules: int  # how many declared ones have ever been deleted
    next_expiry: int | None
    next_timeout: int | None  # of a wait for a signal
    leader: int | None
    first_lease_end: int | None  # 0 if a worker is lost already
    listeners: str | None  # changes whenever the workers that take turns at notices do


class Settled(NamedTuple):
    progressed: bool
    more: bool


class Notice(NamedTuple):
    """A hint that there is work: in this lane from this time on, or else somewhere in this queue.

    One with no queue means "look everywhere, and at the rules".
    """

    lane: LaneKey | None = None
    since: int = 0
    queue: str | None = None  # always given if the lane is
    inbox: bool = False  # it is only about the settler's inbox
    rules: bool = False  # it is only about the rules of this queue
    busy: int = 0  # it only says that the worker with this id cannot keep up
    incomplete: bool = False  # the notices of other commits at that moment were left out

    @property
    def is_exact(self) -> bool:
        """Whether it tells where all the new jobs are."""
        return self.lane is not None and not self.incomplete


class Cell(NamedTuple):
    """How many jobs of a kind a queue has in a state."""

    state: JobState
    queue: str
    kind: str
    jobs: int
    oldest: int | None = None
    estimated: bool = False


class ActivityRow(NamedTuple):
    """How many runs ended in a state during a period. The state "available" is the backlog."""

    at: int
    state: str
    jobs: int
    waited: int
