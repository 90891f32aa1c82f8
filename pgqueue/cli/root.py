"""The ``pgqueue`` group: it loads commands on demand, and turns mistakes into one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

import pgqueue
from pgqueue.cli.app import Group
from pgqueue.cli.text import one_line

# Each command's module, and its summary: `--help` lists them without importing any.
SECTIONS = {
    "Running": {
        "migrate": ("migrations", "Create, upgrade or print the tables."),
        "grants": ("migrations", "Print the privileges that a PostgreSQL role needs."),
        "work": ("work", "Run workers under a supervisor."),
        "health": ("health", "Check a supervisor, for a container's probe."),
        "web": ("dashboard", "Serve the dashboard."),
    },
    "Jobs": {
        "enqueue": ("producer", "Add a job."),
        "signal": ("producer", "Send a signal to the jobs that wait for it."),
        "send": ("producer", "Send a message to a mailbox."),
        "messages": ("jobs", "List or erase the messages that no job has taken."),
        "jobs": ("jobs", "List or count jobs."),
        "show": ("jobs", "Show one job, and why it waits."),
        "dead": ("jobs", "Group the dead jobs by kind and error."),
        "retry": ("changes", "Run waiting jobs now, or bring back failed ones."),
        "cancel": ("changes", "Cancel waiting or running jobs."),
        "delete": ("changes", "Remove jobs for good."),
        "update": ("changes", "Change a job's args, queue, priority, time or attempts."),
        "purge": ("changes", "Erase matching jobs, and all that they left."),
        "workflows": ("workflows", "List, show, cancel and retry workflows and batches."),
    },
    "Control": {
        "pause": ("rules", "Hold back the jobs of a queue, a kind or a group."),
        "resume": ("rules", "End a pause."),
        "holds": ("rules", "List the pauses in force."),
        "limits": ("rules", "List, set and clear limits on queues, kinds and groups."),
        "retention": ("rules", "Show or set how long final jobs are kept."),
        "schedules": ("schedules", "List, set, pause and fire schedules."),
        "keys": ("keys", "Make, list, rotate and require encryption keys."),
    },
    "Monitoring": {
        "stats": ("stats", "Count jobs by queue and state."),
        "kinds": ("stats", "Show each kind's throughput, failures and times."),
        "groups": ("stats", "List the groups with the largest backlogs."),
        "workers": ("workers", "List the workers, or make them go quiet or stop."),
        "doctor": ("stats", "Look for problems, and say what to do."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


@contextmanager
def _mistakes_in_one_line() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.ClickException as error:
        plain = (click.UsageError if error.exit_code == 2 else click.ClickException)(
            one_line(error.format_message())
        )
        raise plain from None
    except (click.exceptions.Exit, click.Abort):
        raise  # before the next line, which would load the library just for `--help`
    except pgqueue.Error as error:
        raise click.ClickException(one_line(str(error))) from None


class Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"pgqueue.cli.{COMMANDS[cmd_name][0]}"), cmd_name
        )
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0].lower() not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0].lower(), COMMANDS, 1)
            advice = f"did you mean {close[0]!r}?" if close else "--help lists them"
            raise click.UsageError(f"there is no command {args[0]!r}: {advice}")
        return super().resolve_command(ctx, [args[0].lower(), *args[1:]])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", about) for name, (_, about) in commands.items()])

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _mistakes_in_one_line():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _mistakes_in_one_line():
            return super().invoke(ctx)


@click.group("pgqueue", cls=Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pgqueue", prog_name="pgqueue")
def main() -> None:
    """Background jobs in your own PostgreSQL or SQLite database."""
