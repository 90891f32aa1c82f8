"""Run a mixed load through injected faults, and check pgqueue's promises."""

import argparse
import collections
import gc
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.checks import violations
from tests.faults.checks.facts import Facts
from tests.faults.injected import FAULTS
from tests.faults.run import Plan, Run
from tests.faults.sabotage import SABOTAGES
from tests.faults.terms import family_of

SHOWN = 5


def parse_plan():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    add = parser.add_argument
    add("--database", choices=FAULTS)
    add("--seed", type=int)
    add("--jobs", type=int, help="how many jobs must commit")
    add("--faults", type=int, help="how many faults must take effect")
    add("--lease", type=float, help="the workers' lease, in seconds")
    add("--gap", type=float, help="seconds from the start of one fault to the next")
    add("--patience", type=float, help="seconds without progress after which jobs are stuck")
    add("--supervised", type=int, help="processes under the supervisor")
    add("--plain", type=int, help="batches of plain and mixed jobs for each round of the others")
    add("--only", nargs="+", metavar="FAULT", help="inject only these kinds")
    add("--sabotage", choices=SABOTAGES, help="break pgqueue, to see the checker fail")
    parser.set_defaults(**Plan()._asdict())
    plan = Plan(**vars(parser.parse_args()))
    if set(plan.only) - FAULTS[plan.database].keys():
        parser.error(f"--only takes any of: {' '.join(FAULTS[plan.database])}")
    return plan


def tally(names):
    return ", ".join(f"{name} {n:,}" for name, n in sorted(collections.Counter(names).items()))


def describe(facts):
    evidence, timeline = facts.evidence, facts.timeline
    kinds = [family_of(row.kind) for row in evidence.rows.values()]
    faults = [name for _, _, name in evidence.notes["fault"]]
    unacknowledged = evidence.committed & {
        number for number, order in evidence.orders.items() if order.acknowledged == float("inf")
    }
    waits = [seconds for seconds, _ in timeline.waits_for_rescue().values()]
    settled = evidence.looks[-1].ended - evidence.notes["settling"][0][0]
    print(f"The queue was left to empty for {settled:.0f} s")
    print(f"{len(kinds):,} jobs: {tally(kinds)}")
    print(f"{len(faults):,} faults: {tally(faults)}")
    print(f"{sum(map(len, evidence.runs.values())):,} runs, {len(evidence.payments):,} payments")
    began = [run.began for runs in evidence.runs.values() for run in runs]
    last_fault = max((at for at, *_ in evidence.notes["fault"]), default=0)
    sealed = sum(row.sealed for row in evidence.rows.values())
    print(f"{sum(at < last_fault for at in began):,} runs began before the last fault had ended")
    print(f"{sealed:,} jobs are stored encrypted, and {len(evidence.effects):,} steps took effect")
    print(f"{len(evidence.orders):,} batches: {tally(o.manner for o in evidence.orders.values())}")
    print(f"{len(unacknowledged)} batches committed without their producer hearing of it")
    print(f"{len(evidence.notes['convicted'])} jobs were hit so often that they passed for poison")
    print(f"{len(timeline.ticks_with_a_live_worker())} ticks had a live worker throughout")
    starved = sum(ended - began for ended, _, began in evidence.notes["starved"])
    print(f"Workers were suspended or starved of CPU for {starved:.0f} s between them")
    longest = max(waits, default=0) / evidence.lease
    print(f"{len(waits)} silent workers held jobs beside a live one, at most {longest:.2f} leases")


def run_and_report(run):
    """Exit with an error, and keep the run's folder, unless every promise held."""
    began, folder = time.monotonic(), run.settings.path
    print(f"The ledger and the log are in {folder}, and are kept if the run fails.", flush=True)
    gc.set_threshold(1_000_000)  # the evidence is millions of objects, and none is garbage
    facts = Facts(run.execute())
    found = violations(facts)
    describe(facts)
    print(f"{sum(map(len, found.values()))} violations in {time.monotonic() - began:.0f} s")
    for check, sentences in found.items():
        print(f"{check} ({len(sentences)}):", *sentences[:SHOWN], sep="\n  ")
    if found:
        sys.exit(1)
    if len(facts.notes["fault"]) < run.plan.faults:
        sys.exit("Too few faults took effect.")
    shutil.rmtree(folder)


def main():
    run_and_report(Run(parse_plan(), Path(tempfile.mkdtemp(prefix="pgqueue-faults-"))))


if __name__ == "__main__":
    main()
