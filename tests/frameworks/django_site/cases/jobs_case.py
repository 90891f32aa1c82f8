"""The client, the Mux and the wrapper, on any test database."""

from datetime import UTC, datetime
from io import StringIO

from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection, connections, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase, override_settings
from site_app.jobs import create_group
from site_app.tasks.own import count_groups

import pgqueue
from pgqueue import testing
from pgqueue.django import client, mux, worker


class Shared:
    def setUp(self):
        # Every test leaves something behind.
        assert client.count() == 0
        assert not any(queue.paused for queue in client.stats().queues.values())
        self.addCleanup(client.pause, "default")
        self.addCleanup(client.enqueue, "left_behind")

    def test_jobs_follow_atomic_and_its_savepoints(self):
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            client.enqueue("undone", unique=True)
            raise ZeroDivisionError
        with transaction.atomic():
            client.enqueue("kept", conn=connection)
            with self.assertRaises(ZeroDivisionError), transaction.atomic():
                client.enqueue("undone", conn=connections["default"])
                raise ZeroDivisionError
        assert [job.kind for job in client.jobs()] == ["kept"]

    def test_an_eager_async_task_sees_what_its_enqueuer_has_written(self):
        with testing.eager(client, mux), transaction.atomic():
            Group.objects.create(name="staff")
            assert count_groups.result(count_groups.enqueue().id, timeout=0) == 1
        assert async_to_sync(Group.objects.acount)() == 1  # it must not wait for the task's loop

    def test_the_setting_gives_defaults_to_an_apps_own_mux(self):
        with override_settings(PGQUEUE={"DEFAULTS": {"queue": "mail", "timeout": 5}}):
            assert client.get(count_groups.enqueue().id).queue == "mail"
            assert mux.routes()[count_groups.name].timeout == 5
        assert count_groups.request().queue == "default"

    def test_what_concerns_a_tenant_follows_atomic(self):
        job = client.enqueue("mail", {"to": "100% Ada"}, tags="tenant", group="acme")
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            client.set_schedule("digest", create_group.request("staff"), cron="@daily")
            client.pause(group="acme", until=60)
            client.set_limit(pgqueue.Limit(rate=1), kind="mail", group="acme")
            assert client.update(job.id, priority=1, delay=60).state == "scheduled"
            assert (len(client.holds()), len(client.group_limits(group="acme"))) == (1, 1)
            assert (client.purge(tags="tenant"), client.stop_all_workers()) == (1, 0)
            raise ZeroDivisionError
        assert client.schedules() + client.holds() + client.group_limits() == []
        assert [found.priority for found in client.search("0% ada").jobs] == [0]
        assert [group.name for group in client.groups()] == ["acme"]

    def test_a_function_task_follows_atomic(self):
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            create_group.enqueue("undone")
            raise ZeroDivisionError
        with self.assertRaisesRegex(pgqueue.EncodeError, "create_group.name"):
            create_group.enqueue(Group(name="a model"))
        job = create_group.enqueue("staff")
        assert worker().drain(progress=False).completed == 1
        assert create_group.result(job.id) == Group.objects.get().pk

    def test_jobs_of_every_app_are_worked(self):
        client.enqueue("add_group_once", {"name": "staff"})
        other = client.enqueue("other")
        assert worker().work_inline().completed == 3
        assert Group.objects.get().name == "staff"
        assert client.get(other.id).output == "from the other app"

    def test_a_handlers_database_error_fails_only_its_job(self):
        Group.objects.create(name="taken")
        client.enqueue("add_group", {"name": "taken"})
        client.enqueue("query", {"sql": "SELECT nonsense"})
        client.enqueue("add_group", {"name": "free"})
        states = [worker().work_one().state for _ in range(3)]
        assert sorted(states) == ["completed", "retryable", "retryable"]
        assert Group.objects.count() == 2

    def test_the_command_line_works_the_test_database(self):
        client.enqueue("add_group_once", {"name": "staff"})
        call_command("pgqueue", "work", "--drain")
        assert Group.objects.get().name == "staff"
        assert client.count(state="completed") == 2

    def test_the_command_line_reports_through_django(self):
        client.enqueue("listed_kind")
        output = StringIO()
        call_command("pgqueue", "jobs", stdout=output)
        assert "listed_kind" in output.getvalue()
        self.assertRaises(CommandError, call_command, "pgqueue", "no-such-command")

    def test_the_helpers_for_tests_take_this_client(self):
        client.enqueue("add_group", {"name": "staff"}, delay=600)
        testing.assert_enqueued(client, "add_group", {"name": "staff"})
        testing.advance_time(client, 601)
        testing.run_all(client, mux)
        assert Group.objects.get().name == "staff"

    def test_a_bad_argument_leaves_atomic_usable(self):
        with transaction.atomic():
            with self.assertRaises(pgqueue.Error):
                client.enqueue("bad", {"value": object()})
            client.enqueue("kept")
        assert client.count() == 1

    def test_a_broken_transaction_takes_no_job(self):
        with transaction.atomic():
            transaction.set_rollback(True)
            with self.assertRaises(transaction.TransactionManagementError):
                client.enqueue("lost")

    def test_times_do_not_depend_on_djangos_zone(self):
        due = datetime(2100, 6, 1, tzinfo=UTC)
        with override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo"):
            assert client.get(client.enqueue("later", run_at=due).id).run_at == due


class InATransaction(Shared, TestCase):
    def test_a_plain_worker_can_be_given_the_connection(self):
        client.enqueue("add_group", {"name": "staff"})
        assert pgqueue.Worker(client, mux).work_inline(conn=connection).completed == 1
        assert Group.objects.count() == 1

    def test_threads_would_see_no_jobs_so_they_are_refused(self):
        with self.assertRaisesMessage(pgqueue.Error, "work_inline"):
            pgqueue.Worker(client, mux).drain()


class WithCommits(Shared, TransactionTestCase):
    def test_a_swallowed_database_error_fires_no_commit_hook(self):
        fired = []
        with transaction.atomic():
            transaction.on_commit(lambda: fired.append(True))
            with override_settings(PGQUEUE={"SCHEMA": "missing"}):
                self.assertRaises(pgqueue.SchemaError, client.enqueue, "lost")
        assert not fired

    def test_a_database_error_is_djangos_own(self):
        on, off = {
            "postgresql": [f"SET default_transaction_read_only = {x}" for x in ("on", "off")],
            "sqlite": ["PRAGMA query_only = 1", "PRAGMA query_only = 0"],
        }[connection.vendor]
        with connection.cursor() as cursor:
            cursor.execute(on)
            self.addCleanup(lambda: connection.cursor().execute(off))
        self.assertRaises(DatabaseError, client.enqueue, "refused")

    @override_settings(DEBUG=True)
    def test_the_query_log_is_reset(self):
        client.enqueue_many([pgqueue.Request("query", {"sql": "SELECT 1"})] * 3)
        worker().work_inline(raise_errors=True)
        assert [job.output["logged"] for job in client.jobs()] == [0, 0, 0]


class WithoutADatabase(SimpleTestCase):
    def test_no_job_can_leak(self):
        with self.assertRaisesRegex(Exception, "not allowed"):
            client.enqueue("leak")
