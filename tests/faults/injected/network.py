"""Faults between one process and PostgreSQL."""

import contextlib
import time

from tests.faults.load import PRODUCERS


@contextlib.contextmanager
def a_proxy(run, chance, names=None):
    """Of a process that is likely to be connected, where there is one."""
    names = [name for name in run.store.proxies if not names or name in names]
    connected = {*PRODUCERS, *(worker.name for worker in run.observer.live_workers())}
    name = chance.choice([name for name in names if name in connected] or names)
    with run.trouble(name):
        yield run.store.proxies[name]


def cut_connections(run, chance):
    with a_proxy(run, chance) as proxy:
        proxy.cut()
    return True


def freeze_connections(run, chance):
    """Long enough for pgqueue to give up by itself. The application's own need the cut."""
    with a_proxy(run, chance) as proxy:
        proxy.freeze()
        time.sleep(run.settings.timeout + 1)
        run.sleep(leases=1)
        proxy.cut()
    return True


def lose_reply(matching, names, run, chance):
    with a_proxy(run, chance, names) as proxy:
        lost = proxy.lose_next_reply(matching)
        run.load.add("paying", 20)  # so that the workers have something to commit
        if not lost.wait(5 * run.settings.lease):
            with proxy._lock, contextlib.suppress(ValueError):  # or it would strike unrecorded
                proxy._traps.remove((matching, lost))
        return lost.is_set()
