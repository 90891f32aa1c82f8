"""In a browser: the dashboard does only what was meant, and says only what is true."""

import itertools
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from pgqueue import Limit, Mux, Request, Worker, Workflow
from pgqueue.cli import main
from tests.support.waiting import eventually
from tests.web.browsing import press, refresh
from tests.web.site import bury

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def flash(page):
    return page.get_by_role("status")


def test_after_back_the_fields_agree_with_the_list(page, root, client):
    bury(client, "declined", 2)
    page.goto(f"{root}/jobs?state=dead")
    page.get_by_label("Select every job").check()
    press(page, "Delete")
    expect(page.get_by_role("listitem")).to_have_text(["#2 charge dead", "#1 charge dead"])
    bury(client, "declined", 2, kind="refund")
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.locator(":checked")).to_have_count(0)
    expect(page.get_by_role("button", name="Delete")).to_be_disabled()

    client.enqueue_many([Request("refund")] * 600)
    page.get_by_label("Kind").fill("refund")
    press(page, "Filter")
    expect(page.get_by_label("States").locator(".count")).to_have_text(["500+", "2"])
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.get_by_label("Kind")).to_have_value("")


def test_a_double_click_acts_once(page, root, client, posts):
    mux = Mux()
    mux.cron("0 3 1 1 *", Request("report"), name="yearly")
    with Worker(client, mux, queues=["other"]):
        page.goto(f"{root}/schedules")
        expect(page.locator("tbody")).to_contain_text("1 Jan")
        expect(page.locator("tbody")).to_contain_text("03:00:00 UTC")

    def click_twice(name, counts):
        # Playwright's own clicks would wait for the first one's page.
        box = page.get_by_role("button", name=name).bounding_box()
        page.mouse.move(box["x"] + 9, box["y"] + 9)
        posts.gate.clear()
        for count in counts:
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
        posts.gate.set()

    click_twice("Fire now", [1, 1])
    expect(flash(page)).to_have_text("Fired yearly as job 1.")
    page.goto(f"{root}/confirm?action=cancel&state=available")
    click_twice("Cancel 1 job", [1, 2])
    expect(flash(page)).to_have_text("Cancelled 1 job.")
    click_twice("Pause default", [2])  # the second half, which lands on the next page
    page.goto(root)
    assert posts.count == 2
    assert client.count() == 1


def test_limits_add_up_and_a_refused_form_keeps_what_was_typed(page, root, client):
    def set_limit(**fields):
        for name, value in fields.items():
            page.locator(f"#limit [name={name}]").fill(value)
        press(page, "Set limit")

    client.enqueue("send", queue="mail")
    page.goto(f"{root}/limits")
    set_limit(name="mail", concurrency="2")
    expect(flash(page)).to_have_text("Limited queue mail to 2 at once.")
    set_limit(name="mail", rate="5", per="60")
    expect(flash(page)).to_have_text("Limited queue mail to 2 at once and 5 per 60 s.")
    press(page, "Edit the limit on mail", "link")
    expect(page.get_by_label("Jobs at once")).to_have_value("2")
    set_limit(concurrency="", rate="")
    expect(page.get_by_role("alert")).to_have_text("Fill in “Jobs at once”, “Starts” or both")
    expect(page.get_by_label("Per seconds")).to_have_value("60")
    expect(page.get_by_label("Name")).to_have_count(0)
    set_limit(rate="7", per="")
    expect(flash(page)).to_have_text("Limited queue mail to 7 per 60 s.")
    assert [row.limit for row in client.stats().limits] == [Limit(rate=7, per=60)]
    set_limit(name="mial", concurrency="1")
    expect(page.locator("#flash.warn")).to_contain_text("No job has that queue")

    page.goto(f"{root}/jobs?kind=send&workflow=last")
    expect(page.get_by_role("alert")).to_contain_text("Workflow must be a whole number")
    expect(page.get_by_label("Kind")).to_have_value("send")
    page.goto(f"{root}/find?q=ada@example.com")
    page.keyboard.type("/grace\n")
    page.wait_for_url(f"{root}/find?q=grace")


def test_an_outage_shows_on_a_page_that_is_scrolled_and_held(page, root, client):
    client.enqueue_many([Request("send")] * 50)
    page.clock.install()
    page.goto(f"{root}/jobs")
    page.get_by_label("Select job").last.check()
    assert page.evaluate("scrollY") > 1000
    client.migrate(target=0)
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("not ready. What you see is from")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("#live")).to_have_text("Stale")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    client.migrate()
    press(page, "Stale")
    expect(page.get_by_role("alert")).to_contain_text("type or select. What you see is from")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    page.get_by_label("Select job").last.uncheck()
    page.locator("#live").focus()
    refresh(page)
    expect(page.get_by_role("heading", name="No jobs")).to_be_visible()
    expect(page.locator("#live")).to_have_text("Live")
    press(page, "Live")
    page.clock.run_for(65_000)
    expect(page.get_by_role("alert")).to_contain_text("Refreshing is off. What you see is from")


def test_a_page_goes_on_refreshing_after_a_refusal(page, root, client):
    id = client.enqueue("send", delay=3600).id
    page.clock.install()
    page.goto(f"{root}/jobs/{id}")
    client.cancel(id)
    press(page, "Run now")
    expect(page.locator("#live")).to_have_text("Live")
    client.retry(id)
    refresh(page)
    expect(page.locator("h1 .badge")).to_have_text("available")
    expect(page.locator("#refusal")).to_contain_text("has changed since you saw it")

    page.goto(f"{root}/groups")
    page.get_by_label("For").fill("a while")
    press(page, "Pause jobs")
    expect(page.locator("#live")).to_have_text("Held")
    client.migrate(target=0)
    refresh(page)
    expect(page.locator("#stale")).to_contain_text("The database is not ready")
    expect(page.get_by_label("For")).to_have_value("a while")


def test_a_question_that_appears_after_an_outage_keeps_its_count(page, root, client):
    client.migrate(target=0)
    page.clock.install()
    page.goto(f"{root}/confirm?action=delete&state=dead")
    client.migrate()
    bury(client, "declined", 2)
    refresh(page)
    expect(page.get_by_role("heading")).to_have_text("Delete 2 jobs?")
    expect(page.locator("#live")).to_have_count(0)
    bury(client, "declined")
    page.clock.run_for(15_000)
    press(page, "Delete 2 jobs")
    expect(flash(page)).to_have_text("Deleted 2 jobs.")


def test_a_refresh_keeps_the_focus_and_drops_what_is_no_longer_true(page, root, client):
    id = client.enqueue("send", delay=10_650).id
    page.clock.install()
    page.goto(f"{root}/jobs/{id}")
    expect(page.locator(".timeline")).to_contain_text("in 2 h 57 min")
    press(page, "Run now")
    expect(flash(page)).to_have_text(f"Made job {id} due now.")
    client.cancel(id)
    refresh(page)
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    expect(flash(page)).to_have_count(0)
    client.delete(id)
    refresh(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Not found")

    client.enqueue("send", queue="mail")
    page.goto(root)
    page.get_by_role("button", name="Pause mail").focus()
    client.enqueue("send", queue="earlier")
    client.pause("mail")
    refresh(page)
    expect(page.get_by_role("button", name="Resume mail")).to_be_focused()
    page.goto(f"{root}/dead")
    bury(client, "declined")
    refresh(page)
    twins = page.locator("tbody a[href*='/jobs?']")  # two links to one address
    twins.last.focus()
    bury(client, "declined")
    refresh(page)
    expect(twins.last).to_have_text("2")
    expect(twins.last).to_be_focused()


def test_running_jobs_are_only_asked_to_stop(page, root, client):
    mux, finish = Mux(), threading.Event()
    mux.handler("deaf")(lambda job: finish.wait(60) and None)
    flow = Workflow("deploy")
    flow.add(Request("deaf"), name="build")
    flow.add(Request("next"), after=["build"])
    id = client.start(flow).id
    with Worker(client, mux):
        try:
            eventually(lambda: client.count(state="running"))
            page.set_viewport_size({"width": 360, "height": 640})
            page.goto(f"{root}/workflows/{id}")
            press(page, "Cancel the rest", "link")
            expect(page.locator(".dialog")).to_be_in_viewport(ratio=1)
            press(page, "Cancel the whole workflow")
            expect(flash(page)).to_have_text("Cancelled 1 job. Asked 1 job to stop.")
            press(page, "Retry failed jobs", "link")
            press(page, "Retry 1 job")
            expect(flash(page)).to_have_text("Retried 1 job.")
            page.goto(f"{root}/jobs?state=running")
            press(page, "Cancel all", "link")
            press(page, "Ask 1 job to stop")
            expect(flash(page)).to_have_text("Asked 1 job to stop.")
        finally:
            finish.set()


def test_errors_of_one_shape_are_retried_together(page, root, client):
    orders = bury(client, lambda job: f"order {job.id} has no price", 120)
    (other,) = bury(client, "order 7 has no address")
    page.goto(f"{root}/dead")
    expect(page.locator("tbody .tally")).to_have_text(["120", "1"])
    page.get_by_role("link", name="Retry all of these").first.click()
    press(page, "Retry 120 jobs")
    expect(flash(page)).to_have_text("Retried 120 jobs.")
    assert (client.ids(state="available"), client.ids(state="dead")) == (orders[::-1], [other])

    child = client.enqueue("ship", after=[other]).id
    page.goto(f"{root}/jobs/{other}")
    press(page, "Delete", "link")
    expect(page.locator(".dialog")).to_contain_text(f"also cancels 1 dependent job: #{child}")


#: The labels of the boxes that an edge runs behind, or whose text overflows them.
SPOILT = """() => [...document.querySelectorAll(".node")].filter((node) => {
  const { e: x, f: y } = node.transform.baseVal[0].matrix;
  const { width, height } = node.querySelector("rect").getBBox();
  const crosses = (edge) => Array.from({ length: edge.getTotalLength() }, (_, at) =>
    edge.getPointAtLength(at)).some((p) =>
      p.x > x + 1 && p.x < x + width - 1 && p.y > y && p.y < y + height);
  return node.getBBox().width > width || [...document.querySelectorAll(".edge")].some(crosses);
}).map((node) => node.textContent)"""


def test_a_workflows_page_can_be_read(page, root, client):
    flow, name = Workflow("release"), "run_the_pipeline_for_the_customer_portal_in_europe_{}".format
    for step, after in {
        "build": [],
        "test": ["build"],
        "lint": ["build"],
        "package": ["lint"],
        "deploy": ["package", "test"],
    }.items():
        flow.add(Request("step"), name=name(step), after=[name(parent) for parent in after])
    page.goto(f"{root}/workflows/{client.start(flow).id}")
    assert page.evaluate(SPOILT) == []
    expect(page.locator(".edge[marker-end]")).to_have_count(5)
    labels = page.locator(".node text:not(.state)").all_text_contents()
    assert all(one != other for one, other in itertools.combinations(labels, 2))

    wide = Workflow("import")
    wide.add(Request("charge"), name="first")
    for _ in range(250):
        wide.add(Request("part"), after=["first"])
    id = client.start(wide).id
    bury(client, "the file is empty", count=0)
    page.goto(f"{root}/workflows/{id}")
    expect(page.locator("#failing").get_by_text("the file is empty")).to_be_in_viewport()
    expect(page.locator(".node.dead")).to_have_count(1)


FRAGILE = """
import os, signal, time, pgqueue
mux = pgqueue.Mux()
mux.handler("hang", timeout=0.1)(lambda job: time.sleep(600))

@mux.handler("crash")
def crash(job):
    if not os.path.exists("crashed"):
        open("crashed", "x").close()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_ended_workers_stay_in_sight(page, root, database, client, tmp_path):
    def command(*arguments):
        return [sys.executable, "-m", "pgqueue", "--database-url", database.url, *arguments]

    (tmp_path / "fragile.py").write_text(FRAGILE)
    crash = client.enqueue("crash").id
    with subprocess.Popen(
        command("work", "fragile:mux", "--stuck-after=0.1"), cwd=tmp_path
    ) as work:
        try:
            client.wait(crash, timeout=60)
            hang = client.enqueue("hang", max_attempts=1).id
            eventually(lambda: len(client.ended_workers()) == 2, timeout=60)
        finally:
            work.terminate()

    page.goto(f"{root}/workers")
    rows = page.locator("#ended tr")
    expect(rows.filter(has_text="killed by signal 9")).to_contain_text(f"Rescued #{crash}")
    expect(rows.filter(has_text="was stuck")).to_contain_text(f"Died: #{hang}")
    page.goto(f"{root}/jobs/{crash}")
    expect(page.locator(".timeline")).to_contain_text("Attempt 1 lost its worker")
    page.goto(root)
    expect(page.get_by_label("Warnings")).to_contain_text("crashed")
    assert [finding.check for finding in client.doctor()].count("ended") == 2
    listed = CliRunner().invoke(main, ["--database-url", database.url, "workers"]).stdout
    assert "crashed" in listed
    assert "stuck" in listed
    assert client.workers() == []
