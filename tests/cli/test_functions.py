"""The commands for durable functions."""

import pytest

from pgqueue import MoveToDlq
from tests.runtime.durable.conftest import Shop, act


@pytest.fixture
def database(sqlite):
    return sqlite


def order(job):
    job.step("reserve", lambda: "\x1b[2J")
    job.map("labels", [act("a"), act("b")])
    raise MoveToDlq(job.wait_for("paid", timeout=3600))


def test_show_signal_and_retry_from_a_step(cli, client):
    shop = Shop(client)
    id = shop.start(order)
    shown = cli("show", id)
    assert "It waits for the signal 'paid'" in shown and "2 completed" in shown
    assert "\x1b" not in shown
    assert [call["name"] for call in cli.json("show", id)["timeline"]][-1] == "paid"
    assert "It stops at the same wait" in cli("retry", id)

    assert cli("signal", "paid", '"declined"') == "Signalled paid.\n"
    assert cli.json("signal", "paid", "2") == {"key": "paid", "duplicate": True}
    shop.work()
    assert shop.error(id) == "declined"

    refused = cli.run("retry", id, "--from-step", "labels", input="n\n")
    assert "labels" in refused.stdout and "reserve" not in refused.stdout
    assert (refused.exit_code, shop.state(id)) == (1, "dead")
    assert "Retried job" in cli("retry", id, "--from-step", "labels", input="y\n")
    assert [call.name for call in client.timeline(id)] == ["reserve"]


def test_a_job_that_is_stopped_at_a_value_is_retried_from_its_step(cli, client):
    shop, values = Shop(client), ["fine", {1, 2}]

    def order(job):
        job.undo("refund", act("refund"))
        return job.step("charge", values.pop)

    id = shop.start(order)
    assert "stopped until an operator acts" in cli("show", id)
    assert "Retried job" in cli("retry", id, "--from-step", "charge", "--yes")
    shop.work()
    assert shop.output(id) == "fine"


def test_a_bulk_retry_says_what_it_skipped(cli, client):
    id = Shop(client).start(lambda job: [job.undo("undo", act("undo")), 1 / 0], max_attempts=1)
    said = cli("retry", "--state", "dead", "--yes")
    assert f"Skipped 1 job, such as job {id}: it recorded undos" in said
    assert "recorded undos" in cli.error("retry", id, "--from-step", "undo")


def test_the_retention_of_signals(cli, client):
    assert "signals" in cli("retention", "set", "--signals", "7d")
    assert client.signal_retention() == 7 * 86400
    assert "Signals: 7" in cli("retention")
