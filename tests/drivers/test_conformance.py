"""The conformance suite, on every driver that ships."""

import psycopg_pool
import pytest
from psycopg.rows import dict_row

from pgqueue.drivers import PsycopgDriver, SqliteDriver
from pgqueue.testing.conformance import DriverConformance


@pytest.fixture(autouse=True)
def cheap_tables(request):
    """`rig` migrates, which costs nothing once the tables are there."""
    if "rig" in request.fixturenames and "postgres" in request.fixturenames:
        request.getfixturevalue("postgres").create_tables()


class TestSqlite(DriverConformance):
    @pytest.fixture
    def driver(self, sqlite):
        return SqliteDriver(sqlite.path)

    @pytest.fixture
    def conn(self, sqlite):
        return sqlite.connect()


class TestPostgresByUrl(DriverConformance):
    """To go through a proxy, subclass this and override `url`."""

    @pytest.fixture
    def url(self, postgres):
        return postgres.url

    @pytest.fixture
    def driver(self, postgres, url):
        driver = PsycopgDriver(url, schema=postgres.schema)
        yield driver
        driver.close()

    @pytest.fixture
    def conn(self, postgres):
        return postgres.connect()


class TestPostgresOverAPool(TestPostgresByUrl):
    @pytest.fixture
    def driver(self, postgres, url):
        options = {"min_size": 1, "max_size": 4, "kwargs": {"row_factory": dict_row}}
        with psycopg_pool.ConnectionPool(url, open=True, **options) as pool:
            yield PsycopgDriver(pool, schema=postgres.schema)
