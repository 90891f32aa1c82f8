"""Which jobs a worker claims next, and how many. ``docs/architecture.rst`` follows one claim.

``dispatcher`` and ``prefetch`` say how many jobs the pool can use, and ``claimer`` takes the steps:

1. ``backlog`` finds the queues and kinds that have jobs, and ``lanes`` keeps what it has read.
2. ``turns`` lines up the lanes that are next. ``merging`` orders a group's jobs across kinds, and
   ``aside`` keeps the lanes of held groups out of the way.
3. ``limits`` reads what room they have, and ``rates`` holds a rate until each handler starts.
4. ``plan`` picks the jobs, which one statement then claims.
"""

from pgqueue.worker.claiming.claimer import Claimer
from pgqueue.worker.claiming.dispatcher import Dispatcher

__all__ = ["Claimer", "Dispatcher"]
