"""The clock and the numbers that a worker's parts share. They are not public: only tests vary them.

A number that nothing varies stays a constant, beside the code that uses it.
"""

import time
from collections.abc import Callable

import attrs


@attrs.frozen(kw_only=True)
class Tunings:
    """Durations are seconds. Each part finds this object as ``Settings.tunings``."""

    #: The clock of the lease and the chores. A test that steps such a part may pass its own.
    monotonic: Callable[[], float] = time.monotonic

    #: A background thread steps at least this often, so that health can tell idle from stalled.
    longest_wait: float = 5.0
    #: ``work_one`` starts no heartbeat for a quicker job, since threads cost more than most jobs.
    quick_job: float = 0.05
    #: A script that forgot ``stop()`` waits this long at exit for its results to be stored.
    exit_timeout: float = 2.0
    #: About the most text in one batch of results, which is then stored well within a second.
    result_batch_bytes: int = 16 * 2**20

    #: The longest time between heartbeats, so that an operator's order is soon heard.
    beat_every: float = 2.0
    #: The time between reads of the pulse, which is how soon a hold is heard of without a notice.
    pulse_every: float = 0.25
    #: The same for a worker that has no jobs, and so needs only to learn of timers.
    idle_pulse_every: float = 0.4
    #: A heartbeat is slow once it takes this long and a twentieth of the lease. A shorter delay
    #: may be the fault of this process alone.
    slow_beat: float = 0.5

    #: Jobs in one step of a chore, which then keeps the other chores waiting only briefly.
    chore_batch: int = 2_000
    #: Jobs that one transaction prunes, which on SQLite keeps other writers waiting briefly.
    prune_batch: int = 5_000
    #: The time until the first look for bloat, so that a short-lived worker starts no rebuild.
    first_shrink: float = 60.0
    #: The time between later looks, which read only the catalogue: two of autovacuum's visits.
    shrink_every: float = 120.0
    #: How long the scheduler may stall with schedules locked, before the server frees them. A tick
    #: that is held up until the next one is lost, so this is far less than a lease.
    scheduler_patience: float = 1.0

    #: Bytes of args in one claim. It bounds a worker's memory, and how long a claim holds locks.
    claim_bytes: int = 8 * 2**20
    #: Jobs that are claimed ahead at most. Larger claims are no faster.
    most_ahead: int = 5_000
    #: Jobs that were claimed ahead are given back once they have waited this long for a thread.
    stale_after: float = 0.1
    #: The time until it looks again, after jobs that were not announced exactly. More are then
    #: likely, or have yet to commit.
    first_pause: float = 0.002
    #: A survey that can wait rests for this many times its cost, so surveys take 5% of the time.
    survey_rest: float = 20
    #: Queues, or lanes, that one statement reads: some milliseconds' worth.
    survey_page: int = 1_000
    #: Lanes of each track that one statement reads, however many tracks share it.
    smallest_page: int = 16
    #: Lanes that a track keeps in memory, at about 300 bytes each: those that may run, and those
    #: that are held back. The rest are read again when they are needed.
    most_ready: int = 20_000
    most_held: int = 200_000


#: What each new worker gets.
DEFAULT = Tunings()
