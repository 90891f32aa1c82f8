"""A small shop's queue, with jobs in every state."""

import logging

from pgqueue import Batch, Complete, Limit, MoveToDlq, Mux, Request, Workflow

log = logging.getLogger("shop")


def shop_mux():
    mux = Mux()

    @mux.handler("send_receipt")
    def send_receipt(job):
        job.step("render", lambda: {"pages": 2})
        log.warning("The address of order %s has no postcode", job.args.get("order"))
        return Complete({"message_id": f"m-{job.id}"})

    @mux.handler("charge_card", backoff=0)
    def charge_card(job):
        log.warning("The gateway is slow to answer")
        raise ConnectionError("the payment gateway timed out after 30 s")

    @mux.handler("sync_stock", backoff=3600, limit=Limit(concurrency=4))
    def sync_stock(job):
        raise KeyError(job.args["sku"])

    @mux.handler("refund")
    def refund(job):
        return MoveToDlq("The charge was already refunded")

    @mux.handler("export_orders")
    def export_orders(job):
        job.progress(640, 1000, "writing March")
        job.sleep(600)

    mux.handler("resize_image")(lambda job: None)
    mux.cron("0 3 1 1 *", Request("resize_image"), name="yearly_thumbnails", tz="Europe/Paris")
    return mux


def fill(client):
    """Enqueue the shop's jobs, and return the ids of its workflow and its batch."""
    client.pause("images")
    client.enqueue_many([Request("resize_image", {"photo": n}) for n in range(60)], queue="images")
    client.enqueue("send_receipt", {"order": 7001}, queue="mail", delay=7200)
    for order in range(7002, 7006):
        client.enqueue("send_receipt", {"order": order}, queue="mail", tags=["vip"])
    for order in range(7006, 7009):
        args = {"order": order, "amount": "49.90", "api_token": "tok_51Hx9aa2"}
        client.enqueue("charge_card", args, queue="payments", max_attempts=2, group="eu")
    client.enqueue("refund", {"order": 6950}, queue="payments")
    client.enqueue("sync_stock", {"sku": "MUG-11"})

    close = Workflow("close_the_month")
    close.add(Request("resize_image"), name="freeze_ledger")
    close.add(Request("export_orders"), name="export_orders", after=["freeze_ledger"])
    close.add(Request("resize_image"), name="export_refunds", after=["freeze_ledger"])
    close.add(Request("resize_image"), name="reconcile", after=["export_orders", "export_refunds"])
    close.on_finish(Request("send_receipt"))
    photos = Batch("spring_catalogue", [Request("resize_image") for _ in range(8)])
    photos.add(Request("resize_image", delay=7200))
    return client.start(close).id, client.start(photos).id


def is_settled(client):
    stats = client.stats()
    ended = [stats.counts[state] for state in ("dead", "retryable", "completed")]
    exporting = client.jobs(kind="export_orders")[0].progress
    return exporting and stats.has_leader and ended == [4, 1, 14]
