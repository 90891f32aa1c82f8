"""Passes a worker its tunings, which are not among its public options."""

import attrs

from pgqueue.worker import tunings

#: Frequent heartbeats. A short lease would bring them too, but a busy machine can outlast one.
QUICK_BEATS = {"beat_every": 0.1}


def tuned(worker, **changes):
    """The same worker, which has these fields of ``Tunings`` from its next start."""
    worker._settings.tunings = attrs.evolve(worker._settings.tunings, **changes)
    return worker


def tune_all(monkeypatch, **changes):
    """Give these fields of ``Tunings`` to every worker that the test goes on to make."""
    monkeypatch.setattr(tunings, "DEFAULT", attrs.evolve(tunings.DEFAULT, **changes))
