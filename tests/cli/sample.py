"""An application for supervisors to run. Each run of a job adds its process id to a file."""

import ctypes
import logging
import logging.config
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from pgqueue import Client, Complete, Mux, Worker, events
from pgqueue.cli import App, main
from pgqueue.runtime import stop_signals

GREETING = "hello"

mux = Mux()
mux.subscribe(
    lambda event: print(f"{type(event).__name__} {event.id} in {os.getpid()}: {event.error}"),
    events.JobDead,
    events.JobCancelled,
)


@mux.use
def record_run(job, call_next):
    with open(f"{job.id}.runs", "a") as file:
        print(os.getpid(), file=file)
    return call_next(job)


@mux.handler("greet")
def greet(job):
    logging.getLogger("shop").info("Greeting \x1b[2J%s", "Ada", extra={"order": Path("7")})
    return Complete(GREETING)


@mux.handler("hold")
def hold(job):
    """Runs, deaf to any request to stop, until the test lets it go."""
    while not Path(f"{job.id}.go").exists():
        time.sleep(0.01)


@mux.handler("hang", timeout=0.2)
def hang(job):
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    Path("helper.pid").write_text(str(helper.pid))
    threading.Event().wait()


@mux.handler("crash")
def crash(job):
    time.sleep(job.args.get("after", 0))
    os.kill(os.getpid(), signal.SIGKILL)


@mux.handler("freeze")
def freeze(job):
    ctypes.PyDLL(None).sleep(120)  # keeps the GIL


@mux.handler("convert")
def convert(job):
    """Waits for a subprocess, which writes its process id to a file."""
    script = f"echo $$ > {job.id}.tmp; mv {job.id}.tmp {job.id}.pid; exec sleep 120"
    try:
        subprocess.run(["sh", "-c", script], check=True)
    except subprocess.CalledProcessError as error:
        stop_signals.SIGNAL_LAG = job.args.get("lag", stop_signals.SIGNAL_LAG)
        Path(f"{job.id}.failed").touch()
        raise RuntimeError("the conversion failed") from error


@mux.handler("talk")
def talk(job):
    logging.config.dictConfig({"version": 1})
    print("printed by the handler")
    child = "import time; print('printed by its subprocess'); time.sleep(120)"
    subprocess.Popen([sys.executable, "-c", child])
    raise ValueError("out of paper")


@mux.handler("grow")
def grow(job):
    return Complete(len(b"x" * job.args["bytes"]))


def make_client():
    return Client(os.environ["PGQUEUE_DATABASE_URL"], schema=os.environ["PGQUEUE_SCHEMA"])


def make_worker(**options):
    return Worker(make_client(), mux, **{"threads": 3, **options})


def only_in_the_supervisor():
    if Path("loaded").exists():
        raise RuntimeError("no licence left")
    Path("loaded").touch()
    return mux


worker = make_worker()

if __name__ == "__main__":
    main(obj=App(make_client, worker=make_worker))
