"""The suite's parts, put together."""

from collections.abc import Iterator

import pytest

from pgqueue.drivers import Driver
from pgqueue.store import Store, migrations
from pgqueue.testing.conformance.connecting import Connecting
from pgqueue.testing.conformance.inspecting import Inspecting
from pgqueue.testing.conformance.maintaining import Maintaining
from pgqueue.testing.conformance.operating import Operating
from pgqueue.testing.conformance.producing import Producing
from pgqueue.testing.conformance.rig import Rig
from pgqueue.testing.conformance.working import Working


class DriverConformance(Connecting, Producing, Working, Maintaining, Inspecting, Operating):
    """Subclass it as ``TestMyDriver``, and give it two fixtures.

    ``driver`` is your driver on an empty database, not migrated. ``conn`` is an application's
    connection to that database, which begins transactions implicitly and has ``commit()`` and
    ``rollback()``.
    """

    @pytest.fixture
    def rig(self, driver: Driver) -> Iterator[Rig]:
        store = Store(driver)
        migrations.migrate(store)
        yield Rig(store)
        driver.close()
