"""Holds and limits, for a queue, a kind or one group."""

from collections import Counter
from datetime import datetime

from pgqueue.client.base import ClientBase
from pgqueue.client.reading import page_size
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import kind_name
from pgqueue.model.options import MAX_LANE_BYTES
from pgqueue.model.records import GroupStats, HoldRecord, LimitRecord
from pgqueue.model.rules import Hold, Limit, Scope
from pgqueue.store import holds, rules
from pgqueue.store.reading import groups, read

#: The most groups that are listed. Each costs a statement.
MAX_GROUPS = 1_000


class Holding(ClientBase):
    def pause(
        self,
        queue: str | None = None,
        *,
        kind: str | type | None = None,
        group: str | None = None,
        until: Duration | datetime | None = None,
        conn: object = None,
    ) -> None:
        """Hold back, on every worker, the jobs that match all that is given. Enqueues go on.

        It lasts until ``resume``, or ``until``, a duration or a time, and replaces an earlier pause
        with the same selectors. ``group=""`` stands for the jobs that have no group.
        """
        name, store = _hold(queue, kind, group).encode(), self._on(conn)
        if until is None:
            end = ""
        elif isinstance(until, datetime):
            end = str(checks.moment(until, "until"))
        else:
            end = str(checks.micros(checks.seconds(until, "until")) + read.now(store))
        rules.set_rules(store, [("pause", name, end)])

    def resume(
        self,
        queue: str | None = None,
        *,
        kind: str | type | None = None,
        group: str | None = None,
        conn: object = None,
    ) -> None:
        """End the hold with exactly these selectors. Others may still cover the same jobs."""
        rules.set_rules(self._on(conn), [("pause", _hold(queue, kind, group).encode(), None)])

    def holds(
        self, *, group: str | None = None, limit: int = 100, offset: int = 0, conn: object = None
    ) -> list[HoldRecord]:
        """A page of the holds in force, or of those that name this group. Wider ones come first."""
        rows = holds.holds(self._on(conn), _group(group), *_page(limit, offset))
        return [
            HoldRecord(*Hold.decode(name), checks.to_datetime(int(end)) if end else None)
            for name, end in rows
        ]

    def set_limit(
        self,
        limit: Limit | None,
        *,
        queue: str | None = None,
        kind: str | type | None = None,
        group: str | None = None,
        conn: object = None,
    ) -> None:
        """Limit a queue or a kind across the fleet, overriding a handler's own. ``None`` clears.

        With ``group``, it is that group's own limit, in place of the one ``per_group``. A limit on
        the whole queue or kind still applies.
        """
        if limit is not None and not isinstance(limit, Limit):
            raise checks.refuse("limit", "a pgqueue.Limit or None", limit)
        if (queue is None) == (kind is None):
            raise InvalidInput("a limit is on a queue or on a kind: give exactly one of the two")
        if limit and limit.per_group and group is not None:
            raise InvalidInput("this limit is for one group: drop per_group, or drop group")
        on = _hold(queue, kind, group)
        scope = Scope("queue" if on.queue else "kind", on.queue or on.kind or "", on.group)
        rules.set_rules(
            self._on(conn), [(scope.on, scope.encode(), limit.encode() if limit else None)]
        )

    def group_limits(
        self, *, group: str | None = None, limit: int = 100, offset: int = 0, conn: object = None
    ) -> list[LimitRecord]:
        """A page of the limits that groups have of their own, or of this group's."""
        store = self._on(conn)
        rows = holds.group_limits(store, _group(group), *_page(limit, offset))
        running = groups.running_in_groups(store) if rows else Counter()
        return [
            LimitRecord(
                on=scope.on,
                name=scope.name,
                group=scope.group,
                limit=Limit.decode(value),
                source="run time",
                running=running[scope],
            )
            for topic, name, value in rows
            for scope in [Scope.decode(topic, name)]
        ]

    def groups(self, *, limit: int = 50, conn: object = None) -> list[GroupStats]:
        """The groups with the most available jobs. Its cost grows with neither jobs nor groups.

        Beyond 10,000 unfinished jobs, they are chosen from a sample, which may miss a group that
        has under a thousandth of the backlog.
        """
        store = self._on(conn)
        backlogs = groups.largest_groups(store, checks.integer(limit, "limit", 1, MAX_GROUPS))
        running: Counter[str | None] = Counter()
        for scope, jobs in groups.running_in_groups(store).items():
            running[scope.group] += jobs if scope.on == "queue" else 0
        now = read.now(store)
        return [
            GroupStats(
                name=group,
                backlog=jobs,
                estimated=estimated,
                running=running[group],
                oldest_due_age=None if oldest is None else max(0, now - oldest) / 1e6,
            )
            for group, jobs, oldest, estimated in backlogs
        ]


def _hold(queue: object, kind: object, group: object) -> Hold:
    hold = Hold(
        None if queue is None else checks.name(queue, "queue"),
        None if kind is None else kind_name(kind),
        _group(group),
    )
    if hold == Hold():
        raise InvalidInput("say which jobs: give a queue, a kind, a group, or several of them")
    if len("".join(filter(None, hold)).encode()) > MAX_LANE_BYTES:
        raise InvalidInput(f"queue, kind and group together must fit in {MAX_LANE_BYTES} bytes")
    return hold


def _group(group: object) -> str | None:
    if group is None:
        return None
    return "" if group == "" else checks.name(group, "group")


def _page(limit: int, offset: int) -> tuple[int, int]:
    return page_size(limit), checks.integer(offset, "offset", 0)
