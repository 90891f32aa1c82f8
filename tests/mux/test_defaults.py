"""A Mux's defaults."""

import pytest

from pgqueue import InvalidInput, Limit, Mux, Unique, Worker, for_chunks
from pgqueue.model.options import Options
from pgqueue.runtime.routes import HandlerOptions


def noop(*args): ...


def task_on(mux, **options):
    return mux.task(lambda n=0: None, **{"name": "task"} | options)


FOR_HANDLERS = {
    "timeout": 7,
    "backoff": 3,
    "retry_on": OSError,
    "middleware": [for_chunks(noop)],
    "limit": Limit(concurrency=2),
    "capture_logs": True,
    "isolate": True,
    "on_failure": noop,
    "at_most_once": True,
}
FOR_JOBS = {
    "queue": "mail",
    "priority": 3,
    "delay": 5,
    "expires": 60,
    "max_attempts": 2,
    "tags": ["a"],
    "meta": {"b": 1},
    "unique": Unique(fields=["n"]),
    "group": "acme",
    "sequence": "one",
    "after": [1],
}


def test_every_option_is_tried_here():
    options = {*Options.__annotations__, *HandlerOptions.__annotations__}
    assert options - {*FOR_HANDLERS, *FOR_JOBS} == {"aliases", "run_at"}


@pytest.mark.parametrize(("option", "value"), (FOR_HANDLERS | FOR_JOBS).items())
def test_a_default_acts_as_the_option_does(option, value):
    given, default, plain = Mux(), Mux(defaults={option: value}), Mux()
    tasks = task_on(given, **{option: value}), task_on(default), task_on(plain)
    if option in FOR_JOBS:
        first, second, third = (task.request().spec() for task in tasks)
    else:
        first, second, third = (
            getattr(m.routes()["task"], option) for m in (given, default, plain)
        )
    assert first == second != third


def test_every_kind_of_handler_takes_them():
    mux = Mux(defaults={"timeout": 7, "limit": Limit(concurrency=1), "queue": "mail"})
    mux.handler("one", aliases=["old"])(noop)
    mux.chunk_handler("many", size=2)(noop)
    mux.fallback(noop)
    routes = mux.routes()
    assert {kind: route.timeout for kind, route in routes.items()} == dict.fromkeys(routes, 7)
    assert [kind for kind, route in routes.items() if not route.limit] == [None]


def test_an_option_of_its_own_wins_even_if_it_is_none():
    mux = Mux(defaults={"timeout": 7, "at_most_once": True, "expires": 60, "queue": "mail"})
    task = task_on(mux, timeout=None, at_most_once=False, expires=None, queue="own")
    route, spec = mux.routes()["task"], task.request().spec()
    assert (route.timeout, route.at_most_once) == (None, False)
    assert (spec.expires_after, spec.queue) == (None, "own")
    assert task.using(queue="call").request().queue == "call"


def test_an_included_mux_takes_those_that_it_lacks_whenever_it_is_included():
    inner, middle = Mux(defaults={"timeout": 1}), Mux(defaults={"timeout": 2, "priority": 2})
    outer = Mux(defaults={"timeout": 3, "priority": 3, "queue": "outer", "capture_logs": True})
    task = task_on(inner)
    early = task.using(group="acme")
    inner.every(60, task)
    outer.every(60, early.request(1), name="other")
    middle.include(inner)
    outer.include(middle)
    for mux in (inner, outer):
        route = mux.routes()["task"]
        assert (route.timeout, route.capture_logs) == (1, True)
    specs = [early.request().spec(), *(schedule.spec for schedule in outer.schedules())]
    assert [(spec.priority, spec.queue) for spec in specs] == [(2, "outer")] * 3

    outer.defaults = {}
    assert task.request().queue == outer.schedules()[0].spec.queue == "default"
    assert outer.routes()["task"].capture_logs is None


def test_a_worker_has_the_defaults_of_the_mux_that_it_runs():
    task_on(inner := Mux())
    outers = [Mux(defaults={"timeout": seconds}) for seconds in (1, 2)]
    for outer in outers:
        outer.include(inner)
    assert [outer.routes()["task"].timeout for outer in outers] == [1, 2]


def test_a_mux_may_still_be_included_twice():
    task_on(inner := Mux())
    outer, middle = Mux(defaults={"backoff": 1}), Mux()
    middle.include(inner)
    outer.include(middle)
    outer.include(inner)
    assert outer.routes()["task"].backoff(1) == 1


def test_they_decide_how_a_job_ends(client):
    mux = Mux(client=client, defaults={"max_attempts": 1, "timeout": 0.01})
    mux.handler("slow")(lambda job: job.sleep(30))
    failing = mux.task(name="failing")(lambda: 1 / 0)
    ids = failing.enqueue().id, client.enqueue("slow", max_attempts=1).id
    assert Worker(client, mux).work_inline().dead == 2
    assert "timeout" in client.get(ids[1]).errors[0].message.lower()


@pytest.mark.parametrize(
    ("defaults", "message"),
    [
        ({"timout": 1}, "did you mean 'timeout'"),
        ({"max_retries": 0}, "use max_attempts="),
        ({"timeout": -1}, "timeout"),
        ({"max_attempts": 0}, "max_attempts"),
        ({"aliases": ["old"]}, "describes one task"),
        (["timeout"], "a dict of options"),
    ],
)
def test_a_bad_default_is_refused_at_once(defaults, message):
    with pytest.raises(InvalidInput, match=message):
        Mux(defaults=defaults)
