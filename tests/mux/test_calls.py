"""A call that works directly works when it is enqueued."""

import functools
import sqlite3
from collections.abc import Callable

import pytest

from pgqueue import Complete, EncodeError, InvalidInput, Mux, Snooze, Worker, testing


def with_db(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("db", *args, **kwargs)

    return wrapper


def echoing(function):
    """Returns the call that the wrapper gets."""
    return functools.wraps(function)(lambda *args, **kwargs: [list(args), kwargs])


def named(a, b=2, *, c=3): ...


def odd(a, /, b=2, *rest, c=3, **more): ...


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (named, [1, 5], {}),
        (named, [1], {"b": 5, "c": 6}),
        (named, [], {"a": 1}),
        (odd, [1], {}),
        (odd, [1], {"b": 5, "a": 6}),
        (odd, [1, 5, 6, 7], {"c": 8, "d": 9}),
    ],
)
def test_a_wrapper_gets_each_argument_as_the_caller_gave_it(function, args, kwargs):
    task = (mux := Mux()).task(echoing(function))
    assert mux.dispatch(task.request(*args, **kwargs)) == Complete([args, kwargs])


@pytest.mark.parametrize("provided", [[], ["db"]])
def test_a_decorator_may_supply_the_first_argument(client, provided):
    @(mux := Mux(client=client)).task(provided=provided)
    @with_db
    def clean(db, days=30):
        return [db, days]

    job = clean.enqueue(7)
    Worker(client, mux).work_inline()
    assert clean.result(job.id) == clean(7) == ["db", 7]


def test_a_provided_parameter_is_neither_checked_nor_stored():
    @(mux := Mux()).task(provided=["db"])
    @with_db
    def clean(db: sqlite3.Connection, days: int = 30):
        return days

    assert clean.request(days=7).args == {"days": 7}
    assert mux.dispatch(clean) == Complete(30)
    assert mux.dispatch(clean.name, {"days": 7}) == Complete(7)
    with pytest.raises(EncodeError, match=r"clean\.days is of type str"):
        clean.request("7")
    with pytest.raises(InvalidInput, match="unexpected keyword argument 'db'"):
        clean.request(db=1)
    with pytest.raises(InvalidInput, match="did you mean 'db'"):
        Mux().task(clean.__wrapped__, provided=["dbb"])


@pytest.mark.parametrize(("args", "kwargs"), [((), {}), ((7,), {}), ((), {"days": 7})])
def test_a_call_that_does_not_fit_a_wrapped_function_is_told_of_provided(args, kwargs):
    @Mux().task
    @with_db
    def clean(db: sqlite3.Connection, days: int = 30): ...

    with pytest.raises(InvalidInput, match="provided="):
        clean.request(*args, **kwargs)


def test_a_parameter_that_cannot_be_stored_matters_only_when_it_is_given():
    @(mux := Mux()).task
    def export(n: int, report: Callable[[], None] | None = None, db: "Undefined" = 0):  # noqa: F821
        return n

    assert mux.dispatch(export.request(1)) == mux.dispatch(export.request(1, None)) == Complete(1)
    with pytest.raises(EncodeError, match=r"export\.report is declared as .*cannot be stored"):
        export.request(1, print)
    with pytest.raises(EncodeError, match=r"export\.db has an annotation that cannot be resolved"):
        export.request(1, db=1)


def test_how_a_call_was_made_does_not_change_its_identity(client):
    task = Mux(client=client).task(echoing(named), unique=True)
    as_stored_before = client.enqueue(task.name, {"a": 1, "b": 5}, unique=True)
    assert task.enqueue(1, 5).id == task.enqueue(b=5, a=1).id == as_stored_before.id
    testing.assert_enqueued(client, task.request(1, b=5), count=1)


@pytest.mark.parametrize(
    ("function", "stored", "call"),
    [
        (named, {"a": 1, "b": 5}, [[], {"a": 1, "b": 5}]),
        (odd, {"a": 1, "b": 5, "more": {"d": 9}}, [[1, 5], {"d": 9}]),
    ],
)
def test_args_that_do_not_say_how_they_were_passed_run_as_in_0_2_0(function, stored, call):
    task = (mux := Mux()).task(echoing(function))
    assert mux.dispatch(task.name, stored) == Complete(call)


def test_a_job_outlives_the_removal_of_its_decorator_and_of_a_parameter():
    stored = Mux().task(echoing(named)).request(1, 5).args
    (mux := Mux()).task(lambda b, c=3: [b, c], name="named", retired=["a"])
    assert mux.dispatch("named", stored) == Complete([5, 3])


def test_a_snooze_may_replace_the_arguments(client):
    @(mux := Mux(client=client)).task(provided=["db"])
    @with_db
    def poll(db, n):
        return Snooze(0, args=poll.request(n + 1)) if n < 2 else n

    job = poll.enqueue(0)
    Worker(client, mux).work_inline()
    assert poll.result(job.id) == 2
