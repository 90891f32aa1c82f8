"""A job's page, for one that takes messages and publishes values."""

from pgqueue import Mux, Worker
from pgqueue.web import Access
from tests.web.site import Site


def test_a_message_is_sent_once_and_published_values_are_shown(site, client):
    mux = Mux()

    @mux.handler("cart")
    def cart(job):
        job.publish("token", "tok_51Hx9aa2")
        for n in range(3):
            job.publish("last", job.receive(f"item-{n}", "cart:7"))

    id = client.enqueue("cart").id
    Worker(client, mux).drain()
    waiting = site.get(f"/jobs/{id}")
    assert "item-0 waits for a message to cart:7" in waiting.text
    looker = Site(client, authorize=lambda request: Access(actions="retry"))
    assert "Send message" not in looker.get(f"/jobs/{id}").text
    assert site.submit(waiting, "Send message", payload="{tea}").status == 400
    question = site.submit(waiting, "Send message", payload='"<b>tea"')
    late = site.submit(waiting, "Send message")
    assert "Sent a message to cart:7." in site.submit(question, "Send the message").text
    site.submit(question, "Send the message")
    Worker(client, mux).drain()

    page = site.get(f"/jobs/{id}")
    for words in "item-0 got a message to cart:7", "item-1 waits", 'last "<b>tea"':
        assert words in page.text
    assert "tok_51Hx9aa2" not in page.source and "<b>" not in page.source
    client.cancel(id)
    assert "no longer waits" in site.submit(late, "Send the message").text
    assert client.messages("cart:7") == []
