"""Search, kinds, groups and workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from pgqueue import Limit, Mux, Request, Snooze, Worker
from pgqueue.store.upkeep import tidy
from pgqueue.web import search
from tests.client.test_kinds import DAY, HOUR, ran
from tests.support.waiting import eventually
from tests.web.browsing import press
from tests.web.site import PREFIX, bury


def search_for(site, **query):
    page = site.get("/find", **query)
    return site.get(page.response.location) if page.status == 303 else page


def found(page):
    links = page.values("href", **{"class": "name"})
    return [int(link.removeprefix(f"{PREFIX}/jobs/")) for link in links]


def test_one_box_finds_an_id_a_tag_a_value_or_an_error(site, client):
    (dead,) = bury(client, "Card Declined", args={"api_token": "tok_51Hx9aa2"})
    tagged = client.enqueue("mail", {"order": 1042, "to": 'Zoë "Z"'}, tags=["vip"]).id
    noted = client.enqueue("sms", meta={"trace": "order-1042"}).id
    for text, ids in {
        "VIP": [tagged],
        "1042": [noted, tagged],
        'zoë "z"': [tagged],
        "card declined": [dead],
        f"{noted}": [noted],
        "tok_51": [],
    }.items():
        assert found(search_for(site, q=text)) == ids, text
    assert found(search_for(site, q="1042", kind="sms", since="1h ago")) == [noted]
    assert found(search_for(site, since="1h")) == [noted, tagged, dead]
    assert "No job matches" in search_for(site, q="1042", until="2020-01-01 00:00 UTC").text
    refused = site.get("/find", q="vip", since="last week")
    assert (refused.status, refused.values("value", name="since")) == (400, ["last week"])


def test_search_takes_what_operators_paste(site, client):
    card = "4111111111111111"
    order = client.enqueue("a", {"cart": {"order": 1134, "to": "A, B"}, "ref": "#90210"}).id
    like_a_card = client.enqueue("a", {"order": card, "lines": 1134}).id
    client.enqueue("a", {"card_number": card, "password": "hunter22"})
    for text, ids in {
        '"order": 1134,': [order],
        '"to":"a, b"': [order],
        '"cart": {   "order": 1134,   "to"': [order],
        "#90210": [order],
        f"#{'9' * 30}": [],
        card: [like_a_card],
        card[:-1]: [],
        '"password": "hunt': [],
    }.items():
        assert found(search_for(site, q=text)) == ids, text
    assert found(search_for(site, q=f"#{order}", kind="a"))[0] == order


def test_search_takes_dates_and_its_address_has_fixed_times(site, client):
    job = client.get(client.enqueue("a").id)
    today = f"{job.created_at:%Y-%m-%d}"
    for day in today, f"{today} UTC":
        assert found(search_for(site, since=day, until=day)) == [job.id]
    rome = search_for(site, since="2027-01-02 Europe/Rome", until="2027-01-02 09:30")
    assert rome.values("value", name="since") == ["2027-01-01 23:00:00 UTC"]
    assert rome.values("value", name="until") == ["2027-01-02 09:30:00 UTC"]
    address = site.get("/find", q="a", since="2h ago").response.location
    assert "ago" not in address and site.get(address).status == 200
    for far in "0001-01-01 00:00+05:00", "0999-01-01", "9999-12-31":
        assert search_for(site, since=far, until=far).status in (200, 400)


def test_a_long_search_says_how_far_it_has_looked_and_goes_on(site, client, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 0)
    needle = client.enqueue("a", {"order": "needle"}).id
    client.enqueue_many([Request("a")] * 1500)
    page = site.get("/find", q="needle")
    assert "No match so far" in page.text and "Searched back to 20" in page.text
    while not found(page):
        [further] = page.values("href", rel="next")
        page = site.get(further)
    assert found(page) == [needle]
    newer = client.enqueue("a", {"order": "needle"}).id
    page = site.get("/find", q="needle")
    assert found(page) == [newer]
    while further := page.values("href", rel="next"):
        page = site.get(*further)
    assert found(page) == [newer, needle]


def test_the_kind_that_got_slow_comes_first(site, client, database):
    ran(client, database, [DAY] + [0] * 200, 0.1, kind="busy")
    ran(client, database, range(6 * DAY, 36 * HOUR, -HOUR), 0.5, kind="a/b")
    ran(client, database, range(36 * HOUR, -1, -HOUR), 4, kind="a/b")
    tidy.tidy(client.store)
    page = site.get("/kinds")
    assert (
        page.text.index("a/b")
        < page.text.index("8\N{MULTIPLICATION SIGN} since")
        < page.text.index("busy")
    )
    by_jobs = site.get("/kinds", order="completed", period="week").text
    assert by_jobs.index("busy") < by_jobs.index("a/b")
    own = site.get(page.values("href", **{"class": "name"})[0]).text
    assert "Run time4.2 s at p95" in own and "slower since about" in own
    assert "no runs" in site.get("/kind", name="absent", period="week").text
    paused = site.submit(page, "Pause")
    assert [hold.kind for hold in client.holds()] == ["a/b"]
    site.submit(paused, "Resume")
    assert client.holds() == []


def test_a_group_is_paused_resumed_and_limited(site, client):
    client.enqueue_many([Request("sync", group="small")] + [Request("sync", group="acme")] * 3)
    page = site.get("/groups")
    assert page.text.index("acme 3") < page.text.index("small 1")
    paused = site.submit(page, "Pause")
    assert "Paused group acme." in paused.text
    assert [hold.group for hold in client.holds()] == ["acme"]
    site.submit(paused, "Resume")
    assert client.holds() == []
    timed = site.submit(page, "Pause jobs", group="small", kind="snyc", duration="30m")
    assert "Paused kind snyc, group small for 30 min. No job matches" in timed.text
    assert site.submit(page, "Pause jobs").status == 400

    site.submit(site.get("/limits", group="acme"), "Set limit", name="default", concurrency="2")
    limited = site.submit(site.get("/limits", group="acme"), "Set limit", name="default", rate="5")
    [row] = client.group_limits()
    assert (row.group, row.limit) == ("acme", Limit(concurrency=2, rate=5))
    assert client.stats().limits == []
    site.submit(limited, "Clear")
    assert client.group_limits() == []
    client.set_limit(Limit(concurrency=1), queue="default", group="")
    site.submit(site.get("/limits"), "Clear")
    assert client.group_limits() == []


def test_a_hold_on_jobs_with_no_group_is_resumed_alone(site, client):
    mux = Mux()
    mux.handler("sync")(lambda job: Snooze(3600, hold=True))
    client.enqueue("sync")
    Worker(client, mux).work_one()
    page = site.get("/groups")
    assert "kind sync with no group" in page.text
    client.pause(kind="sync")
    site.submit(page, "Resume")
    assert [(hold.kind, hold.group) for hold in client.holds()] == [("sync", None)]


def test_a_worker_is_quieted_and_then_stopped(site, client):
    mux = Mux()
    mux.handler("a")(lambda job: None)
    with Worker(client, mux, name="shop-1", poll=0.05):
        [id] = [worker.id for worker in client.workers()]
        question = site.get("/confirm/worker", action="quiet", id=id)
        assert "to go quiet." in site.submit(question, "Quiet shop-1").text
        eventually(lambda: client.workers()[0].state == "quiet")
        assert "Quiet" not in site.get("/workers").text
        site.submit(site.get("/confirm/worker", action="stop", id=id), "Stop shop-1")
        eventually(lambda: not client.workers())
    assert site.get("/confirm/worker", action="stop", id=id).status == 404


def test_a_form_that_is_sent_twice_acts_once_without_any_script(site, client):
    client.set_schedule("report", Request("report"), cron="@yearly")
    page, together = site.get("/schedules"), threading.Barrier(3)

    def fire(_):
        together.wait()
        return type(site)(client).submit(page, "Fire now").text

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(fire, range(3)))
    [id] = client.ids()
    assert all(f"Fired report as job {id}." in answer for answer in answers)
    assert len(client.actions()) == 1
    site.submit(site.get("/schedules"), "Fire now")
    assert client.count() == 2


def test_searching_editing_and_scheduling_in_a_browser(page, root, client):
    (id,) = bury(client, "no such order", args={"order": 7, "password": "hunter22"})
    page.goto(root)
    page.keyboard.type("/such order\n")
    press(page, f"charge #{id}", "link")
    press(page, "Edit", "link")
    args = page.get_by_label("Args")
    args.fill(args.input_value().replace("7", "8"))
    args.press("/")
    args.press("Backspace")
    press(page, "Save and retry")
    expect(page.locator("#flash")).to_contain_text(f"Changed the args of job {id}. Retried")
    assert client.get(id).args == {"order": 8, "password": "hunter22"}

    page.goto(f"{root}/schedules/edit")
    for label, value in {"Name": "sweep", "Kind": "sweep", "Or every": "15m"}.items():
        page.get_by_label(label).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("#runs dd")).to_have_count(5)
    press(page, "Save")
    expect(page.get_by_role("row", name="sweep")).to_contain_text("every 900 s")
