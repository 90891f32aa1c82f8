"""The reads of ``big_reads``, on SQLite."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Table
from benchmarks.scenarios import big_reads


def run(bench: Bench) -> Iterator[Table]:
    return big_reads.run(bench, sqlite=True)
