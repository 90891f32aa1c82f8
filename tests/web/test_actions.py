import random

from pgqueue import Batch, Limit, Request
from pgqueue.web import app, forms
from tests.support.waiting import eventually
from tests.web.site import bury


def test_one_job(site, client):
    (id,) = bury(client, "declined")
    page = site.post("/do/jobs", action="retry", id=id, back=f"/jobs/{id}")
    assert f"Retried job {id}." in page.text
    assert client.get(id).state == "available"
    assert "Retried job" not in site.get(f"/jobs/{id}").text
    site.post("/do/jobs", action="cancel", id=id)
    assert client.get(id).state == "cancelled"
    again = site.post("/do/jobs", action="cancel", id=id)
    assert (again.status, "already ended" in again.text) == (409, True)
    site.post("/do/jobs", action="delete", id=id)
    assert client.count() == 0
    assert site.post("/do/jobs", action="delete", id=id).status == 404


def test_selected_jobs_skip_those_that_have_gone(site, client):
    first, gone, last, spared = bury(client, "declined", 4)
    assert "Delete 3 jobs?" in site.get("/confirm", action="delete", id=[first, gone, last]).text
    client.delete(gone)
    page = site.post("/do/jobs", action="delete", id=[first, gone, last])
    assert "Deleted 2 jobs. Skipped 1" in page.text
    assert [job.id for job in client.jobs()] == [spared]


def test_all_matching_goes_beyond_the_page_and_no_further_than_the_filters(site, client):
    client.enqueue_many([Request("a")] * 120 + [Request("b")] * 5, queue="mail")
    client.enqueue("a")
    everything = site.get("/confirm", action="cancel", state="available", queue="mail")
    assert "Cancel 125 jobs?" in everything.text
    filters = {"action": "cancel", "state": "available", "kind": "a", "queue": "mail"}
    question = site.get("/confirm", **filters)
    assert "Cancel 120 jobs?" in question.text
    assert client.count(state="cancelled") == 0
    assert "Cancelled 120 jobs." in site.post("/do/jobs", **filters, among=question.among).text
    assert client.count(state="available") == 6


def test_a_confirmation_covers_only_the_jobs_that_it_counted(site, client):
    older = client.enqueue("late").id
    revived, *_ = bury(client, "declined", 3)
    form = {"action": "delete", "state": "dead"}
    question = site.get("/confirm", **form)
    assert "Delete 3 jobs?" in question.text
    (newer,) = bury(client, "declined", kind="late")
    client.retry(revived)
    page = site.post("/do/jobs", **form, among=question.among)
    assert "Deleted 2 jobs. Skipped 1" in page.text
    assert client.ids() == [newer, revived, older]
    assert client.ids(state="dead") == [newer, older]


def test_a_confirmation_says_when_it_covers_only_the_newest(site, client, monkeypatch):
    monkeypatch.setattr(forms, "MAX_CONFIRMED", 2)
    oldest, *_ = bury(client, "declined", 3)
    question = site.get("/confirm", action="delete", state="dead")
    assert "Delete 2 jobs?" in question.text
    assert "More jobs match" in question.text
    site.post("/do/jobs", action="delete", state="dead", among=question.among)
    assert client.ids() == [oldest]


def test_the_most_jobs_fit_in_a_form_however_far_apart():
    ids = sorted(random.Random(1).sample(range(1, 10**10), forms.MAX_CONFIRMED))
    packed = forms.pack_ids(ids)
    assert len(packed) < app.MAX_FORM - 10_000
    assert forms.unpack_ids(packed) == ids


def test_a_doubtful_bulk_action_changes_nothing(site, client):
    (id,) = bury(client, "declined")
    for form in [
        {},
        {"kind": "charge"},
        {"state": "dead", "qeue": "mail"},
        {"state": "dead", "id": id},
        {"state": "dead", "id": ""},
        {"state": ["dead", "completed"]},
        {"state": "running"},
        {"id": [id, "x"]},
        {"state": "dead"},
        {"state": "dead", "among": "é"},
        {"state": "dead", "among": forms.pack_ids([id])[:-4]},
        {"state": "dead", "among": forms.pack_ids(range(forms.MAX_CONFIRMED + 1))},
    ]:
        assert site.post("/do/jobs", action="delete", **form).status == 400, form
    stale = {"state": "dead", "error": "0123456789abcdef", "among": forms.pack_ids([id])}
    assert "No job was changed. Skipped 1" in site.post("/do/jobs", action="delete", **stale).text
    assert client.count(state="dead") == 1


def test_pause_and_resume(site, client):
    site.post("/do/hold", action="pause", queue="mail/eu")
    assert client.stats().queues["mail/eu"].paused
    site.post("/do/hold", action="resume", queue="mail/eu")
    assert not any(queue.paused for queue in client.stats().queues.values())


def test_set_and_clear_a_limit(site, client):
    target = {"on": "kind", "name": "charge"}
    site.post(
        "/do/limit", action="set", **target, concurrency="", rate=" 5", per="0.5", per_group=1
    )
    for wrong in [{}, {"concurrency": "0"}, {"rate": "1", "per": "nan"}, {"rate": "1.5"}]:
        assert site.post("/do/limit", action="set", **target, **wrong).status == 400
    (stored,) = client.stats().limits
    assert (stored.on, stored.limit) == ("kind", Limit(rate=5, per=0.5, per_group=True))
    site.post("/do/limit", action="clear", **target)
    assert client.stats().limits == []


def test_schedules_and_running_jobs(site, client, shop):
    name = "yearly_thumbnails"
    page = site.post("/do/schedule", action="fire", name=name, back="/schedules")
    (fired,) = client.jobs(limit=1)
    assert f"Fired {name} as job {fired.id}." in page.text
    assert client.wait(fired.id, timeout=30).state == "completed"
    for action, paused in [("pause", True), ("resume", False)]:
        site.post("/do/schedule", action=action, name=name)
        assert client.schedules()[0].paused is paused
    assert site.post("/do/schedule", action="fire", name="none").status == 404

    (running,) = client.jobs(kind="export_orders")
    assert site.post("/do/jobs", action="delete", id=running.id).status == 409
    site.post("/do/jobs", action="cancel", id=running.id)
    eventually(lambda: client.get(running.id).state == "cancelled")


def test_cancel_and_retry_a_workflow(site, client):
    id = client.start(Batch("photos", [Request("resize")] * 3)).id
    assert "It has 3 jobs left" in site.get("/confirm/workflow", action="cancel", id=id).text
    assert "Cancelled 3 jobs." in site.post("/do/workflow", action="cancel", id=id).text
    page = site.get("/confirm/workflow", action="retry", id=id)
    assert "Retry 3 jobs?" in page.text
    client.extend(id, [Request("resize")])
    client.cancel_workflow(id)
    site.post("/do/workflow", action="retry", id=id, among=page.among)
    assert (client.count(state="available"), client.count(state="cancelled")) == (3, 1)
