"""Results: samples, their medians and spread, and how they stand against the targets."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Self

import attrs
import rich.box
import rich.table
from rich.console import Console

from benchmarks.roster import PGQUEUE

Samples = Mapping[str, Sequence[float]]


@attrs.frozen
class Check:
    name: str
    value: float
    target: float | None
    at_most: bool = False

    @classmethod
    def ratio(
        cls, samples: Samples, label: str, base: str, target: float | None, *, at_most: bool = False
    ) -> Self:
        divisor = median(samples[base])
        value = median(samples[label]) / divisor if divisor else math.inf
        return cls(f"{label} / {base}", value, target, at_most)

    def __str__(self) -> str:
        if self.target is None:
            return f"{self.name}: {self.value:.2f}"
        met = self.value <= self.target if self.at_most else self.value >= self.target
        bound = "at most" if self.at_most else "at least"
        verdict = "met" if met else "MISSED"
        return f"{self.name}: {self.value:.2f} (target {bound} {self.target:g}: {verdict})"


@attrs.frozen
class Table:
    title: str
    unit: str
    samples: Samples
    checks: Sequence[Check] = ()
    note: str = ""

    def show(self, console: Console) -> None:
        grid = rich.table.Table("", box=rich.box.SIMPLE_HEAD, show_edge=False)
        for heading in ("median", "min", "max", "rounds"):
            grid.add_column(heading, justify="right")
        for label, values in self.samples.items():
            figures = (median(values), min(values), max(values))
            cells = (f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}" for figure in figures)
            grid.add_row(label, *cells, str(len(values)))
        console.print(f"\n{self.title} ({self.unit})", style="bold")
        console.print(grid)
        for line in filter(None, [*map(str, self.checks), self.note]):
            console.print(f" {line}")


def versus_peers(
    samples: Samples,
    target: float | None,
    *,
    at_most: bool = False,
    named: Mapping[str, float] | None = None,
) -> list[Check]:
    """pgqueue against the best peer, and against `named` contenders with targets of their own."""
    if PGQUEUE.name not in samples:
        return []
    peers = [name for name in samples if name != PGQUEUE.name]
    peers.sort(key=lambda name: median(samples[name]), reverse=not at_most)
    targets = [(best, target) for best in peers[:1]]
    targets += [(name, wanted) for name, wanted in (named or {}).items() if name in samples]
    return [
        Check.ratio(samples, PGQUEUE.name, name, wanted, at_most=at_most)
        for name, wanted in targets
    ]


def versus_each_peer(samples: Samples, targets: Mapping[str, float]) -> list[Check]:
    """pgqueue against every other row, with targets for some."""
    ours = PGQUEUE.name
    others = [name for name in samples if name != ours] if ours in samples else []
    return [Check.ratio(samples, ours, name, targets.get(name)) for name in others]
