import threading
from types import SimpleNamespace

import jinja2
import pytest
from playwright.sync_api import sync_playwright
from werkzeug import Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from pgqueue import Worker
from pgqueue.web import create_app
from tests.support.programs import chromium
from tests.support.waiting import eventually
from tests.web import shop as the_shop
from tests.web.browsing import PATIENCE_MS, serving
from tests.web.site import PREFIX, Site

_compile, _compiled = jinja2.Environment.compile, {}


@pytest.fixture(autouse=True)
def templates_compiled_once(monkeypatch):
    """Each test makes a new dashboard, and compiling its templates would be a third of the work."""
    monkeypatch.setattr(jinja2.Environment, "compile", _compile_once)


def _compile_once(environment, source, *names):
    if (source, *names) not in _compiled:
        _compiled[source, *names] = _compile(environment, source, *names)
    return _compiled[source, *names]


@pytest.fixture
def site(client):
    return Site(client)


@pytest.fixture
def shop(client):
    """The ids of the shop's workflow and batch, while a worker runs its jobs."""
    ids = the_shop.fill(client)
    worker = Worker(client, the_shop.shop_mux(), name="shop-1", poll=0.05, capture_logs=True)
    worker.start()
    try:
        eventually(lambda: the_shop.is_settled(client), timeout=60)
        yield ids
    finally:
        worker.stop(0)
        eventually(lambda: not worker.health().running)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@pytest.fixture
def posts():
    """The dashboard at `root` counts its POSTs, and answers them only while the gate is set."""
    posts = SimpleNamespace(count=0, gate=threading.Event())
    posts.gate.set()
    return posts


@pytest.fixture
def root(client, posts):
    def authorize(request):
        if request.method == "POST":
            posts.count += 1
            posts.gate.wait(60)
        return True

    dashboard = create_app(client, authorize=authorize)
    with serving(DispatcherMiddleware(Response(status=404), {PREFIX: dashboard})) as origin:
        yield origin + PREFIX


@pytest.fixture
def page(browser, root):
    """Fails the test on a script's error, a breach of the policy or a request to another place."""
    problems = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Policy" in said.text and problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(root) or problems.append(sent.url))
        yield page
    assert problems == []
