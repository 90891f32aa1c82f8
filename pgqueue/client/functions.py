"""Signals, and what a durable function has done."""

from collections.abc import Iterable

from pgqueue.client.reading import Reading, page_size, size_limit, state_of
from pgqueue.codec import encode_json
from pgqueue.model import checks
from pgqueue.model.calls import CallRecord
from pgqueue.model.options import parse_options
from pgqueue.store.durable import signals, timeline


class Functions(Reading):
    def signal(
        self, key: str, payload: object = None, *, tags: Iterable[str] = (), conn: object = None
    ) -> bool:
        """State a fact, for every job that waits for ``key``, now or later.

        Returns ``False`` if the key has been signalled before: the first payload then stands.

        :param payload: any JSON value.
        :param tags: what ``purge`` finds it by.
        """
        key, encoded = checks.name(key, "a signal's key"), encode_json(payload, "payload")
        return signals.send_signal(
            self._on(conn), key, encoded, parse_options({"tags": tags}).get("tags")
        )

    def timeline(
        self,
        id: int | str,
        *,
        limit: int = 1000,
        before: int | None = None,
        max_bytes: int | None = None,
        conn: object = None,
    ) -> list[CallRecord]:
        """A job's latest steps, waits, children and undos, in the order in which they were saved.

        For earlier ones, give the first one's ``place`` as ``before``.
        """
        id, store = checks.identifier(id), self._on(conn)
        limit = page_size(limit)
        before = checks.MAX_INT if before is None else checks.integer(before, "before", 0)
        state_of(store, id)
        return timeline.timeline(store, id, before, limit, size_limit(max_bytes))

    def waiting_for(self, id: int | str, *, conn: object = None) -> CallRecord | None:
        """The wait, signal, child or children that a job is stopped at, if any."""
        id, store = checks.identifier(id), self._on(conn)
        state_of(store, id)
        return timeline.current_wait(store, id)

    def forgotten_by(
        self, id: int | str, from_step: str, *, max_bytes: int | None = None, conn: object = None
    ) -> list[CallRecord]:
        """The calls that ``retry(id, from_step=from_step)`` would forget, and so make again."""
        id, store = checks.identifier(id), self._on(conn)
        state_of(store, id)
        return timeline.forgotten_by(
            store, id, checks.name(from_step, "from_step"), size_limit(max_bytes)
        )
