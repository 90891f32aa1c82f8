"""``python -m benchmarks``, from the root of the checkout."""

import importlib
import json
import os
import pkgutil
import platform
from pathlib import Path

import attrs
import click
from rich.console import Console

from benchmarks import roster, scenarios
from benchmarks.bench import PROFILES, Bench
from benchmarks.process import RunFailed
from tests.support.postgres import Postgres

SCENARIOS = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]
CONNECTIONS = 200
"""Room for 48 web processes and the pools of four workers."""


def contender_names(context: click.Context, option: click.Parameter, text: str) -> frozenset[str]:
    choice = click.Choice(roster.NAMES, case_sensitive=False)
    names = text.replace(",", " ").split()
    return frozenset(choice.convert(name, option, context) for name in names)


def describe_machine(postgres: Postgres) -> str:
    [[version]] = postgres.execute("SHOW server_version")
    return (
        f"{os.cpu_count()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, PostgreSQL {version}"
    )


@click.command(epilog=f"Scenarios: {', '.join(SCENARIOS)}.")
@click.argument("names", nargs=-1, type=click.Choice(SCENARIOS), metavar="[SCENARIO]...")
@click.option("--rounds", type=click.IntRange(1), help="Default: 3, or 1 for long scenarios.")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies job counts and durations. The targets are meant for 1.",
)
@click.option(
    "--only",
    default="",
    callback=contender_names,
    help=f"Limits peer comparisons to some of: {','.join(roster.NAMES)}.",
)
@click.option(
    "--profile",
    type=click.Choice(list(PROFILES)),
    default="local",
    help="cloud adds 2 ms to each commit and 1 ms to each round trip, for every contender.",
)
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write every sample to this file.",
)
def main(
    names: tuple[str, ...],
    rounds: int | None,
    scale: float,
    only: frozenset[str],
    profile: str,
    json_file: Path | None,
) -> None:
    """Measure pgqueue against its peers and against itself. Runs every scenario by default."""
    console = Console(markup=False, highlight=False, soft_wrap=True)
    tables, failures = [], []
    with Postgres(durable=True, settings={"max_connections": CONNECTIONS}) as postgres:
        bench = Bench(postgres, scale, rounds, only, PROFILES[profile])
        machine = f"{describe_machine(postgres)}, {profile} profile"
        console.print(f"{machine}, scale {scale:g}")
        for name in names or SCENARIOS:
            try:
                for table in importlib.import_module(f"{scenarios.__name__}.{name}").run(bench):
                    table.show(console)
                    tables.append({"scenario": name, **attrs.asdict(table)})
            except RunFailed as error:
                console.print(f"\n{name} FAILED: {error}", style="bold red")
                failures.append({"scenario": name, "error": str(error)})
            if json_file:  # After each scenario, so that an interrupted run keeps its results.
                results = {"machine": machine, "scale": scale, "tables": tables, "failed": failures}
                json_file.write_text(json.dumps(results, indent=2) + "\n")
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
