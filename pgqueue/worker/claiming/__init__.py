"""Which jobs a worker claims next, and how many. ``docs/architecture.rst`` follows one claim.

``dispatcher`` and ``prefetch`` say how many jobs the pool can use, and ``claimer`` takes the steps:

1. ``backlog`` finds the queues and kinds that have jobs, and ``lanes`` keeps what it has read.
2. ``turns`` lines up the jobs that are next, and ``merging`` orders a group's jobs across kinds.
   ``aside`` keeps held groups and full limits out of the line.
3. ``room`` reads what the limits allow, and ``limits`` shares that with the other workers.
   ``rates`` holds a rate until each handler starts.
4. ``plan`` picks the jobs of the line that can run, which one statement then claims.
"""

from pgqueue.worker.claiming.claimer import Claimer
from pgqueue.worker.claiming.dispatcher import Dispatcher

__all__ = ["Claimer", "Dispatcher"]
