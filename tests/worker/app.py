"""A program for tests to signal, freeze and kill. It tells what it does on its output."""

import contextlib
import json
import logging
import multiprocessing
import os
import signal
import sqlite3
import sys
import time
from pathlib import Path

from pgqueue import Cancel, Client, Complete, JobLost, MoveToDlq, Mux, Retry, Snooze, Worker, events
from pgqueue.worker.tunings import Tunings

url, schema, method, call, options = json.loads(sys.argv[1])
mux = Mux()


def say(text):
    os.write(1, f"{text}\n".encode())


def until(condition):
    while not condition():
        time.sleep(0.005)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def payment():
    if url.startswith("sqlite"):
        conn = sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30)
        conn.execute("BEGIN IMMEDIATE")
        table = "payment"
    else:
        import psycopg

        conn, table = psycopg.connect(url), f"{schema}.payment"
    with conn:
        conn.execute(f"INSERT INTO {table} VALUES (1)")
        yield conn


def pay(job):
    with payment() as conn:
        job.complete_in(conn, "paid")


def first_time(name):
    seen = Path(name).exists()
    Path(name).touch()
    return not seen


ENDINGS = {
    "none": lambda job: None,
    "complete": lambda job: Complete("late"),
    "retry": lambda job: Retry(error="late"),
    "raise": lambda job: 1 / 0,
    "snooze": lambda job: Snooze(3600, args={"late": True}),
    "dead": lambda job: MoveToDlq("late"),
    "cancel": lambda job: Cancel("late"),
    "progress": lambda job: job.progress(1, 2, "late"),
    "log": lambda job: logging.getLogger("app").warning("late"),
    "step": lambda job: job.step("late", lambda: 1),
    "complete_in": pay,
}


@mux.handler("quick")
def quick(job):
    say(f"ran {job.id}.")


@mux.handler("gated")
def gated(job):
    """Hears no request to stop."""
    say(f"began {job.id}.")
    until(Path("gate").exists)
    try:
        return ENDINGS[job.args.get("ending", "none")](job)
    except JobLost:
        say(f"JobLost in {job.args['ending']}")
        raise


mux.handler("stuck", timeout=0.01)(gated)


@mux.handler("polite")
def polite(job):
    say(f"began {job.id}.")
    job.sleep(3600)


@mux.handler("poison")
def poison(job):
    say("poison")
    die()


@mux.handler("neighbour")
def neighbour(job):
    """Lasts for long enough that it is beside the poison, if the worker lets it be."""
    time.sleep(0.1)


@mux.handler("pay")
def pay_and_crash(job):
    with payment() as conn:
        job.complete_in(conn, "paid")
        if first_time("before commit"):
            die()
    die()


@mux.handler("steps")
def steps(job):
    charge = job.step("charge", lambda: say("charged") or "receipt")
    if first_time("crash"):
        die()
    return Complete(charge)


def linger(ready):
    ready.set()
    until(lambda: False)


@mux.handler("fork")
def fork(job):
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    child = context.Process(target=linger, args=(ready,))
    child.start()
    ready.wait()
    child.terminate()
    child.join(10)
    exit_code = child.exitcode
    child.kill()
    return Complete(exit_code)


logging.basicConfig(level=logging.INFO)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
worker = Worker(Client(url, schema=schema), mux, **options)
worker._settings.tunings = Tunings(exit_timeout=20)  # a busy machine can outlast the usual
worker.subscribe(lambda event: say(type(event).__name__), events.Event)
try:
    say(f"returned {getattr(worker, method)(**call)}")
except KeyboardInterrupt:
    say("Ctrl-C")
    sys.exit(130)
if method == "start":
    until(Path("gate").exists)
