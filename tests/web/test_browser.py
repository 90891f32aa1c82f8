"""The dashboard in headless Chromium, while a worker runs."""

import pytest
from flask import Flask, redirect, render_template_string, request
from flask_login import LoginManager, UserMixin, current_user, login_user
from flask_wtf import CSRFProtect
from playwright.sync_api import expect
from werkzeug import Response

from pgqueue.flask import PgQueue
from pgqueue.web import Access
from tests.support.nginx import https_proxy
from tests.support.waiting import eventually
from tests.web.browsing import REFRESH_MS, press, refresh, serving
from tests.web.site import PAGES, bury


def test_an_operator_finds_a_failure_and_fixes_it(page, root, client, shop):
    page.goto(root)
    press(page, "Resume images")
    expect(page.get_by_role("status")).to_have_text("Resumed queue images.")
    eventually(lambda: client.count(queue="images", state="completed") == 60)

    page.get_by_role("link", name="Dead letters 4").click()
    group = page.get_by_role("row").filter(has_text="the payment gateway timed out")
    group.get_by_role("link", name="Retry all of these").click()
    press(page, "Retry 3 jobs")
    expect(page.get_by_role("status")).to_have_text("Retried 3 jobs.")
    eventually(lambda: [j.attempt for j in client.jobs(state="dead")] == [1, 3, 3, 3])

    page.goto(f"{root}/jobs?state=dead")
    page.get_by_label("Kind").fill("charge_card")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("button", name="Delete")).to_be_disabled()
    page.get_by_label("Select every job").check()
    page.get_by_label("Select job").first.uncheck()
    press(page, "Delete")
    press(page, "Delete 2 jobs")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert client.count(state="dead") == 2

    press(page, "Limits", "link")
    page.get_by_label("Name").fill("payments")
    page.get_by_label("Jobs at once").fill("2")
    press(page, "Set limit")
    expect(page.get_by_role("row").filter(has_text="payments")).to_contain_text("2 at once")

    page.goto(f"{root}/workflows/{shop[0]}")
    page.locator(".graph a", has_text="export_orders").click()
    press(page, "Cancel", "link")
    press(page, "Ask 1 job to stop")
    eventually(lambda: client.count(kind="export_orders", state="cancelled"))


def test_it_refreshes_by_itself_without_disturbing_anyone(page, root, client):
    rows = page.locator("tbody tr")
    client.enqueue("first")
    page.clock.install()
    page.goto(f"{root}/jobs")
    link = page.get_by_role("link", name="first")
    link.focus()
    client.enqueue("second")
    refresh(page)
    expect(rows).to_have_count(2)
    expect(link).to_be_focused()

    page.get_by_label("Select job").first.check()
    client.enqueue("third")
    refresh(page)
    press(page, "Held")
    page.get_by_label("Select job").first.uncheck()
    link.focus()
    page.clock.run_for(3 * REFRESH_MS)
    expect(rows).to_have_count(2)
    press(page, "Frozen")
    refresh(page)
    expect(rows).to_have_count(3)


#: What is wrong with the page as drawn. WCAG asks for a contrast of 4.5 in text.
AUDIT = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte < 11 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const problems = document.documentElement.scrollWidth > innerWidth ? ["too wide"] : [];
  for (const e of document.querySelectorAll("body *:not(svg *, :disabled)")) {
    if (e.matches("input:not([type=hidden]), select") && !e.ariaLabel && !e.labels.length)
      problems.push(`no label: ${e.outerHTML}`);
    if ([...e.childNodes].some((node) => node.nodeType === 3 && node.data.trim())) {
      const ratio = light([getComputedStyle(e).color]) / light(behind(e));
      if (Math.max(ratio, 1 / ratio) < 4.5) problems.push(`faint: ${e.outerHTML}`);
    }
  }
  return problems;
}"""


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_every_page_is_legible_light_and_dark_and_fits_a_phone(page, root, client, shop):
    (long,) = bury(client, "e" * 500, kind="k" * 255, args={"a": "v" * 900}, queue="q" * 255)
    details = [f"/jobs/{long}", f"/workflows/{shop[0]}", "/confirm?action=delete&state=dead"]
    backgrounds = set()
    for path in [*PAGES, *details, f"/jobs/{client.jobs(kind='charge_card')[0].id}", "/jobs/x"]:
        page.goto(root + path)
        for scheme, width in [("light", 1100), ("dark", 360)]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(AUDIT) == [], (path, scheme)
            backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_job_is_retried_with_the_keyboard_alone(page, root, client):
    (id,) = bury(client, "declined")
    page.goto(root)
    page.keyboard.type(f"/#{id}\n")
    page.wait_for_url(f"{root}/jobs/{id}")
    for key in ["Tab", "Enter", "Tab", "Enter"]:  # skip to the content, then its first button
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text(f"Retried job {id}.")
    assert client.get(id).state == "available"


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_form_on_another_origin_changes_nothing(browser, root, client):
    form = f"""<form method="post" action="{root}/do/hold">
        <input name="queue" value="mail"><button name="action" value="pause">Go</button></form>"""
    with serving(Response(form, mimetype="text/html")) as other, browser.new_context() as context:
        page = context.new_page()
        page.goto(other)
        press(page, "Go")
        expect(page.get_by_role("heading")).to_have_text("Forbidden")
    assert not client.stats().queues


class User(UserMixin):
    def __init__(self, id):
        self.id = id


def signed_in_site(url):
    """Support staff may retry, and no more."""
    app = Flask(__name__)
    app.config.update(SECRET_KEY="test", SESSION_COOKIE_SECURE=True, PGQUEUE_DATABASE_URL=url)
    LoginManager(app).user_loader(User)
    queue = PgQueue(app)

    @app.route("/", methods=["GET", "POST"])
    def sign_in():
        if request.method == "POST":
            login_user(User("support"))
            return redirect("/ops/dead")
        return render_template_string(
            '<form method="post"><button name="csrf_token" value="{{ csrf_token() }}">Sign in'
        )

    dashboard = queue.dashboard(
        authorize=lambda _: (
            current_user.is_authenticated and Access(current_user.id, actions=["retry"])
        )
    )
    CSRFProtect(app).exempt(dashboard)
    app.register_blueprint(dashboard, url_prefix="/ops")
    return app


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_behind_an_https_proxy_with_flask_login_and_flask_wtf(browser, database, client):
    (id,) = bury(client, "declined")
    with (
        serving(signed_in_site(database.url)) as upstream,
        https_proxy(upstream) as origin,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        page.clock.install()
        assert page.goto(f"{origin}/ops/").status == 403
        page.goto(origin)
        press(page, "Sign in")
        expect(page.locator("tbody .button")).to_have_text(["Retry all of these"])
        press(page, "Retry all of these", "link")
        press(page, "Retry 1 job")
        expect(page.get_by_role("status")).to_have_text("Retried 1 job.")
        assert (page.url, client.get(id).state) == (f"{origin}/ops/dead", "available")
        press(page, "Log", "link")
        expect(page.get_by_role("row").last).to_contain_text("support")
        context.clear_cookies()
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("You are no longer signed in")
