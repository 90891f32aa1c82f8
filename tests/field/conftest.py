import pytest

from pgqueue import Mux
from tests.field.tools import Site
from tests.support.proxy import Proxy


@pytest.fixture
def runs():
    """The id of each run of a "note" job."""
    return []


@pytest.fixture
def mux(runs):
    mux = Mux()
    mux.handler("note")(lambda job: runs.append(job.id))
    return mux


@pytest.fixture
def site(postgres):
    """A migrated schema on the shared PostgreSQL."""
    postgres.create_tables()
    with Site(postgres.url, postgres.schema) as site:
        yield site


@pytest.fixture
def own_site(own_postgres):
    """The same, on a server that the test may restart or hold back."""
    with Site(own_postgres.url, "pgqueue") as site:
        yield site


@pytest.fixture
def proxy(site):
    with Proxy(site.url) as proxy:
        yield proxy
