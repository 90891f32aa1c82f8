"""``examples/cart.py``, through its web page."""

import re
import runpy
from pathlib import Path

import pytest

from pgqueue.testing import advance_time

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "cart.py"


@pytest.fixture
def example(database, client, monkeypatch):
    monkeypatch.setenv("FLASK_PGQUEUE_DATABASE_URL", database.url)
    monkeypatch.setenv("FLASK_PGQUEUE_SCHEMA", database.schema)
    example = runpy.run_path(str(EXAMPLE))["shown"].__globals__
    example["MESSAGES_PER_JOB"] = 2
    with example["app"].app_context(), example["queue"].client:
        yield example


class Shopper:
    def __init__(self, example):
        self.browser, self.queue = example["app"].test_client(), example["queue"]
        self.path = self.browser.post("/").location

    def page(self):
        return self.browser.get(self.path).text

    def click(self, choice, times=1):
        form = {"choice": choice, "token": re.search('"token" value="(.*)"', self.page())[1]}
        return [self.browser.post(self.path, data=form).status_code for _ in range(times)]

    def page_after_work(self):
        self.queue.worker().work_inline(raise_errors=True)
        return self.page()


def test_a_cart_takes_items_across_several_jobs_until_checkout(example, client):
    shopper = Shopper(example)
    assert shopper.click("tea", times=2) == [303, 303]
    assert shopper.click("caviar") == [400]
    assert "1 of tea" in shopper.page_after_work()
    for choice in "cake", "tea", "tea", "cake", "checkout":
        shopper.click(choice)
    page = shopper.page_after_work()
    for words in "is paid for", "3 of tea", "2 of cake", "26 euros":
        assert words in page
    assert client.count(state="completed") == 3


def test_a_cart_is_abandoned_at_its_timeout(example, client):
    shopper = Shopper(example)
    assert "is open" in shopper.page_after_work()
    advance_time(client, example["OPEN_FOR"])
    assert "is abandoned" in shopper.page_after_work()
    assert shopper.browser.get(f"/carts/{'0' * 32}").status_code == 404
