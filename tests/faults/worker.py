"""A worker process: run as a module, or named to `pgqueue work` as `tests.faults.worker:worker`."""

import logging
import os

from tests.faults.ledger import Ledger
from tests.faults.processes import stay_in_family
from tests.faults.sabotage import SABOTAGES, set_clock_wrong
from tests.faults.starvation import watch_for_starvation
from tests.faults.terms import Settings


def build_worker(settings):
    if settings.clock_error:
        set_clock_wrong(settings.clock_error)
    if settings.sabotage:
        SABOTAGES[settings.sabotage]()
    import pgqueue
    from tests.faults.durable import add_orders
    from tests.faults.handlers import Application, PlannedFailure
    from tests.faults.shop import open_client

    def is_news(record):
        return not (record.exc_info and record.exc_info[0] is PlannedFailure)

    logging.basicConfig(format="%(created).3f %(process)d %(levelname)s %(message)s")
    logging.getLogger("pgqueue").addFilter(is_news)
    ledger = Ledger(settings.path).join()
    app = Application(settings, ledger)
    add_orders(app)
    worker = pgqueue.Worker(
        open_client(settings),
        app.mux,
        threads=6,
        lease=settings.lease,
        poll=0.2,
        stuck_after=0.2,
    )

    def on_start(event):
        ledger.write("started", os.getppid(), bool(settings.earlier))
        watch_for_starvation(ledger, window=settings.lease / 4)

    worker.subscribe(on_start, pgqueue.events.WorkerStarted)
    return worker


stay_in_family()
worker = build_worker(Settings.inherited())

if __name__ == "__main__":
    worker.run()
