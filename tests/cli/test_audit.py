"""The command line's entries in the log of actions."""

import getpass

from psycopg.conninfo import make_conninfo

import pgqueue
from pgqueue import Client, Mux, Worker, Workflow
from pgqueue.client import actions
from tests.cli.conftest import Cli


def entries(client):
    return [(entry.action, entry.target, entry.outcome) for entry in reversed(client.actions())]


def test_every_action_leaves_one_entry_that_says_what_was_printed(client, cli, monkeypatch):
    mux = Mux()

    @mux.handler("order")
    def order(job):
        job.step("charge", lambda: 1)
        raise ValueError("no stock")

    dead = client.enqueue("order", max_attempts=1).id
    Worker(client, mux).drain()
    workflow = Workflow("nightly")
    workflow.add(pgqueue.Request("report"))
    flow, job = client.start(workflow).id, client.enqueue("mail", delay=60).id
    commands = {
        actions.ENQUEUE: ["enqueue", "mail"],
        actions.RETRY: ["retry", job],
        actions.EDIT: ["update", job, "--priority", 3],
        actions.CANCEL: ["cancel", "--state", "available", "--kind", "mail", "--yes"],
        actions.DELETE: ["delete", job],
        actions.RETRY_FROM_STEP: ["retry", dead, "--from-step", "charge", "--yes"],
        actions.CANCEL_WORKFLOW: ["workflows", "cancel", flow, "--yes"],
        actions.RETRY_WORKFLOW: ["workflows", "retry", flow, "--yes"],
        actions.PURGE: ["purge", "--kind", "mail", "--yes"],
        actions.SIGNAL: ["signal", "paid"],
        actions.SEND: ["send", "cart"],
        actions.PURGE_MESSAGES: ["messages", "cart", "--purge", "--yes"],
        actions.PAUSE: ["pause", "mail"],
        actions.RESUME: ["resume", "mail"],
        actions.SET_LIMIT: ["limits", "set", "--queue", "mail", "--rate", 5],
        actions.CLEAR_LIMIT: ["limits", "clear", "--queue", "mail"],
        actions.SET_RETENTION: ["retention", "set", "--dead", "forever"],
        actions.SAVE_SCHEDULE: ["schedules", "set", "digest", "mail", "--every", "1h"],
        actions.PAUSE_SCHEDULE: ["schedules", "pause", "digest"],
        actions.RESUME_SCHEDULE: ["schedules", "resume", "digest"],
        actions.FIRE_SCHEDULE: ["schedules", "fire", "digest"],
        actions.DELETE_SCHEDULE: ["schedules", "delete", "digest"],
        actions.QUIET_WORKER: ["workers", "quiet", "--all", "--yes"],
        actions.STOP_WORKER: ["workers", "stop", "--all", "--yes"],
        actions.REENCRYPT: ["keys", "reencrypt"],
        actions.REQUIRE_ENCRYPTION: ["keys", "require", "--off"],
    }
    assert set(commands) == set(actions.ACTIONS)
    monkeypatch.setenv("PGQUEUE_KEYS", pgqueue.new_key())
    reader = Client(client.driver)
    for count, (action, command) in enumerate(commands.items(), 1):
        printed = cli(*command).splitlines()[-1]
        log = reader.actions()
        assert (len(log), log[0].action, log[0].outcome) == (count, action.name, printed)
        assert log[0].target.startswith(f"{action.subject}: ")
        assert log[0].actor == f"{getpass.getuser()} (command line)"


def test_a_refusal_is_logged_but_a_declined_question_is_not(client, cli):
    id = client.enqueue("mail").id
    cli.run("delete", "--state", "available", input="n\n")
    cli.error("schedules", "pause", "missing")
    cli.run("cancel", id, id + 1)
    [(_, schedule, refusal), (_, jobs, outcome)] = entries(client)
    assert (schedule, jobs) == ("schedule: name missing", f"jobs: ids {id} {id + 1}")
    assert refusal.startswith("Refused: there is no schedule 'missing'")
    assert outcome.startswith(f"Cancelled job {id}. Error: there is no job {id + 1}")


def test_the_log_keeps_neither_a_jobs_data_nor_what_was_purged(client, cli):
    data = '{"to": "ada@example.com"}'
    cli("enqueue", "mail", data, "--meta", data, "--unique-key", "ada@example.com", "--delay", 9)
    cli("signal", "paid", data)
    cli("retry", "--state", "scheduled", "--search", "ada@example.com", "--yes")
    assert "ada" not in str(entries(client))

    cli("enqueue", "mail", "--tag", "ada:1", "--group", "ada:2", "--sequence", "ada:3")
    cli("pause", "--group", "ada:2")
    cli("signal", "paid:ada", "--tag", "ada:1", "--tag", "ada:4")
    cli("schedules", "set", "digest for ada", "mail", "--every", "1h", "--tag", "ada:1")
    cli("purge", "--tag", "ada:1", "--group", "ada:2", "--sequence", "ada:3", "-k", "mail", "-y")
    assert "ada" not in str(entries(client))
    assert entries(client)[-1] == (
        "purge",
        "jobs: tags (withheld), group (withheld), sequence (withheld), kind mail",
        "Erased 1 job.",
    )


def test_a_role_that_may_not_write_to_the_log_still_enqueues(own_postgres):
    with Client(own_postgres.url) as client:
        client.migrate()
        own_postgres.execute(
            "CREATE ROLE shop LOGIN PASSWORD 'shop'; GRANT USAGE ON SCHEMA pgqueue TO shop;"
            " GRANT ALL ON ALL TABLES IN SCHEMA pgqueue TO shop;"
            " GRANT ALL ON ALL SEQUENCES IN SCHEMA pgqueue TO shop;"
            " REVOKE ALL ON pgqueue.action_log FROM shop"
        )
        url = make_conninfo(own_postgres.url, user="shop", password="shop")
        result = Cli({"PGQUEUE_DATABASE_URL": url}).run("enqueue", "mail")
        assert (result.exit_code, client.count(), client.actions()) == (0, 1, [])
        assert result.stderr.startswith("This is not in the log of actions: ")
