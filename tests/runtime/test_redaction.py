"""Stored errors and log lines pass through their own record's filters, and then ``redact``."""

import io
import logging
import logging.handlers
import traceback
import weakref

import pytest

from pgqueue import InvalidInput, MoveToDlq, Retry, Worker, events
from pgqueue.runtime.tracebacks import format_traceback

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

SECRET = "swordfish".upper()
ON = {"capture_logs": True}
logger = logging.getLogger("vault")


def hide(text):
    return text.replace(SECRET, "***")


def hiding_filter(record):
    record.msg, record.args = hide(record.getMessage()), ()
    return True


def handler(*filters, formatter=None):
    made = logging.StreamHandler(io.StringIO())
    made.setFormatter(formatter)
    made.filters += filters
    return made


@pytest.fixture
def log_to(monkeypatch):
    """Gives the job's logger and the worker's these handlers alone."""

    def log_to(*handlers, names=("vault", "pgqueue")):
        for name in names:
            monkeypatch.setattr(logging.getLogger(name), "handlers", list(handlers))
            monkeypatch.setattr(logging.getLogger(name), "propagate", False)

    return log_to


def refuse(job):
    try:
        raise PermissionError(f"{SECRET} was refused")
    except PermissionError:
        logger.exception("trying %s", SECRET)
        logger.warning('a "plain" line, café')
        raise


def assert_redacted(job):
    assert SECRET not in repr((job.logs, job.errors))
    first, second = (line.message for line in job.logs)
    assert first.startswith("trying ***\nTraceback") and "*** was refused" in first
    assert second == 'a "plain" line, café'
    [error] = job.errors
    assert error.message == "PermissionError: *** was refused"
    assert error.traceback.startswith("Traceback") and "in refuse" in error.traceback


def test_what_a_records_own_filters_hide_is_not_stored(run, log_to):
    log_to(handler(), handler(hiding_filter))
    assert_redacted(run(refuse, capture_logs=True))


def test_the_filters_of_a_handler_that_is_forwarded_to_count(run, log_to):
    log_to(logging.handlers.MemoryHandler(1, target=handler(hiding_filter)))
    assert_redacted(run(refuse, capture_logs=True))


def test_redact_gets_every_line_message_and_traceback(client, mux):
    mux.handler("job")(refuse)
    client.enqueue("job")
    assert_redacted(Worker(client, mux, capture_logs=True, redact=hide).work_one())


def test_redact_sees_a_long_text_before_it_is_cut(client, mux):
    mux.handler("job")(lambda job: MoveToDlq("x" * 996 + SECRET + "x" * 5000))
    client.enqueue("job")
    assert "SWOR" not in Worker(client, mux, redact=hide).work_one().errors[0].message


@pytest.mark.parametrize("broken", [lambda text: 1 / 0, lambda text: None])
def test_a_broken_redact_stores_no_text_and_changes_no_outcome(client, mux, broken):
    mux.handler("job")(refuse)
    client.enqueue("job")
    job = Worker(client, mux, capture_logs=True, redact=broken).work_one()
    assert job.state == "retryable" and SECRET not in repr(job)
    assert "redact failed" in job.errors[0].message
    with pytest.raises(InvalidInput, match="redact"):
        Worker(client, mux, redact="***")


@pytest.mark.parametrize("result", [MoveToDlq, lambda text: Retry(error=text)])
def test_a_reason_is_filtered_but_never_dropped(run, log_to, result):
    log_to(handler(lambda record: False, lambda record: record.missing, hiding_filter))
    assert run(lambda job: result(f"bad key {SECRET}")).errors[0].message == "bad key ***"


def test_formatters_and_unrelated_loggers_change_nothing(run, log_to):
    class Short(logging.Formatter):
        def format(self, record):
            return super().format(record)[:20]

    log_to(handler(formatter=Short()))
    log_to(handler(hiding_filter, formatter=Short()), names=["unrelated"])
    job = run(refuse, capture_logs=True)
    assert job.logs[1].message == 'a "plain" line, café'
    assert job.errors[0].traceback.endswith(f"\nPermissionError: {SECRET} was refused\n")


def test_a_formatter_still_writes_the_logged_traceback_in_its_own_way(run, log_to):
    class Hiding(logging.Formatter):
        def formatException(self, exc_info):
            return hide(super().formatException(exc_info))

    log_to(own := handler(formatter=Hiding()), names=["pgqueue"])
    run(refuse)
    assert own.stream.getvalue().endswith("PermissionError: *** was refused\n")


@pytest.mark.parametrize(
    ("by_worker", "by_handler", "lines"),
    [({}, {}, 0), ({}, ON, 1), (ON, {}, 1), (ON, {"capture_logs": False}, 0)],
)
def test_logs_are_stored_only_if_asked_for(client, mux, by_worker, by_handler, lines):
    mux.handler("job", **by_handler)(lambda job: logger.warning("a line"))
    client.enqueue("job")
    assert len(Worker(client, mux, **by_worker).work_one().logs) == lines


@pytest.mark.parametrize("timeout", [None, 0.01])
def test_a_dead_jobs_record_has_its_exception(run, caplog, timeout):
    def fail(job):
        job.sleep(5 if timeout else 0)
        raise KeyError("price")

    job = run(fail, max_attempts=1, timeout=timeout)
    [record] = caplog.records
    assert (record.levelname, record.pgqueue_job_id) == ("ERROR", job.id)
    assert record.exc_info[0].__name__ == ("Interrupted" if timeout else "KeyError")
    assert "is dead" in caplog.text and "in fail" in caplog.text


def test_a_failed_handlers_frames_are_gone_before_its_result_is_stored(client, mux, log_to):
    class Local:
        pass

    references, alive = [], []

    @mux.handler("job")
    def fail(job):
        references.append(weakref.ref(local := Local()))
        raise KeyError(type(local))

    log_to(handler())
    client.enqueue("job", max_attempts=1)
    worker = Worker(client, mux)
    worker.subscribe(lambda event: alive.append(references[0]()), events.JobDead)
    worker.work_one()
    assert alive == [None]


def test_tracebacks_are_those_of_the_standard_library(database):
    class Declined(Exception):
        pass

    def raised(error, cause=..., during=None):
        try:
            try:
                if during:
                    raise during
            finally:
                if cause is ...:
                    raise error
                raise error from cause
        except BaseException as caught:
            return caught

    noted, cycle = ValueError("noted"), ValueError("its own cause")
    noted.add_note("a note")
    errors = [
        *(raised(each) for each in (Declined(), Declined("a\nb"), KeyError("k"), noted)),
        raised(OSError(2, "gone"), raised(Declined("first"))),
        raised(OSError(), Declined("never raised")),
        raised(OSError(), during=KeyError()),
        raised(OSError(), None, during=KeyError()),
        raised(ExceptionGroup("many", [raised(Declined())])),
        raised(cycle, cycle),
    ]
    for error in errors * 2:
        assert format_traceback(error) == "".join(traceback.format_exception(error))
