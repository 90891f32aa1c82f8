"""Workers with threads, which need a test database that is not in memory."""

import threading
import time

from api import signals
from django.contrib.auth.models import Group
from django.db import connection
from django.db.backends.signals import connection_created
from django.test import TransactionTestCase
from site_app import tasks

from pgqueue import Request, Worker
from pgqueue.django import client, mux


class Threads(TransactionTestCase):
    def keep_connections(self):
        connection.settings_dict["CONN_MAX_AGE"] = 600
        self.addCleanup(connection.settings_dict.update, CONN_MAX_AGE=0)

    def opened_by_workers(self):
        opened = []

        def note(connection, **kwargs):
            if threading.current_thread().name.startswith("pgqueue-job"):
                opened.append(connection)

        connection_created.connect(note, weak=False)
        self.addCleanup(connection_created.disconnect, note)
        return opened

    def finished(self):
        statuses = []

        def hear(task_result, **kwargs):
            statuses.append(task_result.status)

        signals.task_finished.connect(hear, weak=False)
        self.addCleanup(signals.task_finished.disconnect, hear)
        return statuses

    def test_a_task_that_is_cancelled_as_it_runs_is_finished(self):
        statuses = self.finished()
        tasks.cancelled.enqueue(then_fail=False)
        tasks.cancelled.enqueue(then_fail=True)
        assert Worker(client, mux).drain().cancelled == 2
        assert statuses == ["FAILED", "FAILED"]

    def test_a_task_that_completes_in_its_own_transaction_is_finished(self):
        statuses = self.finished()
        tasks.completes_itself.enqueue()
        Worker(client, mux).drain()
        assert statuses == ["SUCCESSFUL"]

    def test_a_task_that_a_shutdown_interrupts_is_not_finished(self):
        statuses, worker = self.finished(), Worker(client, mux)
        tasks.calls.clear()
        result = tasks.interrupted.enqueue()
        with worker:
            while not tasks.calls:
                time.sleep(0.01)
        result.refresh()
        assert (result.status, statuses) == ("READY", [])

    def test_a_slow_receiver_sees_the_stored_outcome_and_holds_up_no_other(self):
        both, statuses = threading.Barrier(2, timeout=30), []

        def look(task_result, **kwargs):
            statuses.append(tasks.echo.get_result(task_result.id).status)
            both.wait()
            statuses.append("met")

        signals.task_finished.connect(look)
        self.addCleanup(signals.task_finished.disconnect, look)
        tasks.echo.enqueue()
        tasks.echo.enqueue()
        Worker(client, mux, threads=1).drain()
        assert statuses == ["SUCCESSFUL", "SUCCESSFUL", "met", "met"]

    def test_a_transaction_that_is_left_open_fails_its_own_job_alone(self):
        self.keep_connections()
        ways = ["atomic", "autocommit", "raw"]
        for how in ways:
            client.enqueue("leave_open", {"how": how}, max_attempts=1)
            client.enqueue("add_group", {"name": how}, max_attempts=1)
        summary = Worker(client, mux, threads=1).drain()
        assert (summary.completed, summary.dead) == (3, 3)
        assert sorted(Group.objects.values_list("name", flat=True)) == ways
        for job in client.jobs(kind="leave_open"):
            assert "left a transaction open" in client.get(job.id).errors[0].message

    def test_outside_atomic_a_job_commits_by_itself(self):
        client.enqueue("seen")
        assert client.joining(None).count() == 1

    def test_by_default_each_job_has_a_new_connection(self):
        opened = self.opened_by_workers()
        client.enqueue_many([Request("query", {"sql": "SELECT 1"})] * 3)
        assert Worker(client, mux, threads=1).drain().completed == 3
        assert len(opened) == 3

    def test_a_kept_connection_is_closed_when_its_thread_ends(self):
        self.keep_connections()
        opened = self.opened_by_workers()
        client.enqueue_many([Request("query", {"sql": "SELECT 1"})] * 3)
        assert Worker(client, mux, threads=1).drain().completed == 3
        for thread in threading.enumerate():
            if thread.name.startswith("pgqueue-"):
                thread.join()
        assert [each.connection for each in opened] == [None]
