"""Short runs of the harness, and proof that its checker can fail."""

import os
import signal
import subprocess

import pytest

from tests.faults import processes
from tests.faults.checks import CHECKS, violations
from tests.faults.checks.facts import Facts
from tests.faults.forgeries import FORGERIES, is_caught
from tests.faults.injected import FAULTS
from tests.faults.run import Plan, Run
from tests.faults.soak import levels_off
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)

SHORT = Plan(jobs=1000, lease=1, gap=0.3, supervised=1, plain=8)


@pytest.mark.parametrize("kind", FAULTS)
def test_the_promises_hold_through_every_kind_of_fault(tmp_path, kind):
    evidence = Run(SHORT._replace(database=kind, faults=len(FAULTS[kind])), tmp_path).execute()
    assert violations(Facts(evidence)) == {}
    assert {name for _, _, name in evidence.notes["fault"]} == FAULTS[kind].keys()
    assert len(evidence.rows) >= SHORT.jobs
    eventually(lambda: not any(processes.is_alive(note[1]) for note in evidence.notes["started"]))
    # Here, since each forgery needs a clean run to start from.
    assert [forgery for forgery in FORGERIES if not is_caught(forgery, evidence)] == []


def sabotaged(folder, sabotage, **changes):
    plan = SHORT._replace(database="sqlite", sabotage=sabotage, jobs=300, faults=1, supervised=0)
    return violations(Facts(Run(plan._replace(**changes), folder).execute()))


def test_broken_fencing_is_caught(tmp_path):
    found = sabotaged(tmp_path, "fencing", database="postgres", only=["stall_before_paying"])
    assert any("stalling" in sentence for sentence in found["payment"])


def test_broken_rescue_is_caught(tmp_path):
    found = sabotaged(tmp_path, "rescue", only=["poison_job"], patience=3)
    assert any("poison" in sentence for sentence in found["stuck"])


def test_broken_uniqueness_is_caught(tmp_path):
    assert "unique" in sabotaged(tmp_path, "uniqueness", faults=0)


def test_a_late_start_is_caught_though_every_job_ends(tmp_path):
    found = sabotaged(tmp_path, "timers", jobs=500, faults=0)
    assert any("delayed" in sentence for sentence in found["start"]) and "stuck" not in found


def test_every_check_has_a_forgery():
    assert set(FORGERIES.values()) == set(CHECKS)


def test_a_run_that_is_killed_leaves_no_process(tmp_path):
    def workers():
        for ledger in tmp_path.glob("*/ledger"):
            return [line for line in ledger.read_text().splitlines() if '"started"' in line]
        return []

    with processes.Family() as family:
        options = ["--database", "sqlite", "--supervised", "1", "--only", "held_snapshot"]
        run = family.python(
            "tests.faults", *options, env={"TMPDIR": str(tmp_path)}, stdout=subprocess.DEVNULL
        )
        eventually(lambda: len(workers()) >= 3, timeout=120)
        children = processes.children(run.pid)
        grandchildren = [pid for child in children for pid in processes.children(child)]
        supervised = [pid for pid in grandchildren if os.getpgid(pid) == pid]
        assert supervised
        for pid in supervised:
            os.kill(pid, signal.SIGSTOP)
        run.kill()
        eventually(lambda: not any(map(processes.is_alive, children + grandchildren)), timeout=60)


def test_the_soak_tells_growth_from_a_plateau():
    assert levels_off([min(40 + n, 60) for n in range(120)], "MiB resident")
    assert not levels_off([40 + n / 10 for n in range(120)], "MiB resident")
    assert levels_off([10 + n % 6 for n in range(120)], "MiB stored")
    assert not levels_off([n / 100 for n in range(120)], "MiB stored")
