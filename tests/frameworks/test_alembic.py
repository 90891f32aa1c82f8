"""The Alembic environment in examples/."""

import contextlib
import io
import sqlite3
import sys

import psycopg
import pytest
from alembic import command
from alembic.config import Config

import pgqueue
from pgqueue.drivers.session import Mode
from tests.frameworks.conftest import EXAMPLES


@pytest.fixture(params=["postgres", "sqlite"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("empty_postgres")
    return f"sqlite:///{tmp_path}/app.db"


@pytest.fixture
def config(url, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    config = Config(output_buffer=io.StringIO())
    config.set_main_option("script_location", str(EXAMPLES / "alembic_migrations"))
    config.set_main_option("sqlalchemy.url", url.replace("%", "%%"))
    return config


def test_a_revision_goes_up_and_down_and_autogenerate_keeps_the_tables(url, config):
    with pgqueue.Client(url) as client:
        command.upgrade(config, "head")
        assert client.migrate() == []
        assert client.get(client.enqueue("job").id).state == "available"
        command.check(config)
        command.downgrade(config, "base")
        assert client.schema_status().current == 0


def test_the_offline_script_runs(url, config):
    command.upgrade(config, "head", sql=True)
    script = config.output_buffer.getvalue()
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as conn:
            conn.executescript(script)
    else:
        with psycopg.connect(url, autocommit=True) as conn:
            conn.execute(script)
    with pgqueue.Client(url) as client:
        assert client.get(client.enqueue("job").id).state == "available"


def test_an_upgrade_leaves_alone_tables_that_are_further_on(url, config):
    with pgqueue.Client(url) as client:
        client.migrate()
        job = client.enqueue("job")
        further = client.schema_status().current + 1
        with client.store.session(Mode.ATOMIC) as session:
            record = f"INSERT INTO pgqueue.migration (version) VALUES ({further})"
            session.execute(session.statements.place(record))
        command.upgrade(config, "head")
        assert (client.schema_status().current, client.get(job.id).state) == (further, "available")
