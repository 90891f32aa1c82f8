"""Tasks, handlers, middleware, schedules and the running Job."""

from pgqueue.mux.job import Job, current_job
from pgqueue.mux.mux import Mux
from pgqueue.mux.routes import CallNext, Middleware, for_chunks
from pgqueue.mux.tasks import Task

__all__ = ["CallNext", "Job", "Middleware", "Mux", "Task", "current_job", "for_chunks"]
