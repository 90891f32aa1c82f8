"""``web``."""

from contextlib import suppress

import click

from pgqueue.cli.app import DatabaseCommand, needs_extra, open_client


@click.command(cls=DatabaseCommand)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8480, show_default=True, help="0 picks one."
)
@click.option("--read-only", is_flag=True, help="Refuse every action.")
def web(host: str, port: int, read_only: bool) -> None:
    """Serve the dashboard, behind a token that it prints."""
    with needs_extra("web", "the dashboard"):
        from pgqueue.web import serve
    client = open_client()
    client.check_schema()
    with suppress(KeyboardInterrupt):
        serve(client, host=host, port=port, read_only=read_only)
