"""``send`` and ``messages``, and what ``show`` says of messages and published values."""

import pytest

from tests.runtime.durable.conftest import Shop


@pytest.fixture
def database(sqlite):
    return sqlite


def test_messages_are_sent_listed_shown_and_erased(cli, client):
    def cart(job):
        job.publish("status", f"has {job.receive('first', 'cart')}")
        job.wait_for("paid")

    shop = Shop(client)
    id = shop.start(cart)
    assert "It waits for a message to 'cart'" in cli("show", id)
    assert cli("send", "cart", '"tea"', "--id", "a") == "Sent a message to cart.\n"
    assert cli.json("send", "cart", "--id", "a") == {"key": "cart", "duplicate": True}
    cli("send", "cart", '"\\u001b[2Jcake"', "--tag", "ada")
    shop.work()
    assert 'status "has tea"' in " ".join(cli("show", id).split())
    assert cli.json("show", id)["published"] == {"status": "has tea"}

    listed = cli("messages", "cart")
    assert "cake" in listed and "tea" not in listed and "\x1b" not in listed
    assert cli.run("messages", "cart", "--purge", input="n\n").exit_code == 1
    assert [message["tags"] for message in cli.json("messages", "cart")] == [["ada"]]
    assert cli("messages", "cart", "--purge", "--yes") == "Erased 1 message.\n"
    assert "tea" not in str(client.actions())
