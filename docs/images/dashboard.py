"""Runs a small shop's jobs for some minutes, then takes ``dashboard.png``.

From the project's root: ``python -m docs.images.dashboard 60``.
"""

import logging
import math
import random
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from pgqueue import Client, Limit, Mux, Worker
from pgqueue.web import create_app
from tests.support.programs import chromium
from tests.web.browsing import serving

mux = Mux()


def work_for(seconds: float) -> None:
    time.sleep(seconds * random.lognormvariate(0, 0.5))


@mux.task(name="charge_card", queue="payments", max_attempts=2)
def charge_card(order: int) -> None:
    work_for(0.4)
    if random.random() < 0.04:
        raise ConnectionError("the payment gateway timed out")


@mux.task(name="send_receipt", queue="mail")
def send_receipt(order: int) -> None:
    work_for(0.1)


@mux.task(name="resize_image", queue="images", limit=Limit(concurrency=3))
def resize_image(photo: int) -> None:
    work_for(1.5)


def keep_shop(client: Client, minutes: float) -> None:
    """Orders come in waves, and now and then a seller uploads a catalogue."""
    began, order, next_upload = time.monotonic(), 7000, 120.0
    while (elapsed := time.monotonic() - began) < minutes * 60:
        order += 1
        group = random.choice(["eu", "eu", "us", "apac"])
        client.enqueue(charge_card.request(order), group=group)
        client.enqueue(send_receipt.request(order), group=group, delay=20)
        if elapsed > next_upload:
            client.enqueue_many(map(resize_image.request, range(random.randint(200, 500))))
            next_upload += random.uniform(300, 480)
        time.sleep(random.expovariate(1.2 + 0.5 * math.sin(elapsed / 200)))


def take_picture(client: Client) -> None:
    dashboard = create_app(client, authorize=lambda request: True)
    with serving(dashboard) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.5)
        page.goto(address)
        page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True)


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as folder, Client(f"sqlite:///{folder}/shop.db") as client:
        client.migrate()
        with Worker(client, mux, name="shop-1"), Worker(client, mux, name="shop-2"):
            keep_shop(client, float(sys.argv[1]))
            take_picture(client)
