"""Mending a job."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pgqueue.client.reading import Reading, record_of, state_of
from pgqueue.codec import encode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.options import parse_options
from pgqueue.model.records import JobRecord
from pgqueue.model.requests import Request, as_request
from pgqueue.model.states import JobState
from pgqueue.store.jobs import update

_REFUSED = {
    JobState.RUNNING: "wait for it, or cancel it first",
    JobState.COMPLETED: "enqueue a new job instead",
}


class Updating(Reading):
    def update(
        self,
        id: int | str,
        *,
        args: object = None,
        queue: str | None = None,
        priority: int | None = None,
        delay: Duration | None = None,
        run_at: datetime | None = None,
        max_attempts: int | None = None,
        tags: Iterable[str] | None = None,
        meta: Mapping[str, Any] | None = None,
        force: bool = False,
        conn: object = None,
    ) -> JobRecord:
        """Change a job that is not running or completed. What is not given stays as it is.

        A dead or cancelled job stays so until ``retry``, which makes it due at once.

        :param args: all of its new args: an args object or a ``Request`` of its kind, or JSON.
            They are refused if they would change its unique key.
        :param force: change the args even though it has saved steps, which do not run again.
        """
        id, store = checks.identifier(id), self._on(conn)
        timing = {"delay": delay, "run_at": run_at, "max_attempts": max_attempts}
        labels = {"queue": queue, "priority": priority, "tags": tags, "meta": meta}
        fields, (kind, encoded) = parse_options(timing | labels), _encode(args)
        if not fields and encoded is None:
            raise InvalidInput("give update something to change, such as args= or queue=")
        checks.flag(force, "force")
        # Nothing applies to a job that changes state just then, so look again.
        while not update.update(store, id, kind, encoded, fields, force):
            state, _ = state_of(store, id)
            if advice := _REFUSED.get(state):
                raise WrongState(f"cannot update job {id}, which is {state}: {advice}")
        return record_of(store, id)


def _encode(args: object) -> tuple[str | None, str | None]:
    """The kind, if the args say it, and their JSON."""
    if isinstance(args, Request) or hasattr(type(args), "__pgqueue_kind__"):
        request = as_request(args)
        return request.kind, request.encoded_args
    return None, None if args is None else encode_json(args, "args")
