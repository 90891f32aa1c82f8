"""A web application's processes, each committing an order and one thing more for each request."""

import multiprocessing
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import psycopg
from django.db import connection, transaction

from benchmarks.contenders.django_backends import set_up
from benchmarks.contenders.pgqueue import Noop
from benchmarks.measure import PATIENCE
from pgqueue import Client
from pgqueue.django import client as django_client

PAUSE = (0.02, 0.04)
"""Seconds between a process's requests: about 1,500 a second in all, if commits are quick."""
ORDER = "INSERT INTO orders (number) VALUES (%s)"

Request = Callable[[int], None]


def through_psycopg(url: str, second: str) -> Request:
    conn, client = psycopg.connect(url), Client(url)

    def request(number: int) -> None:
        with conn.transaction():
            conn.execute(ORDER, [number])
            if second == "job":
                client.enqueue(Noop(number), conn=conn)
            else:
                conn.execute(ORDER, [number])

    return request


def through_django(url: str, second: str) -> Request:
    def request(number: int) -> None:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(ORDER, [number])
            if second == "job":
                django_client.enqueue(Noop(number))
            else:
                cursor.execute(ORDER, [number])

    return request


def serve(
    connect: Callable[[], Request],
    ready: threading.Barrier,
    seconds: float,
    processes: int,
    first: int,
) -> list[float]:
    """Return the milliseconds that each transaction took."""
    request, pauses, milliseconds = connect(), random.Random(first), []
    request(first)
    ready.wait(PATIENCE)
    start = time.monotonic()
    time.sleep(pauses.uniform(0, max(PAUSE)))
    while (began := time.monotonic()) < start + seconds:
        request(first + processes * (1 + len(milliseconds)))
        milliseconds.append(1000 * (time.monotonic() - began))
        time.sleep(pauses.uniform(*PAUSE))
    return milliseconds


def serve_all(
    url: str, way: Callable[[str, str], Request], second: str, seconds: float, processes: int
) -> list[float]:
    """Fork the processes, as a web server does. `second` is "row" or "job"."""
    set_up(url, ["pgqueue.django"])
    forking = multiprocessing.get_context("fork")
    with forking.Manager() as manager, ProcessPoolExecutor(processes, forking) as pool:
        each = partial(
            serve, partial(way, url, second), manager.Barrier(processes), seconds, processes
        )
        return [taken for process in pool.map(each, range(processes)) for taken in process]
