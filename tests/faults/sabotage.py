"""Ways to break pgqueue inside one process, to show that the checker notices."""

import datetime
import time
from unittest import mock


def break_fencing():
    """Every result is said to be stored, whoever owns the job."""
    # Not at the top, since the live upgrade imports this module beside an earlier release.
    from pytest import MonkeyPatch

    from pgqueue.store.jobs.results import finish
    from tests.support.operations import replace_operation

    def unfenced(store, outcomes, notes=()):
        finished = finish(store, outcomes, notes)
        stored = {o.id: o.state for o in outcomes if o.id not in finished.busy}
        return finished._replace(stored=stored, earlier=frozenset())

    replace_operation(MonkeyPatch(), finish, unfenced)


def break_rescue():
    """Workers leave the jobs of the dead where they are."""
    mock.patch("pgqueue.worker.maintenance.chores.rescue", lambda *args, **options: 0).start()


def break_uniqueness():
    """Every key looks free."""
    mock.patch("pgqueue.store.jobs.unique.Holder.still_holds", lambda self: False).start()


def break_timers():
    """No job whose time has come is made available, until the others have been done for a while."""
    from pytest import MonkeyPatch

    from pgqueue.drivers.session import Mode
    from pgqueue.store.jobs.timers import promote
    from tests.support.operations import replace_operation

    def late(store, limit):
        nonlocal idle_since
        idle_since = idle_since or time.monotonic()
        if time.monotonic() > idle_since + 10:
            return promote(store, limit)
        with store.session(Mode.READ) as session:
            if session.execute(session.statements.place(backlog)):
                idle_since = time.monotonic()
        time.sleep(0.1)  # or the worker would try again at once
        return 0

    backlog = "SELECT 1 FROM pgqueue.job WHERE state = 'available' AND kind <> 'tick' LIMIT 1"
    idle_since = None
    replace_operation(MonkeyPatch(), promote, late)


SABOTAGES = {
    "timers": break_timers,
    "fencing": break_fencing,
    "rescue": break_rescue,
    "uniqueness": break_uniqueness,
}


def set_clock_wrong(seconds):
    """Call it before pgqueue is imported, since modules keep their own name for `datetime`."""
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + int(seconds * 1e9)
    time.time = lambda: time.time_ns() / 1e9

    class WrongDatetime(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return cls.fromtimestamp(time.time(), tz)

    datetime.datetime = WrongDatetime
