"""Connections, the schema, and the storage."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pgqueue.drivers import Driver
from pgqueue.model.errors import SchemaError
from pgqueue.model.filters import Selection
from pgqueue.model.options import Spec
from pgqueue.model.unique import Unique
from pgqueue.store import Store, migrations
from pgqueue.store.jobs import enqueue
from pgqueue.store.reading import search
from pgqueue.store.upkeep import upkeep_of
from pgqueue.testing.conformance.rig import HOUR, Connection, Rig


class Connecting:
    #: Set it to false where wake-ups cannot arrive, as behind a transaction pooler.
    has_notices = True

    def test_migrations_go_up_once_and_down_again(self, driver: Driver) -> None:
        store = Store(driver)
        latest = migrations.schema_status(store).latest
        assert migrations.schema_status(store).current == 0
        assert migrations.migration_script(store, 0, None)
        assert migrations.migration_script(store, latest, None) == []
        with ThreadPoolExecutor(3) as threads:
            runs = list(threads.map(migrations.migrate, [store] * 3))
        assert sorted(n for run in runs for n in run) == list(range(1, latest + 1))
        assert migrations.schema_status(store).current == latest
        assert migrations.migrate(store, 0) == list(range(latest, 0, -1))
        with pytest.raises(SchemaError):
            enqueue.insert(store, [Spec("a")], ["{}"])

    def test_jobs_share_the_fate_of_the_callers_transaction(
        self, rig: Rig, conn: Connection
    ) -> None:
        joined = rig.store.on(conn)
        for end, kept in ((conn.rollback, 0), (conn.commit, 2)):
            enqueue.insert(joined, [Spec("a")], ["{}"])
            enqueue.insert(joined, [Spec("a", unique=Unique())], ["{}"])
            assert joined.in_transaction() and not rig.store.in_transaction()
            assert (search.count(joined, Selection()), search.count(rig.store, Selection())) == (
                2,
                0,
            )
            end()
            assert search.count(rig.store, Selection()) == kept

    def test_a_separate_driver_leaves_the_callers_transaction(
        self, rig: Rig, conn: Connection
    ) -> None:
        store = rig.store.on(conn)
        with closing(store.separate(30)) as separate:
            [job] = enqueue.insert(separate, [Spec("a")], ["{}"])
        conn.rollback()
        assert rig.states(job.id) == ["available"]

    def test_it_works_again_after_close(self, rig: Rig) -> None:
        id = rig.add()
        rig.store.close()
        assert rig.states(id) == ["available"]

    def test_a_listener_hears_of_a_new_job(self, rig: Rig) -> None:
        deadline = time.monotonic() + (20 if self.has_notices else 0.2)
        with closing(rig.store.driver.listener()) as listener:
            listener.wait(0.05)  # subscribes, and may report that it has missed anything
            rig.add()
            while not (notices := listener.wait(0.1)) and time.monotonic() < deadline:
                pass
        assert bool(notices) == self.has_notices
        if self.has_notices:
            assert upkeep_of(rig.store).hears_notices()

    def test_fresh_storage_needs_no_upkeep(self, rig: Rig) -> None:
        assert upkeep_of(rig.store).bloat() == []
        assert all(old.holder and old.remedy for old in upkeep_of(rig.store).old_snapshots(HOUR))
        upkeep_of(rig.store).drop_leftovers(lambda: True)
        assert not upkeep_of(rig.store).rebuild_index("not one of its own", lambda: True)
