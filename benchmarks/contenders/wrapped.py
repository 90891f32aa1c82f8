"""pgqueue with typed args, enqueueing on each kind of connection and working under each wrapper."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import flask
import psycopg
import sqlalchemy
from django.db import connection, transaction
from sqlalchemy.orm import Session

from benchmarks.contenders.django_backends import set_up
from benchmarks.contenders.pgqueue import Noop, Pgqueue, noop_mux
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue import Client
from pgqueue.django import client, mux, worker
from pgqueue.flask import PgQueue


class Wrapped(Pgqueue):
    def __init__(self, url: str, way: str) -> None:
        super().__init__(url)
        self.url, self.way = url, way
        self.conn: object = None
        self.transaction: Callable[[], AbstractContextManager[object]]
        if way == "django":
            set_up(url, ["pgqueue.django"])
            self.client, self.conn, self.transaction = client, connection, transaction.atomic
        elif way == "sqlalchemy":
            engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
            self.conn = session = Session(engine)
            self.transaction = session.begin
        elif way.startswith("psycopg"):
            threshold = None if way == "psycopg-unprepared" else 5
            self.conn = raw = psycopg.connect(url, prepare_threshold=threshold)
            self.transaction = raw.transaction

    def migrate(self) -> None:
        with Client(self.url) as own:
            own.migrate()

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            with self.transaction():
                self.client.enqueue(Noop(number), conn=self.conn)

    enqueue_in_transactions = enqueue_each

    def enqueue_many(self, numbers: range) -> list[object]:
        """One call for each job, in one transaction."""
        with self.transaction():
            return list(map(partial(self.client.enqueue, conn=self.conn), map(Noop, numbers)))

    def worker(self, record: Record) -> Work:
        if self.way == "django":
            mux.include(noop_mux(record))
            return worker().run
        app = flask.Flask(__name__)
        app.config["PGQUEUE_DATABASE_URL"] = self.url
        return PgQueue(app, mux=noop_mux(record)).worker().run


if __name__ == "__main__":
    serve(Wrapped)
