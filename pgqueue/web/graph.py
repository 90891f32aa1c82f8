"""Lays a workflow out from left to right, each job one column after its last parent.

An edge that skips a column gets a dummy box there, so that it never runs behind a job.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import attrs

from pgqueue import JobRecord, JobState

#: In pixels. Labels are in a font of fixed width, so that a box can be made to fit.
HEIGHT, DUMMY_HEIGHT, LETTER, PADDING = 52, 6, 8, 12
COLUMN_GAP, ROW_GAP, MARGIN = 56, 18, 4
#: A short column is centred beside a tall one only so far, so that it is seen without scrolling.
MAX_INDENT = 210
#: In letters. A longer name loses its middle, since names tend to differ at one end or the other.
MAX_LABEL = 48
#: With more lines than this, a graph can no longer be read.
MAX_EDGES = 1_000


@attrs.define(eq=False)
class Box:
    """A job's box, or with no job, a dummy by which a job's edges cross a column."""

    job: JobRecord | None
    column: int
    sources: list["Box"]
    x: float = 0
    y: float = 0
    width: float = 0

    @property
    def height(self) -> int:
        return HEIGHT if self.job else DUMMY_HEIGHT

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    @property
    def lines(self) -> list[str]:
        if self.job is None:
            return []
        name, half = self.job.name or self.job.kind, MAX_LABEL // 2
        label = name if len(name) <= MAX_LABEL else f"{name[: half - 1]}…{name[-half:]}"
        return [label, f"{self.job.state} #{self.job.id}"]


@attrs.frozen
class Edge:
    path: str
    #: The job that it ends at, unless it goes on.
    target: JobRecord | None


@attrs.frozen
class Graph:
    nodes: list[Box]
    edges: list[Edge]
    width: float
    height: float


def lay_out(members: Sequence[JobRecord]) -> Graph | None:
    """Place the jobs and their edges, or return ``None`` if there are too many edges to draw."""
    nodes = _connect(members)
    if sum(len(node.sources) for node in nodes) > MAX_EDGES:
        return None
    _place(nodes)
    return Graph(
        [node for node in nodes if node.job],
        [Edge(_curve(source, node), node.job) for node in nodes for source in node.sources],
        max(node.x + node.width for node in nodes) + MARGIN,
        max(node.y + node.height for node in nodes) + MARGIN,
    )


def _connect(members: Sequence[JobRecord]) -> list[Box]:
    # A parent has a lower id than its children. Callbacks go last, after the jobs with no child.
    jobs = sorted(members, key=lambda job: (job.awaits is not None, job.id))
    followed = {parent for job in jobs for parent in job.after}
    leaves = [job.id for job in jobs if not job.awaits and job.id not in followed]
    trails: dict[int, list[Box]] = {}  # each job's box, and then its dummies
    for job in jobs:
        parents = [trails[id] for id in (leaves if job.awaits else job.after) if id in trails]
        column = max((trail[0].column + 1 for trail in parents), default=0)
        for trail in parents:
            while trail[-1].column < column - 1:
                trail.append(Box(None, trail[-1].column + 1, [trail[-1]]))
        sources = [trail[column - 1 - trail[0].column] for trail in parents]
        trails[job.id] = [Box(job, column, sources)]
    return [node for trail in trails.values() for node in trail]


def _place(nodes: Sequence[Box]) -> None:
    columns: dict[int, list[Box]] = defaultdict(list)
    for node in nodes:
        columns[node.column].append(node)
    heights = {n: sum(node.height + ROW_GAP for node in column) for n, column in columns.items()}
    x = MARGIN
    for n, column in sorted(columns.items()):
        letters = max(len(line) for node in column for line in node.lines)
        width = letters * LETTER + 2 * PADDING
        y = MARGIN + min((max(heights.values()) - heights[n]) / 2, MAX_INDENT)
        for node in sorted(column, key=_rank):
            node.x, node.y, node.width = x, y, width
            y += node.height + ROW_GAP
        x += width + COLUMN_GAP


def _rank(node: Box) -> tuple[float, bool]:
    """Sort a box near its parents, so that few edges cross. Among equals, a dead job is first."""
    dead = node.job is not None and node.job.state == JobState.DEAD
    return fmean([source.middle for source in node.sources] or [0]), not dead


def _curve(source: Box, node: Box) -> str:
    start, end, bend = source.middle, node.middle, node.x - COLUMN_GAP / 2
    curve = f"M{source.x + source.width} {start}C{bend} {start} {bend} {end} {node.x - 2} {end}"
    return curve if node.job else f"{curve}H{node.x + node.width}"
