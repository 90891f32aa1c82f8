"""What an application declares: tasks, handlers, middleware and schedules."""

from pgqueue.mux.mux import Mux
from pgqueue.mux.tasks import Task
from pgqueue.runtime.job import Job, current_job
from pgqueue.runtime.middleware import CallNext, Middleware, for_chunks
from pgqueue.runtime.routes import Isolate

__all__ = ["CallNext", "Isolate", "Job", "Middleware", "Mux", "Task", "current_job", "for_chunks"]
