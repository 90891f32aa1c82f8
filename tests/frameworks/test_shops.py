"""The example shops, under gunicorn with --preload and beside a worker, driven over HTTP."""

import contextlib
import http.client
import json
import re
import socket
import urllib.error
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


def submit(visitor, port, **typed):
    """The page that the form on the shop's front page leads to."""
    address = f"http://127.0.0.1:{port}/"
    with visitor.open(address) as front:
        form = front.read().decode()
    fields = [*re.findall('type="hidden" name="(.*?)" value="(.*?)"', form), *typed.items()]
    action = "".join(re.findall('action="/(.*?)"', form))
    with visitor.open(address + action, urlencode(fields).encode()) as page:
        return page.read().decode()


def check_signing_in_and_out(port):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    visitor = urllib.request.build_opener(*handlers)
    assert "Throughput" not in submit(visitor, port, username="ada", password="wrong")
    assert "Signed in as ada" in submit(visitor, port, username="ada", password=PASSWORD)
    assert "<h1>Sign in</h1>" in submit(visitor, port)
    with pytest.raises(urllib.error.HTTPError, match="403") as refused:
        visitor.open(f"http://127.0.0.1:{port}/jobs/")
    refused.value.close()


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
        assert sorted(job.args["order_id"] for job in client.jobs(queue="mail")) == ids

        eventually(lambda: client.count(queue="mail", state="completed") == 8, timeout=60)
        for id in ids:
            assert json.loads(call(port, "GET", f"/orders/{id}")[1])["receipts_sent"] == 1
        assert call(port, "GET", "/jobs/")[0] == 403
        check_signing_in_and_out(port)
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
    assert "5 passed" in shop.run("-m", "pytest")
