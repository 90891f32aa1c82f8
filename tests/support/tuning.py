"""Passes a worker its tunings, which are not among its public options."""

import attrs

#: Frequent heartbeats. A short lease would bring them too, but a busy machine can outlast one.
QUICK_BEATS = {"beat_every": 0.1}


def tuned(worker, **tunings):
    """The same worker, which has these fields of ``Tunings`` from its next start."""
    worker._settings.tunings = attrs.evolve(worker._settings.tunings, **tunings)
    return worker
