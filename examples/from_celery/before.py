"""A small Celery project. `after.py` is the same on pgqueue."""

import os

import shop
from celery import Celery, Task, chain, chord
from celery.exceptions import SoftTimeLimitExceeded
from celery.schedules import crontab

app = Celery(broker=os.environ["BROKER_URL"], backend=os.environ["RESULT_URL"])
app.conf.timezone = "Europe/Berlin"
app.conf.task_routes = {"before.send_mail": {"queue": "mail"}}
app.conf.beat_schedule = {
    "weekly report": {
        "task": "before.send_mail",
        "schedule": crontab(minute=0, hour=9, day_of_week="mon"),
        "args": ("The weekly report",),
    },
}


@app.task(expires=3600)
def send_mail(text):
    return shop.send_mail(text)


@app.task
def price(item):
    return shop.price(item)


@app.task(autoretry_for=(ConnectionError,), max_retries=3, default_retry_delay=0.1)
def charge(cents, card):
    return shop.charge(cents, card)


@app.task  # It is acknowledged as it starts, so a crash does not repeat it.
def send_newsletter(readers):
    shop.send_newsletter(readers)


class Export(Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        shop.failed_exports.append(args[0])


@app.task(base=Export, soft_time_limit=0.5, time_limit=30)
def export_orders(path):
    try:
        shop.export_orders(path)
    except SoftTimeLimitExceeded:
        shop.discard_export(path)
        raise


@app.task
def add_up(prices):
    return sum(prices)


@app.task
def quote_failed(request, error, traceback):
    send_mail.delay("No quote: an item has no price")


def buy(item, card):
    return chain(price.s(item), charge.s(card), send_mail.s())()


def quote(items):
    return chord(price.s(item) for item in items)(add_up.s().on_error(quote_failed.s()))
