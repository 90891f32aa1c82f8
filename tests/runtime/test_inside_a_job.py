"""complete_in, steps, progress and logs."""

import contextvars
import logging
import threading

import pytest

import pgqueue
from pgqueue import Complete, MoveToDlq, Progress, Retry, Snooze, Worker, events
from tests.support.waiting import eventually

logger = logging.getLogger("shop")


class Ledger:
    """A table of the application's."""

    def __init__(self, database):
        self.conn = database.connect()
        self._table = "ledger" if database.kind == "sqlite" else f"{database.schema}.ledger"
        self.conn.execute(f"CREATE TABLE {self._table} (amount integer)")
        self.conn.commit()

    def write(self):
        self.conn.execute(f"INSERT INTO {self._table} VALUES (1)")

    def committed(self):
        self.conn.rollback()
        [(rows,)] = self.conn.execute(f"SELECT count(*) FROM {self._table}")
        return rows


@pytest.fixture
def ledger(database, client):
    return Ledger(database)


@pytest.mark.parametrize(
    "afterwards", [lambda: None, lambda: Retry(0), lambda: MoveToDlq("no"), lambda: 1 / 0]
)
def test_once_complete_in_commits_the_job_is_completed_whatever_follows(
    client, mux, ledger, afterwards
):
    @mux.handler("job")
    def pay(job):
        ledger.write()
        job.complete_in(ledger.conn, {"paid": 1})
        ledger.conn.commit()
        return afterwards()

    id = client.enqueue("job", {}).id
    assert Worker(client, mux).drain() == pgqueue.Summary(completed=1)
    job = client.get(id)
    assert (job.state, job.output, job.errors) == ("completed", {"paid": 1}, [])
    assert ledger.committed() == 1


@pytest.mark.parametrize(
    ("result", "state"),
    [
        (None, "retryable"),
        (Complete(1), "retryable"),
        (Snooze(60), "scheduled"),
        (MoveToDlq("no"), "dead"),
    ],
)
def test_if_complete_in_rolls_back_the_result_applies_but_success_fails(run, ledger, result, state):
    def pay(job):
        job.complete_in(ledger.conn)  # which begins the transaction
        ledger.write()
        ledger.conn.rollback()
        return result

    job = run(pay)
    assert (job.state, job.output, ledger.committed()) == (state, None, 0)
    assert state != "retryable" or "did not commit" in job.errors[0].message


def test_complete_in_refuses_a_connection_outside_a_transaction(database, run):
    autocommit = {"autocommit": True} if database.kind == "postgres" else {"isolation_level": None}
    job = run(lambda job: job.complete_in(database.connect(**autocommit)))
    assert job.state == "retryable"
    assert "complete_in needs a transaction" in job.errors[0].message


def test_complete_in_raises_job_lost_for_a_job_that_has_ended(run, ledger):
    raised = []

    def pay_twice(job):
        job.complete_in(ledger.conn)
        ledger.conn.commit()
        with pytest.raises(pgqueue.JobLost) as error:
            job.complete_in(ledger.conn)
        ledger.conn.rollback()
        raised.append(error)

    assert (run(pay_twice).state, len(raised)) == ("completed", 1)


def test_an_open_complete_in_holds_up_no_other_job(postgres, mux):
    client, conn, returned = postgres.client(), postgres.connect(), threading.Event()
    client.migrate()
    mux.handler("open")(lambda job: job.complete_in(conn) or returned.set())
    mux.handler("other")(lambda job: Retry(0) if job.attempt == 1 else None)
    held, heard = client.enqueue("open", {}).id, []
    with Worker(client, mux) as worker:
        worker.subscribe(heard.append, events.JobCompleted)
        assert returned.wait(30)
        assert client.wait(client.enqueue("other", {}).id, timeout=30).state == "completed"
        assert client.get(held).state == "running"
        conn.commit()
        eventually(lambda: len(heard) == 2)
    assert (client.get(held).state, client.get(held).errors) == ("completed", [])


@pytest.mark.parametrize("between", [Retry(60), Snooze(60), MoveToDlq("no")])
def test_a_rerun_gets_the_saved_value_of_a_step(run, run_again, between):
    calls, values = [], []

    def handler(job):
        values.append(job.step("charge", lambda: calls.append("charge") or ("receipt", 7)))
        values.append(job.step("mail", lambda: calls.append("mail")))
        return between if len(values) == 2 else None

    job = run_again(run(handler))
    assert (job.state, calls) == ("completed", ["charge", "mail"])
    assert values == [["receipt", 7], None] * 2
    assert job.steps == {"charge": ["receipt", 7], "mail": None}


def test_a_step_that_fails_is_not_saved(run, run_again):
    job = run(lambda job: Complete(job.step("divide", lambda: 6 // (job.attempt - 1))))
    assert (job.state, job.steps) == ("retryable", {})
    assert run_again(job).output == 6


def test_a_step_with_conn_is_saved_only_with_its_transaction(run, run_again, ledger):
    def handler(job):
        job.step("write", ledger.write, conn=ledger.conn)
        if job.attempt == 1:
            ledger.conn.rollback()
            job.step("write", ledger.write, conn=ledger.conn)  # the name is free again
            ledger.conn.rollback()
        ledger.conn.commit()
        return Retry(60)

    job = run(handler)
    assert (job.state, job.steps) == ("retryable", {})
    assert run_again(run_again(job)).steps == {"write": None}
    assert ledger.committed() == 1


def test_a_step_that_is_used_twice_makes_the_job_dead(run):
    job = run(lambda job: [job.step("same", int) for _ in range(2)])
    assert (job.state, job.attempt) == ("dead", 1)
    assert "'same' was used twice" in job.errors[0].message


def test_progress_and_logs_show_while_the_job_runs_and_the_last_are_kept(client, run):
    def handler(job):
        job.progress(1, 10, "warming up")
        logger.warning("first")
        eventually(lambda: client.get(job.id).progress == Progress(1, 10, "warming up"))
        eventually(lambda: client.get(job.id).logs)
        for done in range(10_001):
            job.progress(done)
        logger.warning("last")

    job = run(handler)
    assert (job.state, job.progress) == ("completed", Progress(10_000, None, None))
    assert [line.message for line in job.logs] == ["first", "last"]


def test_progress_and_logs_are_kept_after_complete_in(run, ledger):
    def handler(job):
        job.progress(1, 1)
        logger.warning("paying")
        job.complete_in(ledger.conn)
        ledger.conn.commit()

    job = run(handler)
    assert (job.progress.done, job.logs[0].message) == (1, "paying")


@pytest.mark.parametrize("done", ["1", None, float("nan"), float("inf")])
def test_progress_takes_only_numbers(mux, done):
    mux.handler("job")(lambda job: job.progress(done))
    with pytest.raises(pgqueue.InvalidInput, match="finite number"):
        mux.dispatch("job", {})


def test_each_job_keeps_its_own_log_records(client, mux, caplog):
    together = threading.Barrier(4, timeout=30)

    @mux.handler("job")
    def handler(job):
        together.wait()
        logger.warning("job %d", job.id)
        logger.debug("below the logger's level")
        logging.makeLogRecord({})

    ids = [client.enqueue("job", {}).id for _ in range(4)]
    Worker(client, mux, capture_logs=True).drain()
    logger.warning("outside")
    for id in ids:
        [line] = client.get(id).logs
        assert (line.level, line.logger, line.message) == ("WARNING", "shop", f"job {id}")
    stamps = {r.message: getattr(r, "pgqueue_job_id", None) for r in caplog.records}
    assert stamps == {"outside": None} | {f"job {id}": id for id in ids}


def test_logs_are_kept_by_attempt_with_their_tracebacks(run, run_again):
    def handler(job):
        try:
            {}["key"]
        except KeyError:
            logger.exception("lookup")
        return Retry(60)

    logs = run_again(run(handler)).logs
    assert [line.attempt for line in logs] == [1, 2]
    assert logs[0].message.startswith("lookup\nTraceback")


def test_logs_are_capped_and_escaped(run):
    def handler(job):
        for n in range(1000):
            logger.warning("line %d", n)
        logger.warning("\0" + "x" * 10**6)

    job = run(handler)
    assert (job.state, len(job.logs), job.logs[-2].message) == ("completed", 200, "line 999")
    assert job.logs[-1].message.startswith("\\x00x")
    assert len(job.logs[-1].message) < 3000


def test_a_job_inherits_no_context_from_the_last(client, mux):
    tenant, found = contextvars.ContextVar("tenant", default=None), []

    @mux.handler("job")
    def handler(job):
        found.append(tenant.get())
        tenant.set(job.id)

    for _ in range(3):
        client.enqueue("job", {})
    Worker(client, mux, threads=1).drain()
    assert found == [None] * 3


def test_what_a_log_filter_removes_is_not_stored(client, mux, caplog):
    def redact(record):
        record.msg = record.msg.replace("hunter2", "***")
        return True

    @mux.handler("job")
    def handle(job):
        logging.getLogger("shop").warning("the password is hunter2")
        logging.getLogger("shop.muted").warning("drop this")

    job = client.enqueue("job")
    logging.getLogger("shop.muted").addFilter(lambda record: False)
    caplog.handler.addFilter(redact)
    try:
        Worker(client, mux, capture_logs=True).drain()
    finally:
        caplog.handler.removeFilter(redact)
    assert [line.message for line in client.get(job.id).logs] == ["the password is ***"]


def test_a_step_waits_for_a_rescue_that_is_under_way(postgres, mux):
    client, rescuer, own = postgres.client(), postgres.connect(), postgres.connect()
    client.migrate()
    observer, errors = postgres.connect(autocommit=True), []

    def commit_once_blocked(pid=own.info.backend_pid):
        eventually(
            lambda: errors or observer.execute("SELECT pg_blocking_pids(%s)", [pid]).fetchone()[0]
        )
        rescuer.commit()

    @mux.handler("job")
    def handle(job):
        rescuer.execute(f"SELECT 1 FROM {postgres.schema}.job FOR UPDATE")
        rescuer.execute(f"UPDATE {postgres.schema}.job SET claim = claim + 1")
        threading.Thread(target=commit_once_blocked).start()
        try:
            errors.append(job.step("charge", lambda: 1, conn=own))
        except pgqueue.JobLost as error:
            errors.append(error)
        own.rollback()

    client.enqueue("job")
    Worker(client, mux).work_one()
    assert isinstance(errors[0], pgqueue.JobLost)
