"""Editing jobs and schedules."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from pgqueue import InvalidInput, Mux, Request, Unique, Worker, kind, new_key
from pgqueue.drivers import Mode
from pgqueue.model.masking import MASK, masked
from pgqueue.web import Access
from pgqueue.web.secrets import check_still_masked, restored
from tests.web.site import PAGES, Site, bury

TOKEN = "tok_51Hx9aa2"
ARGS = {"order": 7, "api_token": TOKEN, "db": "postgresql://ada:hunter22@db/shop", "rush": 1}


def test_an_edit_keeps_what_was_masked_and_retries(site, client):
    (id,) = bury(client, "no such order", args=ARGS, meta={"secret": "sesame-1"})
    form = site.get(f"/jobs/{id}/edit")
    assert TOKEN not in form.source and "sesame-1" not in form.source
    args = json.dumps(masked(ARGS) | {"order": 8, "rush": True})
    page = site.submit(form, "Save and retry", args=args, priority="-3")
    assert f"Changed the args, priority of job {id}. Retried job {id}." in page.text
    job = client.get(id)
    assert json.dumps(job.args) == json.dumps(ARGS | {"order": 8, "rush": True})
    assert (job.meta, job.priority, job.state) == ({"secret": "sesame-1"}, -3, "available")
    assert "order" not in client.actions()[0].target
    assert "has changed since" in site.submit(form, "Save", queue="other").text
    assert "Nothing was changed" in site.submit(site.get(f"/jobs/{id}/edit"), "Save").text


def test_a_refused_edit_keeps_the_form_and_changes_nothing(site, client):
    (id,) = bury(client, "declined", args=ARGS)
    for args, words in [
        ("{order: 8}", "it is not JSON"),
        ("null", "cannot be changed to null"),
        (json.dumps({"note": MASK}, ensure_ascii=False), "changed or moved"),
        (json.dumps(masked(ARGS)).replace("shop", "other"), "changed or moved"),
    ]:
        page = site.submit(site.get(f"/jobs/{id}/edit"), "Save and retry", args=args)
        assert (page.status, words in page.text, args in page.text) == (400, True, True)
    editor = Site(client, authorize=lambda request: Access(actions="edit"))
    assert editor.submit(editor.get(f"/jobs/{id}/edit"), "Save", retry="too").status == 403
    assert Site(client, read_only=True).get(f"/jobs/{id}/edit").status == 403
    assert (client.get(id).args, client.get(id).state) == (ARGS, "dead")


def test_args_that_are_too_large_to_show_are_left_alone(site, client):
    id = client.enqueue("import", args := {"rows": "x" * 70_000}).id
    form = site.get(f"/jobs/{id}/edit")
    assert "Its args cannot be shown here" in form.text
    assert site.submit(form, "Save", args="{}", queue="a").status == 400
    assert "Changed the queue" in site.submit(form, "Save", queue="bulk").text
    assert (client.get(id).args, client.get(id).queue) == (args, "bulk")


def test_a_mask_stands_only_for_the_value_in_its_own_place():
    real = [{"user": "ada", "password": "first"}, {"user": "bob", "password": "second"}]
    ada, bob = shown = masked(real)
    assert restored([ada, bob | {"n": 1}, 3], shown, real) == [real[0], real[1] | {"n": 1}, 3]
    assert restored([ada | {"password": "new"}, bob], shown, real)[0]["password"] == "new"
    for moved in [bob, ada], [bob], [{}, ada, bob], [ada, bob | {"password": MASK[1:]}]:
        with pytest.raises(InvalidInput, match="changed or moved"):
            restored(moved, shown, real)
    header, renamed = ["Authorization", TOKEN], ["Comment", MASK]
    with pytest.raises(InvalidInput, match="would reveal"):
        check_still_masked(renamed, restored(renamed, masked(header), header), ())


def test_a_schedule_is_saved_only_once_its_next_runs_were_shown(site, client):
    blank = site.get("/schedules/edit")
    assert "Save" not in blank.text
    fields = {"name": "report", "kind": "report", "tz": "europe/rome"}
    wrong = site.submit(blank, "Show next runs", **fields, cron="0 25 * * *")
    assert "hour" in wrong.text and "Next runs" not in wrong.text
    preview = site.submit(wrong, "Show next runs", cron="0 3 1 1 *")
    assert preview.text.count("03:00:00 CET") == 5
    changed = site.submit(preview, "Save", cron="0 4 1 7 *")
    assert "its timing has changed" in changed.text.lower() and "04:00:00 CEST" in changed.text
    assert client.schedules() == []
    assert "Created schedule report. No worker handles" in site.submit(changed, "Save").text
    assert client.schedules()[0].timing == "0 4 1 7 * (Europe/Rome)"
    assert "already a schedule" in site.submit(preview, "Save", queue="other").text
    site.submit(
        site.get("/confirm/stored-schedule", action="forget", name="report"), "Delete schedule"
    )
    assert client.schedules() == []


def test_a_schedule_keeps_its_bounds_through_an_edit(site, client):
    fields = {"name": "trial", "kind": "remind", "every": "14d", "start": "2090-01-01 09:00:00.5Z"}
    blank = site.get("/schedules/edit")
    preview = site.submit(blank, "Show next runs", **fields, end="2090-01-20 00:00Z")
    assert preview.text.count("Jan 2090, 09:00:00") == 2
    site.submit(preview, "Save")
    [before] = client.schedules()
    site.submit(site.get("/schedules/edit", editing="trial"), "Save", queue="slow")
    [after] = client.schedules()
    assert (after.queue, after.start, after.end) == ("slow", before.next_run_at, before.end)
    assert after.end.day == 20


def test_the_list_of_schedules_shows_an_end_and_a_skipped_run(site, client):
    end = datetime(2020, 1, 1, tzinfo=UTC)
    client.set_schedule("poll", Request("poll", unique=True), every=60, end=end)
    client.fire_schedule("poll"), client.fire_schedule("poll")
    page = site.get("/schedules").text
    assert "ended" in page and "skipped" in page


def test_editing_a_schedule_keeps_its_secrets_and_other_options(site, client):
    options = {"tags": ["eu"], "meta": {"a": 1}, "unique": Unique(period=60), "expires": 30}
    client.set_schedule("sync", Request("sync", ARGS, **options), every=90.5, jitter=2)
    [before] = client.schedules()
    form = site.get("/schedules/edit", editing="sync")
    assert TOKEN not in form.source
    site.submit(form, "Save", args=json.dumps(masked(ARGS) | {"order": 8}), queue="slow")
    [after] = client.schedules()
    assert (after.args, after.every, after.jitter) == (ARGS | {"order": 8}, 90.5, 2)
    assert after.options == before.options | {"queue": "slow"}
    assert options.items() <= after.options.items()
    stale = site.submit(form, "Save", priority="4")
    assert "has changed since" in stale.text
    assert "Someone else has changed “Queue”" in site.submit(form, "Show next runs").text
    site.submit(stale, "Save")
    [last] = client.schedules()
    assert (last.args, last.options) == (after.args, after.options | {"priority": 4})


def test_a_declared_schedule_is_not_edited(site, client):
    mux = Mux()
    mux.handler("tick")(lambda job: None)
    mux.cron("@yearly", Request("tick"))
    with Worker(client, mux):
        assert "declared in a worker's code" in site.get("/schedules/edit", editing="tick").text
        assert site.post("/do/stored-schedule", action="forget", name="tick").status == 409


def test_what_the_dashboard_has_no_key_for_is_marked_and_kept(site, client, database):
    keyed = database.client(keys=[new_key()])
    (id,) = bury(keyed, "order 7 has no price", args=ARGS)
    keyed.set_schedule("sync", Request("sync", ARGS), cron="@yearly")
    marker = str(client.get(id).args)
    for path in [*PAGES, f"/jobs/{id}"]:
        page = site.get(path)
        assert (page.status, "has no price" in page.text) == (200, False), path
    assert f"Args{marker}" in page.text
    refused = site.get("/find", q="price")
    assert (refused.status, refused.values("value", name="q")[-1]) == (400, "price")
    assert site.get("/schedules/edit", editing="sync").status == 409
    form = site.get(f"/jobs/{id}/edit")
    assert site.submit(form, "Save", args="{}", queue="a").status == 400
    assert "Changed the queue" in site.submit(form, "Save", queue="bulk").text
    assert keyed.get(id).args == ARGS

    with_key = Site(keyed)
    assert "order 7 has no price" in with_key.get("/find", q="price").text
    with_key.submit(with_key.get(f"/jobs/{id}/edit"), "Save", args='{"order": 8}')
    assert (keyed.get(id).args, str(client.get(id).args)) == ({"order": 8}, marker)


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_secret_that_an_edit_or_a_retry_drops_stays_masked(client, database, encrypted):
    client = database.client(keys=[new_key()]) if encrypted else client
    site, mux = Site(client), Mux()

    @mux.handler("sync", capture_logs=True)
    def sync(job):
        session = job.step("login", lambda: {"token": f"hidden-step-{job.attempt}"})
        logging.getLogger("app").warning("Sending %s", job.meta["secret"])
        raise ValueError(f"{job.args['password']} and {session['token']} were refused")

    args = {"password": "hidden-word", "api_key": "never-quoted"}
    id = client.enqueue("sync", args, meta={"secret": "hidden-meta"}, max_attempts=1).id
    Worker(client, mux).drain()
    site.submit(site.get(f"/jobs/{id}/edit"), "Save", args='{"password": "another"}')
    client.update(id, meta={})
    client.retry(id, from_step="login")
    assert client.get(id).args == {"password": "another"}
    for path in f"/jobs/{id}", "/jobs", f"/jobs/{id}/edit":
        page = site.get(path)
        assert f"{MASK} and {MASK} were refused" in page.text
        assert "hidden-" not in page.source
    assert "No job matches" in site.get("/find", q="hidden-word").text
    kept = str(client.store.once(Mode.READ, "former_secrets", id=id))
    assert ("hidden-word" in kept, "never-quoted" in kept) == (not encrypted, False)


def test_a_new_schedule_takes_the_queue_and_priority_of_its_task(site, client):
    @kind("invoice", queue="billing")
    @dataclass
    class Invoice:
        pass

    def create(name, **typed):
        typed |= {"name": name, "cron": "@yearly"}
        preview = site.submit(site.get("/schedules/edit"), "Show next runs", **typed)
        site.submit(preview, "Save")
        [saved] = client.schedules(prefix=name)
        return *preview.values("placeholder", name="queue"), saved.queue, saved.options["priority"]

    mux = Mux()
    mux.task(name="report", queue="reports", priority=5)(lambda: None)
    mux.handler(Invoice)(lambda job: None)
    with Worker(client, mux):
        assert create("a", kind="report") == ("reports", "reports", 5)
        assert create("b", kind="report", queue="slow", priority="0") == ("reports", "slow", 0)
    assert create("c", kind="invoice") == ("billing", "billing", 0)
    assert create("d", kind="unknown") == ("default", "default", 0)
