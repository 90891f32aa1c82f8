"""Prometheus metrics, from the ``prometheus`` extra."""

from pgqueue.metrics.database import DatabaseCollector
from pgqueue.metrics.processes import child_exited
from pgqueue.metrics.server import Server, serve
from pgqueue.metrics.workers import WorkerMetrics, instrument

__all__ = ["DatabaseCollector", "Server", "WorkerMetrics", "child_exited", "instrument", "serve"]
