"""Runs each benchmark at a tiny scale, for pgqueue alone, so that none rots. Nothing is timed."""

import importlib
import math

import pytest

from benchmarks.__main__ import SCENARIOS
from benchmarks.bench import Bench
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def bench():
    with Postgres() as postgres:
        yield Bench(postgres, scale=0.001, round_count=1, only=frozenset({"pgqueue"}))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_runs_and_gives_figures(bench, scenario):
    tables = list(importlib.import_module(f"benchmarks.scenarios.{scenario}").run(bench))
    assert tables
    for table in tables:
        figures = [figure for samples in table.samples.values() for figure in samples]
        assert figures and all(map(math.isfinite, figures)), table
