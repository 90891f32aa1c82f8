"""The example driver: another library can be plugged in."""

import runpy
import secrets
from contextlib import closing

import pg8000.dbapi
import pytest
from psycopg.conninfo import conninfo_to_dict

from pgqueue import Client, Complete, Mux, Worker
from pgqueue.testing.conformance import DriverConformance
from tests.frameworks.conftest import EXAMPLES

Pg8000Driver = runpy.run_path(EXAMPLES / "pg8000_driver.py")["Pg8000Driver"]


@pytest.fixture(scope="module")
def options(postgres_url, schema_cleaner):
    """A role of its own, since pg8000 refuses a secret that is as cheap as the superuser's."""
    given, user = conninfo_to_dict(postgres_url), f"pg8000_{secrets.token_hex(6)}"
    password = secrets.token_hex(12)
    schema_cleaner.execute(f"CREATE ROLE {user} LOGIN SUPERUSER PASSWORD '{password}'")
    place = {"host": given["host"], "port": int(given["port"]), "database": given["dbname"]}
    yield {"user": user, "password": password, **place}
    schema_cleaner.execute(f"DROP ROLE {user}")


class TestPg8000(DriverConformance):
    @pytest.fixture
    def driver(self, request, postgres, options):
        if "rig" in request.fixturenames:
            postgres.create_tables()
        with closing(Pg8000Driver(schema=postgres.schema, **options)) as driver:
            yield driver

    @pytest.fixture
    def conn(self, options):
        with closing(pg8000.dbapi.connect(**options)) as conn:
            yield conn

    def test_a_worker_runs_on_it(self, driver, conn):
        client, mux = Client(driver), Mux()
        mux.handler("double")(lambda job: Complete(2 * job.args))
        client.migrate()
        with Worker(client, mux):
            job = client.enqueue("double", 21, conn=conn)
            conn.commit()
            assert client.wait(job.id, timeout=30).output == 42
