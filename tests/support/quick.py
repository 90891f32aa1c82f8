"""`pytest --quick`: the tests to run while editing, on SQLite and without the slow ones."""

from pathlib import Path

TESTS = Path(__file__).parents[1]
#: These mostly start other programs, or wait for leases and timeouts.
SLOW = [
    "cli/test_supervisor.py",
    "faults",
    "field",
    "frameworks",
    "mux/test_notebooks.py",
    "mux/test_typing.py",
    "runtime/durable/test_programs.py",
    "store/encryption/test_hosts.py",
    "store/flow/test_fleet.py",
    "support",
    "telemetry/test_error_trackers.py",
    "test_benchmarks.py",
    "test_checksums.py",
    "upgrade",
    "worker/claiming/test_scale.py",
    "worker/test_innocence.py",
    "worker/test_processes.py",
    "worker/test_scripts.py",
    "worker/test_stopping.py",
]
SLOW_FIXTURES = {"postgres_url", "own_postgres", "spawn", "browser"}


class QuickSubset:
    def pytest_ignore_collect(self, collection_path):
        return collection_path in {TESTS / path for path in SLOW} or None

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=list(filter(_is_slow, items)))
        items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return params.get("database") == "postgres" or not SLOW_FIXTURES.isdisjoint(item.fixturenames)
