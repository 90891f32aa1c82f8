"""What passes between a worker and its driver. Times are the database's, in microseconds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pgqueue.model.rules import Scope
from pgqueue.model.states import JobState

#: A job's place in its lane: when it is due, then its id.
Position: TypeAlias = tuple[int, int]
START: Position = (-(2**62), 0)

#: A survey counts a lane's jobs no further than this.
MANY = 8


class LaneKey(NamedTuple):
    """Jobs that differ in nothing that decides who may run them, or when. A lane is a FIFO."""

    queue: str
    priority: int
    group: str
    kind: str


class LaneHead(NamedTuple):
    key: LaneKey
    position: Position
    size: int


class Take(NamedTuple):
    """The first ``jobs`` available jobs of a lane, from ``start`` on."""

    key: LaneKey
    start: Position
    jobs: int


class Token(NamedTuple):
    """Fences every write about a running job. Worker ids and their claim numbers never repeat."""

    worker: int
    claim: int


NO_TOKEN = Token(0, 0)

# A plain tuple, as the database library builds it, since one is made for every job:
# run_at, id, its Take's index, attempt, max_attempts, args, crashes, first_due_at, tags, meta and
# workflow_id.
ClaimedRow: TypeAlias = tuple[
    int, int, int, int, int, str, int, int | None, str | None, str | None, int | None
]


class Gate(NamedTuple):
    """A limit's turnstile, which counts every job that was ever let through.

    A claim passes unless others have used up, since its usage was read, the room that it needs.
    """

    scope: Scope
    at_most: int  # the highest count at which there is still room
    lanes: Mapping[LaneKey, int]  # the jobs to let through
    remember: int  # for how long each start counts against the rate; 0 if there is none


class Usage(NamedTuple):
    """How much of each limit is used, by scope and group."""

    admitted: Mapping[Scope, int]  # the count at each gate
    running: Mapping[tuple[Scope, str], int]
    started: Mapping[tuple[Scope, str], int]
    next_expiry: float | None  # seconds until a start stops counting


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


class Finished(NamedTuple):
    """The fate of outcomes, by job id. One that is neither stored nor busy has lost its job."""

    stored: Mapping[int, JobState]
    earlier: frozenset[int]  # stored by complete_in, or by a call whose reply was lost
    busy: frozenset[int]  # an open transaction holds the row: try again
    unsettled: bool  # other jobs wait on one of these


class Note(NamedTuple):
    """A running job's progress, log or step."""

    id: int
    token: Token
    topic: str
    name: str
    body: str


class RunningJob(NamedTuple):
    id: int
    token: Token
    queue: str
    kind: str
    attempt: int
    max_attempts: int
    crashes: int


class Pulse(NamedTuple):
    """What a worker must hear of soon, even without notices."""

    now: int
    rules_version: int
    cancelling: Sequence[int]
    next_due: int | None
    unsettled: bool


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
