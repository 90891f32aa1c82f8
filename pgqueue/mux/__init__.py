"""Handlers, middleware, schedules and the running Job."""

from pgqueue.mux.job import Job
from pgqueue.mux.mux import Mux
from pgqueue.mux.routes import CallNext, Middleware, for_chunks

__all__ = ["CallNext", "Job", "Middleware", "Mux", "for_chunks"]
