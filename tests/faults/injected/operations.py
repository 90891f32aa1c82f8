"""What an operator or a release does to a running fleet."""

import signal
import time

import pgqueue
from tests.faults import terms
from tests.faults.clock import now
from tests.faults.fleet import PLAIN, ends
from tests.faults.install import store_schedule


def add_jobs(kind, size, run, chance):
    return run.load.add(kind, size)


def wrong_clock(run, chance):
    name = chance.choice(PLAIN)
    process = run.fleet.change(name, clock_error=chance.choice([-3600, 3600]))
    return run.signal(process.pid, signal.SIGTERM)


def replace_workers(run, pause=0.5, **changes):
    """One after another, `pause` leases apart."""
    for name in run.fleet.settings:
        run.sleep(leases=pause)
        process = run.fleet.change(name, clock_error=0, **changes)
        run.signal(process.pid, signal.SIGTERM)
        ends(process, run.settings.lease)


def rolling_deploy(run, chance):
    """The producers go first: a new kind, and a new field, arrive before any worker knows them."""
    with run.deploy_lock:
        release = run.settings.release + 1
        run.settings = run.settings._replace(release=release)
        run.load.add(f"release-{release}", 20)
        run.load.add("invoice", 20)
        replace_workers(run, release=release)
    return True


def rotate_keys(run, chance):
    """By the manual's two deployments. The first time, that turns encryption on."""
    with run.deploy_lock:
        old, new = run.settings.keys, pgqueue.new_key()
        for keys in dict.fromkeys([(*old, new), (new, *old)]):
            replace_workers(run, pause=0.2, keys=keys)
            run.settings = run.settings._replace(keys=keys)
            run.wait_for(run.load.is_deployed, seconds=120)
    access = {"PGQUEUE_DATABASE_URL": run.store.url, "PGQUEUE_KEYS": ",".join(keys)}
    output = {"stdout": run.log.fd, "stderr": run.log.fd}
    reencrypting = run.family.python("pgqueue", "keys", "reencrypt", env=access, **output)
    if not ends(reencrypting, chance.uniform(1, 4) * run.settings.lease):
        reencrypting.kill()
    return True


def hold(run, chance):
    """Pause some of a queue, a kind and a group, for a time or until resumed, and add such jobs."""
    which = dict(chance.sample(sorted(terms.HELD.items()), chance.randint(1, len(terms.HELD))))
    seconds = chance.uniform(1, 3) * run.settings.lease
    lapse = {"until": seconds} if chance.random() < 0.5 else {}
    with run.hold_lock:
        until = now() + seconds
        run.operate(lambda client: client.pause(**which, **lapse))
        since = now()
        run.load.add("held", 20)
        time.sleep(max(0, until - now()))
        run.ledger.write("held", since, until, which | lapse)
        run.sleep(leases=0.5 if lapse else 0)
        # One that was to lapse would outlast the run, if the clock was ahead when it was set.
        run.operate(lambda client: client.resume(**which))
    return True


def change_schedule(run, chance):
    """Only its item changes, which may move no tick."""
    name = chance.choice(list(terms.STORED_SCHEDULES))
    run.operate(lambda client: store_schedule(client, name, edition=chance.random()))
    return True
