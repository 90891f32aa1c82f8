"""The jobs that a job starts: children, which it waits for, and undos, which follow its failure."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextvars import ContextVar
from itertools import islice
from typing import Any, Literal

from pgqueue.client import Client
from pgqueue.client.enqueue import enqueue_through
from pgqueue.codec import encode_json
from pgqueue.model.batches import batches
from pgqueue.model.durable import MAX_CHILDREN, OPEN, Call, Children, Wait
from pgqueue.model.errors import InvalidInput, JobFailed
from pgqueue.model.options import Spec, one_if_alike
from pgqueue.model.records import Enqueued
from pgqueue.model.requests import Request, TaskKind, as_request
from pgqueue.model.results import MoveToDlq
from pgqueue.model.signatures import PLAIN_JSON
from pgqueue.model.workflows import as_items
from pgqueue.runtime.durable.journal import NamedCall
from pgqueue.runtime.run import Run
from pgqueue.store.durable.children import (
    Ancestor,
    children_of,
    gather,
    lineage,
    spawn,
    with_children,
)
from pgqueue.store.reading import read

#: Records of failed children that are read at once, to keep each statement short.
RECORDS_AT_ONCE = 1_000

#: Middleware sets it to a function that gives more ``meta`` for the run's children and undos.
children_meta: ContextVar[Callable[[], Mapping[str, Any]]] = ContextVar("pgqueue_children_meta")


def run_children(
    run: Run,
    name: str,
    sort: Literal["call", "map"],
    items: Iterable[object],
    *,
    return_errors: bool,
) -> list[Any]:
    named = NamedCall(run, name, sort)
    items = _listed(name, items)
    call = named.saved
    if call is None:
        placeholders = Children([0] * len(items), [None] * len(items))
        call = with_children(named.new("waiting"), placeholders)
        if items:
            _spawn(named, call, range(len(items)), items)
            named.suspend(Wait(name))
        call = named.save(call._replace(state="done"))
    elif call.state == "reopened":
        _replace_deleted(named, call, items)
    if call.state in OPEN:
        call = named.read(gather, named.store, named.caller, name)
        if call.state in OPEN:
            named.suspend(Wait(name))
    named.mark_used()
    return _results(named, children_of(call), items, return_errors)


def record_undo(run: Run, name: str, item: object, conn: object) -> None:
    request = as_request(item)
    if run.binding.context.store is None:
        return
    named = NamedCall(run, name, "undo", conn)

    def record(specs: list[Spec], args: list[str]) -> list[Enqueued]:
        spec = specs[0]._replace(unique=None, expires_at=None, expires_after=None)
        if spec.after:
            raise MoveToDlq(f"the undo {name!r} has its place among the undos: drop its after=")
        if spec.sequence:
            own, *ancestors = _lineage(named) or [Ancestor(run.id, None)]
            if spec.sequence == own.sequence:  # the job keeps its place there for its undos
                spec = spec._replace(sequence=None)
            _refuse_deadlocks(name, [spec], ancestors)
        named.save(named.new("done", args[0])._replace(detail=json.dumps(spec._asdict())))
        return [Enqueued(0)]

    if named.saved is None:
        _enqueue(named, [request], record)
    named.mark_used()


def inheritance(run: Run) -> dict[str, Any]:
    """The options that the jobs which a run adds take from it, unless they have their own."""
    options = {"group": run.lane.group, "tags": run.row.tags, "meta": run.row.meta}
    if meta := options["meta"]:  # another program may have written it on several lines
        options["meta"] = encode_json(json.loads(meta), "meta")
    if tags := options["tags"]:
        options["tags"] = json.dumps(json.loads(tags), ensure_ascii=False)
    return {option: value for option, value in options.items() if value}


def _listed(name: str, items: Iterable[object]) -> list[object]:
    items = as_items(items)
    if not (isinstance(items, Sized) and len(items) > MAX_CHILDREN):
        listed = list(islice(items, MAX_CHILDREN + 1))
        if len(listed) <= MAX_CHILDREN:
            return listed
    raise MoveToDlq(
        f"the map {name!r} has more than the limit of {MAX_CHILDREN:,} children:"
        " give each child more work, or map over children that map"
    )


def _spawn(named: NamedCall, call: Call, places: Sequence[int], items: list[object]) -> None:
    def insert(specs: list[Spec], args: list[str]) -> list[Enqueued]:
        distinct = one_if_alike(specs)
        if unique := next((spec for spec in distinct if spec.unique), None):
            raise MoveToDlq(
                f"the {unique.kind!r} job of {named.name!r} cannot be unique, since its twin would"
                " not be this job's child: give it unique=False"
            )
        if any(spec.starts_pending for spec in distinct):
            _refuse_deadlocks(named.name, distinct, _lineage(named))
        saved = named.retry_outages(spawn, named.store, named.caller, call, places, specs, args)
        ids = children_of(saved).ids
        return [Enqueued(ids[place]) for place in places]

    _enqueue(named, [items[place] for place in places], insert)


def _replace_deleted(named: NamedCall, call: Call, items: list[object]) -> None:
    """After a retry, enqueue anew the failed children that were deleted, and so not revived."""
    children = children_of(call)
    failed = children.without_output() if len(items) == len(children.ids) else []
    kept = named.retry_outages(read.states, named.store, [children.ids[place] for place in failed])
    if places := [place for place in failed if (id := children.ids[place]) > 0 and id not in kept]:
        _spawn(named, call, places, items)
    else:
        named.retry_outages(spawn, named.store, named.caller, call, [], [], [])


def _enqueue(
    named: NamedCall,
    items: Sequence[object],
    insert: Callable[[list[Spec], list[str]], list[Enqueued]],
) -> None:
    """Pass the items through the client's enqueue middleware, with the options they inherit."""
    client: Client | None = named.run.binding.context.client
    assert client is not None
    if inherited := inheritance(named.run):
        items = [as_request(item).inheriting(inherited) for item in items]
    if (find_meta := children_meta.get(None)) and (meta := find_meta()):
        items = [_stamped(as_request(item), meta) for item in items]
    called = False

    def innermost(specs: list[Spec], args: list[str]) -> list[Enqueued]:
        nonlocal called
        enqueued, called = insert(specs, args), True
        return enqueued

    enqueue_through(
        client.middleware, items, {"parent_id": named.run.id, "name": named.name}, innermost
    )
    if not called:
        raise InvalidInput(f"enqueue middleware must call call_next for {named.method}")


def _stamped(request: Request, meta: Mapping[str, Any]) -> Request:
    try:
        return request.with_meta(meta)
    except InvalidInput:  # its meta is full: better to lose the stamp than the job
        return request


def _lineage(named: NamedCall) -> list[Ancestor]:
    return named.retry_outages(lineage, named.store, named.run.id)


def _refuse_deadlocks(name: str, specs: Iterable[Spec], ancestors: list[Ancestor]) -> None:
    ids, sequences = {job.id for job in ancestors}, {job.sequence for job in ancestors} - {None}
    for spec in specs:
        if spec.sequence in sequences:
            raise MoveToDlq(
                f"the {spec.kind!r} job of {name!r} is in the sequence {spec.sequence!r}, where it"
                " would wait for ever behind an ancestor that waits for it: drop its sequence"
            )
        if not ids.isdisjoint(spec.after):
            raise MoveToDlq(
                f"the {spec.kind!r} job of {name!r} would wait for ever for an ancestor that waits"
                " for it: drop that id from its after="
            )


def _results(
    named: NamedCall, children: Children, items: list[object], return_errors: bool
) -> list[Any]:
    failed = [children.ids[place] for place in children.without_output()]
    errors = _errors(named, failed if return_errors else failed[:1])
    if errors and not return_errors:
        raise errors.pop(failed[0])
    decoders = [_decoder(item) for item in items]
    if len(decoders) != len(children.ids):  # the items have changed since, and the outcome stands
        alike = len(set(decoders)) == 1
        decoders = [decoders[0] if alike else PLAIN_JSON.from_text] * len(children.ids)
    outputs = zip(*children, decoders, strict=True)
    return named.read(
        lambda: [errors[id] if text is None else decode(text) for id, text, decode in outputs]
    )


def _decoder(item: object) -> Callable[[str], Any]:
    returns = item.template.returns if isinstance(item, (Request, TaskKind)) else PLAIN_JSON
    return returns.from_text


def _errors(named: NamedCall, ids: list[int]) -> dict[int, JobFailed]:
    errors = {id: JobFailed(None, abs(id)) for id in ids}
    for part in batches(ids, RECORDS_AT_ONCE):
        for record in named.retry_outages(read.records, named.store, part):
            errors[record.id] = JobFailed(record)
    for error in errors.values():
        error.saved_as = named.run.id, named.name
    return errors
