import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import (
    BatchSpanProcessor,
    ConsoleSpanExporter,
    SimpleSpanProcessor,
)
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import messaging_attributes as messaging
from opentelemetry.trace import SpanKind, StatusCode

from pgqueue import Cancel, Complete, MoveToDlq, Mux, Request, Retry, Snooze, Worker, Workflow
from pgqueue.tracing import trace_enqueues, trace_runs


@pytest.fixture
def database(sqlite):
    """Tracing is middleware, which is the same on every database."""
    return sqlite


class Traced:
    def __init__(self, client, **options):
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer, self.mux = provider.get_tracer("shop"), Mux()
        trace_enqueues(client, tracer_provider=provider)
        trace_runs(self.mux, tracer_provider=provider, **options)
        self.drain = Worker(client, self.mux).drain

    def spans(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]


@pytest.mark.parametrize("same_trace", [False, True])
def test_a_run_is_linked_to_its_enqueue_through_meta(client, same_trace):
    traced = Traced(client, same_trace=same_trace)
    traced.mux.handler("receipt")(lambda job: traced.tracer.start_span("smtp").end())
    with traced.tracer.start_as_current_span("checkout") as checkout:
        id = client.enqueue("receipt", queue="mail", meta={"shop": 7}).id
    traced.drain()

    (send,), (process,), (smtp,) = map(traced.spans, ["send mail", "process mail", "smtp"])
    assert (send.kind, process.kind) == (SpanKind.PRODUCER, SpanKind.CONSUMER)
    assert send.parent.span_id == checkout.context.span_id
    assert smtp.parent.span_id == process.context.span_id
    assert [link.context.span_id for link in process.links] == [send.context.span_id]
    assert (process.context.trace_id == send.context.trace_id) is same_trace
    assert (process.parent and process.parent.span_id) == (
        send.context.span_id if same_trace else None
    )
    meta = client.get(id).meta
    assert meta["shop"] == 7
    assert f"{send.context.span_id:016x}" in meta["traceparent"]
    types = messaging.MessagingOperationTypeValues
    for span, operation in [(send, types.SEND.value), (process, types.PROCESS.value)]:
        assert span.status.status_code == StatusCode.UNSET
        assert (
            dict(span.attributes).items()
            >= {
                messaging.MESSAGING_SYSTEM: "pgqueue",
                messaging.MESSAGING_OPERATION_NAME: operation,
                messaging.MESSAGING_OPERATION_TYPE: operation,
                messaging.MESSAGING_DESTINATION_NAME: "mail",
                messaging.MESSAGING_MESSAGE_ID: str(id),
            }.items()
        )


@pytest.mark.parametrize("same_trace", [False, True])
def test_baggage_reaches_the_handler_only_in_the_same_trace(client, same_trace):
    traced = Traced(client, same_trace=same_trace)
    traced.mux.handler("receipt")(lambda job: Complete(baggage.get_baggage("shop")))
    token = context.attach(baggage.set_baggage("shop", "rome"))
    id = client.enqueue("receipt").id
    context.detach(token)
    traced.drain()
    assert client.get(id).output == ("rome" if same_trace else None)


def test_an_operators_cancel_is_no_error(client):
    traced = Traced(client)
    traced.mux.handler("nap")(lambda job: client.cancel(job.id) and job.sleep(600))
    client.enqueue("nap")
    assert traced.drain().cancelled == 1
    assert traced.spans("process default")[0].status.is_ok


def test_many_jobs_share_one_send_span(client):
    traced = Traced(client)
    traced.mux.handler("step")(lambda job: None)
    flow = Workflow("pair")
    flow.add(Request("step", queue="a"), name="first")
    flow.add(Request("step", queue="b"), after=["first"])
    client.start(flow)
    assert client.enqueue_many([]) == []
    traced.drain()
    (send,) = traced.spans("send")
    assert send.attributes[messaging.MESSAGING_BATCH_MESSAGE_COUNT] == 2
    runs = traced.spans("process a") + traced.spans("process b")
    assert [run.links[0].context.span_id for run in runs] == [send.context.span_id] * 2


def test_only_failures_are_errors(client):
    traced = Traced(client)
    endings = [ValueError("bad"), Retry(600), MoveToDlq("no"), Snooze(600), Cancel()]

    traced.mux.handler("nap", backoff=600, timeout=0.05)(lambda job: job.sleep(60))

    @traced.mux.handler("end", backoff=600)
    def end(job):
        if job.queue == "raise":
            raise endings[job.args["n"]]
        return endings[job.args["n"]]

    client.enqueue_many([Request("end", {"n": n}) for n in range(5)], queue="raise")
    client.enqueue_many([Request("end", {"n": n}) for n in range(1, 5)], queue="return")
    client.enqueue("nap", queue="slow")
    summary = traced.drain()
    assert (summary.retried, summary.dead, summary.snoozed, summary.cancelled) == (4, 2, 2, 2)
    verdicts = ["pgqueue.model.results.MoveToDlq", "pgqueue.model.results.Retry"]
    for queue, expected in {
        "raise": ["", "", "ValueError", *verdicts],
        "return": ["", "", *verdicts],
        "slow": ["pgqueue.model.errors.Interrupted"],
    }.items():
        spans = traced.spans(f"process {queue}")
        assert sorted(span.attributes.get("error.type", "") for span in spans) == expected
        assert all(span.status.is_ok != ("error.type" in span.attributes) for span in spans)
    [slow] = traced.spans("process slow")
    assert slow.events[0].attributes["exception.type"] == slow.attributes["error.type"]


def test_missing_odd_or_full_meta_costs_only_the_link(database, client):
    traced = Traced(client)
    traced.mux.handler("job")(lambda job: None)
    for meta in [{}, {"traceparent": "nonsense"}, {"traceparent": [7], "baggage": {}}]:
        database.client().enqueue("job", meta=meta)
    client.enqueue("job", meta={"full": "x" * (64 * 1024 - 20)})
    assert traced.drain().completed == 4
    assert [len(span.links) for span in traced.spans("process default")] == [0] * 4


def test_a_wait_is_no_error_and_a_child_links_to_its_parent(client):
    traced = Traced(client)
    traced.mux.handler("order")(lambda job: job.call("ship", Request("ship", queue="post")))
    traced.mux.handler("ship")(lambda job: None)
    client.enqueue("order")
    traced.drain()

    (waited, resumed), (child,) = map(traced.spans, ["process default", "process post"])
    assert (waited.status.status_code, resumed.status.status_code) == (StatusCode.UNSET,) * 2
    assert not waited.events
    assert waited.context.span_id in [link.context.span_id for link in child.links]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_an_isolated_child_sends_its_spans_before_it_ends(client, tmp_path):
    provider, mux = TracerProvider(shutdown_on_exit=False), Mux()
    with (tmp_path / "spans").open("w") as file:
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.name)
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
        trace_runs(mux, tracer_provider=provider)
        mux.handler("receipt", isolate=True)(lambda job: None)
        client.enqueue("receipt", queue="mail")
        Worker(client, mux).drain()
        provider.shutdown()
    assert (tmp_path / "spans").read_text() == "process mail"
