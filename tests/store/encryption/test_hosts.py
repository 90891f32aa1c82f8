"""Keys in the command line, Flask and Django."""

import json

import flask

import pgqueue
from pgqueue.flask import PgQueue
from tests.cli.conftest import Cli
from tests.frameworks.conftest import DJANGO_SITE, Project
from tests.store.encryption.tools import NEW, NEW_ID, OLD, OLD_ID


def test_the_command_line_from_a_new_key_to_require(sqlite, mux):
    def cli(*keys):
        return Cli({"PGQUEUE_DATABASE_URL": sqlite.url, "PGQUEUE_KEYS": ",".join(keys)})

    made = Cli({})("keys", "new").strip()
    cli()("migrate")
    cli(OLD, made)("enqueue", "pay", '{"to": "ada"}')
    assert "ada" in cli(OLD)("show", 1)
    assert f"encrypted with key {OLD_ID}" in cli()("show", 1)
    assert cli().json("show", 1)["args"] == {"key": OLD_ID}
    assert cli()("keys").split()[-6:] == [OLD_ID, "missing", "args", "1,", "actions", "2"]
    mux.handler("pay")(lambda job: None)
    pgqueue.Worker(sqlite.client(), mux).work_inline()
    assert OLD_ID in cli()("stats")
    assert "needs a key" in cli().error("keys", "reencrypt")
    assert "not a key" in cli(OLD[:-1]).error("keys", "list")
    assert cli(NEW, OLD)("keys", "reencrypt") == f"Rewrote 5 values. All are under key {NEW_ID}.\n"
    cli(NEW)("keys", "require")
    assert "requires encryption" in cli().error("enqueue", "pay")
    listed = cli(NEW, OLD).json("keys", "list")
    new, old, plain = (set(key["values"]) for key in listed["keys"])
    assert listed["required"] and "args" in new
    assert (old, plain) == (set(), {"actions"})  # the refused enqueue was logged without a key
    cli(NEW)("keys", "require", "--off")
    cli()("enqueue", "pay")


def test_flask_takes_keys_from_its_config(sqlite):
    app = flask.Flask("shop")
    app.config.update(PGQUEUE_DATABASE_URL=sqlite.url, PGQUEUE_KEYS=[OLD])
    with PgQueue(app).client as client:
        client.migrate()
        id = client.enqueue("pay", [1]).id
    assert sqlite.client().get(id).args == pgqueue.Encrypted(OLD_ID)


DJANGO_PROGRAM = """
from django.core.management import call_command
from django.test import override_settings
import pgqueue
from pgqueue.django import client, worker
from site_app.tasks import double

call_command("migrate", verbosity=0)
result = double.enqueue(2)
worker().work_inline()
print(double.get_result(result.id).return_value)
with override_settings(PGQUEUE={"KEYS": []}):
    print(client.get(result.id).output)
    try:
        double.get_result(result.id)
    except pgqueue.MissingKey as error:
        print(error.key)
"""


def test_django_takes_keys_from_its_settings(tmp_path):
    site = Project(DJANGO_SITE, tmp_path / "project", None, "site.sqlite3")

    def with_keys(*keys):
        return {"SITE_SETTINGS": json.dumps({"PGQUEUE": {"KEYS": keys}})}

    output = site.manage("shell", "-c", DJANGO_PROGRAM, env=with_keys(OLD))
    assert output.splitlines()[-3:] == ["4", f"<encrypted with key {OLD_ID}>", OLD_ID]
    refusal = site.manage("check", env=with_keys(OLD[:-1]), status=1)
    assert "is not a key" in refusal and OLD[10:30] not in refusal
