"""Which jobs a worker claims next, and how many.

``dispatcher`` says how many the pool can use. ``backlog`` knows which queues and kinds have jobs,
and ``lanes`` where. ``turns`` lines up the lanes that are next, ``limits`` says what room they
have, ``plan`` picks among them, and ``claimer`` takes these steps in order.

``merging`` orders a group's jobs across kinds, ``aside`` keeps held groups out of the way, and
``rates`` holds a rate until each handler starts.
"""

from pgqueue.worker.claiming.claimer import Claimer
from pgqueue.worker.claiming.dispatcher import Dispatcher

__all__ = ["Claimer", "Dispatcher"]
