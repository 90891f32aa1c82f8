"""Upgrade a fleet under load from version 1 of the tables, and check every promise throughout.

    python -m tests.upgrade.live --database postgres

It needs the repository's history, and pip. The upgrade is the
changelog's: migrate, start the new workers straight after, and replace the producers at leisure.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.faults.__main__ import run_and_report
from tests.faults.injected import FAULTS
from tests.faults.injected.operations import replace_workers
from tests.faults.processes import ROOT
from tests.faults.run import Plan, Run

#: The last commit with version 1 of the tables.
VERSION_1 = "92d309b"
#: Before the upgrade and after it, so that it finds lost workers and jobs in every state.
AROUND = ["kill_worker", "stop_leader", "term_supervisor", "kill_producer", "stop_worker"]


def build(commit, folder):
    """Install that commit, and what it depends on, in a folder of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        source = f"{scratch}/source.tar"
        subprocess.run(["git", "archive", "-o", source, commit], cwd=ROOT, check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*pip, source], check=True)


def upgrade(run, chance):
    with run.outage():
        run.install(run.settings._replace(earlier=None, url=run.store.url))
    replace_workers(run, pause=0.2, earlier=None)
    run.sleep(leases=3)  # the earlier producers go on
    run.settings = run.settings._replace(earlier=None)
    return run.wait_for(run.load.is_deployed, seconds=60)


class LiveUpgrade(Run):
    def __init__(self, plan, folder, earlier):
        super().__init__(plan, folder)
        self.settings = self.settings._replace(earlier=earlier)
        self.faults = {**self.faults, "upgrade": upgrade}

    def deal(self, dealt, chance):
        before, after = (chance.sample(AROUND, len(AROUND)) for _ in range(2))
        return [*before, "upgrade", *after]

    def route(self, name):
        """Version 1 cannot read its login from a file."""
        return {**super().route(name), "login": None}

    def execute(self):
        evidence = super().execute()
        # Version 1 promised a rate for claims, and not for the starts of handlers.
        earlier = {pid for _, pid, _, is_earlier in evidence.notes["started"] if is_earlier}
        runs = [run for runs in evidence.runs.values() for run in runs]
        for run in runs:
            run.entered = None if run.pid in earlier else run.entered
        by_earlier = sum(run.pid in earlier for run in runs)
        print(f"{by_earlier:,} runs were by version 1, and {len(runs) - by_earlier:,} by this one")
        if not 0 < by_earlier < len(runs):
            raise RuntimeError("the load did not span the upgrade")
        return evidence


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upgrade.live", description=__doc__)
    parser.add_argument("--database", choices=FAULTS, default="postgres")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=60_000)
    plan = Plan(**vars(parser.parse_args()), faults=2 * len(AROUND) + 1, gap=2, plain=12)
    with tempfile.TemporaryDirectory(prefix="pgqueue-version-1-") as earlier:
        build(VERSION_1, earlier)
        run_and_report(LiveUpgrade(plan, Path(tempfile.mkdtemp(prefix="pgqueue-live-")), earlier))


if __name__ == "__main__":
    main()
