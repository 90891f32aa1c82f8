"""Upgrade a fleet under load from release 0.2.0, and check every promise throughout.

    python -m tests.upgrade.live --database postgres

It needs the repository's history. The upgrade is the changelog's: stop the workers, migrate, start
the new ones, and replace the producers at leisure. One old worker is only suspended meanwhile.
"""

import argparse
import signal
import tempfile
import time
from pathlib import Path

from tests.faults.__main__ import run_and_report
from tests.faults.fleet import PLAIN, ends
from tests.faults.injected import FAULTS
from tests.faults.run import Plan, Run
from tests.upgrade.make_stores import check_out

#: Before the upgrade and after it, so that it finds lost workers and jobs in every state.
AROUND = ["kill_worker", "stop_leader", "term_supervisor", "kill_producer", "stop_worker"]
LEASES = "SELECT count(*) FROM {worker} WHERE NOT lost AND expires_at >= 1e6 * %f"


def upgrade(run, chance):
    def has_started():
        """One that is suspended any sooner is rightly refused when it wakes, and exits."""
        return run.fleet.processes[PLAIN[0]].pid in {w.pid for w in run.observer.live_workers()}

    if not run.wait_for(has_started, seconds=60):
        return False
    with run.outage():
        with run.fleet.left_down():
            suspended = run.fleet.processes.pop(PLAIN[0])
            suspend(run, suspended)
            for process in run.fleet.processes.values():
                run.signal(process.pid, signal.SIGCONT)  # another fault may have suspended it
                run.signal(process.pid, signal.SIGTERM)
            if not run.wait_for(
                lambda: not run.store.query(LEASES % time.time())[0][0], seconds=60
            ):
                raise RuntimeError("the earlier workers did not stop")
            migrate(run)
            for name, settings in run.fleet.settings.items():
                run.fleet.settings[name] = settings._replace(earlier=None)
        run.signal(suspended.pid, signal.SIGCONT)
        run.sleep(leases=4)  # it runs beside the new workers, and so do the earlier producers
        run.signal(suspended.pid, signal.SIGTERM)
        if not ends(suspended, 30):
            raise RuntimeError("the worker that was suspended did not stop")
        run.ledger.write("exited", PLAIN[0], suspended.pid, suspended.returncode)
    run.ledger.write("replacing")
    run.settings = run.settings._replace(earlier=None)
    return run.wait_for(run.load.is_deployed, seconds=60)


def migrate(run):
    """It gets one try, as in a deployment's script."""
    access, output = {"PGQUEUE_DATABASE_URL": run.store.url}, run.log.fd
    if run.family.python("pgqueue", "migrate", env=access, stdout=output, stderr=output).wait():
        raise RuntimeError(f"the migration failed: see {run.log.path}")
    run.ledger.write("migrated")


def suspend(run, process):
    """On SQLite not while it writes, which would stop every other process too."""
    with run.store.connect() as conn:
        if run.plan.database == "sqlite":
            conn.execute("BEGIN IMMEDIATE")
        run.signal(process.pid, signal.SIGSTOP)


class LiveUpgrade(Run):
    def __init__(self, plan, folder, earlier):
        super().__init__(plan, folder)
        self.settings = self.settings._replace(earlier=earlier, newer_calls=False)
        self.faults = {**self.faults, "upgrade": upgrade}

    def deal(self, dealt, chance):
        before, after = (chance.sample(AROUND, len(AROUND)) for _ in range(2))
        return [*before, "upgrade", *after]

    def _settle(self):
        """Then doctor may speak only of the workers that the faults have ended."""

        def problems():
            findings = self.operate(lambda client: client.doctor())
            return [finding.problem for finding in findings if finding.check != "ended"]

        super()._settle()
        if not self.wait_for(lambda: not problems(), leases=10):  # such as for a new leader
            self.ledger.write("unwell", f"after the upgrade, doctor says: {problems()}")

    def execute(self):
        evidence = super().execute()
        earlier = {pid for _, pid, _, is_earlier in evidence.notes["started"] if is_earlier}
        runs = [run for runs in evidence.runs.values() for run in runs]
        by_earlier = sum(run.pid in earlier for run in runs)
        print(f"{by_earlier:,} runs were by 0.2.0, and {len(runs) - by_earlier:,} by this release")
        [(migrated, _)] = evidence.notes["migrated"]
        [(replaced, _)] = evidence.notes["replacing"]
        late = sum(
            migrated < o.began and o.acknowledged < replaced for o in evidence.orders.values()
        )
        print(f"{late:,} batches were enqueued by 0.2.0 after the migration")
        if not (0 < by_earlier < len(runs) and late):
            raise RuntimeError("the load did not span the upgrade")
        return evidence


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upgrade.live", description=__doc__)
    parser.add_argument("--database", choices=FAULTS, default="postgres")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=60_000)
    parser.add_argument("--lease", type=float, default=Plan().lease)
    plan = Plan(**vars(parser.parse_args()), faults=2 * len(AROUND) + 1, gap=2, plain=12)
    with tempfile.TemporaryDirectory(prefix="pgqueue-earlier-") as earlier:
        check_out("0.2.0", earlier)
        run_and_report(LiveUpgrade(plan, Path(tempfile.mkdtemp(prefix="pgqueue-live-")), earlier))


if __name__ == "__main__":
    main()
