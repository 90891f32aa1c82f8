"""Helpers for testing code that uses pgqueue. They work with any test runner.

``pgqueue.testing.fixtures`` has pytest fixtures, and ``pgqueue.testing.conformance`` the tests
that a driver must pass.
"""

from pgqueue.testing.enqueued import Expected, assert_enqueued, assert_not_enqueued, enqueued_jobs
from pgqueue.testing.flow import assert_ran_in_order, assert_waiting, assert_workflow, workflow_jobs
from pgqueue.testing.running import advance_time, clear_jobs, eager, run_all, run_one

__all__ = [
    "Expected",
    "advance_time",
    "assert_enqueued",
    "assert_not_enqueued",
    "assert_ran_in_order",
    "assert_waiting",
    "assert_workflow",
    "clear_jobs",
    "eager",
    "enqueued_jobs",
    "run_all",
    "run_one",
    "workflow_jobs",
]
