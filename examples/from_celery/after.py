"""`before.py`, ported by the manual's page for users of Celery."""

import os

import shop

from pgqueue import Client, JobFailed, Mux, current_job

mux = Mux(client=Client(os.environ["PGQUEUE_DATABASE_URL"]))


@mux.task(queue="mail", max_attempts=1, expires=3600)
def send_mail(text: str) -> str:
    return shop.send_mail(text)


@mux.task(max_attempts=1)
def price(item: str) -> int:
    return shop.price(item)


@mux.task(retry_on=ConnectionError, max_attempts=4, backoff=0.1)
def charge(cents: int, card: str) -> str:
    return shop.charge(cents, card)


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
