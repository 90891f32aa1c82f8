"""``health``, and the file that it reads. A probe runs often, so this loads little."""

import json
import os
import time
from pathlib import Path

import click

from pgqueue.cli.options import json_option

#: Seconds. A supervisor writes twice a second, so one that is silent for this long is stuck.
STALE_AFTER = 15.0

health_file_option = click.option(
    "--health-file",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    envvar="PGQUEUE_HEALTH_FILE",
    show_envvar=True,
    help="Where `work` writes its condition, and `health` reads it.",
)


def write_health(file: Path, problems: list[str], fatal: list[str]) -> None:
    draft = file.with_name(f"{file.name}.{os.getpid()}")
    draft.write_text(json.dumps({"problems": problems, "fatal": fatal}))
    draft.replace(file)  # a reader never sees half of it


def _read_health(file: Path, field: str) -> list[str]:
    try:
        age = time.time() - file.stat().st_mtime
        problems = [str(problem) for problem in json.loads(file.read_bytes())[field]]
    except OSError as error:
        return [f"no supervisor reports to {file}: {error.strerror}"]
    except (ValueError, LookupError, TypeError):
        return [f"{file} was not written by `pgqueue work`"]
    return [f"the supervisor has been silent for {age:.0f} s"] if age > STALE_AFTER else problems


@click.command()
@health_file_option
@click.option("--ready", is_flag=True, help="Also fail while workers cannot work, as in an outage.")
@json_option
def health(health_file: Path | None, ready: bool, as_json: bool) -> None:
    """Exit with 1 if a supervisor or one of its workers needs a restart, and otherwise with 0."""
    if health_file is None:
        # Not a usage error: Docker reserves exit status 2.
        raise click.ClickException("give `work` and `health` the same --health-file")
    problems = _read_health(health_file, "problems" if ready else "fatal")
    if as_json:
        click.echo(json.dumps({"problems": problems}))
    if problems:
        raise click.ClickException("; ".join(problems))
    if not as_json:
        click.echo("Ready." if ready else "Healthy.")
