"""What an operator looks at before an action and after it."""

from collections.abc import Iterable

from pgqueue.client.base import ClientBase
from pgqueue.client.reading import page_size, page_start
from pgqueue.model import checks
from pgqueue.model.errors import WrongState
from pgqueue.model.operations import ActionRecord, EndedWorker
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.store import action_log, endings
from pgqueue.store.flow import dependants


class Auditing(ClientBase):
    def dependants(
        self, ids: Iterable[int], *, limit: int = 1_000, conn: object = None
    ) -> list[int]:
        """The other jobs that would be cancelled if these were cancelled or deleted.

        They wait for one of these, directly or through others, or for its workflow to succeed; or
        they are its unfinished children.
        """
        ids, limit = checks.identifiers(ids, "ids"), checks.integer(limit, "limit")
        return dependants.dependants(self._on(conn), ids, limit)

    def with_undos(self, ids: Iterable[int], *, conn: object = None) -> list[int]:
        """Those of these jobs that a cancel would undo, and so end for good."""
        return dependants.with_undos(self._on(conn), checks.identifiers(ids, "ids"))

    def ended_workers(self, *, job: int | None = None, conn: object = None) -> list[EndedWorker]:
        """The workers that ended in the last day, latest first: 200 at most, failures preferred.

        :param job: give instead those that this job was rescued from, in the last 30 days.
        """
        return endings.ended_workers(
            self._on(conn), None if job is None else checks.identifier(job, "job")
        )

    def record_action(
        self,
        action: str,
        target: str,
        *,
        actor: str | None = None,
        key: str | None = None,
        conn: object = None,
    ) -> int:
        """Log what someone is about to do, as the dashboard does, and return the entry's id.

        :param key: names the request. If it is in the log already, this raises ``WrongState``.
        """
        who = None if actor is None else _text(actor)
        verb = checks.name(action, "action")
        if (
            id := action_log.record_action(self._on(conn), who, verb, _text(target), _key(key))
        ) is None:
            raise WrongState(f"an action with the key {key!r} has been recorded already")
        return id

    def record_outcome(self, id: int, outcome: str, *, conn: object = None) -> None:
        """Add what came of it to an entry of ``record_action``. The first outcome stands."""
        action_log.record_outcome(self._on(conn), checks.identifier(id), _text(outcome))

    def actions(
        self,
        *,
        limit: int = 50,
        before_id: int | None = None,
        key: str | None = None,
        conn: object = None,
    ) -> list[ActionRecord]:
        """A page of the log, newest first. It keeps 90 days, and 100,000 entries at most.

        :param key: give only the entry that was recorded with this key.
        """
        return action_log.actions(
            self._on(conn), page_start(before_id), page_size(limit), _key(key)
        )


def _key(key: str | None) -> str | None:
    return None if key is None else checks.name(key, "key")


def _text(value: object) -> str:
    return storable(str(value), MAX_MESSAGE)
