"""Adds up the metrics of several processes, which share a folder.

Ours are there as JSON. The application's own are in the files of the library's multiprocess mode,
except for ``Info`` and ``Enum``, which that mode leaves out and we add as JSON.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

FOLDER = "PROMETHEUS_MULTIPROC_DIR"
#: The types of metric that only grow, and so outlive their process.
CUMULATIVE = ("counter", "histogram", "summary")


def share(folder: str, name: str, metrics: Iterable[Metric]) -> None:
    _write(Path(folder, f"pgqueue_{os.getpid()}_{name}.json"), metrics)


def share_states(folder: str, name: str, registry: CollectorRegistry) -> None:
    """Share the registry's ``Info`` and ``Enum`` metrics. Like gauges, they get a ``pid`` label."""
    states = []
    for metric in registry.collect():
        if metric.type in ("info", "stateset"):
            states.append(Metric(metric.name, metric.documentation, metric.type))
            for sample in metric.samples:
                labels = {"pid": str(os.getpid()), **sample.labels}
                states[-1].add_sample(sample.name, labels, sample.value)
    share(folder, f"{name}_states", states)


class FolderCollector(Collector):
    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder)
        self._theirs = MultiProcessCollector(None, str(folder))  # type: ignore[no-untyped-call]

    def collect(self) -> list[Metric]:
        with _locked(self._folder):
            theirs = self._theirs.collect()  # type: ignore[no-untyped-call]
            return _summed([*theirs, *_read(self._folder.glob("pgqueue_*.json"))])


def child_exited(folder: str | Path, pid: int) -> None:
    """Drop an exited process's gauges, and add its counts to those of the ones before it.

    So the folder, and the cost of a scrape, do not grow as processes are replaced.
    """
    folder = Path(folder)
    totals = folder / "pgqueue_exited.json"
    with _locked(folder):
        ours = list(folder.glob(f"pgqueue_{pid}_*"))
        # Not mark_process_dead, which removes only the gauges of the "live" modes.
        gauges = list(folder.glob(f"gauge_*_{pid}.db"))
        theirs = [file for kind in CUMULATIVE for file in folder.glob(f"{kind}_{pid}.db")]
        metrics = [
            *_read(file for file in (totals, *ours) if file.suffix == ".json" and file.exists()),
            *MultiProcessCollector.merge(theirs),  # type: ignore[no-untyped-call]
        ]
        _write(totals, _summed(metric for metric in metrics if metric.type in CUMULATIVE))
        for file in ours + theirs + gauges:
            file.unlink()


def collect_exited(folder: str | Path) -> None:
    """Call ``child_exited`` for each process that has left files, as isolated children do."""
    for pid in {int(file.stem.rpartition("_")[2]) for file in Path(folder).glob("*_*.db")}:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            child_exited(folder, pid)
        except PermissionError:  # it has changed its user
            pass


def _write(file: Path, metrics: Iterable[Metric]) -> None:
    rows = [(m.name, m.documentation, m.type, _samples(m)) for m in metrics]
    temporary = file.with_suffix(".tmp")
    temporary.write_text(json.dumps(rows))
    temporary.replace(file)  # a reader never sees half of it


def _samples(metric: Metric) -> list[tuple[str, dict[str, str], float]]:
    return [(sample.name, sample.labels, sample.value) for sample in metric.samples]


def _read(files: Iterable[Path]) -> Iterator[Metric]:
    for file in files:
        for *heading, samples in json.loads(file.read_bytes()):
            metric = Metric(*heading)
            for sample in samples:
                metric.add_sample(*sample)
            yield metric


def _summed(metrics: Iterable[Metric]) -> list[Metric]:
    """One metric of each name, in which the samples of one series are summed."""
    families: dict[str, Metric] = {}
    sums: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = defaultdict(float)
    for metric in metrics:
        families.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
        for sample in metric.samples:
            sums[metric.name, sample.name, tuple(sorted(sample.labels.items()))] += sample.value
    for (family, name, labels), value in sums.items():
        families[family].add_sample(name, dict(labels), value)
    return list(families.values())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep a scrape from seeing an exited process's counts twice, or not at all."""
    import fcntl  # the rest of this package also works on Windows

    with open(folder / "pgqueue.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a child that was forked meanwhile shares the file
