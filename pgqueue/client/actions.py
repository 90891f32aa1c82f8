"""The table of operators' actions."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from pgqueue.model.states import FINAL, JobState
from pgqueue.store import Store
from pgqueue.store.jobs import operate


@attrs.frozen(eq=False)
class JobAction:
    name: str
    #: Changes those of the jobs that are in one of the states, and returns their ids.
    operation: Callable[[Store, Sequence[int], Sequence[JobState]], list[int]]
    #: The states in which it is refused, each with what to do instead.
    refused: Mapping[JobState, str]


RETRY = JobAction(
    "retry",
    operate.retry,
    {
        JobState.COMPLETED: "enqueue it again to repeat it",
        JobState.RUNNING: "wait for it, or cancel it first",
    },
)
CANCEL = JobAction("cancel", operate.cancel, dict.fromkeys(FINAL, "it has already ended"))
DELETE = JobAction("delete", operate.delete, {JobState.RUNNING: "cancel it first"})
