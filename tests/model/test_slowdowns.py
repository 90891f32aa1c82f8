"""Which kinds are marked as slower, on simulated weeks of runs."""

import math
import random
from itertools import pairwise

import pytest

from pgqueue.model.statistics import WINDOWS, find_slowdown, histogram_of

HOUR = WINDOWS["hour"].span
#: Runs an hour; the spread of the logarithm of their times; and that of whole steps.
KINDS = {
    "busy": (600, 0.5, 0.05),
    "widely spread": (600, 1.5, 0.05),
    "moody": (600, 0.5, 0.4),
    "hourly": (1, 0.4, 0),
    "sparse and spread": (10, 1.2, 0.1),
    "rare": (0.25, 0.3, 0),
    "rare and spread": (0.1, 1.5, 0),
    "daily": (1 / 24, 0.5, 0),
}
SEEDS = range(25)


def week(kind, seed, slowed=lambda hours_ago, dice: 1):
    """Now, and the steps that the store would have. `slowed` gives the factor of one run."""
    rate, spread, mood = KINDS[kind]
    dice = random.Random(f"{kind} {seed}")
    now = 1_000 * HOUR + dice.randrange(24 * HOUR)
    starts = {
        at for window in WINDOWS.values() for at in range(window.start(now), now, window.step)
    }
    steps = []
    for start, end in pairwise([*sorted(starts), now]):
        runs, level = min(int(rate * (end - start) / HOUR + dice.random()), 50), dice.gauss(0, mood)
        times = [
            dice.lognormvariate(level, spread)
            * slowed((now - dice.uniform(start, end)) / HOUR, dice)
            for _ in range(runs)
        ]
        steps.append((start, histogram_of(times)))
    return now, steps


def marks(kind, *slowed):
    """For each week that is marked, how many hours ago the slowdown began, and its factor."""
    weeks = (week(kind, seed, *slowed) for seed in SEEDS)
    found = ((now, find_slowdown(steps)) for now, steps in weeks)
    return [((now - mark.since) / HOUR, mark.factor) for now, mark in found if mark]


@pytest.mark.parametrize("kind", KINDS)
def test_a_steady_kind_is_not_marked(kind):
    assert marks(kind) == []


@pytest.mark.parametrize(
    ("kind", "hours"),
    [
        ("busy", 0.5),
        ("widely spread", 12),
        ("moody", 36),
        ("hourly", 12),
        ("rare", 66),
        ("busy", 120),
    ],
)
def test_a_kind_that_became_five_times_slower_is_marked_with_when(kind, hours):
    found = marks(kind, lambda ago, dice: 5 if ago < hours else 1)
    assert len(found) == len(SEEDS)
    step = 1 / 12 if hours < 1 else 1 if hours < 24 else 6
    for since, factor in found:
        assert since == pytest.approx(hours, abs=2 * step)
        assert math.log(factor) == pytest.approx(math.log(5), abs=0.6)


def test_a_slow_fifth_of_the_runs_is_marked():
    found = marks("busy", lambda ago, dice: 10 if ago < 36 and dice.random() < 0.2 else 1)
    assert len(found) == len(SEEDS)


@pytest.mark.parametrize(
    "slowed",
    [
        pytest.param(lambda ago, dice: 5 if 0.3 < ago < 60 else 1, id="mended"),
        pytest.param(lambda ago, dice: 20 if ago < 0.05 else 1, id="a bad moment"),
        pytest.param(lambda ago, dice: 0.2 if ago < 36 else 1, id="faster"),
        pytest.param(lambda ago, dice: 1.2 ** math.cos(ago / 24 * math.tau), id="the daily peak"),
    ],
)
def test_what_is_no_lasting_slowdown_is_not_marked(slowed):
    assert marks("busy", slowed) == []
