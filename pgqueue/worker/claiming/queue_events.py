"""Tells subscribers when one of the worker's queues is paused, is resumed or runs empty."""

from pgqueue.events import QueueEmpty, QueuePaused, QueueResumed
from pgqueue.worker.claiming.backlog import Backlog
from pgqueue.worker.settings import Queues
from pgqueue.worker.subscribers import Subscribers


class QueueEvents:
    def __init__(self, subscribers: Subscribers) -> None:
        self._subscribers = subscribers
        #: Replaced, never changed, so that other threads can read it.
        self.paused: set[str] = set()
        #: The queues that it has claimed from since they were last empty.
        self.active: set[str] = set()

    def report_pauses(self, paused: set[str], queues: Queues) -> None:
        changed, self.paused = paused ^ self.paused, paused
        for queue in sorted(filter(queues.__contains__, changed)):
            self._subscribers.emit((QueuePaused if queue in paused else QueueResumed)(queue))

    def report_empty(self, backlog: Backlog) -> None:
        shrunk, backlog.shrunk = backlog.shrunk, set()
        for queue in sorted(shrunk & self.active):
            if not any(backlog.tracks_with_jobs(queue)):
                self.active.remove(queue)
                if queue not in self.paused:
                    self._subscribers.emit(QueueEmpty(queue))
