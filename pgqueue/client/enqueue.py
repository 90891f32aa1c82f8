"""Takes new jobs through the middleware, encodes them, and has them inserted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from pgqueue.codec import encoder_for
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Spec
from pgqueue.model.records import Enqueued
from pgqueue.model.requests import Request, TaskKind, as_request
from pgqueue.model.work import Caller
from pgqueue.model.workflows import Batch, Started, Workflow, digests, link
from pgqueue.store import Store
from pgqueue.store.jobs import enqueue
from pgqueue.store.reading import read

EnqueueNext: TypeAlias = Callable[[Sequence[Request]], list[Enqueued]]
#: Wraps each enqueue call: ``(requests, call_next) -> call_next(changed_requests)``.
EnqueueMiddleware: TypeAlias = Callable[[Sequence[Request], EnqueueNext], list[Enqueued]]
Insert: TypeAlias = Callable[[list[Spec], list[str]], list[Enqueued]]


def enqueue_through(
    middleware: Sequence[EnqueueMiddleware],
    items: Iterable[object],
    shared: Mapping[str, Any],
    insert: Insert,
) -> list[Enqueued]:
    """Pass the items through the middleware, and on to ``insert``."""
    if not middleware:
        return insert(*_encode(items, shared))
    requests = [as_request(item).under(shared) for item in items]

    def innermost(changed: Sequence[Request]) -> list[Enqueued]:
        if len(changed) != len(requests):
            raise InvalidInput("enqueue middleware must pass on one request for each it gets")
        return insert(*_encode(changed, {}))

    call: EnqueueNext = innermost
    for each in reversed(middleware):
        call = partial(_call, each, call)
    return call(requests)


def add_to_workflow(
    store: Store,
    middleware: Sequence[EnqueueMiddleware],
    target: int | str,
    jobs: Workflow | Iterable[object],
    caller: Caller | None = None,
    inherited: Mapping[str, Any] = {},
) -> Started:
    """Add jobs to the workflow whose id is ``target``, or start one with that name.

    :param caller: the running job that adds them, so that its rerun adds nothing twice.
    """
    workflow = jobs if isinstance(jobs, Workflow) else Batch("more jobs", jobs)
    is_new = isinstance(target, str)
    outside = {} if is_new else read.workflow_jobs(store, int(target), workflow.outside_names())
    nodes = workflow.ordered(outside)

    def insert(specs: list[Spec], args: list[str]) -> list[Enqueued]:
        nonlocal target
        linked, unnamed = link(nodes, specs, outside), digests(nodes) if caller else {}
        target, enqueued = enqueue.insert_workflow(store, target, linked, args, caller, unnamed)
        return enqueued

    requests = [node.request.inheriting(inherited) for node in nodes]
    enqueued = enqueue_through(middleware, requests, {}, insert)
    if isinstance(target, str):
        raise InvalidInput("enqueue middleware must call call_next to start a workflow")
    named = {node.name: job.id for node, job in zip(nodes, enqueued, strict=True) if node.name}
    return Started(target, named)


def _call(
    middleware: EnqueueMiddleware, call_next: EnqueueNext, requests: Sequence[Request]
) -> list[Enqueued]:
    return middleware(requests, call_next)


def _checked_request(item: object) -> Request:
    # A string is more likely to be a job's argument than a kind that takes none.
    if isinstance(item, str):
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
        if request.template is not template:  # The requests of one task share a template.
            template, spec = request.template, request.spec(shared)
        if request is not item and not isinstance(item, Request | TaskKind):
            classes[type(item)] = spec, encoder_for(type(item))
        specs.append(spec)
        args.append(request.encoded_args)
    return specs, args
