"""Tasks, handlers, middleware, schedules and the running Job."""

from pgqueue.mux.mux import Mux
from pgqueue.mux.tasks import Task
from pgqueue.runtime.job import Job, current_job
from pgqueue.runtime.routes import CallNext, Middleware, for_chunks

__all__ = ["CallNext", "Job", "Middleware", "Mux", "Task", "current_job", "for_chunks"]
