"""A random program, interrupted at random points, ends as it does without interruptions."""

import itertools
from collections import Counter
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pgqueue import Complete, JobFailed, MoveToDlq, Mux, Request, Retry, Snooze, WaitTimeout, Worker
from pgqueue.model.states import LIVE, JobState
from pgqueue.model.work import Outcome
from pgqueue.store.jobs import claim, results
from pgqueue.testing import advance_time, clear_jobs
from tests.runtime.durable.conftest import transaction

HOUR = 3600
SIMPLE = st.sampled_from(
    ["step", "undo", "wait", "early", "late", "timeout", "fail", "flaky", "fallback", "unstorable"]
)
PROGRAMS = st.recursive(
    st.lists(SIMPLE, max_size=3),
    lambda programs: st.lists(
        SIMPLE | st.tuples(st.sampled_from(["catch", "raise"]), st.lists(programs, max_size=2)),
        min_size=2,
        max_size=5,
    ),
    max_leaves=4,
)
#: What happens at each point that a run passes, in the order in which runs pass them.
FAULTS = st.lists(
    st.sampled_from([None, None, "error", "snooze", "rescue"]), min_size=8, max_size=40
)


class Interpreter:
    """Runs programs. Its effects are rows, written in the transactions of steps and undos."""

    def __init__(self, client, conn, workers_conn, table):
        self._workers_conn = workers_conn  # with it, all is done on this thread, which is quick
        self.client, self.conn, self.table, self.mux = client, conn, table, Mux()
        self.mux.handler("program", backoff=0)(self._program)
        self.mux.handler("undo", backoff=0)(self._undo)

    def run(self, program, faults):
        """The job's end, each job's effects and undos in order, and how many jobs there were."""
        clear_jobs(self.client)
        with transaction(self.conn):
            self.conn.execute(f"DELETE FROM {self.table}")
        self._faults, self._order = iter(faults), itertools.count()
        self._passed = set()
        self.client.signal("early", "early")
        id = self.client.enqueue(_request("", program)).id
        while self.client.count(state=LIVE):
            Worker(self.client, self.mux).work_inline(conn=self._workers_conn)
            self._answer()
        with transaction(self.conn):
            effects = sorted(
                self.conn.execute(f"SELECT n, path, what FROM {self.table}").fetchall()
            )
        by_job = {path: [e[2] for e in effects if e[1] == path] for _, path, _ in effects}
        job = self.client.get(id)
        return job.state, job.output, by_job, Counter(j.state for j in self.client.jobs(limit=999))

    def _answer(self):
        """Send the signals that jobs wait for, or else let time pass."""
        waits = [self.client.waiting_for(id) for id in self.client.ids(state="pending")]
        keys = [key for wait in waits if wait for key in wait.keys if key.startswith("late")]
        for key in keys:
            assert self.client.signal(key, key)
        if not keys:
            advance_time(self.client, HOUR)

    def _program(self, job):
        path, trace = job.args["path"], []
        for n, instruction in enumerate(job.args["program"]):
            self._maybe_interrupt(job)
            trace.append(self._execute(job, path, str(n), instruction))
        self._maybe_interrupt(job)
        return Complete(trace)

    def _execute(self, job, path, name, instruction):
        match instruction:
            case "step":
                with transaction(self.conn):
                    value = job.step(name, lambda: self._write(path, name), conn=self.conn)
                    self._maybe_interrupt(job, may_rescue=False)
                return value
            case "flaky" | "fallback":
                return self._charge(job, path, name, failures=1 if instruction == "flaky" else 2)
            case "unstorable":  # a child's would stop its parent until an operator acts
                return None if path else {42: "no JSON"}
            case "undo":
                return job.undo(name, Request("undo", {"path": path, "what": f"undo {name}"}))
            case "wait":
                return job.wait(name, HOUR)
            case "early" | "late":
                return job.wait_for(
                    "early" if instruction == "early" else f"late{path}/{name}", name=name
                )
            case "timeout":
                try:
                    return job.wait_for("never", timeout=HOUR, name=name)
                except WaitTimeout:
                    return "timed out"
            case "fail":
                raise MoveToDlq("as programmed")
        errors, programs = instruction
        items = [_request(f"{path}/{name}.{n}", program) for n, program in enumerate(programs)]
        try:
            results = job.map(name, items, return_errors=errors == "catch")
        except BaseException:
            self._maybe_rescue(job, next(self._faults, None))  # between the spawn and the parking
            raise
        return ["failed" if isinstance(result, JobFailed) else result for result in results]

    def _charge(self, job, path, name, failures):
        """Try twice, and then fall back. A failure that the function has passed never recurs."""

        def charge(number):
            if (path, name, number) in self._passed or number >= failures:
                return "charged"
            raise LookupError(number)

        trace = []
        for number in range(2):
            try:
                return [*trace, job.step(name, partial(charge, number))]
            except LookupError as error:
                trace.append(error.args[0])
            self._maybe_interrupt(job)
            job.step(f"{name}-after-{number}", partial(self._passed.add, (path, name, number)))
        return [*trace, self._execute(job, path, f"{name}-invoice", "step")]

    def _undo(self, job):
        self._maybe_interrupt(job)
        with transaction(self.conn):
            self._write(**job.args)
            job.complete_in(self.conn)
            self._maybe_interrupt(job, may_rescue=False)

    def _write(self, path, what):
        row = f"{next(self._order)}, '{path}', '{what}'"
        self.conn.execute(f"INSERT INTO {self.table} VALUES ({row})")
        return what

    def _maybe_interrupt(self, job, *, may_rescue=True):
        fault = next(self._faults, None)
        if fault in ("error", "snooze"):
            raise Retry() if fault == "error" else Snooze(0)
        if may_rescue:
            self._maybe_rescue(job, fault)

    def _maybe_rescue(self, job, fault):
        """The job is taken from this run, which goes on as if nothing had happened."""
        store = self.client.store
        for running in claim.running(store) if fault == "rescue" else ():
            if running.id == job.id:
                results.finish(
                    store, [Outcome(job.id, running.token, JobState.AVAILABLE, refund=True)]
                )


def _request(path, program):
    return Request("program", {"path": path, "program": program}, max_attempts=100)


@pytest.fixture
def interpreter(client, database):
    table = f"{database.schema}.effect" if database.kind == "postgres" else "effect"
    with transaction(database.connect()) as conn:
        conn.execute(f"CREATE TABLE {table} (n integer, path text, what text)")
    autocommit = {"autocommit": True} if database.kind == "postgres" else {"isolation_level": None}
    return Interpreter(client, conn, database.connect(**autocommit), table)


def test_an_interrupted_program_ends_as_it_does_in_peace(interpreter, database):
    ends = Counter()

    @settings(max_examples=25 if database.kind == "sqlite" else 6)
    @given(PROGRAMS, FAULTS)
    @example([("raise", [])], ["error", "snooze"])
    @example(["undo", "step", "fail"], ["rescue", None, "error"])
    @example(["fallback", "flaky", "wait"], [None, "rescue", None, None, "error", None, "snooze"])
    @example(["undo", "step", "unstorable"], [None, None, "error", None, None, None, "rescue"])
    def check(program, faults):
        in_peace = interpreter.run(program, [])
        assert interpreter.run(program, faults) == in_peace
        ends[in_peace[0]] += 1
        if "fail" not in str(program):
            assert in_peace[0] == "completed" and "undo" not in str(in_peace[2])

    check()
    assert ends["completed"] and ends["dead"]
