"""The ported project in examples/from_celery does what its original did under Celery."""

import runpy
import sys
from datetime import timedelta

import pytest

from pgqueue import JobFailed, Worker, testing
from tests.frameworks.conftest import EXAMPLES
from tests.support.waiting import eventually


@pytest.fixture
def app(client, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "from_celery")
    monkeypatch.setenv("PGQUEUE_DATABASE_URL", "sqlite:///unused.db")
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    names = runpy.run_module("after")
    del sys.modules["shop"]
    names["mux"].client = client
    return names


def test_the_chain_retries_only_an_outage_and_stops_at_a_failure(client, app):
    buy = app["buy"]
    bought, declined = buy.enqueue("teapot", "visa"), buy.enqueue("cup", "stolen")
    Worker(client, app["mux"]).drain(wait=5)
    assert [buy.result(bought.id)] == app["shop"].outbox == ["Charged 1250 to visa"]
    with pytest.raises(JobFailed, match="declined"):
        buy.result(declined.id)
    assert [job.attempt for job in client.jobs(kind=app["charge"])] == [2, 2]
    assert client.count(queue="mail") == 1


def test_the_chord_adds_up_or_calls_back(client, app):
    quote = app["quote"]
    good, bad = quote.enqueue(["teapot", "cup"]), quote.enqueue(["teapot", "kettle"])
    Worker(client, app["mux"]).drain()
    assert quote.result(good.id) == 1550
    assert client.get(bad.id).state == "dead"
    assert app["shop"].outbox == ["No quote: an item has no price"]


def test_a_newsletter_that_fails_halfway_is_not_sent_again(client, app):
    job = app["send_newsletter"].enqueue(["ada@example.com", "bob"])
    Worker(client, app["mux"]).drain(wait=5)
    assert client.get(job.id).state == "dead"
    assert app["shop"].outbox == ["News for ada@example.com"]


def test_an_export_that_hangs_cleans_up_and_any_failure_is_reported(client, app, tmp_path):
    export, (hanging, cancelled) = app["export_orders"], (tmp_path / "1.csv", tmp_path / "2.csv")
    hanging.touch()
    job = export.enqueue(str(hanging))
    with Worker(client, app["mux"]):
        client.cancel(export.using(delay=600).enqueue(str(cancelled)).id)
        eventually(lambda: len(app["shop"].failed_exports) == 2)
    assert sorted(app["shop"].failed_exports) == [str(hanging), str(cancelled)]
    assert "timeout" in client.get(job.id).errors[0].message.lower()
    assert not hanging.exists()


def test_the_scheduled_mail_is_routed_and_expires(client, app):
    with Worker(client, app["mux"], queues="default"):
        mail = client.fire_schedule("weekly report")
    testing.advance_time(client, timedelta(hours=1))
    testing.run_all(client, app["mux"])
    assert (client.get(mail.id).queue, client.get(mail.id).state) == ("mail", "cancelled")
