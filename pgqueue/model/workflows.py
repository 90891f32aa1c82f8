"""Builders for graphs and sets of jobs. A batch is a workflow whose jobs have no order."""

import graphlib
import hashlib
import heapq
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import NamedTuple, Unpack

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec, parse_options
from pgqueue.model.requests import Request, as_request

CALLBACKS = frozenset({"on_success", "on_failure", "on_finish"})
#: Jobs from an iterable with no length. All are held in memory, and an endless one gets this far
#: in a few seconds and a few hundred megabytes.
MAX_GENERATED = 2_000_000


class Node(NamedTuple):
    request: Request
    name: str | None = None
    after: tuple[str, ...] = ()
    awaits: str | None = None


class Started(NamedTuple):
    """The id of a workflow, and the ids of its named jobs."""

    id: int
    jobs: Mapping[str, int]


class Workflow:
    """A named graph of jobs, which ``Client.start`` enqueues in one transaction.

    Wherever it takes an ``item``, that is an args object or a ``Request``.
    """

    def __init__(self, name: str) -> None:
        self.name = checks.name(name, "a workflow's name")
        self._nodes: list[Node] = []
        self._named: dict[str, Node] = {}

    def __len__(self) -> int:
        """How many jobs it has, callbacks included."""
        return len(self._nodes)

    def add(self, item: object, *, name: str | None = None, after: Iterable[str] = ()) -> None:
        """Add a job that starts when the jobs named in ``after`` have completed."""
        parents = () if after == () else checks.names(after, "after")
        if name is not None and checks.name(name, "a job's name") in CALLBACKS:
            raise InvalidInput(f"the name {name!r} is a callback's: call {name}(), or rename it")
        if not CALLBACKS.isdisjoint(parents):
            raise InvalidInput("a callback waits for every other job, so no job can follow it")
        self._append(Node(as_request(item), name, parents))

    def on_success(self, item: object) -> None:
        """Run this job once, when all the others have completed, later additions too."""
        self._append(Node(as_request(item), "on_success", awaits="success"))

    def on_failure(self, item: object) -> None:
        """As ``on_finish``, unless every job has completed: then this one is cancelled."""
        self._append(Node(as_request(item), "on_failure", awaits="failure"))

    def on_finish(self, item: object) -> None:
        """Run this job once, when all the others are final or wait behind a dead one."""
        self._append(Node(as_request(item), "on_finish", awaits="finish"))

    def outside_names(self) -> set[str]:
        """The names that its jobs follow but that none of them has."""
        return {name for node in self._nodes for name in node.after if name not in self._named}

    def ordered(self, outside: Iterable[str]) -> list[Node]:
        """Its jobs, parents first, so that a parent has the lower id.

        ``outside`` has the names of the jobs that were started earlier.
        """
        seen: set[str | None] = set(outside)
        in_order = True
        for node in self._nodes:
            for parent in node.after:
                if parent not in seen:
                    in_order = False
                    if parent not in self._named:
                        raise self._unknown(parent)
            seen.add(node.name)
        return self._nodes if in_order else self._sorted()

    def _append(self, node: Node) -> None:
        if node.name is not None and self._named.setdefault(node.name, node) is not node:
            raise InvalidInput(f"workflow {self.name!r} has two jobs named {node.name!r}")
        self._nodes.append(node)

    def _unknown(self, parent: str) -> InvalidInput:
        if 0 < len(self._named) <= checks.MAX_SUGGESTIONS:
            return checks.unknown("job in after=", parent, self._named)
        return InvalidInput(f"unknown job in after= {parent!r}: add a job with that name=")

    def _sorted(self) -> list[Node]:
        """Move each job to just after its last parent, and leave the rest in the order given."""
        places = {node.name: place for place, node in enumerate(self._nodes)}
        graph = graphlib.TopologicalSorter(
            {
                place: [places[parent] for parent in node.after if parent in places]
                for place, node in enumerate(self._nodes)
            }
        )
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(str(self._nodes[place].name) for place in error.args[1][:20])
            raise InvalidInput(f"workflow {self.name!r} has a cycle: {cycle}") from None
        ready: list[int] = []
        ordered = []
        while graph.is_active():
            for place in graph.get_ready():
                heapq.heappush(ready, place)
            ordered.append(self._nodes[ready[0]])
            graph.done(heapq.heappop(ready))
        return ordered


class Batch(Workflow):
    """A set of jobs, with counts and callbacks. ``options`` apply to each of ``items``.

    Its callbacks take its ``group``, ``tags`` and ``meta``, unless they have their own.
    """

    def __init__(
        self,
        name: str,
        items: Iterable[object] = (),
        *,
        on_success: object = None,
        on_failure: object = None,
        on_finish: object = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(name)
        shared = parse_options(options)
        self._labels = {name: shared[name] for name in shared.keys() & {"group", "tags", "meta"}}
        self._nodes.extend(Node(as_request(item).under(shared)) for item in as_items(items))
        if on_success is not None:
            self.on_success(on_success)
        if on_failure is not None:
            self.on_failure(on_failure)
        if on_finish is not None:
            self.on_finish(on_finish)

    def _append(self, node: Node) -> None:
        if node.awaits:
            node = node._replace(request=node.request.under(self._labels))
        super()._append(node)


def as_items(items: object) -> Iterable[object]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise checks.refuse("items", "a list of args objects or Requests", items)
    return items if isinstance(items, Sized) else _bounded(iter(items))


def _bounded(items: Iterator[object]) -> Iterator[object]:
    yield from islice(items, MAX_GENERATED)
    for _ in items:
        raise InvalidInput(
            f"the iterator has passed the limit of {MAX_GENERATED:,} jobs, and may be endless:"
            " if it is not, give a list, or make several calls with one conn="
        )


def link(nodes: list[Node], specs: list[Spec], outside: Mapping[str, int]) -> list[Spec]:
    """Give each job's spec its place in the graph."""
    ids = {**outside, **{node.name: -n for n, node in enumerate(nodes, 1) if node.name}}
    linked = []
    for node, spec in zip(nodes, specs, strict=True):
        if spec.unique:
            raise InvalidInput(
                f"the {spec.kind!r} job of a workflow cannot be unique, since its twin would not"
                " belong to the workflow: give it as Request(..., unique=False)"
            )
        if node.awaits and spec.sequence:
            raise InvalidInput(f"{node.name} cannot be in a sequence: it would block its own jobs")
        if node.name or node.after:
            after = spec.after + tuple(map(ids.__getitem__, node.after))
            spec = spec._replace(name=node.name, after=after, awaits=node.awaits)
        linked.append(spec)
    return linked


def digests(nodes: list[Node]) -> dict[int, str]:
    """What identifies each unnamed job, by its place: its kind and args."""
    return {
        place: hashlib.sha256(f"{request.kind}\n{request.encoded_args}".encode()).hexdigest()[:32]
        for place, (request, name, _, _) in enumerate(nodes)
        if name is None
    }
