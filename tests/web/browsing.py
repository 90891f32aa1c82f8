"""What the tests that drive a browser share."""

import contextlib
import threading

from playwright.sync_api import expect
from werkzeug.serving import make_server

PATIENCE_MS = 30_000
REFRESH_MS = 5000

expect.set_options(timeout=PATIENCE_MS)


@contextlib.contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def refresh(page):
    """Let one refresh happen, on a page whose clock the test has installed."""
    with page.expect_response(lambda response: "pgqueue-refresh" in response.request.headers):
        page.clock.run_for(REFRESH_MS)
