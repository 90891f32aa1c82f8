"""A job's named calls: its steps, waits, children and undos."""

import shlex
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

from pgqueue.model import commands
from pgqueue.model.errors import Unreadable
from pgqueue.model.states import JobState

#: Named calls of one job. Each wake-up reads them all, which at this many takes about a second.
MAX_CALLS = 250_000
#: Children of one ``map``, which one transaction enqueues in a few seconds.
MAX_CHILDREN = 250_000
#: The outputs of one ``map``. They are saved as one value, and a database caps that at 1 GB.
MAX_OUTPUT_BYTES = 128 * 2**20
#: Keys of one ``wait_for_any``. Each is a row for as long as the job waits.
MAX_KEYS = 10_000
#: The values that one job publishes, and the bytes of each. Every read of the job brings them all.
MAX_PUBLISHED, MAX_PUBLISHED_BYTES = 100, 2**16

#: ``wait`` is for time, ``signal`` is either ``wait_for``, and ``message`` is ``receive``.
Sort: TypeAlias = Literal["step", "wait", "signal", "message", "call", "map", "undo"]
#: ``uncaught`` is a failure that made the job dead. A retry forgets it, or makes it ``reopened``.
#: ``unstorable`` is a step that is done, but whose value could not be stored.
#: ``erased`` is a call from whose value a purge has removed something, so it cannot be replayed.
State: TypeAlias = Literal[
    "waiting", "reopened", "done", "unstorable", "failed", "uncaught", "erased"
]

#: The states of a call that has no outcome yet.
OPEN = ("waiting", "reopened")

#: Each failure of a step is a call of its own, whose name is the step's, this, and a count.
#: No name that an application gives can contain it, and JSON writes it without an escape.
SEPARATOR = "\x7f"
#: Among the keys that jobs wait for, a mailbox's has this in front, so that it is no signal's.
MAILBOX = SEPARATOR


def step_name(stored_name: str) -> str:
    """The name that the application gave, also for a call that is one of a step's failures."""
    return stored_name.partition(SEPARATOR)[0]


class Unstorable(Unreadable):
    """A job needs a value that could not be stored, so it waits for an operator."""

    def __init__(self, problem: str, id: int, from_step: str | None = None) -> None:
        advice = f"`{commands.program} cancel {id}` ends the job"
        if from_step:
            retry = f"{commands.program} retry {id} --from-step {shlex.quote(from_step)}"
            advice = f"`{retry}` does that work again, and {advice}"
        super().__init__(f"{problem}. {advice}", wait_forever=True)


class Call(NamedTuple):
    """A named call, as it is stored."""

    name: str
    sort: Sort
    state: State
    #: The order in which its job's calls were first saved.
    place: int
    #: A step's value or exception, a payload, a ``Children``, or an undo's args. For an
    #: ``unstorable`` step, the cause.
    body: str = "null"
    #: JSON that holds only names: the keys of its signals, an ``Envelope``, or an undo's ``Spec``.
    detail: str | None = None
    due_at: int | None = None
    #: The key of the signal or message that came.
    signal: str | None = None
    #: When it was first saved. It is known only of one that has been read back.
    began_at: int | None = None


class Children(NamedTuple):
    """The body of a ``call`` or ``map``. A child has no output here until it has completed."""

    #: The id of a child that was purged is negative. A retry does not enqueue that child again.
    ids: list[int]
    outputs: list[str | None]

    def without_output(self) -> list[int]:
        """Their places."""
        return [place for place, output in enumerate(self.outputs) if output is None]


class Wait(NamedTuple):
    """What a run stops at. It is stored in the transaction that lets go of the job."""

    name: str
    #: None for children, whose call was saved as they were enqueued.
    call: Call | None = None
    #: Microseconds until it is due, unless the call already says when.
    delay: int | None = None
    keys: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class MessageRecord:
    """A message that no job has taken yet."""

    id: str | None
    payload: Any
    tags: list[str]
    sent_at: datetime


@attrs.frozen(kw_only=True)
class CallRecord:
    """One of a job's steps, waits, calls, maps or undos."""

    name: str
    #: ``step``, ``wait`` for time, ``signal``, ``message``, ``call``, ``map`` or ``undo``.
    sort: Sort
    #: ``failed`` is a step's exception, a timeout, or a child's failure. A step is listed once for
    #: each failure that is saved. An undo is ``done`` once it is recorded.
    state: Literal["waiting", "done", "failed"]
    #: Its place among the job's calls. Give it as ``before`` for those that came earlier.
    place: int
    #: As plain JSON: a step's value, a payload, a child's output, a map's outputs, or
    #: an undo's args.
    value: Any
    #: The keys of the signals, or the mailbox, that it waits, or waited, for.
    keys: list[str]
    #: The key of the signal or message that came.
    key: str | None
    #: When a wait for time ends, or a wait for a signal or a message times out.
    due_at: datetime | None
    #: For an undo, the kind of its job.
    kind: str | None
    #: How many of its children are in each state. An undo has one, once it is enqueued.
    jobs: Mapping[JobState, int]
    #: The id of the job of a call or an undo.
    job_id: int | None
    began_at: datetime | None
    ended_at: datetime | None
    #: The exception of a step that failed, or why the value of a step could not be stored.
    error: str | None = None

    def describe(self) -> str:
        """What it is, in words that can follow "it waits for"."""
        due = self.due_at and f"{self.due_at:%Y-%m-%d %H:%M:%S} UTC"
        if self.sort == "wait":
            return f"the end of {self.name!r}" + (f", at {due}" if due else "")
        if self.sort in ("signal", "message"):
            more = f" or {len(self.keys) - 5:,} more" if len(self.keys) > 5 else ""
            keys = " or ".join(map(repr, self.keys[:5])) + more
            what = "the signal" if self.sort == "signal" else "a message to"
            return f"{what} {keys}" + (f", until {due}" if due else "")
        if self.sort == "map":
            counts = ", ".join(f"{jobs:,} {state}" for state, jobs in self.jobs.items())
            return f"the children of {self.name!r} ({counts or 'none'})"
        what = "child" if self.sort == "call" else self.sort
        state = next(iter(self.jobs), None)  # of its one job
        return f"its {what} {self.name!r}" + (f", job {self.job_id} ({state})" if state else "")
