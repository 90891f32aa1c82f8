"""Tells the ledger when a process gets too little of the machine to be blamed for its silence."""

import threading
import time

from tests.faults.clock import now

#: Seconds. If each wake-up is later than this, the dozens that a new connection needs take much of
#: the harness's short lease.
NAP = 0.01


def watch_for_starvation(ledger, window):
    """Note each window in which a thread that only sleeps spent more time overdue than asleep."""

    def watch():
        while True:
            began, asleep = now(), 0
            while now() < began + window:
                time.sleep(NAP)
                asleep += NAP
            if now() - began > 2 * asleep:
                ledger.write("starved", began)

    threading.Thread(target=watch, daemon=True).start()
