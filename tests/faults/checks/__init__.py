"""Judges the evidence by the promises. It runs none of pgqueue's code.

Each check takes the `Facts`, and yields a sentence for every violation that it finds.
"""

from tests.faults.checks import durable, fleet, flow, jobs

CHECKS = {
    name.removeprefix("check_"): check
    for module in (jobs, flow, durable, fleet)
    for name, check in vars(module).items()
    if name.startswith("check_")
}


def violations(facts):
    """The sentences of each check that has any."""
    found = {name: list(check(facts)) for name, check in CHECKS.items()}
    return {name: sentences for name, sentences in found.items() if sentences}
