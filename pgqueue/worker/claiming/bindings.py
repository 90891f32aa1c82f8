"""How this worker treats each kind, under the rules of the moment."""

import logging
from collections.abc import Iterable, Mapping

from pgqueue.model.rules import Limit, Rules, Scope
from pgqueue.model.work import Attempts, Take
from pgqueue.runtime.failure_hooks import route_for
from pgqueue.runtime.routes import Route
from pgqueue.runtime.run import Binding
from pgqueue.worker.pool import ThreadPool

logger = logging.getLogger("pgqueue")

#: Kinds with no handler that are reported in the log. A producer might make up any number.
MAX_REPORTED = 1_000
#: Bindings that are kept. There is one for each queue and kind, which users may have very many of.
MAX_BINDINGS = 10_000


class Bindings:
    def __init__(self, routes: Mapping[str | None, Route], pool: ThreadPool, rules: Rules) -> None:
        self._routes, self._pool, self.rules = routes, pool, rules
        self._limits_in_code = {
            Scope("kind", route.kind): route.limit
            for route in routes.values()
            if route.kind and route.limit
        }
        #: Its kinds, as text that is the same in every worker that has them.
        self.handled = str(sorted(map(str, routes)))
        self._sets_attempts = any(_attempts(route) != Attempts() for route in routes.values())
        self._bindings: dict[tuple[str, str], Binding] = {}
        self._reported: set[str] = set()

    def rules_changed(self) -> None:
        self._bindings.clear()

    def handles(self, kind: str) -> bool:
        if route_for(self._routes, kind):
            return True
        if self._routes and kind not in self._reported and len(self._reported) < MAX_REPORTED:
            self._reported.add(kind)
            logger.warning("No handler here for %r, so its jobs wait for a worker with one", kind)
        return False

    def is_ordinary(self, kind: str) -> bool:
        """Whether its jobs can be claimed together with those of other kinds, unseen."""
        return not (
            self._route(kind).chunking
            or self._route(kind).at_most_once
            or self._pool.is_slow(kind)
            or any(map(self.rules.holds_kind, self._names(kind)))
            or self.scopes(None, kind)
        )

    def attempts(self, takes: Iterable[Take], mixed: Iterable[str]) -> dict[str, Attempts]:
        """What a claim must store, for those of its kinds that differ from the default."""
        kinds = {*mixed, *(take[1] for take in takes if take[1])} if self._sets_attempts else ()
        wanted = {kind: _attempts(self._route(kind)) for kind in kinds}
        return {kind: each for kind, each in wanted.items() if each != Attempts()}

    def held_until(self, queue: str, kind: str | None, group: str | None) -> float:
        """As ``Rules.held_until``, but a hold on a handler's kind holds its aliases too."""
        if group not in self.rules.holds:
            return 0
        return self.rules.held_until(queue, self._names(kind) if kind else (), group)

    def aliases(self, kind: str) -> list[str]:
        """Every name whose jobs count against a limit on this one."""
        return [
            kind,
            *(name for name, route in self._routes.items() if name and route.kind == kind),
        ]

    def scopes(self, queue: str | None, kind: str | None) -> tuple[Scope, ...]:
        """The kinds and then the queue that limit such jobs, in all or for some group."""
        if not (self._limits_in_code or self.rules.limits or self.rules.group_limits):
            return ()
        scopes = [Scope("kind", name) for name in sorted(self._names(kind))] if kind else []
        scopes += [Scope("queue", queue)] if queue else []
        return tuple(s for s in scopes if self.limit(s) or s in self.rules.group_limits)

    def limit(self, scope: Scope) -> Limit | None:
        """A queue's or a kind's. One that is stored overrides a handler's own."""
        return self.rules.limits.get(scope) or self._limits_in_code.get(scope)

    def has_only_a_rate(self, scope: Scope) -> bool:
        limit = self.limit(scope)
        return bool(limit and not limit.concurrency and scope not in self.rules.group_limits)

    def bind(self, queue: str, kind: str) -> Binding:
        if (binding := self._bindings.get((queue, kind))) is None:
            if len(self._bindings) >= MAX_BINDINGS:
                self._bindings.clear()
            limited, keep = bool(self.scopes(queue, kind)), self.rules.keeps_completed(queue)
            binding = self._pool.bind(kind, self._route(kind), limited=limited, keep=keep)
            self._bindings[queue, kind] = binding
        return binding

    def _names(self, kind: str) -> set[str]:
        """The names whose rules apply to a kind: its own, and its handler's if it is an alias."""
        route = self._routes.get(kind)
        return {kind, route.kind} if route and route.kind else {kind}

    def _route(self, kind: str) -> Route:
        route = route_for(self._routes, kind)
        assert route is not None  # only the kinds that it handles are asked about
        return route


def _attempts(route: Route) -> Attempts:
    return Attempts(route.max_attempts, route.at_most_once)
