"""What a running job shares with others: its worker, its lane, and the claim that it came in."""

import math
import threading
from enum import Enum

import attrs

from pgqueue.client import Client
from pgqueue.model.work import LaneKey, Token
from pgqueue.mux.routes import Handler, Route
from pgqueue.store import Store


class Stop(Enum):
    """Why a job should stop."""

    TIMEOUT = "its timeout has passed"
    CANCEL = "it was cancelled"
    SHUTDOWN = "the worker is stopping"
    LOST = "the worker has lost its lease"


@attrs.define
class Host:
    """What a job needs of its worker. Under ``Mux.dispatch`` there is no client or store."""

    client: Client | None = None
    store: Store | None = None
    #: When, by the monotonic clock, a stopping worker interrupts its jobs.
    interrupt_at: float = math.inf
    #: Notified whenever a job may have to stop.
    alarm: threading.Condition = attrs.Factory(threading.Condition)

    def sound_alarm(self) -> None:
        with self.alarm:
            self.alarm.notify_all()


@attrs.define
class Term:
    """A worker's lease under one id. ``valid_until`` is by the monotonic clock."""

    worker: int
    valid_until: float
    lost: bool = False


@attrs.define
class Pace:
    """How many more quick runs a kind must show before it is claimed ahead of a free thread."""

    wary: int = 1


@attrs.define
class Handling:
    """How a worker handles the jobs of one lane, under the rules of the moment."""

    key: LaneKey
    route: Route
    call: Handler
    host: Host
    pace: Pace
    limited: bool = False
    keep: bool = True


@attrs.define(eq=False)
class Claim:
    """What the jobs that were claimed together share."""

    term: Term
    token: Token
    #: What to add to the monotonic clock to get the database's, in seconds.
    clock_offset: float
    #: When, by the monotonic clock, its jobs that have not started must be given back.
    start_by: float = math.inf
