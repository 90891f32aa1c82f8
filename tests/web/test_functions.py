"""A durable function's page."""

import pytest

from pgqueue import MoveToDlq, Mux, Request, Worker, current_job
from pgqueue.web import Access
from tests.web.site import Site


@pytest.fixture
def ran():
    return []


@pytest.fixture
def work(client, ran):
    mux = Mux()
    mux.task(name="label")(lambda parcel: f"label-{parcel}")
    mux.task(name="release")(lambda: None)

    @mux.task(name="fulfil")
    def fulfil(undo=False):
        job = current_job()
        if undo:
            job.undo("release", Request("release"))
        job.step("reserve", lambda: ran.append("reserve"))
        payment = job.wait_for("paid:7", timeout=3600)
        job.map("labels", [Request("label", {"parcel": n}) for n in payment["parcels"]])
        job.step("book", lambda: ran.append("book"))
        return MoveToDlq(f"the courier refused {payment['token']}")

    return lambda: Worker(client, mux).drain()


PAYMENT = {"parcels": [1, 2], "token": "tok_51Hx9aa2"}


def test_a_waiting_function_is_signalled_and_then_retried_from_a_step(site, client, work, ran):
    id = client.enqueue("fulfil").id
    work()
    waiting = site.get(f"/jobs/{id}")
    assert "waits for paid:7, until" in waiting.text
    assert "Retry from here" not in waiting.text
    assert f"Woke job {id}." in site.submit(waiting, "Run from the top").text
    assert work().waiting == 1
    looker = Site(client, authorize=lambda request: Access(actions="retry"))
    assert "Send signal" not in looker.get(f"/jobs/{id}").text
    refused = site.submit(waiting, "Send signal", payload="{parcels}")
    assert (refused.status, refused.values("value", name="payload")) == (400, ["{parcels}"])
    payload = '{"parcels": [1, 2], "token": "tok_51Hx9aa2"}'
    empty = site.submit(waiting, "Send signal")
    assert "It has no payload" in empty.text
    again = site.submit(waiting, "Send signal")
    question = site.submit(refused, "Send signal", payload=payload)
    assert "Signalled paid:7." in site.submit(question, "Send the signal").text
    assert "Nothing was sent" in site.submit(empty, "Send the signal").text
    work()
    assert "no longer waits for paid:7" in site.submit(again, "Send the signal").text

    dead = site.get(f"/jobs/{id}")
    for words in ["got the signal paid:7", "2 completed", '["label-1", "label-2"]']:
        assert words in dead.text
    assert "tok_51Hx9aa2" not in dead.source
    for path in "/log", "/jobs", "/dead", f"/jobs/{id}/edit", "/find?q=courier":
        assert "tok_51Hx9aa2" not in site.get(path).source
    assert "No job matches" in site.get("/find", q="tok_51").text
    assert len(site.get("/jobs", parent=id).job_ids) == 2
    question = site.get("/confirm/step", action="retry", id=id, step="labels")
    assert "map labels succeeded step book succeeded Retry" in question.text
    stale = site.get("/confirm/step", action="retry", id=id, step="book")
    assert f"Retried job {id} from labels." in site.submit(question, "Retry job").text
    work()
    assert ran == ["reserve", "book", "book"]
    assert site.submit(stale, "Retry job").status == 409


def test_a_step_that_failed_is_shown_and_a_stopped_job_is_retried(site, client):
    mux, values = Mux(), ["fine", {1, 2}]

    @mux.handler("order")
    def order(job):
        try:
            job.step("charge", lambda: int("<b>"))
        except ValueError:
            job.step("invoice", values.pop)

    id = client.enqueue("order").id
    Worker(client, mux).drain()
    page = site.get(f"/jobs/{id}")
    for words in ["charge step that failed", "ValueError: invalid literal", "Retry from here"]:
        assert words in page.text
    assert "<b>" not in page.source
    site.submit(site.get("/confirm/step", action="retry", id=id, step="invoice"), "Retry job")
    assert Worker(client, mux).drain().completed == 1


def test_a_retry_from_the_step_that_killed_a_job_repeats_no_other(site, client, ran):
    mux, prices = Mux(), ["5", "none"]

    @mux.handler("order")
    def order(job):
        job.step("charge", lambda: ran.append("charge"))
        job.step("ship", lambda: int(prices.pop()))

    id = client.enqueue("order", max_attempts=1).id
    Worker(client, mux).drain()
    page = site.get(f"/jobs/{id}")
    assert "ship step that failed" in page.text
    nearest, earlier = [link for link in page.values("href") if "/confirm/step" in link]
    assert "step charge succeeded step ship failed" in site.get(earlier).text
    question = site.get(nearest)
    assert "charge" not in question.text
    site.submit(question, "Retry job")
    assert (Worker(client, mux).drain().completed, ran) == (1, ["charge"])


def test_only_the_steps_that_a_job_can_be_retried_from_are_offered(site, client):
    mux = Mux()

    @mux.handler("order")
    def order(job):
        job.step("reserve", lambda: None)
        job.call("pay", Request("pay"))

    @mux.handler("pay")
    def pay(job):
        job.undo("refund", Request("refund"))
        return MoveToDlq("declined")

    id = client.enqueue("order", max_attempts=1).id
    Worker(client, mux).drain()
    client.cancel(id)
    assert "Retry" not in site.get(f"/jobs/{id}").text
    assert site.get("/confirm/step", action="retry", id=id, step="pay").status == 409
    mux.handler("refund")(lambda job: None)
    Worker(client, mux).drain()
    assert site.get(f"/jobs/{id}").text.count("Retry from here") == 2


def test_a_function_whose_undos_have_run_offers_no_retry(site, client, work):
    client.signal("paid:7", PAYMENT)
    id = client.enqueue("fulfil", {"undo": True}).id
    work()
    [undo] = client.jobs(kind="release")
    page = site.get(f"/jobs/{id}")
    assert f"undo by release #{undo.id} completed" in page.text
    assert "It cannot be retried" in page.text
    assert "Retry" not in page.text
    assert f"Parent #{id}" in site.get(f"/jobs/{undo.id}").text


def test_a_cancel_says_that_it_stops_children_and_starts_undos(site, client, work):
    client.signal("paid:7", PAYMENT)
    client.pause(kind="label")
    id = client.enqueue("fulfil", {"undo": True}).id
    work()
    question = site.get("/confirm", action="cancel", id=id)
    assert "This starts the undos of 1 job" in question.text
    assert "This also cancels 2 dependent jobs" in question.text
    assert "retry it later" not in question.text
    site.submit(question, "Cancel 1 job")
    work()
    retry = site.get("/confirm", action="retry", state="cancelled", kind="fulfil")
    assert "There is no job to retry" in retry.text
    assert f"leaves out 1 job. #{id} It recorded undos" in retry.text


def test_a_long_timeline_has_pages(site, client, work, monkeypatch):
    monkeypatch.setattr("pgqueue.web.jobs.MAX_CALLS", 2)
    client.signal("paid:7", PAYMENT)
    id = client.enqueue("fulfil").id
    work()
    newest = site.get(f"/jobs/{id}")
    [link] = newest.values("href", rel="next")
    older = site.get(link)
    assert ("book step" in newest.text, "reserve step" in newest.text) == (True, False)
    assert ("reserve step" in older.text, "labels" in older.text) == (True, False)
    assert older.values("href", rel="next") == []
