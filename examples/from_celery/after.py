"""`before.py`, ported by the manual's page for users of Celery."""

import os

import shop

from pgqueue import Client, Interrupted, JobFailed, JobRecord, Mux, current_job

mux = Mux(
    client=Client(os.environ["PGQUEUE_DATABASE_URL"]),
    defaults={"at_most_once": True, "max_attempts": 4},  # as in Celery, no repeat unless asked
)


@mux.task(queue="mail", expires=3600)
def send_mail(text: str) -> str:
    return shop.send_mail(text)


@mux.task
def price(item: str) -> int:
    return shop.price(item)


@mux.task(at_most_once=False, retry_on=ConnectionError, backoff=0.1)
def charge(cents: int, card: str) -> str:
    return shop.charge(cents, card)


@mux.task(at_most_once=True)  # It says so itself, in case the default is dropped one day.
def send_newsletter(readers: list[str]) -> None:
    shop.send_newsletter(readers)


def export_failed(job: JobRecord) -> None:
    shop.failed_exports.append(job.args["path"])


@mux.task(isolate=True, timeout=0.5, on_failure=export_failed)
def export_orders(path: str) -> None:
    try:
        shop.export_orders(path)
    except Interrupted:
        shop.discard_export(path)
        raise


@mux.task
def buy(item: str, card: str) -> str:
    job = current_job()
    cents = job.call("price", price.request(item))
    receipt = job.call("charge", charge.request(cents, card))
    return job.call("mail", send_mail.request(receipt))


@mux.task
def quote(items: list[str]) -> int:
    job = current_job()
    try:
        return sum(job.map("prices", [price.request(item) for item in items]))
    except JobFailed:
        job.call("apology", send_mail.request("No quote: an item has no price"))
        raise


report = send_mail.request("The weekly report")
mux.cron("0 9 * * mon", report, tz="Europe/Berlin", name="weekly report")
