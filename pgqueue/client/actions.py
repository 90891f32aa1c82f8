"""The table of operators' actions, for the command line, the dashboard and its permissions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from pgqueue.drivers.session import Session
from pgqueue.model import checks
from pgqueue.model.records import JobRecord
from pgqueue.model.states import FAILED, FINAL, LIVE, WAITING, JobState
from pgqueue.store import Store, rules
from pgqueue.store.jobs import operate


@attrs.frozen(eq=False)
class Action:
    """Something that an operator can do. Its subject and its name together identify it."""

    #: What it acts on. The dashboard's form is posted to ``/do/SUBJECT``.
    subject: str
    #: Its name in that form, and in the log of actions.
    name: str
    #: What an ``Access`` must allow, or ``None`` if only the command line offers it.
    permission: str | None
    #: The sentence that reports it, with ``{}`` for what it acted on.
    done: str = ""
    #: Whether the dashboard asks first, even for one target, and what it then says will happen.
    confirm: bool = False
    warning: str = ""
    #: The states of the jobs that it is offered for.
    states: Collection[JobState] = ()
    #: The states in which it is refused, each with what to do instead.
    refused: Mapping[JobState, str] = {}
    #: Locks its target, which can then be compared with what the operator saw. See ``locked``.
    lock: Callable[[Session, Any], object] = operate.lock_job

    def report(self, *targets: object) -> str:
        return self.done.format(*targets)


class Effect(NamedTuple):
    """What an action does to jobs in certain states, in the words for before and after."""

    states: Collection[JobState]
    question: str
    warning: str
    done: str


@attrs.frozen(eq=False, kw_only=True)
class JobAction(Action):
    """An action that takes any number of jobs, by their ids or by filters."""

    #: Changes those of the jobs that are in one of the states, and returns their ids.
    operation: Callable[[Store, Sequence[int], Sequence[JobState]], list[int]]
    #: A bulk action makes a pass for each. In this order, no job is changed by two passes.
    effects: Sequence[Effect]

    def effect_on(self, state: JobState) -> Effect:
        """A state that no effect names takes the first, since the job may have left it by now."""
        return next((each for each in self.effects if state in each.states), self.effects[0])

    def seen(self, job: JobRecord) -> str:
        """What must still be true of a job when an operator who saw it takes this action.

        A job that has only fallen due is the same. To a cancel, so is one that has run again.
        """
        if job.state == JobState.RUNNING:
            return job.state
        if self is CANCEL:
            return "waiting"
        state = "waiting" if job.state in MADE_DUE.states else job.state
        return f"{state} {job.attempt + job.snoozes}"


def _lock_rules(session: Session, target: object) -> None:
    """Writers of rules take turns, even one that changes none."""
    rules.change_rules(session, [])


def _lock_schedule(session: Session, name: str) -> None:
    # A new schedule has no row to lock, so those who create one take turns at the rules.
    if not session.run("lock_schedule_and_wait", name=checks.name(name, "name")):
        _lock_rules(session, name)


_NOT_RUNNING = (*WAITING, *FINAL)

MADE_DUE = Effect(
    (JobState.SCHEDULED, JobState.AVAILABLE, JobState.RETRYABLE),
    "Run {} now",
    "A waiting job becomes due now.",
    "Made {} due now.",
)
LEFT_PENDING = Effect(
    (JobState.PENDING,),
    "Clear the delay of {}",
    "A pending job still waits for other jobs. One that is stopped at a wait runs from the top.",
    "Cleared any delay and expiry of {}. A job that was stopped at a wait runs from the top.",
)
WOKEN = LEFT_PENDING._replace(done="Woke {}. It stops at the same wait, if that is still there.")
RETRIED = Effect(
    FAILED, "Retry {}", "A dead or cancelled job comes back with an attempt to use.", "Retried {}."
)
CANCELLED = Effect(WAITING, "Cancel {}", "A waiting job is cancelled now.", "Cancelled {}.")
ASKED_TO_STOP = Effect(
    (JobState.RUNNING,),
    "Ask {} to stop",
    "A running job is asked to stop, and may still complete if its handler does not check.",
    "Asked {} to stop.",
)
DELETED = Effect(_NOT_RUNNING, "Delete {}", "Args, errors and logs go too.", "Deleted {}.")

# Jobs

RETRY = JobAction(
    "jobs",
    "retry",
    "retry",
    states=(JobState.SCHEDULED, JobState.RETRYABLE, *FAILED),
    refused={
        JobState.COMPLETED: "enqueue it again to repeat it",
        JobState.RUNNING: "wait for it, or cancel it first",
    },
    operation=operate.retry,
    effects=(MADE_DUE, LEFT_PENDING, RETRIED),
)
CANCEL = JobAction(
    "jobs",
    "cancel",
    "cancel",
    confirm=True,
    states=LIVE,
    refused=dict.fromkeys(FINAL, "it has already ended"),
    operation=operate.cancel,
    effects=(CANCELLED, ASKED_TO_STOP),
)
DELETE = JobAction(
    "jobs",
    "delete",
    "delete",
    confirm=True,
    warning="This cannot be undone.",
    states=_NOT_RUNNING,
    refused={JobState.RUNNING: "cancel it first"},
    operation=operate.delete,
    effects=(DELETED,),
)
EDIT = Action(
    "job",
    "edit",
    "edit",
    "Updated job {}.",
    states=(*WAITING, *FAILED),
    refused={
        JobState.RUNNING: "wait for it, or cancel it first",
        JobState.COMPLETED: "enqueue a new job instead",
    },
)
ENQUEUE = Action("jobs", "enqueue", None, "Added {}.")
PURGE = Action("jobs", "purge", None, "Erased {}.")

# Durable functions and workflows

SIGNAL = Action(
    "signal",
    "signal",
    "signal",
    "Signalled {}.",
    confirm=True,
    warning="It reaches every job that waits for that key, and cannot be changed or taken back.",
)
SEND = Action(
    "message",
    "send",
    "signal",
    "Sent a message to {}.",
    confirm=True,
    warning="One job that waits for that mailbox takes it. It cannot be changed or taken back.",
)
#: What is said of a key when one of these two sends nothing.
ALREADY_SENT = {
    SIGNAL: "was signalled before, and that payload stands",
    SEND: "has had that message already",
}
PURGE_MESSAGES = Action("message", "purge", None, "Erased {}.")
RETRY_FROM_STEP = Action(
    "step",
    "retry",
    "retry",
    "Retried job {} from {}.",
    confirm=True,
    warning="These outcomes are forgotten, so their steps and children will run again:",
    states=FAILED,
)
RETRY_WORKFLOW = Action(
    "workflow",
    "retry",
    "retry",
    confirm=True,
    warning="Its dead and cancelled jobs come back, each after those that it waits for.",
    states=FAILED,
)
CANCEL_WORKFLOW = Action(
    "workflow",
    "cancel",
    "cancel",
    confirm=True,
    warning=(
        "A waiting job is cancelled now. A running one is asked to stop, and may still complete."
    ),
    states=LIVE,
)

# Holds, limits and retention

PAUSE = Action("hold", "pause", "pause", "Paused {}.", lock=_lock_rules)
RESUME = Action("hold", "resume", "resume", "Resumed {}.", lock=_lock_rules)
SET_LIMIT = Action("limit", "set", "limit", "Limited {} to {}.", lock=_lock_rules)
CLEAR_LIMIT = Action("limit", "clear", "limit", "Cleared the limit on {}.", lock=_lock_rules)
SET_RETENTION = Action("retention", "set", None, "Retention {}: {}.")

# Schedules

FIRE_SCHEDULE = Action("schedule", "fire", "fire", "Fired {} as job {}.", lock=_lock_schedule)
PAUSE_SCHEDULE = Action("schedule", "pause", "pause", "Paused schedule {}.")
RESUME_SCHEDULE = Action("schedule", "resume", "resume", "Resumed schedule {}.")
SAVE_SCHEDULE = Action(
    "stored-schedule", "save", "schedule", "Set schedule {}.", lock=_lock_schedule
)
DELETE_SCHEDULE = Action(
    "stored-schedule",
    "forget",
    "schedule",
    "Deleted schedule {}.",
    confirm=True,
    warning="This cannot be undone. Jobs that it has already enqueued stay.",
    lock=_lock_schedule,
)

# Workers

QUIET_WORKER = Action(
    "worker",
    "quiet",
    "stop",
    "Told {} to go quiet.",
    confirm=True,
    warning="It finishes its running jobs, and takes no more until its process is restarted.",
)
STOP_WORKER = Action(
    "worker",
    "stop",
    "stop",
    "Told {} to stop.",
    confirm=True,
    warning=(
        "It takes no more jobs, gives back any that do not finish in time, and ends."
        " Its supervisor does not replace it."
    ),
)

# Encryption

REENCRYPT = Action("keys", "reencrypt", None, "Rewrote {}. All are under key {}.")
REQUIRE_ENCRYPTION = Action("keys", "require", None, "Encryption is {}.")

ACTIONS = [value for value in list(globals().values()) if isinstance(value, Action)]
PERMISSIONS = frozenset(action.permission for action in ACTIONS if action.permission)
