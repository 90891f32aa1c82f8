"""The application's handlers. Each run is written to the ledger."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time

import pgqueue
from tests.faults import terms
from tests.faults.shop import Shop

#: These use no attempt: a wait or a shutdown, a missing key, a subprocess that a shutdown ended.
UNHARMED = (pgqueue.Interrupted, pgqueue.MissingKey, subprocess.CalledProcessError)


class PlannedFailure(Exception):
    pass


def name_of_run(job):
    """Its claim token, by which the checker tells whose result was stored."""
    return "{}.{}".format(*job._run.claim.token)


def sign(job):
    return pgqueue.Complete(name_of_run(job))


def invoice_class(release):
    """Each release adds a field with a default, as the manual advises."""
    added = [(f"since_{number}", int, 0) for number in range(1, release + 1)]
    return dataclasses.make_dataclass("Invoice", [("batch", int), ("key", str), *added])


class Application:
    def __init__(self, settings, ledger):
        self.settings, self.ledger, self.shop = settings, ledger, Shop(settings.url)
        self.mux, self._single = pgqueue.Mux(), pgqueue.Mux()
        self._single.use(lambda job, call_next: self._record([job], lambda: call_next(job)))
        self._add_everyday_kinds()
        self._add_limited_kinds()
        self._add_troublemakers()
        if not settings.earlier:
            self._add_kinds_of_this_release()
        self.mux.include(self._single)
        self.mux.every(terms.TICK, pgqueue.Request("tick", {}))

    def handler(self, kind, **options):
        return self._single.handler(kind, backoff=lambda attempt: 0.1, **options)

    def pay(self, job):
        with self.shop.transaction() as conn:
            self.shop.insert(conn, "payments", job.id, name_of_run(job))
            job.complete_in(conn, name_of_run(job))

    def _record(self, jobs, call):
        for job in jobs:
            batch = job.args.get("batch") if isinstance(job.args, dict) else job.args.batch
            self.ledger.write("began", job.id, name_of_run(job), job.kind, batch, job.attempt)
        ending = "failed"
        try:
            result = call()
            ending = "snoozed" if isinstance(result, pgqueue.Snooze) else "succeeded"
            return result
        except UNHARMED:
            ending = "interrupted"
            raise
        finally:
            for job in jobs:
                self.ledger.write("ended", job.id, name_of_run(job), ending)

    def _add_everyday_kinds(self):
        handler, release = self.handler, self.settings.release
        for kind in "plain", *(f"mixed-{number}" for number in range(terms.KINDS)):
            handler(kind)(lambda job: None)
        for kind in "tick", "delayed", "once", "step", "held":
            handler(kind)(sign)
        for number in range(1, release + 1):
            handler(f"release-{number}")(sign)
        handler("unique")(linger)
        handler("sequenced")(linger)
        handler("slow")(lambda job: linger(job, 0.08))  # long enough to be claimed apart
        handler("paying")(self.pay)

        @self.mux.chunk_handler("chunked", size=8, wait=0.05)
        def sign_each(jobs):
            return self._record(jobs, lambda: [sign(job) for job in jobs])

        @handler(pgqueue.kind("invoice")(invoice_class(release)))
        def read_invoice(job):
            self.ledger.write("read", job.id, release)
            return sign(job)

        @handler("doomed")
        @handler("failing")
        def fail(job):
            if job.attempt == 1 or job.kind == "doomed":
                raise PlannedFailure
            return sign(job)

        @handler("throttled")
        @handler("snoozing")
        def snooze(job):
            if "rested" in job.args:
                return sign(job)
            hold = {"hold": True} if job.kind == "throttled" else {}
            return pgqueue.Snooze(terms.DELAY, {**job.args, "rested": True}, **hold)

    def _add_limited_kinds(self):
        def enter(job):
            self.ledger.write("entered", job.id, name_of_run(job))
            return sign(job)

        for kind, limit in terms.LIMITS.items():
            declared = None if kind == "capped" else pgqueue.Limit(**limit._asdict())
            self.handler(kind, limit=declared)(enter if limit.rate else linger)

    def _add_kinds_of_this_release(self):
        def report(failed):
            hook = pgqueue.current_job()
            self.ledger.write("reported", failed.id, hook.id, failed.state, failed.args["key"])

        @self.handler("hooked", on_failure=report, max_attempts=2)
        def fail_one_way_or_another(job):
            if int(job.args["key"]) % 2:
                return pgqueue.Cancel("planned")
            raise PlannedFailure

        self.handler("isolated", isolate=pgqueue.Isolate(max_jobs=20))(linger)

        @self.handler("awaiting")
        async def fail_once_after_a_pause(job):
            await asyncio.sleep(0.01)
            if job.attempt == 1:
                raise PlannedFailure
            return sign(pgqueue.current_job())

        @self.handler("fragile", on_failure=report, at_most_once=True)
        def send(job):
            job.sleep(0.1)  # long enough for faults to hit some
            if int(job.args["key"]) % 5 == 0:
                raise PlannedFailure
            return sign(job)

    def _add_troublemakers(self):
        handler = self.handler

        @handler("stalling")
        def stall_then_pay(job):
            if self._leave_word(job):
                signal.raise_signal(signal.SIGSTOP)
            self.pay(job)

        @handler("spawning")
        def wait_for_a_subprocess(job):
            if self._leave_word(job):
                subprocess.run(["sleep", str(3 * self.settings.lease)], check=True)
            return sign(job)

        @handler("forking")
        def fork(job):
            if not (child := os.fork()):
                sys.exit(0)
            os.waitpid(child, 0)
            return sign(job)

        @handler("poison")
        def kill_process(job):
            signal.raise_signal(signal.SIGKILL)

        if self.settings.supervised:  # nothing else could end it
            handler("hanging", timeout=0.2)(lambda job: threading.Event().wait())

    def _leave_word(self, job):
        """Tell the harness which process has the job, unless an earlier run did."""
        with contextlib.suppress(FileExistsError):
            os.symlink(str(os.getpid()), self.settings.path / f"{job.kind}-{job.args['batch']}")
            return True
        return False


def linger(job, seconds=0.01):
    time.sleep(seconds)
    return sign(job)
