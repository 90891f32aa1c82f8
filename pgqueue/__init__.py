"""Background jobs for synchronous Python, kept in the application's own database."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgqueue import drivers, events
    from pgqueue.client import Client, EnqueueMiddleware, Finding
    from pgqueue.codec import register_type
    from pgqueue.codec.keys import new_key
    from pgqueue.model.durable import CallRecord, MessageRecord
    from pgqueue.model.errors import (
        DatabaseError,
        DatabaseUnavailable,
        DecodeError,
        DecryptError,
        EncodeError,
        Error,
        Interrupted,
        InvalidInput,
        JobFailed,
        JobLost,
        JobNotFound,
        MissingKey,
        NotFound,
        SchemaError,
        Suspended,
        Unreadable,
        WaitTimeout,
        WrongState,
    )
    from pgqueue.model.filters import Filters
    from pgqueue.model.options import Options, Unique
    from pgqueue.model.records import (
        ActionRecord,
        Activity,
        DeadLetters,
        Encrypted,
        EndedWorker,
        Enqueued,
        GroupStats,
        HoldRecord,
        JobError,
        JobRecord,
        KeyUsage,
        LimitRecord,
        LogLine,
        Omitted,
        Progress,
        QueueStats,
        Rescue,
        ScheduleRecord,
        SchemaStatus,
        SearchPage,
        Stats,
        WorkerRecord,
        WorkflowRecord,
    )
    from pgqueue.model.requests import Request, kind
    from pgqueue.model.results import (
        Cancel,
        Complete,
        MoveToDlq,
        Result,
        Retry,
        Snooze,
        default_backoff,
    )
    from pgqueue.model.rules import FOREVER, Limit
    from pgqueue.model.states import JobState
    from pgqueue.model.statistics import KindStats, Percentiles
    from pgqueue.model.workflows import Batch, Started, Workflow
    from pgqueue.mux import CallNext, Isolate, Job, Middleware, Mux, Task, current_job, for_chunks
    from pgqueue.worker import Health, Summary, Worker

__all__ = [
    "FOREVER",
    "ActionRecord",
    "Activity",
    "Batch",
    "CallNext",
    "CallRecord",
    "Cancel",
    "Client",
    "Complete",
    "DatabaseError",
    "DatabaseUnavailable",
    "DeadLetters",
    "DecodeError",
    "DecryptError",
    "EncodeError",
    "Encrypted",
    "EndedWorker",
    "EnqueueMiddleware",
    "Enqueued",
    "Error",
    "Filters",
    "Finding",
    "GroupStats",
    "Health",
    "HoldRecord",
    "Interrupted",
    "InvalidInput",
    "Isolate",
    "Job",
    "JobError",
    "JobFailed",
    "JobLost",
    "JobNotFound",
    "JobRecord",
    "JobState",
    "KeyUsage",
    "KindStats",
    "Limit",
    "LimitRecord",
    "LogLine",
    "MessageRecord",
    "Middleware",
    "MissingKey",
    "MoveToDlq",
    "Mux",
    "NotFound",
    "Omitted",
    "Options",
    "Percentiles",
    "Progress",
    "QueueStats",
    "Request",
    "Rescue",
    "Result",
    "Retry",
    "ScheduleRecord",
    "SchemaError",
    "SchemaStatus",
    "SearchPage",
    "Snooze",
    "Started",
    "Stats",
    "Summary",
    "Suspended",
    "Task",
    "Unique",
    "Unreadable",
    "WaitTimeout",
    "Worker",
    "WorkerRecord",
    "Workflow",
    "WorkflowRecord",
    "WrongState",
    "current_job",
    "default_backoff",
    "drivers",
    "events",
    "for_chunks",
    "kind",
    "new_key",
    "register_type",
]

# Names load on first use, so that the command line starts quickly. Lower layers are tried first.
_SOURCES = (
    "model.errors",
    "codec",
    "codec.keys",
    "model.results",
    "model.durable",
    "model.filters",
    "model.statistics",
    "model.records",
    "model.options",
    "model.records",
    "model.requests",
    "model.results",
    "model.rules",
    "model.states",
    "model.options",
    "model.workflows",
    "client",
    "mux",
    "worker",
)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("drivers", "events"):
            return import_module(f"pgqueue.{name}")
        for source in _SOURCES if name in __all__ else ():
            if hasattr(module := import_module(f"pgqueue.{source}"), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'pgqueue' has no attribute {name!r}")

    def __dir__():
        return __all__
