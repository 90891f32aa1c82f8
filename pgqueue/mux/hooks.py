"""What runs once before a worker's first claim, and once after its last handler."""

import logging
from collections.abc import Callable
from typing import TypeAlias

import attrs

logger = logging.getLogger("pgqueue")

Hook: TypeAlias = Callable[[], object]


@attrs.define
class Hooks:
    """The hooks for one run of a worker."""

    startup: list[Hook]
    shutdown: list[Hook]

    def start(self) -> None:
        for hook in self.startup:
            hook()

    def stop(self) -> None:
        """Newest first, once each. One that fails keeps none of the others from running."""
        while self.shutdown:
            try:
                self.shutdown.pop()()
            except (Exception, SystemExit):
                logger.exception("A shutdown hook failed")
