"""``keys``."""

import click

from pgqueue import KeyUsage, new_key
from pgqueue.cli.app import Topic, open_client
from pgqueue.cli.audit import logged
from pgqueue.cli.options import DURATION, json_option
from pgqueue.cli.output import print_json, print_table, say
from pgqueue.client import actions
from pgqueue.model.text import counted


@click.group(cls=Topic)
def keys() -> None:
    """Make, list, rotate and require encryption keys.

    PGQUEUE_KEYS holds them, with commas between. The first writes, and any of them reads.
    """


@keys.command()
def new() -> None:
    """Print a new key. It is stored nowhere: what it protects is lost if you lose it."""
    say(new_key())


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """Show what each key still protects. It reads every row."""
    client = open_client()
    usage, required = client.key_usage(), client.encryption_required()
    if as_json:
        print_json({"keys": usage, "required": required})
        return
    rows = [
        (key.id or "(plain)", _role(key, place), key.writers or None, _values(key))
        for place, key in enumerate(usage)
    ]
    print_table(["KEY", "HERE", ">WORKERS WRITING", "VALUES"], rows, "No keys, and no data.")
    if required:
        say("Encryption is required.")


def _role(key: KeyUsage, place: int) -> str | None:
    if key.held:
        return "reads" if place else "writes"
    return key.id and "missing"


def _values(key: KeyUsage) -> str:
    return ", ".join(f"{what} {count:,}" for what, count in key.values.items()) or "none"


@keys.command()
@click.option(
    "--patience",
    type=DURATION,
    default="60s",
    show_default=True,
    help="How long to go on with rows that are held, or still being written under another key.",
)
def reencrypt(patience: float) -> None:
    """Put everything under the first key, beside running workers. It can be interrupted."""
    client = open_client()
    with logged(client, actions.REENCRYPT) as tell:
        rewritten = counted(client.reencrypt(patience=patience), "value")
        tell(actions.REENCRYPT.report(rewritten, client.store.keys.ids[0]))


@keys.command()
@click.option("--off", is_flag=True, help="Accept them again.")
def require(off: bool) -> None:
    """Refuse enqueues, signals and workers that have no key."""
    client = open_client()
    with logged(client, actions.REQUIRE_ENCRYPTION) as tell:
        client.require_encryption(not off)
        condition = "no longer required" if off else "required from now on"
        tell(actions.REQUIRE_ENCRYPTION.report(condition))
