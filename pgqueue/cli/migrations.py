"""``migrate`` and ``grants``."""

import click

from pgqueue.cli.app import DatabaseCommand, Group, open_client
from pgqueue.cli.options import confirm, json_option, yes_option
from pgqueue.cli.output import print_json, say
from pgqueue.model import commands
from pgqueue.store import grants as privileges

VERSION = click.IntRange(0)


@click.group(cls=Group, invoke_without_command=True)
@click.pass_context
def migrate(ctx: click.Context) -> None:
    """Create, upgrade or print the tables. By itself, it does `up`."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(up)


@migrate.command()
@click.option("--to", "target", type=VERSION, help="Stop at this version.")
def up(target: int | None) -> None:
    """Run the migrations that are missing."""
    client = open_client()
    if target is not None and target < (current := client.schema_status().current):
        raise click.ClickException(f"the tables are at version {current}: use `migrate down`")
    ran = client.migrate(target=target)
    say(f"Migrated to version {ran[-1]}." if ran else "The tables are up to date.")


@migrate.command()
@click.option("--to", "target", type=VERSION, required=True, help="0 drops every job.")
@yes_option
def down(target: int, yes: bool) -> None:
    """Undo migrations."""
    client = open_client()
    current = client.schema_status().current
    if target >= current:
        say(f"The tables are at version {current}: there is nothing to undo.")
        return
    loss = f", and drop every job ({client.count():,} now)" if target == 0 else ""
    confirm(f"Go down from version {current} to {target}{loss}?", yes)
    client.migrate(target=target)
    say(f"Migrated down to version {target}.")


@migrate.command()
@json_option
def status(as_json: bool) -> None:
    """Show the version, and exit with 1 if a migration is missing."""
    schema = open_client().schema_status()
    behind = schema.current < schema.latest
    if as_json:
        print_json(schema)
    else:
        verdict = f"run `{commands.migrate}`" if behind else "up to date"
        say(f"Version {schema.current} of {schema.latest}: {verdict}.")
    click.get_current_context().exit(int(behind))


@migrate.command()
@click.option("--from", "current", type=VERSION, default=0, help="The version that you have.")
@click.option("--to", "target", type=VERSION, help="The version that you want, if not the latest.")
@json_option
def sql(current: int, target: int | None, as_json: bool) -> None:
    """Print the SQL, to run in one transaction. It connects to nothing."""
    statements = open_client().migration_sql(current=current, target=target)
    if as_json:
        print_json(statements)
    else:
        click.echo("\n".join(f"{statement};\n" for statement in statements), nl=False)


@click.command(cls=DatabaseCommand)
@click.argument("role")
@click.option(
    "--for",
    "use",
    type=click.Choice(privileges.USES),
    required=True,
    help="A producer also enqueues and signals. A worker also runs jobs, and may act on them.",
)
def grants(role: str, use: str) -> None:
    """Print the SQL that gives ROLE the least privileges for a use. It connects to nothing."""
    for statement in privileges.grants(open_client().driver.statements, role, use):
        click.echo(f"{statement};")
