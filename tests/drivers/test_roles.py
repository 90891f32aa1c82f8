"""The application's role and its settings reach every connection that pgqueue opens."""

import psycopg
import psycopg2
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool

from pgqueue import Client, DatabaseError, Mux, Worker
from pgqueue.drivers import PsycopgDriver
from tests.field.tools import Site
from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import cheap_secret
from tests.support.waiting import eventually


@pytest.fixture
def site(postgres):
    postgres.create_tables()
    with Site(postgres.url, postgres.schema) as site:
        yield site


@pytest.fixture
def owner(site):
    """A role with every right on the tables. A login of the same name + "_login" may assume it."""
    role = f"{site.schema}_owner"
    site.sql(f"""
        CREATE ROLE {role};
        CREATE ROLE {role}_login LOGIN NOINHERIT PASSWORD '{cheap_secret("secret")}' IN ROLE {role};
        GRANT ALL ON SCHEMA {site.schema} TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA {site.schema} TO {role};
        GRANT ALL ON ALL SEQUENCES IN SCHEMA {site.schema} TO {role}
    """)
    yield role
    site.sql(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}_login, {role}")


@pytest.mark.parametrize("source", ["pool", "psycopg2", "psycopg2 and a function"])
def test_a_tenant_for_row_level_security_reaches_the_worker(site, owner, source):
    tenant = "current_setting('app.tenant', true)"
    if "function" in source:
        site.sql(f"CREATE FUNCTION pgqueue.tenant() RETURNS text RETURN {tenant}")
        tenant = "pgqueue.tenant()"
    site.sql(f"""
        ALTER TABLE pgqueue.job ENABLE ROW LEVEL SECURITY;
        CREATE POLICY tenant ON pgqueue.job USING (grp = {tenant})
    """)

    def configure(conn):
        conn.cursor().execute(f"SET ROLE {owner}; SET app.tenant = 'ours'")
        conn.commit()
        return conn

    mux, everyone = Mux(), site.client()
    mux.handler("note")(lambda job: None)
    ids = [everyone.enqueue("note", group=group).id for group in ("ours", "theirs")]
    if source == "pool":
        given = site.enter_context(ConnectionPool(site.url, configure=configure, min_size=1))
    else:
        given = lambda: configure(psycopg2.connect(site.url))  # noqa: E731
    with Client(PsycopgDriver(given, schema=site.schema)) as client:
        assert Worker(client, mux).drain().completed == 1
    assert [everyone.get(id).state for id in ids] == ["completed", "available"]


def test_upkeep_through_pgbouncer_has_the_role_and_leaves_it_to_nobody(site, owner):
    site.sql(f"ALTER TABLE pgqueue.job OWNER TO {owner}")
    url = make_conninfo(site.url, user=f"{owner}_login", password="secret")
    url = "postgresql://{user}:{password}@{host}:{port}/{dbname}".format_map(conninfo_to_dict(url))
    pooler = site.enter_context(PgBouncer(url, prepared_statements=False, pool_size=1))
    driver = PsycopgDriver(pooler.url, schema=site.schema, role=owner)
    index = f"{site.schema}.job_timer"

    def index_file():
        return site.sql(f"SELECT pg_relation_filenode('{index}')")

    def next_clients_role():
        with psycopg.connect(pooler.url) as conn:
            return conn.execute("SELECT current_user").fetchone()[0]

    for statement in (
        f"REINDEX INDEX CONCURRENTLY {index}",
        f"BEGIN; SET LOCAL lock_timeout = 100; REINDEX INDEX {index}; COMMIT",
        f"VACUUM (FULL) {site.schema}.job",
    ):
        before = index_file()
        assert driver.run_alone(statement, lambda: True) == []
        assert index_file() != before
        assert next_clients_role() == f"{owner}_login"
    with pytest.raises(DatabaseError, match="division by zero"):
        driver.run_alone("SELECT 1 / 0", lambda: True)
    assert next_clients_role() == f"{owner}_login"

    sleeping = (
        f"SELECT 1 FROM pg_stat_activity WHERE usename = '{owner}_login' AND wait_event = 'PgSleep'"
    )
    assert driver.run_alone("SELECT pg_sleep(600)", lambda: not site.sql(sleeping)) is None
    eventually(lambda: not site.sql(sleeping))
    assert next_clients_role() == f"{owner}_login"
