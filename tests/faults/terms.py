"""What the handlers, the producers and the checker agree on."""

import json
import os
from pathlib import Path
from typing import NamedTuple

TICK = 2
DELAY = 0.3
MANY_ATTEMPTS = 1000
#: The "mixed" jobs are spread over these, unevenly.
KINDS, GROUPS, QUEUES = 30, 2000, ("default", "bulk", "mail")
#: Every job of the kind "held" is in all three, so a hold on any of them catches it.
HELD = {"queue": "bulk", "kind": "held", "group": "tenant-0"}
#: The schedules that no worker declares, and their jitter.
STORED_SCHEDULES = {"stored-1": 0, "stored-2": 0, "stored-3": 0.5}
#: The kinds of the durable function: one completes, and one ends dead, and so is undone.
DURABLE = ("durable", "undone")
STEPS, CHILDREN = ("reserve", "charge"), ("label-1", "label-2", "ship")
#: The kinds that have a failure hook. The second runs at most once.
HOOKED = ("hooked", "fragile")
#: How many messages each run of it takes, from a mailbox that it shares with one other.
MESSAGES = 2
#: The values that it publishes, one after another, under one key.
STAGES = (1, 2, 3)
# Each step of a workflow, and the steps that it follows.
WORKFLOW = {
    "first": [],
    "left": ["first"],
    "right": ["first"],
    "last": ["left", "right"],
    "on_success": ["first", "left", "right", "last"],
}


class Limit(NamedTuple):
    concurrency: int | None = None
    rate: int | None = None
    per: float = 1
    per_group: bool = False


#: By kind. The limit on "capped" is stored, and is on its queue, which has the same name.
LIMITS = {
    "limited": Limit(concurrency=3),
    "rated": Limit(rate=8, per=0.1),
    # Far more than a worker has threads, so its jobs are claimed ahead.
    "wide": Limit(concurrency=40, rate=100, per=0.1),
    "exclusive": Limit(concurrency=1, per_group=True),
    "metered": Limit(rate=2, per=0.2, per_group=True),
    "capped": Limit(concurrency=4),
}
#: By kind and group: what takes the place of the limit for each group.
OWN_LIMITS = {
    ("exclusive", "tenant-0"): Limit(concurrency=2),
    ("metered", "tenant-0"): Limit(rate=20, per=0.2),
}


def family_of(kind):
    """The kinds "mixed-1" and "mixed-2" are treated alike, and so are all hooks."""
    return "hook" if kind.endswith("(on_failure)") else kind.partition("-")[0]


class Settings(NamedTuple):
    """What a child process is told."""

    url: str
    folder: str
    lease: float
    sabotage: str | None = None
    release: int = 0
    clock_error: float = 0
    supervised: bool = False
    #: The encryption keys, of which the first writes.
    keys: tuple[str, ...] = ()
    #: A file with the URL for pgqueue's own connections, if they have a login of their own.
    login: str | None = None
    #: The folder of the pgqueue to run, if it is an earlier release.
    earlier: str | None = None
    #: Whether durable functions take messages, publish and catch a step's failure, as 0.2.0 cannot.
    newer_calls: bool = True

    @property
    def path(self):
        return Path(self.folder)

    @property
    def timeout(self):
        """As by default, a statement may take about as long as a lease."""
        return self.lease

    def environment(self):
        return {"FAULTS_SETTINGS": json.dumps(self)}

    @classmethod
    def inherited(cls):
        return cls(*json.loads(os.environ["FAULTS_SETTINGS"]))
