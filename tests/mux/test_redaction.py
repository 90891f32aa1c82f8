"""What the application keeps out of its logs is not stored with a job either."""

import contextlib
import gc
import io
import json
import logging
import logging.handlers
import queue

import pytest

from pgqueue import MoveToDlq, Retry

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

SECRET = "swordfish".upper()
logger = logging.getLogger("vault")


class Redacting(logging.Formatter):
    def format(self, record):
        return super().format(record).replace(SECRET, "***")


class RedactingTracebacks(logging.Formatter):
    def formatException(self, exc_info):
        return super().formatException(exc_info).replace(SECRET, "***") + "\nlocals: added"


class RedactingArgs(logging.Formatter):
    def format(self, record):
        return record.msg % tuple("***" for _ in record.args or ())


class Json(logging.Formatter):
    def format(self, record):
        return json.dumps({"level": record.levelname, "text": record.getMessage()})


def redact(record):
    record.msg, record.args = record.getMessage().replace(SECRET, "***"), ()
    return True


def handler(formatter=None, *filters):
    made = logging.StreamHandler(io.StringIO())
    made.setFormatter(formatter)
    made.filters += filters
    return made


@pytest.fixture
def log_to():
    """Gives the logger these handlers alone, and afterwards lets them go."""

    def log_to(*handlers):
        logger.handlers, logger.propagate = list(handlers), False

    yield log_to
    logger.handlers = []
    gc.collect()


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


def test_what_any_handlers_formatter_hides_is_not_stored(run, log_to):
    log_to(handler(Json()), handler(Redacting("%(asctime)s %(message)s [%(name)s]")), handler())
    assert_redacted(run(refuse))


@pytest.mark.parametrize("by", ["formatter", "filter"])
def test_handlers_behind_a_queue_count(run, log_to, by):
    records = queue.SimpleQueue()
    last = handler(Redacting()) if by == "formatter" else handler(None, redact)
    listener = logging.handlers.QueueListener(records, last)
    log_to(logging.handlers.QueueHandler(records))
    listener.start()
    with contextlib.ExitStack() as stack:
        stack.callback(listener.stop)
        assert_redacted(run(refuse))


@pytest.mark.parametrize("result", [MoveToDlq, lambda text: Retry(error=text)])
def test_a_reason_is_filtered_but_never_dropped(run, log_to, result):
    log_to(handler(None, lambda record: False, lambda record: record.missing, redact))
    assert run(lambda job: result(f"bad key {SECRET}")).errors[0].message == "bad key ***"


def test_a_formatter_that_redacts_only_tracebacks_takes_lines_away_and_adds_none(run, log_to):
    def fail(job):
        raise PermissionError(SECRET)

    log_to(handler(RedactingTracebacks()))
    [error] = run(fail).errors
    assert SECRET not in repr(error)
    assert "in fail" in error.traceback and "locals" not in error.traceback


def test_a_formatter_gets_the_records_args(run, log_to):
    log_to(handler(RedactingArgs()))
    job = run(lambda job: logger.warning("card %s of %s", SECRET, "Ada"))
    assert [line.message for line in job.logs] == ["card *** of ***"]


def test_a_formatter_that_needs_extra_fields_still_redacts(run, log_to):
    def fail(job):
        logger.warning("using %s", SECRET, extra={"request": 7})
        raise PermissionError(SECRET)

    log_to(handler(Redacting("%(request)s %(message)s")))
    job = run(fail)
    assert (job.logs[0].message, job.errors[0].message) == ("using ***", "PermissionError: ***")


def test_handlers_that_hide_no_secret_change_nothing(run, log_to):
    class Terse(logging.Formatter):
        def formatException(self, exc_info):
            return ""

    def prefix(record):
        record.msg = f"[request 7] {record.msg}"

    log_to(handler(Json()), handler(Terse()), handler(Terse("%(levelname)s")))
    elsewhere = handler(None, prefix)
    job = run(refuse)
    elsewhere.close()
    assert job.logs[1].message == 'a "plain" line, café'
    assert job.errors[0].message == f"PermissionError: {SECRET} was refused"
    assert job.errors[0].traceback.endswith(f"\nPermissionError: {SECRET} was refused\n")


@pytest.mark.parametrize("formatter", [Json, RedactingTracebacks])
def test_an_error_of_many_lines_is_not_searched_once_for_each(run, log_to, formatter):
    """That would hold the thread for many minutes."""

    def fail(job):
        raise ValueError("".join(f'"row": {n},\n' for n in range(200_000)) + SECRET)

    log_to(handler(formatter()), handler(RedactingTracebacks()))
    [error] = run(fail).errors
    assert "cut]" in error.message and SECRET not in repr(error)
