"""Metrics that are read from the database."""

import logging
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pgqueue import Client, DatabaseError, JobState, QueueStats
from pgqueue.metrics.labels import MAX_LABELS, OTHER

logger = logging.getLogger("pgqueue")


class DatabaseCollector(Collector):
    """The state of the whole queue, read at each scrape: ``registry.register(...)`` it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def describe(self) -> list[Metric]:
        return []  # or else registering it would query the database

    def collect(self) -> Iterator[Metric]:
        try:
            stats = self._client.stats(period=None)
        except DatabaseError as error:
            logger.warning("The queue's metrics cannot be read: %s", error)
            stats = None
        yield GaugeMetricFamily("pgqueue_database_up", "1 if it answered.", stats is not None)
        if stats is None:
            return
        yield GaugeMetricFamily("pgqueue_workers", "Live workers in the fleet.", stats.workers)
        yield GaugeMetricFamily("pgqueue_has_leader", "1 if any worker leads.", stats.has_leader)
        groups: dict[str, list[QueueStats]] = defaultdict(list)
        for place, queue in enumerate(stats.queues.values()):
            groups[queue.name if place < MAX_LABELS else OTHER].append(queue)

        def family(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"pgqueue_{name}", text, labels=("queue", *labels))

        jobs = family("jobs", "Stored jobs. A large backlog is an estimate.", "state")
        age = family("oldest_due_age_seconds", "How long the oldest available job has been due.")
        paused = family("queue_paused", "1 if the queue is paused.")
        unhandled = family("unhandled_jobs", "Available jobs that no live worker handles.")
        for name, queues in groups.items():
            for state in JobState:
                jobs.add_metric([name, state.value], sum(queue.counts[state] for queue in queues))
            age.add_metric([name], max(queue.oldest_due_age or 0 for queue in queues))
            paused.add_metric([name], all(queue.paused for queue in queues))
            unhandled.add_metric([name], sum(sum(queue.unhandled.values()) for queue in queues))
        yield from (jobs, age, paused, unhandled)
