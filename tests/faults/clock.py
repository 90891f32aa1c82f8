"""The database's clock, which the harness steps, and the true time, which it never touches."""

import time

#: Seconds in a step. It is a multiple of the schedules' interval, over twice as long as any run,
#: and three of them are less than the day after which jobs are pruned or given up as unreadable.
LEAP = 6 * 3600


def now():
    """The true time, also in a process whose `time.time` is wrong."""
    return time.clock_gettime(time.CLOCK_REALTIME)


def true_time(stored, near):
    """When the database's clock read `stored`, given any true time within the same run."""
    return stored - round((stored - near) / LEAP) * LEAP
