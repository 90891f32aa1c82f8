"""How each kind of job has been doing."""

from pgqueue.client.base import ClientBase
from pgqueue.model import checks
from pgqueue.model.kinds import KindStats, Period, window_of
from pgqueue.store.reading import statistics


class Kinds(ClientBase):
    def kinds(
        self, period: Period = "hour", *, kind: str | None = None, conn: object = None
    ) -> dict[str, KindStats]:
        """The kinds that ran in the last ``hour``, ``day`` or ``week``, by name; or only one."""
        only = None if kind is None else checks.name(kind, "kind")
        return statistics.kinds(self._on(conn), window_of(period), only)

    def kind_history(
        self, kind: str, period: Period = "hour", *, conn: object = None
    ) -> list[KindStats]:
        """One kind's period, oldest first, in steps of five minutes, an hour or six hours."""
        return statistics.kind_history(self._on(conn), checks.name(kind, "kind"), window_of(period))
