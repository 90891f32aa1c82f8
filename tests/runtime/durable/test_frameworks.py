"""Waits inside SQLAlchemy's transactions. Django's are in its own cases."""

import flask
import pytest
import sqlalchemy as sa
from flask_sqlalchemy import SQLAlchemy

from pgqueue.flask import PgQueue


@pytest.mark.parametrize(("writes", "state"), [(False, "scheduled"), (True, "dead")])
def test_a_session_may_have_read_before_a_wait_but_not_written(database, client, writes, state):
    db, queue, app = SQLAlchemy(), PgQueue(), flask.Flask("shop")
    url = database.url.replace("postgresql://", "postgresql+psycopg://")
    app.config.update(SQLALCHEMY_DATABASE_URI=url, PGQUEUE_SCHEMA=database.schema)
    db.init_app(app)
    queue.init_app(app)

    @queue.mux.handler("order")
    def order(job):
        db.session.execute(sa.text("CREATE TEMPORARY TABLE seen (n integer)"))
        db.session.commit()
        db.session.execute(sa.text("INSERT INTO seen VALUES (1)" if writes else "SELECT 1"))
        job.wait("nap", 3600)

    with app.app_context(), queue.client:
        client.enqueue("order", max_attempts=1)
        job = queue.worker().work_one()
        db.engine.dispose()
    assert job.state == state
    assert all("inside an open transaction" in error.message for error in job.errors)
