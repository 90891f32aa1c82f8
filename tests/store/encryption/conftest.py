import pytest

import pgqueue
from tests.store.encryption.tools import OLD


@pytest.fixture(autouse=True)
def no_keys_in_the_environment(monkeypatch):
    monkeypatch.delenv("PGQUEUE_KEYS", raising=False)


@pytest.fixture
def keyed(database, client):
    """Beside `client`, which has no keys."""
    return database.client(keys=[OLD])


@pytest.fixture
def mux():
    return pgqueue.Mux()
