"""A step's failure is an outcome, once the function has gone on."""

import dataclasses
import errno
import io
import json
import subprocess
import sys
import traceback
from contextlib import suppress
from urllib.error import HTTPError

import pytest
from psycopg.errors import SerializationFailure

from pgqueue import Cancel, DatabaseError, JobFailed, MoveToDlq, Retry, Snooze, Unreadable, Worker
from pgqueue.model.errors import DecodeError
from pgqueue.runtime.durable import exceptions
from pgqueue.store.durable import calls
from pgqueue.store.jobs import results
from tests.runtime.durable.conftest import DAY, Shop, act, take_away, transaction
from tests.store.encryption.tools import NEW, OLD, stolen
from tests.support.operations import replace_operation


class Declined(Exception):
    def __init__(self, code, *, response=None):
        super().__init__(f"declined: {code}")
        self.code, self.response = code, response


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted(LookupError):
    limit: int


def card(shop, *errors):
    """A charge that raises each of these in turn, and then works."""
    left = list(errors)

    def charge():
        shop.ran.append("charge")
        if left:
            raise left.pop(0)
        return "charged"

    return charge


def timeline(shop, id):
    return [(call.name, call.state) for call in shop.client.timeline(id)]


def test_a_customer_who_got_an_invoice_is_not_charged_as_well(shop):
    charge = card(shop, Declined("funds"))

    def order(job):
        try:
            paid = job.step("charge", charge)
        except Declined as error:
            paid = job.step("invoice", lambda: shop.ran.append("invoice") or "invoiced"), error.code
        job.wait("nap", DAY)
        return paid

    id = shop.start(order)
    shop.work(after=DAY)
    assert (shop.output(id), shop.ran) == (["invoiced", "funds"], ["charge", "invoice"])
    assert timeline(shop, id) == [("charge", "failed"), ("invoice", "done"), ("nap", "done")]
    assert shop.client.timeline(id)[0].error == "Declined: declined: funds"
    assert shop.client.get(id).steps == {"invoice": "invoiced"}


@pytest.mark.parametrize(("failures", "last"), [(2, "charged"), (3, "fallback")])
def test_a_loop_replays_each_failure_in_turn(lite, failures, last):
    charge = card(lite, *map(Declined, range(failures)))

    def order(job):
        seen = []
        for _ in range(3):
            try:
                seen.append(job.step("charge", charge))
                break
            except Declined as error:
                seen.append(error.code)
        else:
            seen.append("fallback")
        job.wait("nap", DAY)
        return seen

    id = lite.start(order)
    lite.work(after=DAY)
    assert (lite.output(id), lite.ran) == ([*range(failures), last], ["charge"] * 3)


def throw(error, cause=None):
    raise error from cause


@pytest.mark.parametrize(
    ("end", "is_forgotten"),
    [
        (lambda error: throw(error), True),
        (lambda error: throw(RuntimeError(), error), True),
        (lambda error: throw(Retry(), error), True),
        (lambda error: throw(Retry(error=error)), True),
        (lambda error: throw(ExceptionGroup("all", [error])), True),
        (lambda error: 1 / 0, False),
        (lambda error: throw(Retry()), False),
    ],
)
def test_a_failure_is_forgotten_only_if_the_attempt_fails_with_it(lite, end, is_forgotten):
    charge = card(lite, Declined(1), Declined(2))

    def order(job):
        with suppress(Declined):
            job.step("charge", charge)
        try:
            return job.step("charge", charge)
        except Declined as error:
            job.step("release", lambda: lite.ran.append("release"))
            end(error)

    id = lite.start(order, max_attempts=2)
    assert lite.ran == ["charge", "charge", "release"] + ["charge"] * is_forgotten
    if is_forgotten:
        assert timeline(lite, id) == [("release", "done"), ("charge", "done")]


@pytest.mark.parametrize(
    "act_on_it",
    [
        lambda job: job.wait("nap", 0),
        lambda job: job.wait_for("sent"),
        lambda job: job.call("invoice", act("invoice")),
    ],
)
def test_a_failure_that_was_acted_on_is_forgotten_only_by_a_retry_from_it(lite, act_on_it):
    charge = card(lite, Declined(1))

    def order(job):
        try:
            return job.step("charge", charge)
        except Declined:
            act_on_it(job)
            raise

    lite.client.signal("sent")
    id = lite.start(order, max_attempts=2)
    lite.client.retry(id)
    lite.work()
    assert (lite.error(id), lite.ran.count("charge")) == ("Declined: declined: 1", 1)
    assert lite.client.forgotten_by(id, "charge")[0].name == "charge"
    lite.client.retry(id, from_step="charge")
    lite.work()
    assert lite.output(id) == "charged"


def test_an_exception_object_that_is_raised_again_forgets_only_its_latest_failure(lite):
    circuit_open = Declined("down")
    charge, mails = card(lite, circuit_open), [circuit_open]

    def order(job):
        try:
            paid = job.step("charge", charge)
        except Declined:
            paid = job.step("invoice", lambda: "invoiced")
        job.step("mail", lambda: mails and throw(mails.pop()))
        return paid

    assert (lite.output(lite.start(order)), lite.ran) == ("invoiced", ["charge"])


def test_a_step_that_its_transaction_could_not_save_has_failed(pg, postgres, monkeypatch):
    conn, save, errors = postgres.connect(), calls.save_call, [SerializationFailure("conflict")]

    def order(job):
        try:
            with transaction(conn):
                paid = job.step("charge", card(pg), conn=conn)
        except SerializationFailure:
            paid = job.step("invoice", lambda: "invoiced")
        job.wait("nap", DAY)
        return paid

    replace_operation(monkeypatch, save, lambda *a: throw(errors.pop()) if errors else save(*a))
    id = pg.start(order)
    pg.work(after=DAY)
    assert (pg.output(id), pg.ran) == ("invoiced", ["charge"])


@pytest.mark.parametrize("trouble", ["rescue", "error"])
def test_a_step_that_is_done_but_not_saved_has_no_fallback(lite, monkeypatch, trouble):
    troubles = [trouble]

    def save(*args, real=calls.save_call):
        if troubles and troubles.pop() == "error":
            raise DatabaseError("the disk is full")
        if lite.ran == ["charge"]:
            take_away(lite.client)
        return real(*args)

    def order(job):
        try:
            return job.step("charge", card(lite))
        except Exception:
            return job.step("invoice", lambda: lite.ran.append("invoice"))

    replace_operation(monkeypatch, calls.save_calls, lambda *args: ())
    replace_operation(monkeypatch, calls.save_call, save)
    id = lite.start(order)
    lite.work(after=60)
    assert (lite.output(id), lite.ran) == ("charged", ["charge", "charge"])


@pytest.mark.parametrize("from_step", [None, "charge"])
def test_a_dead_job_shows_the_step_that_failed_until_it_is_retried(shop, from_step):
    charge = card(shop, Declined(1), Declined(2))
    id = shop.start(lambda job: job.step("charge", charge), max_attempts=2)
    assert [call.error for call in shop.client.timeline(id)] == ["Declined: declined: 2"]
    shop.client.retry(id, from_step=from_step)
    shop.work()
    assert (shop.output(id), timeline(shop, id)) == ("charged", [("charge", "done")])


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (Retry(DAY), "retryable"),
        (Snooze(DAY), "scheduled"),
        (MoveToDlq("no"), "dead"),
        (Cancel(), "cancelled"),
        (Unreadable("new"), "scheduled"),
        (ExceptionGroup("all", [Retry()]), "dead"),
    ],
)
@pytest.mark.parametrize("catches_again", [False, True])
def test_what_steers_the_run_is_never_saved_so_it_ends_the_run(lite, error, state, catches_again):
    charge = card(lite, error)

    def order(job):
        try:
            return job.step("charge", charge)
        except Exception:
            with suppress(Exception if catches_again else ()):
                job.step("invoice", lambda: lite.ran.append("invoice"))
                job.wait("nap", DAY)

    id = lite.start(order, max_attempts=1 if state == "dead" else 2)
    assert (lite.state(id), timeline(lite, id)) == (state, [])
    lite.client.retry(id)
    lite.work()
    assert (lite.output(id), lite.ran) == ("charged", ["charge"] * 2)


def test_an_inner_steps_failure_is_not_replayed_in_a_later_call_of_the_outer(lite):
    charge, ends = card(lite, Declined(1)), [Snooze(0)]

    def pay(job):
        paid = job.step("charge", charge)
        return throw(ends.pop()) if ends else paid

    def order(job):
        for _ in range(2):
            with suppress(Declined):
                return job.step("pay", lambda: pay(job))
        return "invoiced"

    assert (lite.output(lite.start(order)), lite.ran) == ("charged", ["charge"] * 2)


@pytest.mark.parametrize("writes_first", [False, True])
@pytest.mark.parametrize("catches", [False, True])
def test_a_rollback_of_the_next_step_keeps_the_failure(shop, database, writes_first, catches):
    conn, charge, ends = database.connect(), card(shop, Declined(1)), [Retry()]

    def order(job):
        with suppress(Retry if catches else ()), transaction(conn):
            if writes_first:  # on SQLite, it now holds the only write lock
                job.step("first", int, conn=conn)
            with suppress(Declined):
                job.step("charge", charge, conn=conn)
            job.step("invoice", lambda: ends and throw(ends.pop()), conn=conn)
        job.wait("nap", DAY)

    id = shop.start(order)
    shop.work(after=DAY)
    assert (shop.state(id), shop.ran) == ("completed", ["charge"])


@pytest.mark.parametrize("after_writes", range(5))
def test_a_crash_between_any_two_writes_never_takes_both_branches(shop, monkeypatch, after_writes):
    """The writes: two failures, the invoice, the wait's parking, and its end."""
    charge, writes = card(shop, Declined(1), Declined(2)), []

    def crashing(operation):
        def write(*args):
            writes.append(operation)
            if len(writes) == after_writes + 1:
                take_away(shop.client)
            return operation(*args)

        return write

    def order(job):
        for _ in range(2):
            with suppress(Declined):
                paid = job.step("charge", charge)
                break
        else:
            paid = job.step("invoice", lambda: shop.ran.append("invoice") or "invoiced")
        job.wait("nap", DAY)
        return paid

    for operation in calls.save_call, calls.save_calls, results.finish:
        replace_operation(monkeypatch, operation, crashing(operation))
    id = shop.client.enqueue(shop.define(order)).id
    for _ in range(3):
        shop.work(after=DAY)
    assert len(writes) > after_writes
    if after_writes < 2:  # a failure was lost before anything was done about it
        assert (shop.output(id), shop.ran) == ("charged", ["charge"] * 3)
    else:
        assert (shop.output(id), shop.ran.count("charge")) == ("invoiced", 2)


@pytest.mark.parametrize("problem", ["attribute", "class"])
def test_a_failure_that_cannot_be_replayed_stops_the_job(lite, problem):
    class Rejected(Declined):
        pass

    Rejected.__qualname__ += problem  # the class of the other case may still be in memory
    charge = card(lite, Rejected(1, response=io.StringIO("expired")))

    def order(job):
        try:
            job.step("charge", charge)
        except Exception as error:
            with suppress(Exception):
                lite.ran.append(error.response.getvalue())
        job.step("invoice", int)
        job.wait("nap", DAY)

    id = lite.start(order)
    if problem == "class":  # a deployment has renamed it
        Rejected.__qualname__ = "Refused"
    lite.work(after=DAY)
    job = lite.client.get(id)
    assert (job.state, job.attempt, lite.ran) == ("scheduled", 0, ["charge", "expired"])
    assert "inside the step" in job.errors[-1].message


def test_a_saved_failure_holds_nothing_that_is_redacted(lite):
    def order(job):
        with suppress(Declined):
            job.step("charge", card(lite, Declined("4242", response={"card": "4242"})))
        job.step("invoice", int)

    id = lite.client.enqueue(lite.define(order)).id
    Worker(lite.client, lite.mux, redact=lambda text: text.replace("4242", "*")).work_inline()
    saved = [call.body for call in calls.all_calls(lite.client.store, id).values()]
    assert "declined: *" in str(saved) and "4242" not in str(saved)


def test_a_failure_is_sealed_and_purged_like_other_calls(client, database):
    shop = Shop(database.client(keys=[OLD]))
    charge = card(shop, Declined("card of Ada"))

    def order(job):
        try:
            job.step("charge", charge)
        except Declined as error:
            job.wait("nap", DAY)
            return error.code

    id = shop.start(order, tags=["ada"])
    assert "card of Ada" not in stolen(database)
    assert client.timeline(id)[0].error.startswith("<encrypted with key")
    shop = Shop(database.client(keys=[NEW, OLD]))
    shop.client.reencrypt()
    shop.define(order)
    shop.work(after=DAY)
    assert shop.output(id) == "card of Ada"
    shop.client.purge(tags=["ada"])
    assert calls.all_calls(shop.client.store, id) == {}


def rebuilt(error):
    saved = json.loads(json.dumps(exceptions.dump(error, str)))
    return exceptions.load(saved, lambda reason: throw(Unreadable(reason)))


def local_error():
    class Local(ValueError):
        pass

    return Local("made by a function")


def raised_by(function):
    try:
        function()
    except BaseException as error:
        return error


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (Declined(402, response={"why": ["funds", None]}), ["code", "response", "args"]),
        (KeyError("sku"), ["args"]),
        (OSError(errno.ENOENT, "gone", "a.txt"), ["errno", "strerror", "filename", "filename2"]),
        (ConnectionResetError("reset"), ["errno"]),
        (HTTPError("http://shop/pay", 402, "Pay", {}, io.BytesIO()), ["code", "reason", "url"]),
        (subprocess.CalledProcessError(2, ["ls"], output=b"bytes"), ["returncode", "cmd"]),
        (raised_by(lambda: json.loads("{x")), ["pos", "msg", "args"]),
        (raised_by(lambda: b"\xff".decode()), ["reason", "start"]),
        (raised_by(lambda: object().nope), ["name"]),
        (SystemExit(3), ["code"]),
        (Slotted(5), ["limit"]),
        (JobFailed(None, 7), ["id"]),
        (ValueError("\0 \ud800", float("nan")), []),
        (local_error(), ["args"]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_exception_comes_back_with_its_class_message_and_attributes(error, attributes):
    again = rebuilt(error)
    assert isinstance(again, type(error))
    assert (type(again).__name__, str(again)) == (type(error).__name__, str(error))
    assert [getattr(again, n) for n in attributes] == [getattr(error, n) for n in attributes]
    assert not hasattr(again, "message")
    assert type(error).__name__ in "".join(traceback.format_exception(again))


def test_a_group_comes_back_with_its_members_and_their_causes():
    member = raised_by(lambda: throw(Declined(1), KeyError("sku")))
    group = rebuilt(ExceptionGroup("both", [member, ExceptionGroup("inner", [OSError("disk")])]))
    assert (type(group), str(group)) == (ExceptionGroup, "both (2 sub-exceptions)")
    [declined] = group.subgroup(Declined).exceptions
    assert (declined.code, type(declined.__cause__)) == (1, KeyError)
    assert group.subgroup(OSError)


def test_what_an_http_error_forwards_to_its_response_is_missing():
    with pytest.raises(Unreadable, match=r"HTTPError\.read could not be saved"):
        rebuilt(HTTPError("http://shop/pay", 402, "Pay", {}, io.BytesIO(b"body"))).read()


def test_what_was_missing_stays_missing_when_an_exception_is_saved_again():
    again = rebuilt(rebuilt(Declined(1, response=object())))
    assert (again.code, str(again)) == (1, "declined: 1")
    with pytest.raises(Unreadable, match="response could not be saved"):
        _ = again.response


@pytest.mark.parametrize(
    ("module", "name"), [("os", "system"), ("this", "Error"), ("builtins", "dict")]
)
def test_only_a_loaded_exception_class_is_used(module, name):
    saved = exceptions.dump(ValueError(), str) | {"module": module, "class": name}
    with pytest.raises(DecodeError, match="is not loaded"):
        exceptions.load(saved, print)
    assert "this" not in sys.modules
