"""The Client: enqueue, inspect, operate, migrate."""

from pgqueue.client.client import Client
from pgqueue.client.doctor import Finding
from pgqueue.client.enqueue import EnqueueMiddleware

__all__ = ["Client", "EnqueueMiddleware", "Finding"]
