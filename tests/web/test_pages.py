import re
from datetime import UTC, datetime, timedelta

import pytest

from pgqueue import Activity, Mux, Request, Worker, Workflow
from pgqueue.web import charts, display, graph
from tests.web.site import PAGES, PREFIX, bury


def test_empty_pages_say_what_to_do(site):
    hints = ["client.enqueue", "as soon as", "MoveToDlq", "client.start", "mux.cron"]
    hints += ["pgqueue work", "Set a limit", "No actions", "No runs", "take turns"]
    for path, hint in zip(PAGES, hints, strict=True):
        page = site.get(path)
        assert page.status == 200
        assert hint in page.text


def test_every_link_is_under_the_prefix_and_leads_somewhere(site, shop):
    def shape(link):
        """One address of each shape is enough."""
        path, _, query = link.partition("?")
        return path.rstrip("0123456789"), *(pair.partition("=")[0] for pair in query.split("&"))

    waiting, seen = [PREFIX + "/"], set()
    while waiting:
        page = site.get(link := waiting.pop())
        assert page.status == 200, link
        for link in page.values("href") + page.values("src") + page.values("action"):
            assert link == "#main" or link.startswith(PREFIX + "/")
        for link in page.values("href") + page.values("src"):
            link = link.partition("#")[0]
            if link and shape(link) not in seen and "back=%2Fconfirm" not in link:
                seen.add(shape(link))
                waiting.append(link)
    assert {PREFIX + path for path in [*PAGES, "/jobs/", "/workflows/", "/confirm"]} <= {
        path for path, *_ in seen
    }


def test_pages_show_a_working_shop(site, client, shop):
    def job_page(**filters):
        return site.get(f"/jobs/{client.jobs(**filters)[0].id}").text

    overview = site.get("/").text
    assert "Throughput14 jobs completed" in overview
    assert "4 retried, 4 dead" in overview
    assert "images paused" in overview
    assert "KeyError: 'MUG-11'" in overview
    assert "Throughput4 jobs" in site.get("/", queue="mail", period="day").text

    failed = job_page(kind="charge_card")
    assert failed.index("Attempt 2 failed") < failed.index("Attempt 1 failed")
    assert failed.count("Traceback (most recent call last)") == 2
    assert "The gateway is slow to answer" in failed
    sent = job_page(state="completed", queue="mail")
    assert '"order": 7005' in sent
    assert '"message_id"' in sent
    assert "render step" in sent and '{"pages": 2}' in sent
    assert "640 of 1,000 · writing March" in job_page(state="running")
    assert "Queue images is paused" in job_page(queue="images")

    workers = site.get("/workers").text
    assert "shop-1" in workers
    assert "running leader" in workers
    assert f"export_orders #{client.jobs(state='running')[0].id}" in workers
    assert "Europe/Paris" in site.get("/schedules").text
    assert "kind sync_stock 4 at once" in site.get("/limits").text
    assert "8 of 9" in site.get("/workflows").text
    workflow, batch = (site.get(f"/workflows/{id}") for id in shop)
    assert len(workflow.values("marker-end")) == 5
    assert "8 of 9 jobs completed" in batch.text
    assert not batch.values("marker-end")


def test_overview_shows_what_doctor_finds(site, client):
    client.enqueue("orphan")
    findings = client.doctor(listen=False)
    assert {finding.check for finding in findings} >= {"leader", "unhandled"}
    page = site.get("/")
    assert all(finding.problem in page.text for finding in findings)


def test_paging_keeps_the_filters_and_lists_each_job_once(site, client):
    items = [Request("wanted" if n % 3 else "other") for n in range(150)]
    ids = [job.id for job in client.enqueue_many(items)]
    pages = [site.get("/jobs", kind="wanted")]
    while older := pages[-1].values("href", rel="next"):
        pages.append(site.get(older[0]))
    assert [len(page.job_ids) for page in pages] == [50, 50]
    listed = [id for page in pages for id in page.job_ids]
    assert listed == [id for n, id in enumerate(ids) if n % 3][::-1]


def test_filters_are_read_as_people_type_them(site, client):
    client.enqueue("other")
    id = client.enqueue("a/b & c", queue="é", tags=["x,y"], group="g", delay=60).id
    for name, value in {
        "state": " Scheduled ",
        "kind": "a/b & c\r\n",
        "queue": " é",
        "tag": "x,y",
        "group": "g",
    }.items():
        assert site.get("/jobs", **{name: value, "sequence": " "}).job_ids == [id]
    assert site.get("/find", q=f" #{id} ").response.location == f"{PREFIX}/jobs/{id}"


def test_dead_letters_are_grouped_by_kind_and_error(site, client):
    declined = bury(client, "declined", 3)
    bury(client, "expired", 2)
    bury(client, "declined", kind="refund")
    page = site.get("/dead")
    assert page.text.index("charge declined 3") < page.text.index("charge expired 2")
    assert "refund declined 1" in page.text
    assert site.get(page.values("href", **{"class": "name"})[0]).job_ids == declined[::-1]


def test_no_kind_crowds_the_others_out_of_the_dead_letters(site, client):
    bury(client, lambda job: f"no {'x' * (job.id // 2)}", 120)
    bury(client, "expired", kind="refund")
    page = site.get("/dead")
    assert "refund expired 1 " in page.text
    assert "+" not in page.text
    rest = site.get(page.values("href", rel="next")[0])
    assert (
        len(page.values("href", **{"class": "name"}) + rest.values("href", **{"class": "name"}))
        == 62
    )


def test_the_backlog_is_true_with_no_worker(site, client):
    client.enqueue_many([Request("send")] * 15_000)
    [thousands] = re.findall(r"Backlog≈([\d.]+)k available now", site.get("/").text)
    assert float(thousands) == pytest.approx(15, rel=0.1)


def test_a_graph_puts_each_job_after_its_parents_and_none_on_another(client):
    flow = Workflow("mesh")
    for n in range(30):
        flow.add(Request("step"), name=str(n), after=[str(p) for p in range(2, n) if n % p == 0])
    flow.on_finish(Request("report"))
    drawn = graph.lay_out(client.jobs(workflow=client.start(flow).id))
    nodes = {node.job.id: node for node in drawn.nodes}
    assert len({(node.x, node.y) for node in nodes.values()}) == 31
    for node in nodes.values():
        assert all(nodes[parent].x + nodes[parent].width < node.x for parent in node.job.after)
        assert node.x + node.width <= drawn.width
        assert node.y + graph.HEIGHT <= drawn.height
    assert max(nodes.values(), key=lambda node: node.x).job.name == "on_finish"


def test_a_huge_workflow_makes_a_small_page(site, client):
    flow = Workflow("fan")
    flow.add(Request("split"), name="split")
    for _ in range(2000):
        flow.add(Request("part"), after=["split"])
    page = site.get(f"/workflows/{client.start(flow).id}")
    assert "All 2,001 jobs" in page.text
    assert len(page.source) < 200_000


def test_a_16_mib_value_makes_a_small_page(site, client):
    big = "x" * (16 * 2**20 - 100)
    mux = Mux()

    @mux.handler("big")
    def handle(job):
        job.step("load", lambda: big)
        raise ValueError(big)

    id = client.enqueue("big", {"blob": big}, max_attempts=1).id
    nested = ["y"] * 5000
    for _ in range(190):
        nested = [nested]
    deep = client.enqueue("deep", {"nested": nested}).id
    Worker(client, mux).drain()
    assert "16.0 MiB: too large to show" in site.get(f"/jobs/{id}").text
    for path in ["/", "/jobs", "/dead", f"/jobs/{id}", f"/jobs/{deep}"]:
        page = site.get(path)
        assert page.status == 200
        assert len(page.source) < 100_000


def test_charts_are_to_scale_and_leave_gaps_where_there_is_no_data():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    points = [
        Activity(at=start, completed=100, mean_wait=1.0, retried=3, dead=1),
        Activity(at=start + timedelta(minutes=1)),
        Activity(at=start + timedelta(minutes=2), completed=300, mean_wait=9.0, backlog=7),
    ]
    throughput, failures, wait, backlog = charts.of(points, available=5)
    assert throughput.scale == ("400", "200")
    assert throughput.shapes[0].fill == "M1 100.0v-25.0h8v25.0zM21 100.0v-75.0h8v75.0z"
    assert [shape.fill[:13] for shape in failures.shapes] == ["M1 100.0v-25.", "M1 75.0v-75.0"]
    assert wait.figure == "7 s"
    assert wait.shapes[0].line.count("M") == 2
    assert backlog.tips == ["no data", "no data", "7 available"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.0421, "42 ms"),
        (0.9999, "1 s"),
        (95, "95 s"),
        (7199, "119 min"),
        (10_620, "2 h 57 min"),
        (14_400, "4 h"),
        (1e6, "11 d 13 h"),
    ],
)
def test_durations(seconds, text):
    assert display.duration(seconds) == text


def test_stored_schedules_come_in_pages(site, client):
    for n in range(51):
        client.set_schedule(f"tenant:{n:02}", Request("report"), every=60)
    first = site.get("/schedules").text
    assert "tenant:49" in first and "tenant:50" not in first
    assert first.endswith("Next")
    last = site.get("/schedules?after=tenant:49").text
    assert "tenant:50" in last and last.endswith("First")
