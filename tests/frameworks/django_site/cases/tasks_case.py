"""The contract of a django.tasks backend."""

import decimal
import sys
from datetime import timedelta

from api import TaskResultStatus, default_task_backend, exceptions, signals, task
from asgiref.sync import sync_to_async
from django.db import transaction
from django.test import TestCase, override_settings
from django.utils import timezone
from django.utils.safestring import mark_safe
from site_app import elsewhere, tasks
from site_app.tasks import mail

import pgqueue
from pgqueue import EncodeError
from pgqueue.django import Backend, client, mux, task_options, task_request, worker


def worked(result):
    worker().work_inline()
    result.refresh()
    return result


class Tasks(TestCase):
    def setUp(self):
        tasks.calls.clear()
        self.heard = []
        for name in ("task_enqueued", "task_started", "task_finished"):
            self.listen(name)

    def listen(self, name):
        def hear(sender, task_result, **kwargs):
            self.heard.append((name, sender, task_result.status))

        getattr(signals, name).connect(hear, weak=False)
        self.addCleanup(getattr(signals, name).disconnect, hear)

    def test_a_task_may_wait_but_not_inside_atomic(self):
        result, refused = tasks.waits.enqueue(atomic=False), tasks.waits.enqueue(atomic=True)
        assert (worked(result).status, worked(refused).status) == ("READY", "FAILED")
        assert "inside an open transaction" in refused.errors[0].traceback
        client.signal("paid", 5)
        assert worked(result).return_value == {"args": [5], "kwargs": {}}

    def test_a_task_runs_and_keeps_its_result(self):
        result = tasks.echo.enqueue(
            1, (2, b"3"), safe=mark_safe("x"), choice=TaskResultStatus.READY
        )
        assert (result.status, result.attempts, result.is_finished) == ("READY", 0, False)
        assert default_task_backend.get_result(result.id) == result

        assert worked(result).status == "SUCCESSFUL"
        kwargs = {"safe": "x", "choice": "READY"}
        assert result.return_value == {"args": [1, [2, "3"]], "kwargs": kwargs}
        assert result.enqueued_at and result.started_at <= result.finished_at
        assert (result.attempts, result.errors) == (1, [])
        assert self.heard == [
            ("task_enqueued", Backend, "READY"),
            ("task_started", Backend, "RUNNING"),
            ("task_finished", Backend, "SUCCESSFUL"),
        ]

    def test_a_task_follows_atomic(self):
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            result = tasks.echo.enqueue()
            raise ZeroDivisionError
        self.assertRaises(exceptions.TaskResultDoesNotExist, result.refresh)

    def test_a_deferred_task_waits_and_comes_back_as_given(self):
        for use_tz in (True, False):
            with override_settings(USE_TZ=use_tz):
                due = timezone.now() + timedelta(hours=1)
                later = tasks.echo.using(run_after=due, priority=-3, queue_name="mail")
                result = later.enqueue()
                assert tasks.echo.get_result(result.id) == result
                assert worked(result).status == "READY"
                assert client.get(int(result.id)).run_at.timestamp() == due.timestamp()

    def test_higher_priority_runs_first(self):
        for priority in (0, 100, -100):
            tasks.echo.using(priority=priority).enqueue(priority)
        worker().work_inline()
        assert tasks.calls == [(100,), (0,), (-100,)]

    async def test_async_tasks_and_calls(self):
        result = await tasks.double.aenqueue(21)
        await sync_to_async(worked)(result)
        assert (await tasks.double.aget_result(result.id)).return_value == 42

    def test_the_projects_defaults_come_after_the_tasks_and_the_backends(self):
        tasks.hang.enqueue()
        with override_settings(PGQUEUE={"DEFAULTS": {"max_attempts": 2, "timeout": 0.01}}):
            results = [
                each.enqueue()
                for each in (tasks.hang, tasks.unstorable, tasks.hang.using(backend="patient"))
            ]
            worker().work_inline()
        jobs = [client.get(result.id) for result in results]
        assert [job.max_attempts for job in jobs] == [2, 3, 4]
        assert "timeout" in jobs[0].errors[0].message.lower()

    def test_a_failure_is_not_retried_and_keeps_its_class(self):
        classes = {
            "builtin": ValueError,
            "module": decimal.InvalidOperation,
            "exit": SystemExit,
            "group": ExceptionGroup,
        }
        for how, expected in classes.items():
            result = worked(tasks.fail.enqueue(how))
            [error] = result.errors
            assert (result.status, result.attempts) == ("FAILED", 1)
            assert error.exception_class is expected
            assert "in fail" in error.traceback
            assert self.heard[-1] == ("task_finished", Backend, "FAILED")

    def test_retries_can_be_asked_for(self):
        result = worked(tasks.flaky.enqueue())
        assert result.return_value == [result.id, "RUNNING", 2, int(result.id)]
        assert (result.attempts, len(result.errors)) == (3, 2)
        assert [name for name, *_ in self.heard].count("task_finished") == 1

        result = worked(tasks.fail.using(backend="patient").enqueue("builtin"))
        assert (result.status, result.attempts, result.backend) == ("READY", 1, "patient")
        assert client.get(int(result.id)).max_attempts == 4

    def test_a_timeout_finishes_a_task_at_its_last_attempt(self):
        result = worked(tasks.slow.enqueue())
        assert (result.status, result.attempts) == ("FAILED", 2)
        assert [status for *_, status in self.heard] == ["READY", "RUNNING", "RUNNING", "FAILED"]

    def test_a_requests_time_overrides_the_tasks(self):
        later = tasks.echo.using(run_after=timezone.now() + timedelta(hours=1))
        assert client.get(client.enqueue(task_request(later, delay=0)).id).state == "available"

    def test_a_task_with_an_unstorable_return_value_has_succeeded(self):
        result = worked(tasks.unstorable.enqueue())
        assert (result.status, result.attempts) == ("SUCCESSFUL", 1)
        with self.assertRaisesMessage(EncodeError, "The output cannot be stored"):
            _ = result.return_value
        assert self.heard[-1] == ("task_finished", Backend, "SUCCESSFUL")

    def test_unstorable_arguments_store_nothing(self):
        self.assertRaises(TypeError, tasks.echo.enqueue, timezone.now())
        self.assertRaises(pgqueue.EncodeError, tasks.echo.enqueue, float("nan"))
        assert (client.count(), self.heard) == (0, [])

    def test_a_receivers_error_does_not_undo_a_success(self):
        def broken(**kwargs):
            raise RuntimeError

        signals.task_finished.connect(broken)
        self.addCleanup(signals.task_finished.disconnect, broken)
        assert worked(tasks.echo.enqueue()).status == "SUCCESSFUL"

    def test_a_receiver_sees_the_stored_outcome_and_the_exception(self):
        seen = []

        def look(task_result, **kwargs):
            seen.append((default_task_backend.get_result(task_result.id).status, sys.exc_info()[0]))

        signals.task_finished.connect(look)
        self.addCleanup(signals.task_finished.disconnect, look)
        worked(tasks.echo.enqueue())
        worked(tasks.fail.enqueue("builtin"))
        assert seen == [("SUCCESSFUL", None), ("FAILED", ValueError)]

    def test_keys_become_strings_as_in_json(self):
        totals = worked(tasks.totals_by_year.enqueue()).return_value
        assert totals == {"2024": 3, "null": {"1.5": True}}
        assert worked(tasks.echo.enqueue({7: 1})).return_value["args"] == [{"7": 1}]
        self.assertRaises(ValueError, tasks.echo.enqueue, {1: "one", "1": "another"})
        self.assertRaises(TypeError, tasks.echo.enqueue, {(1, 2): 3})

    def test_a_retry_with_one_attempt_says_how_to_get_more(self):
        [error] = worked(tasks.asks_for_retry.enqueue()).errors
        assert "(the bank is closed), but has only one attempt" in error.traceback
        assert "@task_options(max_attempts=3)" in error.traceback
        assert worked(tasks.asks_for_retry.using(backend="patient").enqueue()).status == "READY"

    def test_a_task_that_leaves_atomic_open_has_failed(self):
        assert worked(tasks.leaves_atomic_open.enqueue()).status == "FAILED"
        assert self.heard[-1] == ("task_finished", Backend, "FAILED")
        assert worked(tasks.echo.enqueue()).status == "SUCCESSFUL"

    def test_snoozed_and_cancelled(self):
        result = worked(tasks.snoozing.enqueue())
        assert (result.status, result.attempts) == ("READY", 0)
        client.cancel(int(result.id))
        assert worked(result).status == "FAILED"

    def test_a_duplicate_gives_its_twins_result(self):
        first = tasks.once.enqueue(1)
        assert tasks.once.enqueue(1) == first
        assert tasks.once.enqueue(2).id != first.id
        assert len(self.heard) == 2

    def test_a_request_reaches_the_other_options(self):
        first = client.enqueue(task_request(tasks.echo, [1], {"a": 2}, tags=["x"], group="g"))
        second = client.enqueue(task_request(tasks.echo, [2], priority=50, after=[first.id]))
        assert worked(tasks.echo.get_result(str(second.id))).status == "SUCCESSFUL"
        assert tasks.calls == [(1,), (2,)]

    def test_a_task_that_a_worker_can_find_is_a_kind_of_its_own(self):
        result = worked(mail.send.enqueue())
        job = client.get(int(result.id))
        assert (job.kind, job.queue, job.priority) == ("site_app.tasks.mail.send", "mail", 7)
        assert result.return_value == "sent"
        assert mux.routes()["site_app.tasks.flaky"].limit == pgqueue.Limit(concurrency=2)

    def test_a_task_may_run_at_most_once_and_report_its_failure(self):
        assert worked(tasks.fragile.enqueue(7)).status == "FAILED"
        assert tasks.calls == [("dead", 1, [7], True)]

    def test_a_job_that_is_enqueued_by_name_has_the_attempts_of_its_task(self):
        for name, attempts in ("echo", 1), ("unstorable", 3):
            path = f"site_app.tasks.{name}"
            client.enqueue(path, {"task": path, "args": [], "kwargs": {}})
            assert worker().work_one().max_attempts == attempts

    def test_any_other_task_has_its_path_as_a_tag(self):
        assert worked(elsewhere.stray.enqueue()).return_value == "found"
        assert client.count(kind="django.task", tags="site_app.elsewhere.stray") == 1
        with self.assertRaisesMessage(pgqueue.InvalidInput, "tasks.py"):
            elsewhere.stray_with_timeout.enqueue()
        with self.assertRaisesMessage(pgqueue.InvalidInput, "tasks.py"):
            task_request(elsewhere.stray, unique=pgqueue.Unique(key="shared"))

    def test_only_a_real_task_is_run(self):
        for path in ("site_app.tasks.not_a_task", "venv.__main__.main", ".relative", 5):
            job = client.enqueue("django.task", {"task": path, "args": [], "kwargs": {}})
            assert worker().work_one().state == "dead"
            with self.assertRaises(exceptions.TaskResultDoesNotExist):
                default_task_backend.get_result(str(job.id))
        assert tasks.calls == []

    def test_a_task_that_this_worker_lacks_is_not_harmed(self):
        call = {"task": "site_app.tasks.newer", "args": [], "kwargs": {}}
        client.enqueue("site_app.tasks.newer", call, max_attempts=1)
        client.enqueue("django.task", call, max_attempts=1)
        worker().work_inline()
        claimed, unclaimed = [client.get(job.id) for job in client.jobs()]
        assert (claimed.state.is_final, claimed.attempt) == (False, 0)
        assert "lacks the task site_app.tasks.newer" in claimed.errors[-1].message
        assert (unclaimed.state, unclaimed.attempt, unclaimed.errors) == ("available", 0, [])

    def test_arguments_from_a_newer_release_use_no_attempt(self):
        result = worked(tasks.once.enqueue(1, currency="EUR"))
        assert (result.status, result.attempts) == ("READY", 0)
        assert "'currency'" in client.get(int(result.id)).errors[-1].message
        assert worked(tasks.double.enqueue(None)).errors[0].exception_class is TypeError

    def test_ids_that_name_no_task(self):
        plain_job = str(client.enqueue("other").id)
        for id in (plain_job, "999999", "", "abc", "-1", "0", "9" * 5000, "²", None):
            self.assertRaises(exceptions.TaskResultDoesNotExist, tasks.echo.get_result, id)
        self.assertRaises(
            exceptions.TaskResultMismatch, tasks.fail.get_result, mail.send.enqueue().id
        )

    def test_mistakes_are_named(self):
        with self.assertRaisesMessage(pgqueue.InvalidInput, "'retries' is not an option"):
            task_options(retries=3)
        with self.assertRaisesMessage(pgqueue.InvalidInput, "below @task"):
            task_options(max_attempts=2)(tasks.echo)
        with self.assertRaisesMessage(pgqueue.InvalidInput, "is not the Task"):
            task(tasks.not_a_task).enqueue()
        with self.assertRaisesMessage(pgqueue.InvalidInput, "as a list"):
            task_request(tasks.echo, "abc")
