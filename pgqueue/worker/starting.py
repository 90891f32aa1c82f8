"""Starts a long-lived worker, now or once its database is up."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from pgqueue.drivers.outages import is_outage
from pgqueue.worker.engine import Engine

logger = logging.getLogger("pgqueue")

#: Seconds between tries to start. They double, but it still begins soon after its database.
FIRST_RETRY = 0.05
LONGEST_RETRY = 2.0


class Start:
    def __init__(
        self,
        engine: Engine,
        threads: int,
        on_error: Callable[[str, BaseException], None],
        *,
        watched: bool,
    ) -> None:
        """If it is not ``watched``, a late mistake has no caller to reach, so it tries again."""
        self._engine, self._threads, self._on_error = engine, threads, on_error
        self._watched = watched
        #: What it gave up on after the outage, such as a wrong password.
        self.mistake: Exception | None = None

    def begin(self) -> None:
        """The first try is on the calling thread, so that a mistake is raised at once."""
        try:
            self._engine.open()
        except Exception as error:
            if not is_outage(error):
                raise
            self._engine.report_start(error)
            threading.Thread(
                target=self._wait, args=[error], name="pgqueue-start", daemon=True
            ).start()
        else:
            self._work()

    def _wait(self, error: Exception) -> None:
        engine, delay = self._engine, FIRST_RETRY
        while is_outage(error) or not self._watched:
            engine.report_start(error)
            with suppress(Exception):  # the application's log filters may raise
                self._on_error("start-up", error)
            if engine.stopping.wait(delay):
                break
            try:
                engine.open()
            except Exception as latest:
                error, delay = latest, min(2 * delay, LONGEST_RETRY)
            else:
                self._work()
                return
        else:
            self.mistake = error
        engine.hooks.stop()
        engine.closed.set()

    def _work(self) -> None:
        engine = self._engine
        for _ in range(self._threads):
            engine.pool.add_thread()
        engine.start(engine.dispatcher.step, lead=True)
        engine.report_start(None)
        logger.info("Worker %d has started", engine.heartbeat.term.worker)
