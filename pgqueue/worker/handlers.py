"""A Mux's handlers as a running worker sees them, since a notebook may change them at any time."""

import logging
import threading
from collections.abc import Mapping

from pgqueue.model.errors import InvalidInput
from pgqueue.mux import Mux
from pgqueue.runtime.failure_hooks import with_hooks
from pgqueue.runtime.routes import Route

logger = logging.getLogger("pgqueue")


class Handlers:
    def __init__(self, mux: Mux) -> None:
        self._mux, self._revision = mux, mux.revision
        self._routes, self._hooks = with_hooks(mux.routes()), mux.declared_hooks()
        self._following = threading.Lock()

    def routes(self) -> Mapping[str | None, Route]:
        """The same object for as long as the Mux does not change."""
        with self._following:
            if self._revision is not self._mux.revision:
                self._revision = self._mux.revision
                self._follow()
            return self._routes

    def aliases(self) -> dict[str, str]:
        """The kind that each of their other names stands for."""
        kinds = ((name, route.kind) for name, route in self.routes().items())
        return {name: kind for name, kind in kinds if name and kind and name != kind}

    def describe(self) -> dict[str, object]:
        """What the worker's row says of them."""
        routes = self.routes()
        return {
            "kinds": None if None in routes else tuple(routes),
            "aliases": self.aliases(),
            "placements": self._mux.placements(),
            "limits": {kind: route.limit.encode() for kind, route in routes.items() if route.limit},
        }

    def _follow(self) -> None:
        try:
            self._routes = with_hooks(self._mux.routes())
        except InvalidInput as error:  # an included Mux took a kind that another has
            logger.error("A running worker keeps its former handlers, since %s", error)
        if (hooks := self._mux.declared_hooks()) != self._hooks:
            self._hooks = hooks
            logger.warning("A worker is already running, so a new hook waits for its next start")
