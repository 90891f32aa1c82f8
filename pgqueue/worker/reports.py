"""What a Worker tells its caller."""

import attrs


@attrs.frozen(kw_only=True)
class Summary:
    """How many runs ended in each way. A job that was retried counts once for each run."""

    completed: int = 0
    retried: int = 0
    snoozed: int = 0
    #: Runs that stopped at a wait: for time, a signal or children.
    waiting: int = 0
    dead: int = 0
    cancelled: int = 0
    interrupted: int = 0
    #: Jobs of the worker's queues and kinds that are not final yet.
    remaining: int = 0


@attrs.frozen(kw_only=True)
class Health:
    """A worker's condition, read from memory. It is true when there are no ``problems``."""

    problems: list[str]
    #: Those of the problems that a restart would mend. A database that is down causes none.
    fatal: list[str] = attrs.Factory(list)
    running: int = 0
    stuck: int = 0
    leader: bool = False

    def __bool__(self) -> bool:
        return not self.problems
