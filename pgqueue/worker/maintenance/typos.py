"""Tells of a queue's name that was probably mistyped, since the worker would only seem idle."""

import logging
import re
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from pgqueue.model.filters import Selection
from pgqueue.model.records import matches_queue
from pgqueue.store import Store
from pgqueue.store.reading import counts, search
from pgqueue.worker.settings import Settings

logger = logging.getLogger("pgqueue")

#: Queues that one look reads, each with an index probe. There may be one for every tenant.
MAX_QUEUES = 200
#: Seconds between looks. The jobs for the queue that was meant may come after the worker's start.
LOOK_EVERY = 60.0
#: How alike two names must be, from 0 to 1. Two swapped letters in "mail" come to this.
ALIKE = 0.75


class QueueTypos:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        #: The names and patterns that have had jobs, or have been reported.
        self._judged: set[str] = set()

    def look(self) -> float:
        """Returns how long until the next look."""
        queues = self._settings.queues
        entries = [entry for entry in queues.names or () if entry not in self._judged]
        waiting = counts.some_queues(self._store, MAX_QUEUES) if entries else []
        others = [queue for queue in waiting if queue not in queues]
        for entry in entries[:MAX_QUEUES]:
            if any(matches_queue(entry, queue) for queue in waiting):
                self._judged.add(entry)
            elif meant := next((queue for queue in others if _resembles(entry, queue)), None):
                self._judged.add(entry)
                if not search.find(self._store, Selection(queues=(entry,)), None, 1):
                    _report(entry, meant)
        return LOOK_EVERY


def _resembles(entry: str, queue: str) -> bool:
    entry, queue = entry.casefold(), queue.casefold()
    if fnmatchcase(queue, entry):
        return True
    # Names that differ only in a number are shards of one queue, and "tenant.*" is no name at all.
    if "*" in entry or re.sub(r"\d+", "0", entry) == re.sub(r"\d+", "0", queue):
        return False
    likeness = SequenceMatcher(None, entry, queue)
    return likeness.quick_ratio() >= ALIKE and likeness.ratio() >= ALIKE


def _report(entry: str, meant: str) -> None:
    hint = " In a pattern, only * is special." if "?" in entry or "[" in entry else ""
    logger.warning(
        "Queue %r has no jobs, but %r has, and this worker does not work it. Is that the one?%s",
        entry,
        meant,
        hint,
    )
