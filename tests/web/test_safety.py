import logging

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized
from werkzeug.utils import redirect

import pgqueue
from pgqueue import Batch, Client, Complete, Limit, Mux, Request, Worker, Workflow
from pgqueue.model import masking
from pgqueue.web import Access, app, create_app, forms, search
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.web.site import PAGES, PREFIX, SAME_ORIGIN, Site, bury

POSTS = [*sorted({f"/do/{action.subject}" for action in app.FORMS}), "/preview/schedule"]
PAUSE = {"action": "pause", "queue": "mail"}


def test_authorize_is_required(client):
    with pytest.raises(TypeError, match="authorize"):
        create_app(client)
    with pytest.raises(pgqueue.Error, match="authorize must be a function"):
        create_app(client, authorize=True)


@pytest.mark.parametrize("verdict", [False, None, redirect("/login")])
def test_a_refusal_is_a_403_everywhere(sqlite, verdict):
    site = Site(sqlite.client(), authorize=lambda request: verdict)
    questions = {f"/confirm/{action.subject}" for action in app.QUESTIONS}
    for path in [*app.PAGES, *questions, *POSTS, "/confirm", "/assets/app.js", "/none"]:
        method = "POST" if path in POSTS else "GET"
        page = site.open(path.replace("<id>", "1"), method=method, headers=SAME_ORIGIN)
        assert page.status == 403


def test_authorize_may_ask_for_a_password(sqlite):
    def ask(request):
        raise Unauthorized(www_authenticate=WWWAuthenticate("basic", {"realm": "jobs"}))

    response = Site(sqlite.client(), authorize=ask).get("/").response
    assert (response.status_code, response.www_authenticate.type) == (401, "basic")


def test_writes_are_same_origin_posts_only(site, client):
    for headers in [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:81"},
        {"Origin": "https://localhost"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Origin": "http://localhost"},
    ]:
        assert site.post("/do/hold", headers, **PAUSE).status == 403
    for path in POSTS:
        assert site.open(path, query_string=PAUSE, headers=SAME_ORIGIN).status == 405
    assert site.post("/do/hold", **PAUSE, back="x" * 500_000).status == 413
    assert not client.stats().queues
    assert site.post("/do/hold", {"Origin": "http://localhost"}, **PAUSE).status == 200
    assert client.stats().queues["mail"].paused


def test_an_action_comes_back_only_to_the_dashboard(site):
    def lands(back):
        form = {**PAUSE, "back": back}
        return site.open(
            "/do/hold", method="POST", data=form, headers=SAME_ORIGIN
        ).response.location

    assert lands("/jobs?state=dead&kind=a+b") == f"{PREFIX}/jobs?state=dead&kind=a+b"
    for back in ["//other.example", "https://other.example/", "/\\other.example", "/do/hold"]:
        assert lands(back) == f"{PREFIX}/"


def test_read_only_offers_nothing_and_refuses_everything(client, shop):
    site = Site(client, read_only=True)
    dead = client.jobs(state="dead")[0].id
    for path in [*PAGES, "/jobs?state=dead", f"/jobs/{dead}", f"/workflows/{shop[0]}"]:
        page = site.get(path)
        assert (page.status, page.values("method")) == (200, [])
        assert not [link for link in page.values("href") if "/confirm" in link]
    assert {site.post(path, **PAUSE).status for path in POSTS} == {403}
    assert site.get("/confirm", action="retry", id=dead).status == 403


def test_access_allows_some_actions_and_the_log_says_who_took_them(client):
    (id,) = bury(client, "declined")
    site = Site(client, authorize=lambda request: Access("ada", actions=["retry", "pause"]))
    assert not [link for link in site.get(f"/jobs/{id}").values("href") if "delete" in link]
    assert "Set a limit" not in site.get("/limits").text
    assert site.get("/confirm", action="delete", id=id).status == 403
    for path, form in [
        ("/do/jobs", {"action": " DELETE", "id": id}),
        ("/do/jobs?action=retry", {"action": "delete", "id": id}),
        ("/do/hold", {"action": "resume", "queue": "mail"}),
        ("/do/limit", {"action": "clear", "on": "queue", "name": "mail"}),
        ("/do/workflow", {"action": "cancel", "id": 1}),
    ]:
        assert site.post(path, **form).status == 403
    site.post("/do/jobs", action="retry", id=id)
    site.post("/do/schedule", action="pause", name="none")
    signed_in = {"headers": SAME_ORIGIN, "environ_base": {"REMOTE_USER": "grace"}}
    Site(client).open("/do/hold", method="POST", data=PAUSE, **signed_in)
    assert [(e.actor, e.action, e.target, e.outcome[:14]) for e in client.actions(limit=3)] == [
        ("grace", "pause", "hold: queue mail", "Paused queue m"),
        ("ada", "pause", "schedule: name none", "Refused: there"),
        ("ada", "retry", f"jobs: id {id}", f"Retried job {id}."),
    ]
    retries = site.get("/log", actor="ada", action="retry")
    assert f"Retried job {id}. #{id} retry jobs: id {id} ada" in retries.text
    assert f"{PREFIX}/jobs/{id}" in retries.values("href")
    assert "Refused" not in retries.text
    assert "Retried" not in site.get("/log", actor="grace").text
    refused = client.actions(actor="ada", action="delete")[0]
    assert refused.outcome == "Refused: You do not have the permission to delete."
    logged = client.actions()
    everything = Site(client, authorize=lambda request: Access("ada"), read_only=True)
    assert everything.post("/do/hold", **PAUSE).status == 403
    assert client.actions() == logged
    with pytest.raises(pgqueue.InvalidInput, match="no action 'remove'"):
        Access("ada", actions="remove")


def test_someone_who_may_only_look_cannot_flood_the_log(client):
    site = Site(client, authorize=lambda request: Access("eve", actions=()))
    assert {site.post("/do/jobs", action="delete", id=id).status for id in range(1, 6)} == {403}
    assert len(client.actions(actor="eve")) in (1, 2)  # a new minute may have begun


def test_job_text_stays_text(site, client):
    text = """'"><b data-planted=1>{{ 7*7 }}</b>"""
    mux = Mux()

    @mux.handler(text, limit=Limit(concurrency=1))
    def handle(job):
        job.step(text, lambda: text)
        job.progress(1, 2, text)
        logging.getLogger(text).warning(text)
        raise ValueError(text)

    options = {"queue": text, "tags": [text], "group": text, "meta": {text: text}}
    request = Request(text, {text: text}, max_attempts=1, **options)
    mux.every(86400 * 365, request)
    flow = Workflow(text)
    flow.add(request, name=text)
    flow.add(Request("next"), after=[text])
    started = client.start(flow)
    client.record_outcome(client.record_action(text, text, actor=text), text)
    id = started.jobs[text]
    with Worker(client, mux, name=text, capture_logs=True):
        client.wait(id, timeout=30)
        client.pause(kind=text, group=text)
        client.set_schedule("stored", request, cron="@yearly")
        paths = [
            *PAGES,
            "/schedules/edit?editing=stored",
            f"/jobs/{id}/edit",
            f"/jobs/{id}",
            f"/workflows/{started.id}",
        ]
        pages = [site.get(path) for path in paths] + [
            site.get("/jobs", kind=text, error=f"ValueError: {text}"),
            site.get("/find", q=text),
            site.get("/kind", name=text),
            site.get("/jobs", state=text[:20] + text),
            site.get(
                "/confirm", action="retry", state="dead", kind=text, back=f"/jobs?kind={text}"
            ),
            site.post("/do/hold", action="pause", queue=text),
        ]
    for page in pages:
        assert "><b d" in page.text
        assert "b" not in [tag for tag, _ in page.elements]
        assert not page.values("data-planted")
        policy = page.response.content_security_policy
        assert (policy.default_src, policy.script_src) == ("'none'", "'self'")


@pytest.mark.parametrize("padding", [0, 10_000, 100_000])
def test_secrets_are_masked_on_every_page(site, client, padding):
    mux = Mux()

    @mux.handler("login", capture_logs=True)
    def login(job):
        job.step("fetch_token", lambda: "hidden-step")
        logging.getLogger("app").warning("Trying %s", job.args)
        if job.args["user"] == "ada":
            return Complete({"session": {"refreshToken": "hidden-output"}})
        raise ValueError(f"refused {job.args['Password']}")

    args = {"Password": "hidden-word", "more": [{"client_secret": {"a": "hidden-deep"}}]}
    args["url"] = "postgresql://app:hidden-url@db/shop"
    args["padding"] = "x " * (padding // 2)
    items = [Request("login", {**args, "user": user}) for user in ("ada", "bob")]
    jobs = client.enqueue_many(items, meta={"API-Key": "hidden-meta"}, max_attempts=1)
    Worker(client, mux).drain()
    group = [link for link in site.get("/dead").values("href") if "error=" in link]
    assert len(group) == 4
    for path in ["/", "/jobs", "/dead", *group, *(f"/jobs/{job.id}" for job in jobs)]:
        page = site.get(path)
        assert masking.MASK in page.text, path
        assert "hidden-" not in page.source, path
    assert f"ValueError: refused {masking.MASK}" in page.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("GET /a?access_token=abc&page=2", "GET /a?access_token=*&page=2"),
        ("Login(user='a', password='b c')", "Login(user='a', password=*)"),
        ('{"secret": 1234, "n": 1}', '{"secret": *, "n": 1}'),
        ("Authorization: Bearer abc.def", "Authorization: *"),
        ("redis://:p@ss@cache:6379/0", "redis://:*@cache:6379/0"),
        ("[('Cookie', 'id=1'), ('Host', 'a')]", "[('Cookie', *), ('Host', 'a')]"),
        ("401 for Bearer eyJh1.c2Vj", "401 for Bearer *"),
        ("4242 4242 4242 4242 was declined", "* was declined"),
        ("order 4242424242424241 is late", "order 4242424242424241 is late"),
        ("Ask(max_tokens=512, secretary='Bo')", "Ask(max_tokens=512, secretary='Bo')"),
        ("invalid token: it has expired", "invalid token: it has expired"),
    ],
)
def test_secrets_in_text(text, shown):
    assert masking.scrub(text) == shown.replace("*", masking.MASK)


def test_a_secret_is_masked_however_an_error_quotes_it(site, client):
    key = "hidden" + "k" * 40
    cases = [
        ({"authorization": "Bearer hidden-token"}, "rejected hidden-token"),
        ({"card_number": 601100099013942}, "declined 601100099013942"),
        ({"headers": [["X-Api-Key", "hidden-pair"]]}, "rejected hidden-pair"),
        ({"headers": [{"name": "Cookie", "value": "id=hidden-value"}]}, "expired hidden-value"),
        ({"private_key": "hidden-line\nhidden-more"}, repr("hidden-line\nhidden-more")),
        ({"url": "redis://:hidden-url@cache"}, "wrong: hidden-url"),
        ({"api_key": key}, "." * 185 + key),  # a headline ends inside it
        ({"api_key": key}, "," * 985 + key + "." * 2000),  # so does the half that is stored
    ]
    ids = [bury(client, error, args=args)[0] for args, error in cases]
    groups = [link for link in site.get("/dead").values("href") if "error=" in link]
    for path in ["/", "/jobs", "/dead", *groups, *(f"/jobs/{id}" for id in ids)]:
        text = site.get(path).text
        assert "hidden" not in text, path
        assert "6011000" not in text, path


def test_only_secrets_are_masked():
    shown = {"max_tokens": 512, "secretary": "Bo", "tokenizer": "bpe", "has_password": True}
    assert masking.masked(shown) == shown
    hidden = {"tokens": ["a"], "otp_token": 123456, "secretkey": "a", "DBPassword": "a"}
    assert masking.masked(hidden) == dict.fromkeys(hidden, masking.MASK)


def test_bad_addresses_say_what_is_wrong(site):
    for path, status, words in [
        ("/jobs/12", 404, "There is no job 12"),
        ("/jobs/twelve", 400, "must be a whole number"),
        ("/jobs/" + "9" * 5000, 400, "must be a whole number"),
        ("/workflows/12", 404, "There is no workflow 12"),
        ("/jobs?state=failed", 400, "State must be one of pending, scheduled"),
        ("/jobs?before=-1", 400, "Before must be a whole number"),
        ("/jobs?colour=red", 400, "A filter must be one of state, kind"),
        ("/jobs?kind=a%00", 400, "control characters"),
        ("/?period=year", 400, "Period must be one of hour, day"),
        ("/assets/..%2Fapp.py", 404, "no page"),
    ]:
        page = site.get(path)
        assert (page.status, words in page.text) == (status, True), page.text


WORDS = [*pgqueue.JobState, "retry", "cancel", "delete", "pause", "set", "fire", "queue", "charge"]
ODD = ["", " ", "\0", "%", "1e999", "nan", "\N{SUPERSCRIPT TWO}", "'", "x" * 300, "/jobs/?x", "/"]
VALUES = st.one_of(
    st.sampled_from(WORDS + ODD).map(str),
    st.integers(-1, 5).map(str),
    st.sampled_from([2**31, 10**18 - 1, 2**63, 10**30]).map(str),
    st.text(max_size=8),
)
#: For each address, a request that works, and the further fields that it reads.
RETRY = {"action": "retry", "among": forms.pack_ids([1])}
REQUESTS = {
    "/": ({}, ["period", "queue"]),
    "/jobs": ({}, [*search.FILTERS, "before"]),
    "/jobs/<id>": ({}, ["id"]),
    "/find": ({"q": "a"}, ["kind", "since", "until", "before"]),
    "/kinds": ({}, ["period", "order", "skip"]),
    "/kind": ({"name": "charge"}, ["period"]),
    "/groups": ({}, ["skip"]),
    "/limits": ({}, ["on", "name", "group", "skip"]),
    "/jobs/<id>/edit": ({}, ["id"]),
    "/schedules/edit": ({}, ["editing"]),
    "/preview/schedule": ({"action": "save", "cron": "@daily"}, ["tz", "every", "editing"]),
    "/do/worker": ({"action": "stop", "id": "1"}, []),
    "/log": ({}, ["actor", "action", "before"]),
    "/workflows": ({}, ["before"]),
    "/workflows/<id>": ({}, ["id"]),
    "/confirm": ({"action": "retry", "state": "dead"}, [*search.FILTERS, "id", "back"]),
    "/do/jobs": ({**RETRY, "state": "dead"}, [*search.FILTERS, "id", "back"]),
    "/do/hold": (PAUSE, ["back", "kind", "group", "duration"]),
    "/do/limit": (
        {"action": "set", "on": "kind", "name": "a", "rate": "1"},
        ["concurrency", "per"],
    ),
    "/do/schedule": ({"action": "fire", "name": "a"}, []),
    "/do/workflow": ({**RETRY, "id": "1"}, []),
}


def test_no_id_filter_or_page_breaks_the_dashboard(site, client):
    bury(client, "declined", 2)
    client.start(Batch("photos", [Request("resize")]))
    statuses = set()

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(REQUESTS)), st.data())
    def check(path, data):
        valid, more = REQUESTS[path]
        names = st.sampled_from([*valid, *more])
        fields = valid | data.draw(st.dictionaries(names, VALUES, min_size=1, max_size=2))
        if "<id>" in path:
            page = site.open("/", environ_overrides={"PATH_INFO": _wsgi(path, fields["id"])})
        else:
            page = site.post(path, **fields) if path in POSTS else site.get(path, **fields)
        refused = page.values("role", **{"class": "callout bad"}) == ["alert", "alert"]
        statuses.add(page.status)
        assert page.status in (200, 303, 400, 404, 409)
        assert page.status < 400 or f"Error {page.status}" in page.text or refused

    check()
    assert statuses >= {200, 400, 404}


def _wsgi(path, id):
    return path.replace("<id>", id).encode().decode("latin-1")


def test_missing_tables_are_a_503_that_names_the_fix(database):
    site = Site(database.client())
    for path in PAGES:
        page = site.get(path)
        assert (page.status, "migrate" in page.text) == (503, True), path


def test_an_outage_is_a_503_until_it_ends(postgres):
    postgres.client().migrate()
    with (
        Proxy(postgres.url) as proxy,
        Client(proxy.url, schema=postgres.schema, timeout=2) as client,
    ):
        site = Site(client)
        eventually(lambda: site.get("/").status == 200)
        proxy.refuse()
        proxy.cut()
        for page in [site.get("/"), site.post("/do/hold", **PAUSE)]:
            assert page.status == 503
            assert "The database is unavailable" in page.text
        proxy.accept()
        eventually(lambda: site.get("/").status == 200)
