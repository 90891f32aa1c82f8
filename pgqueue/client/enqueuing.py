"""Adding jobs and workflows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Never, TypeAlias, Unpack

from pgqueue.client.base import ClientBase
from pgqueue.codec import encoder_for
from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec, parse_options
from pgqueue.model.records import Enqueued
from pgqueue.model.requests import Request, TaskKind, as_request, not_an_item
from pgqueue.model.work import Caller
from pgqueue.model.workflows import Batch, Started, Workflow, as_items, digests, link
from pgqueue.store import Store
from pgqueue.store.jobs import enqueue
from pgqueue.store.reading import read

EnqueueNext: TypeAlias = Callable[[Sequence[Request]], list[Enqueued]]
#: Wraps each enqueue call: ``(requests, call_next) -> call_next(changed_requests)``.
EnqueueMiddleware: TypeAlias = Callable[[Sequence[Request], EnqueueNext], list[Enqueued]]
Insert: TypeAlias = Callable[[list[Spec], list[str]], list[Enqueued]]


class Enqueuing(ClientBase):
    _middleware: list[EnqueueMiddleware]

    def use(self, middleware: EnqueueMiddleware) -> EnqueueMiddleware:
        """Wrap every enqueue, for instance to stamp ``meta``. The first one added is outermost."""
        self._middleware.append(middleware)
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

    def start(self, workflow: Workflow, *, conn: object = None) -> Started:
        """Enqueue a ``Workflow`` or ``Batch``: all of it or none."""
        if not isinstance(workflow, Workflow):
            raise checks.refuse("workflow", "a Workflow or a Batch", workflow)
        if not len(workflow):
            raise InvalidInput(f"workflow {workflow.name!r} is empty: add a job or a callback")
        return self._add_to(workflow.name, workflow, {}, self._on(conn))

    def extend(self, id: int, jobs: Workflow | Iterable[object], *, conn: object = None) -> Started:
        """Add args objects, ``Request``\\ s or a ``Workflow`` to the started workflow with this id.

        A ``Workflow``'s jobs may follow the started one's by name. A name that it already has is
        not added again.
        """
        return self.extend_for(None, checks.identifier(id), jobs, conn)

    def extend_for(
        self,
        caller: Caller | None,
        id: int,
        jobs: Workflow | Iterable[object],
        conn: object,
        inherited: Mapping[str, Any] = {},
    ) -> Started:
        """``extend`` on behalf of a running job, whose rerun repeats nothing.

        :meta private:
        """
        store = self._on(conn)
        more = jobs if isinstance(jobs, Workflow) else Batch("more jobs", jobs)
        outside = read.workflow_jobs(store, id, more.outside_names())
        return self._add_to(id, more, outside, store, caller, inherited)

    def _add_to(
        self,
        target: int | str,
        workflow: Workflow,
        outside: Mapping[str, int],
        store: Store,
        caller: Caller | None = None,
        inherited: Mapping[str, Any] = {},
    ) -> Started:
        nodes = workflow.ordered(outside)

        def insert(specs: list[Spec], args: list[str]) -> list[Enqueued]:
            nonlocal target
            linked, unnamed = link(nodes, specs, outside), digests(nodes) if caller else {}
            target, enqueued = enqueue.insert_workflow(store, target, linked, args, caller, unnamed)
            return enqueued

        requests = [node.request.inheriting(inherited) for node in nodes]
        enqueued = self.enqueue_through(requests, {}, insert)
        if isinstance(target, str):
            raise InvalidInput("enqueue middleware must call call_next to start a workflow")
        named = {node.name: job.id for node, job in zip(nodes, enqueued, strict=True) if node.name}
        return Started(target, named)

    def _enqueue(
        self, items: Iterable[object], options: Mapping[str, object], store: Store
    ) -> list[Enqueued]:
        shared = parse_options(options) if options else {}
        return self.enqueue_through(items, shared, partial(enqueue.insert, store))

    def enqueue_through(
        self, items: Iterable[object], shared: Mapping[str, Any], insert: Insert
    ) -> list[Enqueued]:
        """Pass the items through the middleware, and on to ``insert``.

        :meta private:
        """
        if not self._middleware:
            return insert(*_encode(items, shared))
        requests = [as_request(item).under(shared) for item in items]

        def innermost(changed: Sequence[Request]) -> list[Enqueued]:
            if len(changed) != len(requests):
                raise InvalidInput("enqueue middleware must pass on one request for each it gets")
            return insert(*_encode(changed, {}))

        call: EnqueueNext = innermost
        for middleware in reversed(self._middleware):
            call = partial(_call, middleware, call)
        return call(requests)


def _call(
    middleware: EnqueueMiddleware, call_next: EnqueueNext, requests: Sequence[Request]
) -> list[Enqueued]:
    return middleware(requests, call_next)


def _checked_request(item: object) -> Request:
    if isinstance(item, str):  # more likely a job's argument than a kind that takes none
        raise InvalidInput('a str is not a kind of job: give Request("a_name", {...})')
    return Request(item)


def _encode(items: Iterable[object], shared: Mapping[str, Any]) -> tuple[list[Spec], list[str]]:
    """Check and encode every job before any SQL is sent, so that a bad one spoils nothing."""
    specs: list[Spec] = []
    args: list[str] = []
    # The jobs of one args class share a spec and an encoder, and need no Request each.
    classes: dict[type, tuple[Spec, Callable[[Any], str]]] = {}
    template = None
    for item in items:
        if (known := classes.get(type(item))) is not None:
            specs.append(known[0])
            args.append(known[1](item))
            continue
        request = item if type(item) is Request else _checked_request(item)
        if request.template is not template:  # the requests of one task share theirs
            template, spec = request.template, request.spec(shared)
        if request is not item and not isinstance(item, Request | TaskKind):
            classes[type(item)] = spec, encoder_for(type(item))
        specs.append(spec)
        args.append(request.encoded_args)
    return specs, args
