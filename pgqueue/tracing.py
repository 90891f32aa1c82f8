"""OpenTelemetry spans, from the ``otel`` extra. They follow the messaging conventions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing import parent_process
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, Tracer, TracerProvider

from pgqueue import (
    CallNext,
    Cancel,
    Client,
    Enqueued,
    Interrupted,
    InvalidInput,
    Job,
    MoveToDlq,
    Mux,
    Request,
    Result,
    Retry,
    Snooze,
    for_chunks,
)
from pgqueue.runtime.durable.children import children_meta

__all__ = ["trace_enqueues", "trace_runs"]

#: The reasons for an interruption that use no attempt.
NO_FAILURE = ("cancel", "shutdown", "limit", "wait")
#: The key in the ``meta`` of a child or an undo for the span of the run that made it.
PARENT = "pgqueue.parent"


def trace_enqueues(client: Client, *, tracer_provider: TracerProvider | None = None) -> None:
    """Give each enqueue call a ``send`` span, and put its context in its jobs' ``meta``."""
    tracer = trace.get_tracer("pgqueue", tracer_provider=tracer_provider)

    @client.use
    def send(
        requests: Sequence[Request], call_next: Callable[[Sequence[Request]], list[Enqueued]]
    ) -> list[Enqueued]:
        if not requests:
            return call_next(requests)
        queues = {request.queue for request in requests}
        kinds = {request.kind for request in requests}
        attributes = {
            "messaging.destination.name": queues.pop() if len(queues) == 1 else None,
            "messaging.pgqueue.job.kind": kinds.pop() if len(kinds) == 1 else None,
            "messaging.batch.message_count": len(requests) if len(requests) > 1 else None,
        }
        with _span(tracer, "send", attributes, kind=SpanKind.PRODUCER) as span:
            carrier: dict[str, str] = {}
            propagate.inject(carrier)
            enqueued = call_next([_stamped(request, carrier) for request in requests])
            if len(enqueued) == 1:
                span.set_attribute("messaging.message.id", str(enqueued[0].id))
                span.set_attribute("messaging.pgqueue.job.duplicate", enqueued[0].duplicate)
            return enqueued


def _stamped(request: Request, carrier: Mapping[str, str]) -> Request:
    try:
        return request.with_meta(carrier) if carrier else request
    except InvalidInput:  # its meta is full: better to lose the link than the job
        return request


def trace_runs(
    mux: Mux, *, tracer_provider: TracerProvider | None = None, same_trace: bool = False
) -> None:
    """Give each run a ``process`` span that links to the ``send`` span of its job.

    That of a child or an undo also links to its parent's.

    :param same_trace: also make it that span's child, rather than the root of a new trace.
    """
    tracer = trace.get_tracer("pgqueue", tracer_provider=tracer_provider)

    @mux.on_shutdown
    def send_spans() -> None:
        """A fork, such as an isolated child, does not run the SDK's exit handler."""
        provider = tracer_provider or trace.get_tracer_provider()
        if parent_process() and (flush := getattr(provider, "force_flush", None)):
            flush()

    @mux.use
    @for_chunks
    def process(job: Job[Any], call_next: CallNext) -> Result:
        metas = [each.meta for each in job.chunk]
        contexts = [_context_in(meta) for meta in metas]
        parents = [
            _context_in(meta[PARENT]) for meta in metas if isinstance(meta.get(PARENT), dict)
        ]
        senders = [trace.get_current_span(sent).get_span_context() for sent in contexts + parents]
        links = [Link(sender) for sender in senders if sender.is_valid]
        attributes: dict[str, str | int] = {
            "messaging.destination.name": job.queue,
            "messaging.pgqueue.job.kind": job.kind,
        }
        if alone := len(contexts) == 1:
            attributes["messaging.message.id"] = str(job.id)
            attributes["messaging.pgqueue.job.attempt"] = job.attempt
        else:  # a chunk belongs to no one job's trace, and takes no one's baggage
            attributes["messaging.batch.message_count"] = len(contexts)
        # Attached, since a span that is merely given a context leaves its baggage behind.
        token = attach(contexts[0] if same_trace and alone else Context())
        try:
            with _span(tracer, "process", attributes, kind=SpanKind.CONSUMER, links=links) as span:
                children_meta.set(partial(_as_parent, span))
                result = call_next(job)
                if isinstance(result, Retry | MoveToDlq):
                    _mark_failed(span, result)
                return result
        finally:
            detach(token)


def _as_parent(span: Span) -> dict[str, Any]:
    carrier: dict[str, str] = {}
    propagate.inject(carrier, trace.set_span_in_context(span, Context()))
    return {PARENT: carrier} if carrier else {}


def _context_in(meta: Mapping[str, Any]) -> Context:
    carrier = {key: value for key, value in meta.items() if isinstance(value, str)}
    return propagate.extract(carrier, Context())


@contextmanager
def _span(
    tracer: Tracer, operation: str, attributes: Mapping[str, str | int | None], **options: Any
) -> Iterator[Span]:
    queue = attributes["messaging.destination.name"]
    with tracer.start_as_current_span(
        f"{operation} {queue}" if queue else operation,
        attributes={
            "messaging.system": "pgqueue",
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            **{key: value for key, value in attributes.items() if value is not None},
        },
        # A raised Snooze or Cancel is no failure, and a timeout, which is one, is no Exception.
        record_exception=False,
        set_status_on_exception=False,
        **options,
    ) as span:
        try:
            yield span
        except (Snooze, Cancel):
            raise
        except BaseException as error:
            if not (isinstance(error, Interrupted) and error.reason in NO_FAILURE):
                span.record_exception(error)
                _mark_failed(span, error)
            raise


def _mark_failed(span: Span, cause: BaseException) -> None:
    module, name = type(cause).__module__, type(cause).__qualname__
    # As the SDK spells an exception event's ``exception.type``.
    span.set_attribute("error.type", name if module == "builtins" else f"{module}.{name}")
    span.set_status(StatusCode.ERROR)
