"""An action applies to what the operator saw, and only possible ones are offered."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import Batch, Limit, Mux, Request, Unique, Worker
from pgqueue.client import actions
from pgqueue.client.operators import act_on_job
from pgqueue.web import Access
from tests.web.site import Site, bury


def test_a_button_is_refused_once_its_job_is_not_as_it_was_shown(site, client):
    id = client.enqueue("charge", delay=3600).id
    scheduled = site.get(f"/jobs/{id}")
    client.cancel(id)
    refused = site.submit(scheduled, "Run now")
    assert (refused.status, client.get(id).state) == (409, "cancelled")
    assert "has changed since you saw it, and is now cancelled" in refused.text
    assert "Retried job" in site.submit(refused, "Retry").text

    bury(client, "declined", 0)
    dead = site.get(f"/jobs/{id}")
    client.retry(id)
    bury(client, "declined again", 0)
    assert (site.submit(dead, "Retry").status, client.get(id).state) == (409, "dead")


def test_a_job_that_has_only_fallen_due_is_still_the_one_that_was_seen(site, client):
    id = client.enqueue("charge", delay=3600).id
    page, question = site.get(f"/jobs/{id}"), site.get("/confirm", action="cancel", id=id)
    client.update(id, delay=0)
    assert f"Made job {id} due now." in site.submit(page, "Run now").text
    assert f"Cancelled job {id}." in site.submit(question, "Cancel 1 job").text


def test_a_confirmed_delete_spares_the_jobs_that_were_retried_since(site, client):
    first, _, last = ids = bury(client, "declined", 3)
    question = site.get("/confirm", action="delete", id=ids)
    client.retry(first)
    client.retry(last)
    form = {"id": ids, "seen": question.values("value", name="seen")}
    assert "Deleted 1 job. Skipped 2" in site.submit(question, "Delete 3 jobs", **form).text
    assert client.ids() == [last, first]


def test_a_question_counts_only_the_jobs_that_the_action_is_for(site, client):
    (dead,) = bury(client, "declined")
    pending = client.enqueue("ship", after=[dead], delay=60).id
    question = site.get("/confirm", action="retry", id=[dead, pending])
    assert "Retry 1 job?" in question.text
    assert f"leaves out 1 job. #{pending} It is pending." in question.text
    assert site.post("/do/jobs", action="retry", id=pending).status == 409
    assert "There is no job to cancel" in site.get("/confirm", action="cancel", id=dead).text
    assert act_on_job(client, actions.RETRY, pending) is actions.LEFT_PENDING


def test_a_workflow_that_succeeded_has_nothing_to_retry(site, client):
    batch, mux = Batch("photos", [Request("resize")]), Mux()
    batch.on_failure(Request("alert"))
    id = client.start(batch).id
    mux.handler("resize")(lambda job: None)
    Worker(client, mux).drain()
    assert client.workflow(id).callbacks == {"on_failure": "cancelled"}
    assert "Retry" not in site.get(f"/workflows/{id}").text
    assert "no job left to retry" in site.get("/confirm/workflow", action="retry", id=id).text
    assert client.retry_workflow(id) == 0


def test_a_stale_edit_comes_back_with_the_other_change_in_it(site, client):
    (id,) = bury(client, "bounced", args={"to": "ada@exmaple.com"})
    form = site.get(f"/jobs/{id}/edit")
    client.update(id, args={"to": "ada@example.com"}, max_attempts=7)
    refused = site.submit(form, "Save", priority="5", max_attempts="9")
    assert (refused.status, client.get(id).priority) == (409, 0)
    assert "changed “Max attempts”. The form now has their value. You had typed: 9" in refused.text
    assert "Changed the priority of" in site.submit(refused, "Save").text
    job = client.get(id)
    assert (job.args, job.max_attempts, job.priority) == ({"to": "ada@example.com"}, 7, 5)


def test_save_and_run_now_does_not_bring_back_a_job_that_was_cancelled(site, client):
    id = client.enqueue("charge", delay=3600).id
    form = site.get(f"/jobs/{id}/edit")
    client.cancel(id)
    assert site.submit(form, "Save and run now", priority="5").status == 409
    assert (client.get(id).state, client.get(id).priority) == ("cancelled", 0)


def saved_together(client, path, button, field):
    """The statuses of four saves of one form, each of which types its own number in the field."""
    together, sites = threading.Barrier(4), [Site(client) for _ in range(4)]
    forms = [site.get(path) for site in sites]

    def save(site, form, value):
        together.wait(30)
        return site.submit(form, button, **{field: str(value)}).status

    with ThreadPoolExecutor(4) as pool:
        return sorted(pool.map(save, sites, forms, range(11, 15)))


def test_of_several_saves_at_one_moment_only_one_counts(client):
    id = client.enqueue("charge").id
    client.set_schedule("report", Request("report"), cron="@yearly")
    client.set_limit(Limit(rate=10), queue="mail")
    for form in [
        (f"/jobs/{id}/edit", "Save", "priority"),
        ("/schedules/edit?editing=report", "Save", "priority"),
        ("/limits?name=mail", "Set limit", "rate"),
    ]:
        assert saved_together(client, *form) == [200, 409, 409, 409], form


@pytest.mark.parametrize(
    ("unique", "words", "fixed"),
    [
        (Unique(), "unique by its args,", ["args"]),
        (Unique(fields=["order"], per_queue=True), "unique by its order and queue,", ["queue"]),
        (Unique(key="a"), "Max attempts", []),
    ],
)
def test_what_a_unique_key_comes_from_is_not_offered_for_editing(
    site, client, unique, words, fixed
):
    id = client.enqueue("charge", {"order": 7}, unique=unique).id
    form = site.get(f"/jobs/{id}/edit")
    assert words in form.text
    assert [each["name"] for _, each in form.elements if "readonly" in each] == fixed
    assert "Changed the priority" in site.submit(form, "Save", priority="1").text


def test_an_edit_warns_of_a_queue_that_looks_misspelt(site, client):
    id = client.enqueue("charge", queue="slow").id
    page = site.submit(site.get(f"/jobs/{id}/edit"), "Save", queue="defualt")
    assert "No worker handles charge in queue defualt." in page.text
    assert "did you mean default?" in page.text
    assert "did you mean" not in site.submit(site.get(f"/jobs/{id}/edit"), "Save", queue="a").text


def test_a_limit_keeps_its_window_and_another_operators_change(site, client):
    client.set_limit(Limit(rate=10, per=60), queue="mail")
    site.submit(site.get("/limits"), "Set limit", name="mail", rate="20")
    assert client.stats().limits[0].limit == Limit(rate=20, per=60)
    form = site.get("/limits", name="mail")
    client.set_limit(Limit(rate=5, per=60), queue="mail")
    assert site.submit(form, "Clear").status == 409
    assert site.submit(form, "Set limit", name="other").status == 409
    refused = site.submit(form, "Set limit", concurrency="2")
    assert refused.status == 409
    site.submit(refused, "Set limit")
    assert [row.limit for row in client.stats().limits] == [Limit(concurrency=2, rate=5, per=60)]


def test_a_schedule_that_has_changed_is_neither_fired_nor_deleted(site, client):
    client.set_schedule("report", Request("report"), cron="@yearly")
    page = site.get("/schedules")
    question = site.get("/confirm/stored-schedule", action="forget", name="report")
    client.set_schedule("report", Request("invoice"), cron="@yearly")
    assert site.submit(page, "Fire now").status == 409
    assert site.submit(question, "Delete schedule").status == 409
    assert (client.count(), len(client.schedules())) == (0, 1)


@pytest.mark.parametrize(("until", "shorter"), [(None, "1s"), (None, "0"), (3600, "30m")])
def test_a_pause_never_shortens_a_hold(client, until, shorter):
    site = Site(client, authorize=lambda request: Access(actions="pause"))
    client.pause("mail", until=until)
    holds = client.holds()
    refused = site.post("/do/hold", action="pause", queue="mail", duration=shorter)
    assert ("resume it first" in refused.text, client.holds()) == (True, holds)
    site.post("/do/hold", action="pause", queue="mail")
    assert [hold.until for hold in client.holds()] == [None]


def test_a_resume_names_the_holds_that_remain(site, client):
    client.enqueue_many([Request("sync", group="acme", queue="mail"), Request("sync", group="b")])
    client.pause(group="acme")
    client.pause("mail")
    client.pause("empty")
    paused = site.get("/groups")
    page = site.submit(paused, "Resume")
    assert "Resumed group acme. Still paused: queue mail." in page.text
    assert "acme partly paused" in page.text
    assert page.text.count("partly paused") == 1
    assert "Group acme was not paused." in site.post("/do/hold", action="resume", group="acme").text


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_errors_speak_of_the_fields_of_the_form(site, client):
    (id,) = bury(client, "declined")
    job, limit = (f"/jobs/{id}/edit", "Save"), ("/limits", "Set limit")
    schedule = ("/schedules/edit", "Show next runs")
    for (path, button), typed, words in [
        (job, {"max_attempts": "0"}, "Max attempts must be"),
        (limit, {"name": "a"}, "Fill in “Jobs at once”, “Starts” or both"),
        (limit, {"name": "a", "concurrency": "0"}, "Jobs at once must be"),
        (limit, {"name": "a", "rate": "1", "per": "0"}, "Per seconds must be"),
        (limit, {"name": "a", "rate": "1", "group": "b", "per_group": "on"}, "untick “For each"),
        (("/groups", "Pause jobs"), {"group": "a", "duration": "soon"}, "For: 'soon' is no"),
        (schedule, {}, "fill in either “Cron” or “Or every”"),
        (schedule, {"every": "5m", "tz": "Europe/Rome"}, "empty “Time zone”"),
    ]:
        assert words in site.submit(site.get(path), button, **typed).text
