"""The example shops, under gunicorn with --preload and beside a worker, driven over HTTP."""

import contextlib
import http.client
import json
import re
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from tests.frameworks.conftest import EXAMPLES, Project
from tests.support.waiting import eventually

DECLINED = 11
PASSWORD = "a-password-for-tests"

# Starting a shop is slow, so each is served on PostgreSQL and does the rest on SQLite.
on_postgres = pytest.mark.parametrize("project", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("project", ["sqlite"], indirect=True)


@contextlib.contextmanager
def running(shop, name, *arguments, **options):
    log = shop.folder / f"{name}.log"
    with log.open("w") as output, shop.start(*arguments, stdout=output, **options) as process:
        try:
            yield
        finally:
            process.terminate()
            process.wait()
            print(log.read_text())
    assert process.returncode == 0


def call(port, method, path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request(method, path, body, {"Content-Type": "application/x-www-form-urlencoded"})
        response = server.getresponse()
        return response.status, response.read()


def sign_in(port, password):
    """The page that the sign-in form leads to."""
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    visitor, address = urllib.request.build_opener(*handlers), f"http://127.0.0.1:{port}/"
    with visitor.open(address) as form:
        hidden = re.findall('type="hidden" name="(.*?)" value="(.*?)"', form.read().decode())
    fields = [*hidden, ("username", "ada"), ("password", password)]
    with visitor.open(address, urlencode(fields).encode()) as page:
        return page.read().decode()


def check_shop(shop, application, command):
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port, fd = listener.getsockname()[1], listener.fileno()
        gunicorn = ["-m", "gunicorn", "--preload", "--workers=2", f"--bind=fd://{fd}", application]
        stack.enter_context(
            running(shop, "web", *gunicorn, pass_fds=[fd], env={"HOME": str(shop.folder)})
        )
        stack.enter_context(running(shop, "worker", *command, "work"))
        client = stack.enter_context(shop.client())

        def order(quantity):
            return call(port, "POST", "/orders", f"email=ada@example.com&quantity={quantity}")

        assert order(DECLINED)[0] == 402
        assert client.count() == 0
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(order, [1, DECLINED] * 8))
        assert [status for status, _ in answers] == [201, 402] * 8
        ids = sorted(json.loads(body)["id"] for _, body in answers[::2])
        assert sorted(job.args["order_id"] for job in client.jobs(kind="send_receipt")) == ids

        eventually(lambda: client.count(kind="send_receipt", state="completed") == 8, timeout=60)
        for id in ids:
            assert json.loads(call(port, "GET", f"/orders/{id}")[1])["receipts_sent"] == 1
        assert call(port, "GET", "/jobs/")[0] == 403
        assert "Throughput" not in sign_in(port, "wrong")
        assert "Throughput" in sign_in(port, PASSWORD)
        return [schedule.name for schedule in client.schedules()]


@on_postgres
def test_the_django_shop(django_shop):
    django_shop.manage("migrate")
    superuser = ["createsuperuser", "--noinput", "--username=ada", "--email=ada@example.com"]
    django_shop.manage(*superuser, env={"DJANGO_SUPERUSER_PASSWORD": PASSWORD})
    schedules = check_shop(django_shop, "shop.wsgi", ["manage.py", "pgqueue"])
    assert schedules == ["shop.tasks.count_sales"]


@on_sqlite
def test_manage_py_drains_a_task(django_shop):
    django_shop.manage("migrate")
    django_shop.manage("shell", "-c", "from shop.tasks import count_sales; count_sales.enqueue()")
    assert "1 completed" in django_shop.manage(
        "pgqueue", "work", "--drain", "--settings=shop.settings"
    )


@on_postgres
def test_the_flask_shop(flask_shop):
    flask_shop.run("-m", "flask", "create-tables")
    flask_shop.run("-m", "flask", "add-operator", "ada", "--password", PASSWORD)
    flask_shop.run("-m", "flask", "pgqueue", "migrate")
    check_shop(flask_shop, "app:create_app()", ["-m", "flask", "pgqueue"])


@on_sqlite
def test_the_django_shops_own_tests(django_shop):
    assert "Ran 2 tests" in django_shop.manage("test")


def test_the_flask_shops_own_test(tmp_path):
    shop = Project(EXAMPLES / "flask_shop", tmp_path / "project", None, "instance/shop.db")
    assert "4 passed" in shop.run("-m", "pytest")
