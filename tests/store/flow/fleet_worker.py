"""A worker process that notes each run in a file: ``fleet_worker.py URL SCHEMA FILE``."""

import json
import os
import sys
import time
from pathlib import Path

from pgqueue import Client, Limit, Mux, Request, Retry, Worker
from pgqueue.worker.tunings import Tunings

CONCURRENCY = 3
RATE, PER = 10, 0.25


def read(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]


def main(url, schema, path):
    # Appends are atomic, so the order of the lines is the order of the events.
    journal = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(event, job):
        os.write(journal, json.dumps([event, os.getpid(), job.id]).encode() + b"\n")

    def run(job):
        note("start", job)
        try:
            # The first run of such a job lasts until its process is killed.
            if job.args.get("hang") and ("hang", job.id) not in {
                (e, id) for e, _, id in read(path)
            }:
                note("hang", job)
                time.sleep(600)
            time.sleep(0.01)
            if job.args.get("fail") and job.attempt == 1:
                return Retry(after=0.02)
            if job.args.get("add"):
                job.extend([Request("plain")])
            return None
        finally:
            note("end", job)

    mux = Mux()
    mux.handler("plain")(run)
    mux.handler("limited", limit=Limit(concurrency=CONCURRENCY))(run)
    mux.handler("rated", limit=Limit(rate=RATE, per=PER))(run)
    worker = Worker(Client(url, schema=schema), mux, threads=6, poll=0.1, name=str(os.getpid()))
    worker._settings.tunings = Tunings(beat_every=0.4)
    worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
