"""Functions under ``@mux.task``."""

import functools
import pickle
from dataclasses import dataclass
from uuid import UUID, uuid4

import pydantic
import pytest

import pgqueue
from pgqueue import (
    Batch,
    Cancel,
    Complete,
    EncodeError,
    InvalidInput,
    JobFailed,
    Limit,
    MoveToDlq,
    Mux,
    Request,
    Retry,
    Snooze,
    Unique,
    Worker,
    testing,
)

shared = Mux()


@dataclass
class Thumbnail:
    image: UUID
    size: tuple[int, int]


class Order(pydantic.BaseModel):
    id: UUID
    lines: list[int]


@shared.task(queue="images", max_attempts=5)
def resize(image: UUID, width: int = 800) -> Thumbnail:
    """Make it smaller."""
    return Thumbnail(image, (width, width))


@pytest.fixture
def mux(client):
    mux = Mux(client=client)
    mux.include(shared)
    return mux


@pytest.fixture
def work(client, mux):
    return Worker(client, mux).work_inline


def test_a_task_is_still_a_function():
    image = uuid4()
    assert resize(image) == Thumbnail(image, (800, 800))
    assert (resize.__name__, resize.__doc__) == ("resize", "Make it smaller.")
    assert resize.name == f"{__name__}.resize"
    assert pickle.loads(pickle.dumps(resize)) is resize


def test_types_survive_the_queue_both_ways(client, work):
    image = uuid4()
    job = resize.enqueue(image, width=200)
    work()
    assert resize.result(job.id) == Thumbnail(image, (200, 200))
    record = client.get(job.id)
    assert (record.queue, record.max_attempts) == ("images", 5)
    assert record.args == {"image": str(image), "width": 200}


def test_many_results_keep_their_type_and_their_order(client, mux, work):
    images = [uuid4() for _ in range(3)]
    jobs = client.enqueue_many(map(resize.request, images))
    cancelled = client.cancel(resize.enqueue(uuid4()).id)
    work()
    results = resize.results([*reversed(jobs), cancelled.id])
    assert [next(results) for _ in jobs] == [resize(image) for image in reversed(images)]
    with pytest.raises(JobFailed, match="is cancelled"):
        next(results)


def test_only_what_was_given_is_stored_however_it_was_passed():
    image = uuid4()
    assert resize.request(image).args == {"image": str(image)}
    assert (
        resize.request(image, 5).encoded_args == resize.request(width=5, image=image).encoded_args
    )


def test_a_task_can_be_enqueued_by_name(client, work):
    image = uuid4()
    job = client.enqueue(resize.name, {"image": str(image)})
    work()
    assert resize.result(job.id).image == image


def test_no_parameter_name_is_reserved(client, mux, work):
    @mux.task
    def odd(self, conn, queue, /, delay=1, *rest: int, timeout=None, **more: UUID):
        return [self, conn, queue, delay, rest, timeout, [each.int for each in more.values()]]

    @mux.task
    def named(self, conn, *, queue):
        return [self, conn, queue]

    first = odd.enqueue(1, 2, 3, 4, 5, 6, timeout=7, self=UUID(int=8))
    second = client.enqueue(odd.name, {"self": 1, "conn": 2, "queue": 3, "rest": [5]})
    third = named.enqueue(self=1, conn=2, queue=3)
    work()
    assert odd.result(first.id) == [1, 2, 3, 4, [5, 6], 7, [8]]
    assert odd.result(second.id) == [1, 2, 3, 1, [5], None, []]
    assert named.result(third.id) == [1, 2, 3]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "do not fit resize: missing a required argument: 'image'"),
        (("text",), {}, r"resize\.image"),
        ((uuid4(), 1, 2), {}, "too many positional"),
        ((uuid4(),), {"image": uuid4()}, "multiple values"),
        ((uuid4(),), {"height": 1}, "unexpected keyword argument 'height'"),
    ],
)
def test_a_wrong_argument_is_refused(args, kwargs, message):
    with pytest.raises(InvalidInput, match=message):
        resize.request(*args, **kwargs)


def test_using_joins_a_transaction_and_leaves_the_task_as_it_was(database, client, mux):
    conn = database.connect()
    joined = resize.using(conn=conn, group="acme").using(delay=60)
    joined.enqueue(uuid4())
    conn.rollback()
    assert client.count() == 0
    job = joined.enqueue(uuid4())
    conn.commit()
    assert (client.get(job.id).group, client.get(job.id).state) == ("acme", "scheduled")
    assert client.get(resize.enqueue(uuid4()).id).group is None
    with pytest.raises(InvalidInput, match="joins no transaction"):
        joined.request(uuid4())


def test_a_task_enqueued_by_a_job_stays_in_the_tests_transaction(database, client, mux):
    parent = mux.task(name="parent")(lambda: resize.enqueue(uuid4()).id)
    conn = database.connect()
    parent.using(conn=conn).enqueue()
    assert testing.run_all(client, mux, conn=conn).completed == 2
    conn.rollback()
    assert client.count() == 0


def test_a_task_fits_wherever_a_kind_does(client, mux, work):
    tidy = mux.task(name="tidy")(lambda: None)
    images = [uuid4(), uuid4()]
    requests = [resize.request(images[0]), resize.using(queue="own").request(images[1]), tidy]
    ids = [job.id for job in client.enqueue_many(requests, queue="shared")]
    assert [client.get(id).queue for id in ids] == ["shared", "own", "shared"]
    client.start(Batch("all", map(resize.request, images), on_success=tidy))
    client.set_limit(Limit(concurrency=1), kind=resize)
    mux.every(60, tidy)
    assert [schedule.name for schedule in mux.schedules()] == ["tidy"]
    assert client.count(kind=resize) == 4
    assert client.count(kind=[resize, tidy]) == 6
    testing.assert_enqueued(client, resize, {"image": str(images[0])}, count=2)
    testing.assert_enqueued(client, resize.request(images[1]), queue="own")
    testing.assert_not_enqueued(client, resize.request(uuid4()))
    assert mux.dispatch(resize.request(images[0], 1)) == Complete(Thumbnail(images[0], (1, 1)))
    assert Request(resize.request(images[0]), queue="other").queue == "other"
    assert work().completed == 6


def test_results_keep_their_meaning(client, mux, work):
    results = {"done": Complete(3), "retry": Retry(60), "dead": MoveToDlq("no"), "off": Cancel()}

    @mux.task
    def decide(how: str, image: UUID) -> int | Complete | Retry | Snooze | MoveToDlq | Cancel:
        if how == "by request":
            return Snooze(0, args=decide.request("by dict", image))
        return Snooze(0, args={"how": "done", "image": image}) if how == "by dict" else results[how]

    ids = {how: decide.enqueue(how, uuid4()).id for how in [*results, "by request"]}
    work()
    assert decide.result(ids["done"]) == decide.result(ids["by request"]) == 3
    with pytest.raises(TimeoutError, match="retryable"):
        decide.result(ids["retry"], timeout=0)
    with pytest.raises(JobFailed, match="is dead: no") as failure:
        decide.result(ids["dead"])
    assert pickle.loads(pickle.dumps(failure.value)).job == client.get(ids["dead"])
    with pytest.raises(JobFailed, match="is cancelled"):
        decide.result(ids["off"])
    with pytest.raises(InvalidInput, match="is of kind"):
        resize.result(ids["done"])


@pytest.mark.parametrize("value", ["text", None])
def test_a_return_value_of_the_wrong_type_is_an_error(value):
    @(mux := Mux()).task
    def count() -> int:
        return value

    with pytest.raises(EncodeError, match="the return value of count"):
        mux.dispatch(count)


@pytest.mark.parametrize("value", [{7: 2}, {"by_id": {7: 2}}])
def test_int_keys_under_a_bare_dict_are_refused_with_the_type_to_write(value):
    @(mux := Mux()).task
    def tally() -> dict:
        return value

    with pytest.raises(EncodeError) as raised:
        mux.dispatch(tally)
    assert str(raised.value).endswith(
        "is a dict[int, ...], but JSON keys are str; convert its keys, or annotate it with its type"
    )


def test_pydantic_models_are_parameters_and_return_values(mux, work):
    @mux.task
    def reverse(order: Order) -> list[Order]:
        return [Order(id=order.id, lines=order.lines[::-1])]

    job = reverse.enqueue(Order(id=UUID(int=1), lines=[1, 2]))
    work()
    assert reverse.result(job.id) == [Order(id=UUID(int=1), lines=[2, 1])]


def test_complete_in_takes_the_tasks_type(database, mux, work):
    conn = database.connect()

    @mux.task
    def book() -> UUID:
        conn.execute("CREATE TEMP TABLE booked (id int)")
        conn.execute("INSERT INTO booked VALUES (1)")
        pgqueue.current_job().complete_in(conn, UUID(int=7))
        conn.commit()
        return UUID(int=7)

    job = book.enqueue()
    work()
    assert book.result(job.id) == UUID(int=7)


def test_current_job_is_known_at_any_depth_and_only_inside(mux, work):
    def deep():
        return pgqueue.current_job().id

    task = mux.task(name="deep")(lambda: deep())
    job = task.enqueue()
    work()
    assert task.result(job.id) == job.id
    assert mux.dispatch(task) == Complete(0)
    with pytest.raises(InvalidInput, match="no job is running"):
        task()


def test_a_unique_field_may_be_left_to_its_default(mux):
    @mux.task(unique=Unique(fields=["user", "channel"]))
    def notify(text: str, user: int = 0, channel: str = "mail"): ...

    calls = [("a", 1), ("b", 1), ("c", 1, "sms"), ("d", 2), ("e",), ("f",)]
    duplicates = [notify.enqueue(*call).duplicate for call in calls]
    assert duplicates == [False, True, False, False, False, True]
    assert not notify.using(unique=False).enqueue("a", 1).duplicate


def test_an_old_job_outlives_a_renaming(client, mux, work):
    @mux.task(aliases=["old.greet"], retired=["fax"])
    def greet(name: str) -> str:
        return f"Hello, {name}"

    job = client.enqueue("old.greet", {"name": "Ada", "fax": 1})
    work()
    assert greet.result(job.id) == "Hello, Ada"


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (ConnectionResetError(), "retryable"),
        (ExceptionGroup("all", [ConnectionError(), KeyError()]), "retryable"),
        (Retry(), "retryable"),
        (ValueError("bug"), "dead"),
        (ExceptionGroup("some", [ConnectionError(), ValueError()]), "dead"),
    ],
)
def test_retry_on_lets_any_other_exception_kill_the_job(sqlite, error, state):
    client = sqlite.client()
    client.migrate()

    @(mux := Mux(client=client)).task(retry_on=[ConnectionError, KeyError])
    def fail():
        raise error

    fail.enqueue()
    job = Worker(client, mux).work_one()
    assert (job.state, job.attempt) == (state, 1)
    assert "tasks.py" not in (job.errors[0].traceback or "").replace("test_tasks.py", "")


def test_retry_on_does_not_affect_a_timeout(run):
    job = run(lambda job: job.sleep(5), timeout=0.01, retry_on=ConnectionError)
    assert job.state == "retryable"


def plain(n): ...


def unstorable() -> Mux: ...


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Request(plain, 1), r"@mux\.task, and write plain\.enqueue"),
        (lambda: Request(resize, 1), r"write resize\.enqueue"),
        (lambda: Mux().task(plain).enqueue(1), r"Mux\(client=client\).*plain\.request"),
        (lambda: Mux().task(lambda: None), "needs a name"),
        (lambda: Mux().task(functools.partial(plain, 1)), "needs a name"),
        (lambda: Mux().task("mail"), "name='mail'"),
        (lambda: Mux().task(unstorable), "return value of unstorable.*cannot be stored"),
        (lambda: Mux().task(plain, qeue="a"), "did you mean 'queue'"),
        (lambda: Mux().task(plain, bind=True), r"use pgqueue\.current_job"),
        (lambda: resize.using(countdown=5), "use delay="),
        (lambda: resize.using(timeout=5), "belongs to the handler"),
        (lambda: Mux().task(plain, retry_on=ValueError()), "an exception class"),
        (lambda: Mux(client="postgres://me:secret@db"), r"^a Mux takes a Client, not a str: Mux"),
    ],
)
def test_a_mistake_says_what_to_write(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()


def test_rqs_calls_say_what_to_write(sqlite):
    client = sqlite.client()
    for args, kwargs in [((1,), {}), ((1, 2), {}), ((), {"n": 1})]:
        with pytest.raises(InvalidInput, match=r"@mux\.task, and write plain\.enqueue"):
            client.enqueue(plain, *args, **kwargs)
        with pytest.raises(InvalidInput, match=r"write resize\.enqueue"):
            client.enqueue(resize, *args, **kwargs)
    with pytest.raises(InvalidInput, match="args as one dict"):
        client.enqueue("add", 1, 2)


def test_celerys_calls_say_what_to_write():
    with pytest.raises(AttributeError, match=r"write resize\.enqueue"):
        resize.delay(1)
    with pytest.raises(AttributeError, match=r"write resize\.using"):
        resize.apply_async((1,))
