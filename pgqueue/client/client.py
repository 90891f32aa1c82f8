"""The Client: its signatures, their documentation and the checks of their input.

Logic that takes more than a few lines is in the modules beside this one, or in the store.
"""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any, Never, Self, Unpack

from pgqueue.client import bulk, doctor, encryption, explain, lookup, stats, waiting
from pgqueue.client.actions import CANCEL, DELETE, EDIT, RETRY
from pgqueue.client.bulk import OnProgress, OnSkip
from pgqueue.client.doctor import Finding
from pgqueue.client.enqueue import EnqueueMiddleware, add_to_workflow, enqueue_through
from pgqueue.client.lookup import record_of, state_of
from pgqueue.client.purge import check_purge, purge_matches
from pgqueue.client.rescue import rescue
from pgqueue.client.schedules import timing_of, upcoming_runs
from pgqueue.client.waiting import Waiters
from pgqueue.codec import encode_json
from pgqueue.codec.keys import Keyring, Keys
from pgqueue.drivers import Driver, open_driver
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.durable import CallRecord, MessageRecord
from pgqueue.model.errors import InvalidInput, NotFound, WrongState
from pgqueue.model.filters import Filters, kind_name, parse_filters, parse_state
from pgqueue.model.options import MAX_LANE_BYTES, Options, parse_options
from pgqueue.model.records import (
    ActionRecord,
    Activity,
    DeadLetters,
    EndedWorker,
    Enqueued,
    GroupStats,
    HoldRecord,
    JobRecord,
    KeyUsage,
    LimitRecord,
    Order,
    ScheduleRecord,
    SchemaStatus,
    SearchPage,
    Stats,
    WorkerRecord,
    WorkflowRecord,
)
from pgqueue.model.requests import Request, TaskKind, as_request, not_an_item
from pgqueue.model.rules import FOREVER, Hold, Limit, Scope
from pgqueue.model.schedules import Bounds, Schedule
from pgqueue.model.states import FINAL, WORKFLOW_STATES, JobState, StateName
from pgqueue.model.statistics import KindStats, Period, window_of
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.model.workflows import Started, Workflow, as_items
from pgqueue.store import Store, action_log, fleet, migrations, rules, schedules
from pgqueue.store.durable import messages, revival, signals, timeline
from pgqueue.store.encryption import requirement
from pgqueue.store.flow import dependants
from pgqueue.store.jobs import enqueue, operate
from pgqueue.store.reading import counts, read, search, statistics
from pgqueue.store.upkeep import upkeep_of

#: The most records that one call returns, which bounds its memory.
MAX_PAGE = 10_000
#: The most groups that are listed. Each costs a statement.
MAX_GROUPS = 1_000


class Client:
    """The way to a queue. It is thread-safe and fork-safe, and opens nothing until first use.

    A method that is given ``conn`` joins that connection's transaction; without it, the call
    commits by itself.

    :param url_or_driver: a PostgreSQL or SQLite URL, or a ``Driver``. Where passwords rotate, give
        a function that returns a PostgreSQL URL: it is called for each new connection.
    :param schema: the PostgreSQL schema, or the prefix of the SQLite tables.
    :param middleware: enqueue middleware, outermost first.
    :param notify: whether an enqueue wakes PostgreSQL workers, rather than leave it to their poll.
    :param timeout: how long a statement may take, or wait for a connection or a lock.
    :param listen_url: a direct URL for wake-ups, when the main one leads through a pooler. The
        default is ``PGQUEUE_LISTEN_URL``.
    :param keys: encryption keys: the first writes, and any of them reads. The default is those in
        ``PGQUEUE_KEYS``. A function that returns them is called at first use.
    """

    # Connections

    def __init__(
        self,
        url_or_driver: str | Callable[[], str] | Driver,
        *,
        schema: str = "pgqueue",
        middleware: Iterable[EnqueueMiddleware] = (),
        notify: bool = True,
        timeout: Duration | None = None,
        listen_url: str | Callable[[], str] | None = None,
        keys: Keys | Callable[[], Keys | None] | None = None,
    ) -> None:
        keyring = Keyring(keys)
        if isinstance(url_or_driver, str) or callable(url_or_driver):
            self.driver = open_driver(url_or_driver, schema, notify, timeout, listen_url)
        elif not hasattr(url_or_driver, "session"):
            given = type(url_or_driver).__name__
            raise InvalidInput(f"Client takes a database URL or a Driver, not a {given}")
        elif (schema, notify, timeout, listen_url) != ("pgqueue", True, None, None):
            raise InvalidInput("give schema, notify, timeout and listen_url to the driver itself")
        else:
            self.driver = url_or_driver
        #: The store, on its own connections.
        self.store = Store(self.driver, keys=keyring)
        self._default_conn: Callable[[], object] | None = None
        self.middleware = list(middleware)
        #: Each is called after an enqueue, with the connection that it joined, if any.
        #:
        #: :meta private:
        self.after_enqueue: list[Callable[[object], None]] = []
        self._waiters = Waiters()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's own connections. A later call opens new ones."""
        self.driver.close()

    def joining(self, conn: Callable[[], object] | None) -> Self:
        """This client, but using the connection that ``conn()`` returns wherever none is given.

        The two share their connections and middleware. With ``None``, it joins nothing.
        """
        view = copy.copy(self)
        view._default_conn = conn
        return view

    def connection(self, conn: object = None) -> object:
        """The connection that a call given ``conn`` would join, or ``None`` if it uses our own."""
        return self._default_conn() if conn is None and self._default_conn else conn

    def _on(self, conn: object = None) -> Store:
        conn = self.connection(conn)
        return self.store if conn is None else self.store.on(conn)

    # Schema

    def migrate(self, *, target: int | None = None, conn: object = None) -> list[int]:
        """Create or upgrade the tables, and return the versions that were run.

        Many processes may call it at once. A lower ``target`` goes down: 0 drops every job.
        """
        return migrations.migrate(self._on(conn), _version(target, "target"))

    def migration_sql(self, *, current: int = 0, target: int | None = None) -> list[str]:
        """The statements that lead from version ``current`` to ``target``. Connects to nothing."""
        return migrations.migration_script(
            self.store, checks.integer(current, "current", 0), _version(target, "target")
        )

    def schema_status(self, *, conn: object = None) -> SchemaStatus:
        """Which migrations the database has."""
        return migrations.schema_status(self._on(conn))

    def check_schema(self, *, conn: object = None) -> None:
        """Raise ``SchemaError`` if a migration is missing. A newer schema is fine."""
        migrations.check_schema(self._on(conn))

    # Enqueuing

    def use(self, middleware: EnqueueMiddleware) -> EnqueueMiddleware:
        """Wrap every enqueue, for instance to stamp ``meta``. The first one added is outermost."""
        self.middleware.append(middleware)
        return middleware

    def enqueue(
        self,
        item: object,
        args: object = None,
        /,
        *_mistaken: Never,
        conn: object = None,
        **options: Unpack[Options],
    ) -> Enqueued:
        """Add one job: ``enqueue(SendEmail(...))`` or ``enqueue("send_email", {...})``."""
        # As in RQ's enqueue(function, 1, 2) or enqueue(function, x=1).
        if _mistaken or (isinstance(item, TaskKind) and options.keys() - Options.__annotations__):
            raise not_an_item(item)
        return self._enqueue([as_request(item, args)], options, self._on(conn))[0]

    def enqueue_many(
        self, items: Iterable[object], *, conn: object = None, **options: Unpack[Options]
    ) -> list[Enqueued]:
        """Add args objects or ``Request``\\ s: all of them or none.

        ``options`` apply wherever a ``Request`` has none of its own. An iterator may give
        2,000,000 items at most, and a list any number.
        """
        return self._enqueue(as_items(items), options, self._on(conn))

    def _enqueue(
        self, items: Iterable[object], options: Mapping[str, object], store: Store
    ) -> list[Enqueued]:
        shared = parse_options(options) if options else {}
        enqueued = enqueue_through(self.middleware, items, shared, partial(enqueue.insert, store))
        self._announce(store)
        return enqueued

    def _add_to_workflow(
        self, target: int | str, jobs: Workflow | Iterable[object], store: Store
    ) -> Started:
        started = add_to_workflow(store, self.middleware, target, jobs)
        self._announce(store)
        return started

    def _announce(self, store: Store) -> None:
        for callback in self.after_enqueue:
            callback(store.conn)

    def start(self, workflow: Workflow, *, conn: object = None) -> Started:
        """Enqueue a ``Workflow`` or ``Batch``: all of it or none."""
        if not isinstance(workflow, Workflow):
            raise checks.refuse("workflow", "a Workflow or a Batch", workflow)
        if not len(workflow):
            raise InvalidInput(f"workflow {workflow.name!r} is empty: add a job or a callback")
        return self._add_to_workflow(workflow.name, workflow, self._on(conn))

    def extend(self, id: int, jobs: Workflow | Iterable[object], *, conn: object = None) -> Started:
        """Add args objects, ``Request``\\ s or a ``Workflow`` to the started workflow with this id.

        A ``Workflow``'s jobs may follow the started one's by name. A name that it already has is
        not added again.
        """
        return self._add_to_workflow(checks.identifier(id), jobs, self._on(conn))

    # Reading jobs

    def get(self, id: int | str, *, conn: object = None, max_bytes: int | None = None) -> JobRecord:
        """One job, or ``JobNotFound``. Values larger than ``max_bytes`` come as ``Omitted``.

        One whose key this client lacks comes as ``Encrypted``. So does one that has been altered,
        given ``max_bytes``: without it, that raises ``DecryptError``.
        """
        size = _size_limit(max_bytes)
        return record_of(self._on(conn), checks.identifier(id), size, strict=size is None)

    def jobs(
        self,
        *,
        limit: int = 100,
        before_id: int | None = None,
        max_bytes: int | None = None,
        conn: object = None,
        **filters: Unpack[Filters],
    ) -> list[JobRecord]:
        """A page of jobs, newest first. Pass the last id as ``before_id`` for the next page."""
        selection, size = parse_filters(filters), _size_limit(max_bytes)
        return lookup.page_of_jobs(
            self._on(conn), selection, _page_start(before_id), _page_size(limit), size
        )

    def ids(
        self, *, limit: int | None = None, conn: object = None, **filters: Unpack[Filters]
    ) -> list[int]:
        """The ids of the matches, newest first.

        Given them as ``among``, a bulk action leaves alone the jobs that have come to match since.
        """
        size = bulk.ID_PAGE if limit is None else min(checks.integer(limit, "limit"), bulk.ID_PAGE)
        pages = bulk.pages_of(self._on(conn), parse_filters(filters), size)
        return list(islice(chain.from_iterable(pages), limit))

    def count(self, *, conn: object = None, **filters: Unpack[Filters]) -> int:
        """Exactly how many jobs match."""
        return search.count(self._on(conn), parse_filters(filters))

    def search(
        self,
        text: str,
        /,
        *,
        limit: int = 100,
        before_id: int | None = None,
        timeout: Duration = 1,
        max_bytes: int | None = None,
        conn: object = None,
        **filters: Unpack[Filters],
    ) -> SearchPage:
        """Look for about ``timeout`` seconds for the jobs that ``search=text`` matches.

        If ``text`` is a job's id, that job leads the first page. The result says how far back it
        has looked: give its ``before_id`` to go on.
        """
        deadline = time.monotonic() + checks.seconds(timeout, "timeout")
        if filters.get("search") is not None:
            raise InvalidInput("search takes its text first: drop search=")
        text = text.strip() if isinstance(text, str) else text
        limit, size = _page_size(limit), _size_limit(max_bytes)
        before = None if before_id is None else checks.identifier(before_id, "before_id")
        return lookup.search_page(self._on(conn), text, filters, before, limit, size, deadline)

    def dead_letters(self, *, sample: int = 10_000, conn: object = None) -> list[DeadLetters]:
        """Dead jobs by kind and error, among the newest ``sample`` of each queue and kind."""
        return counts.dead_letters(self._on(conn), checks.integer(sample, "sample"))

    def why_waiting(self, id: int | str, *, conn: object = None) -> str | None:
        """Why a job has not started, as a sentence. ``None`` if it is running or final."""
        return explain.why_waiting(self._on(conn), self.get(id, conn=conn, max_bytes=0))

    def why_no_retry(self, id: int | str, *, conn: object = None) -> str | None:
        """Why a dead or cancelled job cannot be brought back, or ``None`` if it can."""
        return revival.refusal(self._on(conn), "retry", checks.identifier(id))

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

    # Waiting for jobs

    def wait(
        self, id: int | str, *, timeout: Duration | datetime | None = None, conn: object = None
    ) -> JobRecord:
        """Block until the job is final, and return it, or else raise ``TimeoutError``.

        Only the first look uses ``conn``, whose snapshot might never show the result.
        """
        return waiting.wait(
            self._waiters, self.store, self._on(conn), checks.identifier(id), _patience(timeout)
        )

    def results(
        self,
        ids: Iterable[int | str | Enqueued],
        *,
        timeout: Duration | datetime | None = None,
        conn: object = None,
    ) -> Iterator[JobRecord]:
        """Yield these jobs in the order given, waiting for each as ``wait`` does.

        It holds a few hundred at a time. ``timeout`` is for them all.
        """
        if not isinstance(ids, Iterable) or isinstance(ids, str | bytes | Enqueued):
            raise checks.refuse("ids", "a list of job ids", ids)
        wait = partial(self.wait, conn=conn)
        return waiting.results(self._on(conn), iter(ids), _patience(timeout), wait)

    # Changing jobs

    def retry(
        self, id: int | str, *, from_step: str | None = None, conn: object = None
    ) -> JobRecord:
        """Run a waiting job now, or bring back a dead or cancelled one with an attempt to use.

        :param from_step: forget the outcome of this name, and all that were saved after it.
        """
        id, store = checks.identifier(id), self._on(conn)
        if from_step is None:
            bulk.apply_to_job(store, RETRY, id)
        else:
            state_of(store, id)
            operate.retry_from(store, id, checks.name(from_step, "from_step"))
        return record_of(store, id)

    def cancel(self, id: int | str, *, running: bool = True, conn: object = None) -> JobRecord:
        """Cancel a waiting job, or ask a running one to stop. A final job stays as it is.

        With ``running=False``, so does a running one: the record that is returned tells which.
        """
        checks.flag(running, "running")
        id, store = checks.identifier(id), self._on(conn)
        bulk.apply(store, CANCEL, [id], [s for s in JobState if running or s != JobState.RUNNING])
        return record_of(store, id)

    def delete(self, id: int | str, *, conn: object = None) -> None:
        """Remove a job that is not running, and free its unique key.

        It waits for an open transaction that has locked the job or its key.
        """
        bulk.apply_to_job(self._on(conn), DELETE, checks.identifier(id))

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
        fields, (kind, encoded) = parse_options(timing | labels), _encode_args(args)
        if not fields and encoded is None:
            raise InvalidInput("give update something to change, such as args= or queue=")
        checks.flag(force, "force")
        # An update passes over a job that changes state just then, so it is tried again.
        while not operate.update(store, id, kind, encoded, fields, force):
            state, _ = state_of(store, id)
            if advice := EDIT.refused.get(state):
                raise WrongState(f"cannot update job {id}, which is {state}: {advice}")
        return record_of(store, id)

    def retry_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Retry every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return bulk.apply_to_matches(self._on(conn), RETRY, filters, among, progress, skipped)

    def cancel_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Cancel every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return bulk.apply_to_matches(self._on(conn), CANCEL, filters, among, progress, skipped)

    def delete_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Delete every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return bulk.apply_to_matches(self._on(conn), DELETE, filters, among, progress, skipped)

    def purge(self, *, conn: object = None, **filters: Unpack[Filters]) -> int:
        """Erase the matches in every state, with their descendants; return how many jobs that is.

        Their notes, keys and emptied workflows go too, and with ``tags``, so do the signals,
        messages and stored schedules that have them. It starts no undo or callback. A running job
        is cancelled, and erased when it ends. Without ``conn`` it commits in batches, and can be
        repeated.
        """
        return purge_matches(self._on(conn), check_purge(filters))

    # Workflows

    def workflow(self, id: int | str, *, conn: object = None) -> WorkflowRecord:
        """One workflow or batch, or ``NotFound``. ``jobs(workflow=id)`` lists its jobs."""
        return lookup.workflow_of(self._on(conn), checks.identifier(id))

    def workflows(
        self,
        *,
        state: JobState | StateName | None = None,
        name: str | None = None,
        limit: int = 50,
        before_id: int | None = None,
        conn: object = None,
    ) -> list[WorkflowRecord]:
        """A page of workflows and batches, newest first.

        :param name: only those whose name contains this, whatever the case of its ASCII letters.
        """
        wanted = "" if state is None else parse_state(state)
        if wanted and wanted not in WORKFLOW_STATES:
            raise checks.refuse("a workflow's state", f"one of {', '.join(WORKFLOW_STATES)}", state)
        part = "" if name is None else checks.name(name, "name")
        page = _page_start(before_id), _page_size(limit)
        return read.workflows(self._on(conn), *page, state=wanted, name=part)

    def cancel_workflow(self, id: int | str, *, conn: object = None) -> int:
        """Cancel every job of a workflow that is not final, its callbacks too; return how many."""
        return bulk.cancel_workflow(self._on(conn), checks.identifier(id))

    def retry_workflow(
        self, id: int | str, *, among: Iterable[int] | None = None, conn: object = None
    ) -> int:
        """Bring back the dead and cancelled jobs of a workflow, and return how many."""
        return bulk.retry_workflow(self._on(conn), checks.identifier(id), among)

    # Durable functions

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

    def send(
        self,
        key: str,
        payload: object = None,
        *,
        id: str | None = None,
        tags: Iterable[str] = (),
        conn: object = None,
    ) -> bool:
        """Add a message to the mailbox ``key``, for one ``job.receive`` to take.

        :param payload: any JSON value.
        :param id: if the mailbox has had a message with this id, it returns ``False`` instead.
        :param tags: what ``purge`` finds it by.
        """
        key, encoded = checks.name(key, "a mailbox's key"), encode_json(payload, "payload")
        id = None if id is None else checks.name(id, "a message's id")
        stored_tags = parse_options({"tags": tags}).get("tags")
        return messages.send(self._on(conn), key, encoded, id, stored_tags)

    def messages(
        self, key: str, *, limit: int = 100, max_bytes: int | None = None, conn: object = None
    ) -> list[MessageRecord]:
        """The messages in a mailbox that no job has taken, oldest first."""
        key = checks.name(key, "a mailbox's key")
        return messages.untaken(self._on(conn), key, _page_size(limit), _size_limit(max_bytes))

    def purge_messages(self, key: str, *, conn: object = None) -> int:
        """Erase the messages in a mailbox that no job has taken, and return how many."""
        return messages.erase_untaken(self._on(conn), checks.name(key, "a mailbox's key"))

    def published(self, id: int | str, *, conn: object = None) -> dict[str, Any]:
        """The values that a job has published, by key."""
        id, store = checks.identifier(id), self._on(conn)
        if not (values := read.published(store, id)):
            state_of(store, id)
        return values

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
        limit, size = _page_size(limit), _size_limit(max_bytes)
        before = checks.MAX_INT if before is None else checks.integer(before, "before", 0)
        return timeline.timeline(*self._existing(id, conn), before, limit, size)

    def waiting_for(self, id: int | str, *, conn: object = None) -> CallRecord | None:
        """The wait, signal, message, child or children that a job is stopped at, if any."""
        return timeline.current_wait(*self._existing(id, conn))

    def forgotten_by(
        self, id: int | str, from_step: str, *, max_bytes: int | None = None, conn: object = None
    ) -> list[CallRecord]:
        """The calls that ``retry(id, from_step=from_step)`` would forget, and so make again."""
        name, size = checks.name(from_step, "from_step"), _size_limit(max_bytes)
        return timeline.forgotten_by(*self._existing(id, conn), name, size)

    def _existing(self, id: int | str, conn: object) -> tuple[Store, int]:
        """The store and the checked id of a job, or ``JobNotFound``."""
        id, store = checks.identifier(id), self._on(conn)
        state_of(store, id)
        return store, id

    # Holds, limits and retention

    def pause(
        self,
        queue: str | None = None,
        *,
        kind: str | type | None = None,
        group: str | None = None,
        until: Duration | datetime | None = None,
        conn: object = None,
    ) -> None:
        """Hold back, on every worker, the jobs that match all that is given. Enqueues go on.

        It lasts until ``resume``, or ``until``, a duration or a time, and replaces an earlier pause
        with the same selectors. ``group=""`` stands for the jobs that have no group.
        """
        name, store = _hold(queue, kind, group).encode(), self._on(conn)
        if until is None:
            end = ""
        elif isinstance(until, datetime):
            end = str(checks.moment(until, "until"))
        else:
            end = str(checks.micros(checks.seconds(until, "until")) + read.now(store))
        rules.set_rules(store, [("pause", name, end)])

    def resume(
        self,
        queue: str | None = None,
        *,
        kind: str | type | None = None,
        group: str | None = None,
        conn: object = None,
    ) -> None:
        """End the hold with exactly these selectors. Others may still cover the same jobs."""
        rules.set_rules(self._on(conn), [("pause", _hold(queue, kind, group).encode(), None)])

    def holds(
        self, *, group: str | None = None, limit: int = 100, offset: int = 0, conn: object = None
    ) -> list[HoldRecord]:
        """A page of the holds in force, or of those that name this group. Wider ones come first."""
        return stats.hold_records(self._on(conn), _group(group), *_page(limit, offset))

    def set_limit(
        self,
        limit: Limit | None,
        *,
        queue: str | None = None,
        kind: str | type | None = None,
        group: str | None = None,
        conn: object = None,
    ) -> None:
        """Limit a queue or a kind across the fleet, overriding a handler's own. ``None`` clears.

        With ``group``, it is that group's own limit, in place of the one ``per_group``. A limit on
        the whole queue or kind still applies.
        """
        if limit is not None and not isinstance(limit, Limit):
            raise checks.refuse("limit", "a pgqueue.Limit or None", limit)
        if (queue is None) == (kind is None):
            raise InvalidInput("a limit is on a queue or on a kind: give exactly one of the two")
        if limit and limit.per_group and group is not None:
            raise InvalidInput("this limit is for one group: drop per_group, or drop group")
        on = _hold(queue, kind, group)
        scope = Scope("queue" if on.queue else "kind", on.queue or on.kind or "", on.group)
        rules.set_rules(
            self._on(conn), [(scope.on, scope.encode(), limit.encode() if limit else None)]
        )

    def group_limits(
        self, *, group: str | None = None, limit: int = 100, offset: int = 0, conn: object = None
    ) -> list[LimitRecord]:
        """A page of the limits that groups have of their own, or of this group's."""
        return stats.group_limits(self._on(conn), _group(group), *_page(limit, offset))

    def set_retention(
        self,
        *,
        completed: Duration | None = None,
        cancelled: Duration | None = None,
        dead: Duration | None = None,
        signals: Duration | None = None,
        queue: str | None = None,
        conn: object = None,
    ) -> None:
        """Set how long final jobs are kept, in one queue or by default: from 0 to ``FOREVER``.

        ``signals`` is for how long signals are, which belong to no queue.
        """
        if signals is not None and queue is not None:
            raise InvalidInput("signals belong to no queue: set their retention without queue=")
        given = dict(zip((*FINAL, "signals"), (completed, cancelled, dead, signals), strict=True))
        name = "" if queue is None else checks.name(queue, "queue")
        changes = [
            (f"keep {state}", name, str(keep if keep == FOREVER else checks.seconds(keep, state)))
            for state, keep in given.items()
            if keep is not None
        ]
        if not changes:
            raise InvalidInput(
                "give set_retention at least one of completed, cancelled, dead and signals"
            )
        rules.set_rules(self._on(conn), changes)

    def retention(self, queue: str | None = None, *, conn: object = None) -> dict[JobState, float]:
        """For how many seconds a queue, or any queue by default, keeps its final jobs."""
        name = "" if queue is None else checks.name(queue, "queue")
        kept = rules.retentions(self._on(conn), [name])
        return {state: kept.retention(state, name) for state in FINAL}

    def signal_retention(self, *, conn: object = None) -> float:
        """For how many seconds a signal is kept, at least."""
        return rules.retentions(self._on(conn), []).signal_retention

    # Schedules

    def set_schedule(
        self,
        name: str,
        item: object,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        start: datetime | None = None,
        end: datetime | None = None,
        jitter: Duration = 0,
        conn: object = None,
    ) -> None:
        """Create or change a schedule that any running worker fires, by ``cron`` or ``every``.

        ``item`` is an args object or a ``Request``, and changing it moves no tick. ``jitter``
        delays each job by up to that long. A paused schedule stays paused. No tick is before
        ``start`` or after ``end``, and ``every`` counts from ``start``.
        """
        timing = timing_of(cron, every, tz)
        schedule = Schedule.of(
            timing, item, checks.name(name, "a schedule's name"), Bounds.of(start, end)
        )
        delay = checks.micros(checks.seconds(jitter, "jitter"))
        if not schedules.set_schedule(self._on(conn), schedule._replace(jitter=delay)):
            raise InvalidInput(
                f"schedule {name!r} was declared by a worker: choose another name, or take it off"
                " its Mux and delete it first"
            )

    def next_runs(
        self,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        start: datetime | None = None,
        end: datetime | None = None,
        count: int = 5,
        conn: object = None,
    ) -> list[datetime]:
        """When a schedule with this timing would fire next, in its own time zone."""
        timing = timing_of(cron, every, tz)
        return upcoming_runs(
            self._on(conn),
            timing,
            Bounds.of(start, end),
            checks.integer(count, "count", 1, MAX_PAGE),
        )

    def schedules(
        self,
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int | None = None,
        conn: object = None,
    ) -> list[ScheduleRecord]:
        """The schedules whose names begin with ``prefix``, by name.

        To read them in pages, give a ``limit``, and the last name of one page as ``after``.
        """
        if prefix != "":
            # A prefix, unlike a name, may end in a space.
            checks.name(prefix.rstrip(" ") if isinstance(prefix, str) else prefix, "prefix")
        after = "" if after is None else checks.name(after, "after")
        limit = checks.MAX_INT if limit is None else checks.integer(limit, "limit")
        store = self._on(conn)
        declared = {name for worker in lookup.live_workers(store) for name in worker.schedules}
        return schedules.records(store, prefix, after, limit, declared)

    def pause_schedule(self, name: str, *, conn: object = None) -> None:
        """Stop a schedule from firing."""
        if not schedules.pause_schedule(self._on(conn), checks.name(name, "name"), True):
            raise _no_schedule(name)

    def resume_schedule(self, name: str, *, conn: object = None) -> None:
        """Let a paused schedule fire again, from its next tick on."""
        if not schedules.pause_schedule(self._on(conn), checks.name(name, "name"), False):
            raise _no_schedule(name)

    def delete_schedule(self, name: str, *, conn: object = None) -> None:
        """Forget a schedule. A worker that still declares it brings it back."""
        if not schedules.delete_schedule(self._on(conn), checks.name(name, "name")):
            raise _no_schedule(name)

    def fire_schedule(self, name: str, *, conn: object = None) -> Enqueued:
        """Enqueue a schedule's job now, even if it is paused. Its ticks do not move."""
        if job := schedules.fire_schedule(self._on(conn), checks.name(name, "name")):
            return job
        raise _no_schedule(name)

    # Workers

    def workers(self, *, conn: object = None) -> list[WorkerRecord]:
        """The workers, with the jobs that they hold."""
        return fleet.workers(self._on(conn))

    def ended_workers(self, *, job: int | None = None, conn: object = None) -> list[EndedWorker]:
        """The workers that ended in the last day, latest first: 200 at most, failures preferred.

        :param job: give instead those that this job was rescued from, in the last 30 days.
        """
        return fleet.ended_workers(
            self._on(conn), None if job is None else checks.identifier(job, "job")
        )

    def quiet_worker(self, id: int | str, *, conn: object = None) -> None:
        """Make a worker finish its jobs and claim no more. It hears within two seconds."""
        _order_worker(self._on(conn), "quiet", checks.identifier(id))

    def stop_worker(self, id: int | str, *, conn: object = None) -> None:
        """Make a worker stop, as SIGTERM would. A supervisor does not replace it."""
        _order_worker(self._on(conn), "stop", checks.identifier(id))

    def quiet_all_workers(self, *, conn: object = None) -> int:
        """``quiet_worker`` for those that there are now. Returns how many."""
        return fleet.order_workers(self._on(conn), "quiet", None)

    def stop_all_workers(self, *, conn: object = None) -> int:
        """``stop_worker`` for those that there are now. Returns how many."""
        return fleet.order_workers(self._on(conn), "stop", None)

    def release_worker(self, name: str, *, exit: str | None = None) -> int:
        """Rescue a worker's jobs now, rather than after its lease, and return how many.

        For supervisors: call it only once the worker's process has exited. ``exit`` says how,
        as in "was killed by signal 9", for ``ended_workers``.
        """
        fleet.declare_lost(self.store, checks.name(name, "name"))
        rescued = rescue(self.store, jitter=0.5)
        if exit is not None:
            fleet.record_exit(self.store, name, checks.name(exit, "exit"))
        return rescued

    # Monitoring

    def stats(self, *, period: Period | None = "hour", conn: object = None) -> Stats:
        """Counts by queue and state. Its cost does not grow with the number of jobs.

        :param period: for ``kinds``, which ``None`` leaves empty.
        """
        return stats.snapshot(self._on(conn), period)

    def demand(
        self, queues: str | Iterable[str] | None = None, *, cap: int = 1_000, conn: object = None
    ) -> int:
        """For autoscalers: how many jobs run or could run now, counted up to ``cap``.

        It is above zero whenever a worker is needed, also for a schedule's tick or a timeout. Jobs
        on hold do not count. ``queues`` are names or patterns, as a ``Worker`` takes them.
        """
        if not (wanted := checks.names("*" if queues is None else queues, "queues")):
            raise InvalidInput("queues is empty: name some, or pass None for every queue")
        return counts.demand(self._on(conn), wanted, checks.integer(cap, "cap"))

    def activity(
        self,
        *,
        period: Duration = 3600,
        step: Duration = 60,
        queue: str | None = None,
        conn: object = None,
    ) -> list[Activity]:
        """The last ``period``, up to a day, in steps of whole minutes, oldest first."""
        width = max(1, round(checks.seconds(step, "step") / 60)) * stats.MINUTE
        span = checks.micros(min(checks.seconds(period, "period", positive=True), 86400))
        only = None if queue is None else checks.name(queue, "queue")
        return stats.recent_activity(self._on(conn), span, width, only)

    def kinds(
        self, period: Period = "hour", *, kind: str | None = None, conn: object = None
    ) -> dict[str, KindStats]:
        """The kinds that ran in the last ``hour``, ``day`` or ``week``, by name; or only one."""
        only = None if kind is None else checks.name(kind, "kind")
        return statistics.kinds(self._on(conn), window_of(period), only)

    def kind_history(
        self, kind: str, period: Period = "hour", *, conn: object = None
    ) -> list[KindStats]:
        """One kind's period, oldest first, in steps of five minutes, an hour or six hours."""
        return statistics.kind_history(self._on(conn), checks.name(kind, "kind"), window_of(period))

    def groups(self, *, limit: int = 50, conn: object = None) -> list[GroupStats]:
        """The groups with the most available jobs. Its cost grows with neither jobs nor groups.

        Beyond 10,000 unfinished jobs, they are chosen from a sample, which may miss a group that
        has under a thousandth of the backlog.
        """
        return stats.largest_groups(self._on(conn), checks.integer(limit, "limit", 1, MAX_GROUPS))

    def doctor(
        self, *, listen: bool = True, old_after: Duration = doctor.OLD_AFTER, conn: object = None
    ) -> list[Finding]:
        """What is wrong: nothing, if all is well. Its cost does not grow with the number of jobs.

        :param listen: whether to try a wake-up, which opens a connection and may take seconds.
        :param old_after: the age at which another connection's snapshot is a problem, and so is a
            wait behind a hold or a group's own limit.
        """
        age = checks.micros(checks.seconds(old_after, "old_after"))
        return doctor.examine(self._on(conn), age, listen)

    def advice(self, *, conn: object = None) -> list[Finding]:
        """How the database could be set up better. Unlike ``doctor``'s, these are not faults."""
        return [Finding("setup", *advice) for advice in upkeep_of(self._on(conn)).advice()]

    # The log of actions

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
        actor: str | None = None,
        action: str | None = None,
        key: str | None = None,
        conn: object = None,
    ) -> list[ActionRecord]:
        """A page of the log, newest first. It keeps 90 days, and 100,000 entries at most.

        :param actor: give only the entries with exactly this actor; and likewise ``action``.
        :param key: give only the entry that was recorded with this key.
        """
        who, what = (None if each is None else _text(each) for each in (actor, action))
        return action_log.actions(
            self._on(conn), _page_start(before_id), _page_size(limit), _key(key), who, what
        )

    # Encryption

    def key_usage(self, *, conn: object = None) -> list[KeyUsage]:
        """What each key protects: this client's in their order, any others, and what is plain.

        It reads every row, a page at a time.
        """
        return encryption.key_usage(self._on(conn))

    def reencrypt(self, *, patience: Duration = 60, conn: object = None) -> int:
        """Put everything under the first key, and return how many values were rewritten.

        It works in small batches beside running workers, and may be interrupted and run again.
        It returns only once a whole pass has found nothing left, and otherwise raises.

        :param patience: for how long after its first pass it goes on with rows that other
            transactions hold, or that other processes still write under another key.
        """
        store, seconds = self._with_keys(conn, "reencrypt"), checks.seconds(patience, "patience")
        return encryption.reencrypt_all(store, seconds)

    def require_encryption(self, required: bool = True, *, conn: object = None) -> None:
        """Refuse from now on every enqueue, signal and worker that has no key, SQL's included.

        Like a migration, it needs the owner of the tables. It is refused while such a worker runs.
        """
        checks.flag(required, "required")
        encryption.require(self._with_keys(conn, "requiring encryption"), required)

    def encryption_required(self, *, conn: object = None) -> bool:
        """Whether ``require_encryption`` is in force."""
        return "required" in requirement.encryption_facts(self._on(conn))

    def _with_keys(self, conn: object, what: str) -> Store:
        if not self.store.keys:
            raise InvalidInput(f"{what} needs a key: give Client(keys=), or set PGQUEUE_KEYS")
        return self._on(conn)


def _version(value: int | None, what: str) -> int | None:
    return None if value is None else checks.integer(value, what, 0)


def _page_size(limit: int) -> int:
    return checks.integer(limit, "limit", 1, MAX_PAGE)


def _page_start(before_id: int | None) -> int:
    return checks.MAX_ID if before_id is None else checks.identifier(before_id, "before_id")


def _size_limit(max_bytes: int | None) -> int | None:
    return None if max_bytes is None else checks.integer(max_bytes, "max_bytes", 0)


def _page(limit: int, offset: int) -> tuple[int, int]:
    return _page_size(limit), checks.integer(offset, "offset", 0)


def _hold(queue: object, kind: object, group: object) -> Hold:
    hold = Hold(
        None if queue is None else checks.name(queue, "queue"),
        None if kind is None else kind_name(kind),
        _group(group),
    )
    if hold == Hold():
        raise InvalidInput("say which jobs: give a queue, a kind, a group, or several of them")
    if len("".join(filter(None, hold)).encode()) > MAX_LANE_BYTES:
        raise InvalidInput(f"queue, kind and group together must fit in {MAX_LANE_BYTES} bytes")
    return hold


def _group(group: object) -> str | None:
    if group is None:
        return None
    return "" if group == "" else checks.name(group, "group")


def _key(key: str | None) -> str | None:
    return None if key is None else checks.name(key, "key")


def _text(value: object) -> str:
    return storable(str(value), MAX_MESSAGE)


def _encode_args(args: object) -> tuple[str | None, str | None]:
    """The kind, if the args say it, and their JSON."""
    if isinstance(args, Request) or hasattr(type(args), "__pgqueue_kind__"):
        request = as_request(args)
        return request.kind, request.encoded_args
    return None, None if args is None else encode_json(args, "args")


def _no_schedule(name: str) -> NotFound:
    return NotFound(
        f"there is no schedule {name!r}: set one, or start a worker whose Mux declares it"
    )


def _patience(timeout: Duration | datetime | None) -> float:
    if isinstance(timeout, datetime):
        return max(0, checks.moment(timeout, "timeout") / 1e6 - time.time())
    return math.inf if timeout is None else checks.seconds(timeout, "timeout")


def _order_worker(store: Store, order: Order, id: int) -> None:
    if not fleet.order_workers(store, order, id):
        raise NotFound(f"there is no worker {id}: it has ended, or that is not its id")
