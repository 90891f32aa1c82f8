"""The application's handlers. Each run is written to the ledger."""

import contextlib
import os
import signal
import threading
import time

import pgqueue
from tests.faults import terms
from tests.faults.shop import Shop


class PlannedFailure(Exception):
    pass


def name_of_run(job):
    """Its claim token, by which the checker tells whose result was stored."""
    return "{}.{}".format(*job._run.claim.token)


def build_mux(settings, ledger):
    mux, shop = pgqueue.Mux(), Shop(settings.url)

    def handler(kind, **options):
        return mux.handler(kind, backoff=lambda attempt: 0.1, **options)

    @mux.use
    def record(job, call_next):
        run = name_of_run(job)
        ledger.write("began", job.id, run, job.kind, job.args.get("batch"), job.attempt)
        ending = "failed"
        try:
            result = call_next(job)
            ending = "snoozed" if isinstance(result, pgqueue.Snooze) else "succeeded"
            return result
        except pgqueue.Interrupted:
            ending = "interrupted"
            raise
        finally:
            ledger.write("ended", job.id, run, ending)

    def sign(job):
        return pgqueue.Complete(name_of_run(job))

    def linger(job):
        time.sleep(0.01)
        return sign(job)

    handler("plain")(lambda job: None)
    for kind in "tick", "delayed", "once", "step":
        handler(kind)(sign)
    for release in range(1, settings.release + 1):
        handler(f"release-{release}")(sign)
    handler("unique")(linger)
    handler("sequenced")(linger)
    handler("limited", limit=pgqueue.Limit(concurrency=terms.CONCURRENCY))(linger)
    handler("rated", limit=pgqueue.Limit(rate=terms.RATE, per=terms.RATE_WINDOW))(sign)
    mux.every(terms.TICK, pgqueue.Request("tick", {}))

    @handler("doomed")
    @handler("failing")
    def fail(job):
        if job.attempt == 1 or job.kind == "doomed":
            raise PlannedFailure
        return sign(job)

    @handler("snoozing")
    def snooze(job):
        if "rested" in job.args:
            return sign(job)
        return pgqueue.Snooze(terms.DELAY, {**job.args, "rested": True})

    @handler("paying")
    def pay(job):
        with shop.transaction() as conn:
            shop.insert(conn, "payments", job.id, name_of_run(job))
            job.complete_in(conn, name_of_run(job))

    @handler("stalling")
    def stall_then_pay(job):
        """The first run stops its own process, and leaves word of which one that is."""
        with contextlib.suppress(FileExistsError):
            os.symlink(str(os.getpid()), settings.path / f"stalled-{job.args['batch']}")
            signal.raise_signal(signal.SIGSTOP)
        pay(job)

    @handler("poison")
    def kill_process(job):
        signal.raise_signal(signal.SIGKILL)

    if settings.supervised:  # nothing else could end it
        handler("hanging", timeout=0.2)(lambda job: threading.Event().wait())

    return mux
