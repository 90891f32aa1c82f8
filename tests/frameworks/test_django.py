"""Runs the project in django_site/: its own test cases, and its management commands."""

import json
import re

import django
import psycopg
import pytest

import pgqueue
from tests.frameworks.conftest import DJANGO_SITE, Project

ON_ANY_DATABASE = ["cases.jobs_case", "cases.tasks_case", "cases.dashboard_case"]


def settings(**values):
    return {"SITE_SETTINGS": json.dumps(values)}


def sqlite_file(name):
    options = {"transaction_mode": "IMMEDIATE"}
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": options}


def schema_version(client):
    with client:
        return client.schema_status().current


def passed(output):
    return int(re.search(r"Ran (\d+) tests.*\n\nOK\n", output)[1])


@pytest.mark.timeout(300)  # it is a whole suite of over 40 tests
def test_djangos_runner_uses_the_test_database_and_can_drop_it(site):
    cases, env = [*ON_ANY_DATABASE, "cases.threads_case"], {}
    if site.url.startswith("postgres"):
        cases.append("cases.postgres_case")
    else:
        env["SITE_DATABASE"] = json.dumps(
            {"ATOMIC_REQUESTS": True, "TEST": {"NAME": "test.sqlite3"}}
        )
    assert passed(site.manage("test", *cases, env=env)) > 40
    assert schema_version(site.client()) == 0


def test_djangos_runner_with_sqlite_in_memory(sqlite_site):
    before = set(sqlite_site.folder.iterdir())
    assert passed(sqlite_site.manage("test", *ON_ANY_DATABASE)) > 35
    output = sqlite_site.manage("test", "cases.threads_case", "-k", "new_connection", status=1)
    assert "cannot see into a TestCase, or an in-memory SQLite" in output
    assert {path.name for path in set(sqlite_site.folder.iterdir()) - before} <= {"__pycache__"}


def test_pytest_django_without_migrations(site):
    options = ["--ds=settings", "--nomigrations", "cases/pytest_style.py"]
    pooled = {"SITE_DATABASE": '{"OPTIONS": {"pool": true}}'} if "PGHOST" in site.env else {}
    assert "5 passed" in site.run("-m", "pytest", *options, env=pooled)


IN_FORKS = """
from django.contrib.auth.models import Group
from pgqueue.django import client, mux, worker
from site_app.jobs import create_group

mux.on_startup(Group.objects.count)
client.enqueue_many(create_group.request(str(n)) for n in range(40))
print("completed", worker(threads=2).drain(processes=2).completed, "of", Group.objects.count())
"""


def test_a_drain_in_forks_shares_no_connection(site):
    pooled = {"SITE_DATABASE": '{"OPTIONS": {"pool": true}}'} if "PGHOST" in site.env else {}
    site.manage("migrate")
    assert "completed 40 of 40" in site.manage("shell", "-c", IN_FORKS, env=pooled)


FOUND_AT_START = """
from pgqueue.django import mux

route = mux.routes()["site_app.tasks.own.count_groups"]
print(route.on_failure.__name__, route.at_most_once)
"""


def test_a_mux_in_tasks_is_found_without_the_backend_and_takes_the_defaults(sqlite_site):
    defaults = {"on_failure": "site_app.jobs.follow_up", "at_most_once": True}
    package = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
    dummy = {"default": {"BACKEND": f"{package}.backends.dummy.DummyBackend", "QUEUES": []}}
    env = settings(PGQUEUE={"DEFAULTS": defaults}, TASKS=dummy)
    assert "follow_up True" in sqlite_site.manage("shell", "-c", FOUND_AT_START, env=env)
    env = settings(PGQUEUE={"DEFAULTS": {"timout": 1}})
    assert 'PGQUEUE["DEFAULTS"]: unknown' in sqlite_site.manage("check", env=env, status=1)


HOOK_OF_AN_APPS_MUX = """
from django.db import connection
from other_app.jobs import mux

mux.on_startup(connection.ensure_connection)
[hook] = mux.hosted().hooks().startup
hook()
print("closed:", connection.connection is None)
connection.ensure_connection()
mux.hosted().before_fork()
print("closed for a fork:", connection.connection is None)
"""


def test_a_hook_of_an_apps_own_mux_leaves_no_connection_open(sqlite_site):
    output = sqlite_site.manage("shell", "-c", HOOK_OF_AN_APPS_MUX)
    assert "closed: True" in output and "closed for a fork: True" in output


def test_migrate_goes_up_and_down_and_matches_the_sql_files(site):
    assert "CREATE TABLE" in site.manage("sqlmigrate", "pgqueue", "0001")
    assert schema_version(site.client()) == 0
    site.manage("migrate", "pgqueue")
    with site.client() as client:
        client.check_schema()
    site.manage("migrate", "pgqueue", "zero")
    assert schema_version(site.client()) == 0


def test_migrate_keeps_tables_that_are_there_already(sqlite_site):
    with sqlite_site.client() as client:
        client.migrate()
        client.enqueue("kept")
        sqlite_site.manage("migrate")
        assert "cancelled" in sqlite_site.manage("flush", input="no\n")
        assert client.count() == 1
        sqlite_site.manage("flush", input="yes\n")
        assert client.count() == 0


def test_messages_name_djangos_commands(site):
    enqueue = "from pgqueue.django import client; client.enqueue('other')"
    assert "run `manage.py migrate`" in site.manage("shell", "-c", enqueue, status=1)
    assert "run `manage.py migrate`" in site.manage("pgqueue", "work", status=1)
    site.manage("migrate", "pgqueue")
    assert "`manage.py pgqueue work`" in site.manage("pgqueue", "doctor", status=1)


def test_the_advice_to_migrate_names_another_alias(sqlite_site):
    env = settings(
        DATABASES={"default": sqlite_file("site.sqlite3"), "jobs": sqlite_file("jobs.sqlite3")},
        PGQUEUE={"DATABASE": "jobs"},
    )
    output = sqlite_site.manage("pgqueue", "jobs", env=env, status=1)
    assert "run `manage.py migrate --database jobs`" in output


def test_the_listen_url_may_come_from_the_environment(empty_postgres, tmp_path):
    site = Project(DJANGO_SITE, tmp_path / "project", empty_postgres, None)
    script = """
from django.db import connection
from pgqueue.django import client
(listener := client.driver.listener()).wait(0)
names = "SELECT array_agg(application_name) FROM pg_stat_activity WHERE datname = current_catalog"
print(connection.cursor().execute(names).fetchone())
"""
    env = {"PGQUEUE_LISTEN_URL": f"{site.url}?application_name=listening_directly"}
    assert "listening_directly" in site.manage("shell", "-c", script, env=env)


def test_another_alias_and_schema(sqlite_site):
    env = settings(
        DATABASES={"default": sqlite_file("site.sqlite3"), "jobs": sqlite_file("jobs.sqlite3")},
        PGQUEUE={"DATABASE": "jobs", "SCHEMA": "background"},
    )
    script = """
from django.core.management import call_command
from django.db import transaction
from pgqueue.django import client, worker
call_command("migrate", "pgqueue")
call_command("migrate", "pgqueue", database="jobs")
for alias in ("default", "jobs"):
    with transaction.atomic(using=alias):
        client.enqueue("other", {"undone in": alias})
        transaction.set_rollback(True, using=alias)
worker().drain()
"""
    sqlite_site.manage("shell", "-c", script, env=env)
    assert schema_version(sqlite_site.client(schema="background")) == 0
    url = f"sqlite:///{sqlite_site.folder}/jobs.sqlite3"
    with pgqueue.Client(url, schema="background") as client:
        [job] = client.jobs()
    assert (job.args, job.state) == ({"undone in": "default"}, "completed")


def test_a_workers_own_connections_get_djangos_options(empty_postgres, tmp_path):
    site = Project(DJANGO_SITE, tmp_path / "project", empty_postgres, None)
    with psycopg.connect(site.url, autocommit=True) as conn:
        conn.execute(f"GRANT ALL ON DATABASE {conn.info.dbname} TO pg_database_owner")
        options = {"assume_role": "pg_database_owner", "application_name": "it's \\ me"}
        env = {"SITE_DATABASE": json.dumps({"OPTIONS": options})}
        script = """
from pgqueue.django import client
client.joining(None).migrate()
client.enqueue("other")
"""
        site.manage("shell", "-c", script, env=env)
        owner = "SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'pgqueue'"
        assert conn.execute(owner).fetchone() == ("pg_database_owner",)


@pytest.mark.parametrize(
    ("pool", "kind", "size"),
    [
        (True, "meet_holding_a_connection", 14),
        ({"min_size": 1, "max_size": 2, "timeout": 3}, "hold_a_connection", 2),
    ],
    ids=["grows", "takes turns"],
)
def test_no_job_dies_of_a_small_pool(empty_postgres, tmp_path, pool, kind, size):
    site = Project(DJANGO_SITE, tmp_path / "project", empty_postgres, None)
    script = f"""
from django.db import connection
from pgqueue import Request
from pgqueue.django import client, worker
client.joining(None).migrate()
client.joining(None).enqueue_many([Request({kind!r}, dict(seconds=0.9))] * 10, max_attempts=1)
timeout = connection.pool.timeout
print(worker().drain().completed, connection.pool.max_size, connection.pool.timeout == timeout)
"""
    env = {"SITE_DATABASE": json.dumps({"OPTIONS": {"pool": pool}})}
    assert f"10 {size} True" in site.manage("shell", "-c", script, env=env)


def test_a_check_warns_of_a_cron_that_ignores_the_time_zone(sqlite_site):
    script = """
from django.core.management import call_command
from django.test import override_settings
from pgqueue import Request
from pgqueue.django import mux
mux.cron("0 9 * * *", Request("unsaid"))
mux.cron("0 9 * * *", Request("said"), tz="UTC")
mux.cron("*/5 * * * *", Request("often"))
for zone in ("UTC", "Europe/Rome"):
    with override_settings(TIME_ZONE=zone):
        call_command("check")
"""
    [warning] = re.findall(".*W003.*", sqlite_site.manage("shell", "-c", script))
    assert "'unsaid'" in warning and "Europe/Rome" in warning


def test_system_checks(sqlite_site):
    script = """
from django.core import checks
from django.db import connection
from django.test import override_settings
print(checks.run_checks())
for wrong in ({"DATABASE": "nope"}, {"ALIAS": "default"}):
    with override_settings(PGQUEUE=wrong):
        print(checks.run_checks())
connection.settings_dict["OPTIONS"] = {}
print(checks.run_checks())
"""
    none, alias, key, mode = sqlite_site.manage("shell", "-v0", "-c", script).splitlines()
    assert none == "[]"
    assert "<Error" in alias and "must be an alias in DATABASES" in alias
    assert "<Error" in key and "has no key" in key
    assert "<Warning" in mode and 'lacks transaction_mode = "IMMEDIATE"' in mode
    output = sqlite_site.manage("check", env=settings(DATABASES={}), status=1)
    assert "needs PostgreSQL or SQLite" in output


def test_the_backend_checks_its_own_set_up(sqlite_site):
    script = """
import django
from django.conf import settings
settings.configure()
django.setup()
from pgqueue.django import Backend
print(*[message.id for message in Backend("default", {"OPTIONS": {"RETRIES": 3}}).check()])
"""
    assert sqlite_site.run("-c", script).split() == ["pgqueue.E002", "pgqueue.E003"]


def test_all_but_the_backend_works_without_a_tasks_package(sqlite_site):
    script = """
import sys, django
from django.conf import settings
from pgqueue.django import client, mux, worker
django.VERSION = (5, 2, 0, "final", 0)
sys.modules["django_tasks"] = None
settings.configure(
    INSTALLED_APPS=["pgqueue.django"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()
client.migrate()
mux.handler("greet")(lambda job: print("hello"))
client.enqueue("greet")
worker().work_inline()
from pgqueue.django import Backend
"""
    output = sqlite_site.run("-c", script, status=1)
    assert "hello\n" in output and "pip install django-tasks" in output


def test_djangos_sqlite_file_keeps_its_vfs_and_its_journal_mode(sqlite_site):
    env = settings(DATABASES={"default": sqlite_file("file:site.sqlite3?vfs=unix-dotfile")})
    script = """
import os
from django.core.management import call_command
from django.db import connection
from pgqueue.django import client
from pgqueue.drivers import Mode
call_command("migrate", "pgqueue")
with client.driver.session(Mode.ATOMIC):
    assert os.path.exists("site.sqlite3.lock")  # that VFS's lock
assert connection.cursor().execute("PRAGMA journal_mode").fetchall() == [("delete",)]
"""
    sqlite_site.manage("shell", "-c", script, env=env)
