"""Random programs all end, if an operator does nothing but what the doctor advises."""

import re
from collections import Counter
from itertools import chain

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pgqueue import Complete, MoveToDlq, Mux, Request
from pgqueue.model.states import LIVE
from pgqueue.testing import advance_time, clear_jobs, run_all

HOUR = 3600
SEQUENCES = st.sampled_from([None, "a", "b", "c", "d"])
SIMPLE = st.sampled_from(["step", "wait", "signal", "message"])
ENDINGS = st.sampled_from([[], [], ["fail"], ["fail"], ["fail once"], ["unstorable"]])


def jobs(depth):
    """A job is its sequence and its instructions. Children and undos are jobs too."""
    starts = st.just([])
    if depth:
        children = st.lists(jobs(depth - 1), min_size=1, max_size=2)
        undo = st.tuples(st.just("undo"), jobs(depth - 1))
        call = st.tuples(st.sampled_from(["catch", "raise"]), children)
        starts = st.lists(undo | call, min_size=depth - 1, max_size=depth)
    parts = st.tuples(st.lists(SIMPLE, max_size=1), starts, ENDINGS)
    return st.tuples(SEQUENCES, parts.map(lambda each: [*chain(*each)]))


#: The jobs that are enqueued, and whether each has `after=` the one before it.
FLEETS = st.lists(st.tuples(jobs(2), st.sampled_from([False, False, True])), min_size=2, max_size=3)


class Operator:
    def __init__(self, client):
        self.client, self.mux, self.checks = client, Mux(), Counter()
        self.mux.handler("program")(self._program)

    def see_through(self, fleet, prefers_retry):
        client, self._failed, self._retried = self.client, set(), set()
        clear_jobs(client)
        ids = []
        for job, is_after in fleet:
            ids.append(client.enqueue(_request(job, after=ids[-1:] if is_after else [])).id)
        for _ in range(200):
            run_all(client, self.mux, raise_errors=False)
            if not (live := client.jobs(state=LIVE, limit=999)):
                return
            if self._answer(live):
                continue
            reasons = {job.id: client.why_waiting(job.id) for job in live}
            findings = [each for each in client.doctor(listen=False) if each.check != "leader"]
            assert findings, reasons
            if "unstorable" not in str(findings):
                assert all("(dead)" in why or "cycle" in why for why in reasons.values()), reasons
            self._follow(findings[0], prefers_retry)
        raise AssertionError(f"The advice leads nowhere: {findings}")

    def _answer(self, live):
        """Give the jobs what they wait for from outside, and return whether any did."""
        calls = filter(None, (self.client.waiting_for(job.id) for job in live))
        waits = [call for call in calls if call.sort in ("wait", "signal", "message")]
        for call in waits:
            if call.sort == "wait":
                advance_time(self.client, HOUR)
            else:
                (self.client.signal if call.sort == "signal" else self.client.send)(*call.keys)
        return bool(waits)

    def _follow(self, finding, prefers_retry):
        """A job is retried only once, since most of these fail every time."""
        self.checks[finding.check] += 1
        text = f"{finding.problem} {finding.advice}"
        retry = re.search(r"`pgqueue retry (\d+)(?: --from-step (\w+))?`", text)
        if retry and prefers_retry and retry[1] not in self._retried:
            self._retried.add(retry[1])
            self.client.retry(retry[1], from_step=retry[2])
        else:
            id = re.search(r"`pgqueue cancel (\d+)`", text)[1]
            assert self.client.cancel(id).state == "cancelled"

    def _program(self, job):
        for n, instruction in enumerate(job.args["program"]):
            name = str(n)
            match instruction:
                case "step":
                    job.step(name, int)
                case "unstorable":
                    job.step(name, object)
                case "wait":
                    job.wait(name, HOUR)
                case "signal":
                    job.wait_for(f"{job.id}/{name}")
                case "message":
                    job.receive(name, "shared")
                case "fail" | "fail once":
                    if instruction == "fail" or job.id not in self._failed:
                        self._failed.add(job.id)
                        raise MoveToDlq("as programmed")
                case "undo", undo:
                    job.undo(name, _request(undo))
                case errors, children:
                    job.map(name, map(_request, children), return_errors=errors == "catch")
        return Complete()


def _request(job, **options):
    sequence, program = job
    return Request("program", {"program": program}, sequence=sequence, **options)


def crossed(*program):
    """Two jobs, each of which starts a job in the other's sequence."""
    return [
        ((own, ["wait", *(each(other) if callable(each) else each for each in program)]), False)
        for own, other in ("ab", "ba")
    ]


def test_a_job_that_needs_an_operator_is_reported_with_an_action_that_works(client, database):
    operator = Operator(client)

    @settings(max_examples=15 if database.kind == "sqlite" else 3)
    @given(FLEETS, st.booleans())
    @example(crossed(lambda other: ("raise", [(other, [])])), True)
    @example(crossed(lambda other: ("undo", (other, [])), "fail"), True)
    @example(
        [((None, [("undo", (None, ["unstorable"])), ("undo", ("a", ["fail"])), "fail"]), False)],
        True,
    )
    @example([(("a", ["fail"]), False), (("a", []), False), (("a", []), True)], False)
    @example([((None, [("undo", (None, [("undo", (None, [])), "fail"])), "fail"]), False)], True)
    @example(
        [(("a", [("undo", (None, ["fail"])), "unstorable"]), False), (("a", []), False)], False
    )
    def check(fleet, prefers_retry):
        operator.see_through(fleet, prefers_retry)

    check()
    assert operator.checks.keys() == {"cycle", "halted", "undo", "unstorable"}
