"""pgqueue's worker under Django or Flask, which wrap each job in their context."""

import flask

from benchmarks.contenders.django_backends import set_up
from benchmarks.contenders.pgqueue import Pgqueue, noop_mux
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue.django import mux, worker
from pgqueue.flask import PgQueue


class Wrapped(Pgqueue):
    def __init__(self, url: str, framework: str) -> None:
        super().__init__(url)
        self.url, self.framework = url, framework

    def worker(self, record: Record) -> Work:
        if self.framework == "django":
            set_up(self.url, ["pgqueue.django"])
            mux.include(noop_mux(record))
            return worker().run
        app = flask.Flask(__name__)
        app.config["PGQUEUE_DATABASE_URL"] = self.url
        return PgQueue(app, mux=noop_mux(record)).worker().run


if __name__ == "__main__":
    serve(Wrapped)
