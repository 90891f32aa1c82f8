import pytest

from pgqueue import Mux, Worker


@pytest.fixture
def mux():
    return Mux()


@pytest.fixture
def run(client, mux):
    """Registers a handler, works one job of its kind, and returns the job's record."""

    def run(handler, *, max_attempts=25, **options):
        mux.handler("job", **options)(handler)
        client.enqueue("job", {"n": 1}, max_attempts=max_attempts)
        return Worker(client, mux, capture_logs=True).work_one()

    return run


@pytest.fixture
def run_again(client, mux):
    """Works a waiting job now."""

    def run_again(job):
        client.retry(job.id)
        return Worker(client, mux, capture_logs=True).work_one()

    return run_again
