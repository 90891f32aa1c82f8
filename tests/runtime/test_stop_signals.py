"""Which errors show a subprocess that the worker's own stop signal ended."""

import signal
import subprocess
from concurrent.futures.process import BrokenProcessPool

import pytest

from pgqueue import Retry
from pgqueue.runtime import stop_signals
from pgqueue.worker.signals import caught_signals


def ended_by_stop_signal(error):
    return stop_signals.ended_by_stop_signal(error, is_stopping=lambda: True, lag=0)


def failure(script):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        subprocess.run(script, shell=True, check=True)
    return raised.value


def terminated():
    return failure("kill -TERM $$")


def chained(**links):
    error = RuntimeError("the conversion failed")
    for name, value in links.items():
        setattr(error, name, value)
    return error


def circular():
    error = RuntimeError()
    error.__cause__ = error
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (terminated, True),
        (lambda: failure("sh -c 'kill -TERM $$'; exit $?"), True),
        (lambda: chained(__cause__=terminated()), True),
        (lambda: chained(__context__=terminated()), True),
        (lambda: Retry(error=terminated()), True),
        (lambda: ExceptionGroup("both", [terminated(), terminated()]), True),
        (BrokenProcessPool, True),
        (lambda: ExceptionGroup("one of two", [terminated(), KeyError()]), False),
        (lambda: failure("exit 15"), False),
        (lambda: failure("exit 130"), False),
        (lambda: failure("kill -KILL $$"), False),
        (circular, False),
    ],
)
def test_after_sigterm(error, expected):
    with caught_signals():
        signal.raise_signal(signal.SIGTERM)
        assert ended_by_stop_signal(error()) is expected


def test_a_signal_that_this_run_of_the_worker_did_not_get_excuses_nothing():
    with caught_signals():
        signal.raise_signal(signal.SIGTERM)
    assert not ended_by_stop_signal(terminated())
    with caught_signals():
        assert not ended_by_stop_signal(terminated())
