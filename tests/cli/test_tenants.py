"""The commands for holds, groups' limits, search, updates, purges and orders to workers."""

import pytest

from pgqueue import Request


@pytest.fixture
def database(sqlite):
    return sqlite


def test_holds_and_groups(cli, client):
    client.enqueue_many([Request("hook", group="acme")] * 2)
    assert cli("pause", "-k", "hook", "--group", "acme") == "Paused kind hook, group acme.\n"
    assert "no jobs yet" in cli("pause", "mail", "--for", "10m")
    assert "2100" in cli("pause", "--group", "", "--until", "2100-06-01 09:00Z")
    assert [hold["group"] for hold in cli.json("holds")] == [None, "", "acme"]
    assert "kind hook, group acme" in cli("stats")
    assert "hold on kind hook, group acme" in cli.run("doctor").stdout
    assert [(group["name"], group["backlog"]) for group in cli.json("groups")] == [("acme", 2)]
    assert "acme" in cli("groups")
    assert "was not paused" in cli("resume", "--group", "acme")
    assert "Resumed" in cli("resume", "-k", "hook", "--group", "acme")
    assert "acme" not in cli("holds")
    assert "say which jobs" in cli.error("pause")


def test_a_groups_own_limit(cli, client):
    cli("limits", "set", "-k", "hook", "--rate", 5, "--per-group")
    assert "for group acme" in cli("limits", "set", "-k", "hook", "--group", "acme", "--rate", 50)
    assert "kind hook for group acme" in cli("limits")
    assert "Cleared" in cli("limits", "clear", "-k", "hook", "--group", "acme")
    assert [limit["group"] for limit in cli.json("limits")] == [None]


def test_search_update_and_purge(cli, client):
    id = client.enqueue("mail", {"to": "Ada", "order": 1042}, tags="customer:42").id
    other = client.enqueue("mail").id
    assert cli.json("jobs", "--count", "--search", "ada", "--since", "1h") == 1
    assert cli.json("jobs", "--count", "--until", "2 days ago") == 0
    assert "JSON object" in cli.error("jobs", "--args", "null")
    client.cancel(id)
    assert "still cancelled" in cli("update", id, "--args", '{"order": 7}', "--priority", 0)
    assert [job["id"] for job in cli.json("jobs", "--args", '{"order": 7}')] == [id]
    assert "something to change" in cli.error("update", id)

    assert "needs a filter" in cli.error("purge", "--yes")
    assert "search" in cli.error("purge", "--search", "ada")
    assert cli.run("purge", "-t", "customer:42", input="n\n").exit_code == 1
    assert "Erased 1 job." in cli("purge", "-t", "customer:42", input="y\n")
    assert client.ids() == [other]


def test_a_supervisor_replaces_no_worker_that_was_told_to_stop(cli, client, work):
    supervisor = work("sample:mux", "--processes", 2)
    first, second = supervisor.until(lambda: len(found := client.workers()) == 2 and found)
    assert "--all" in cli.error("workers", "stop")
    cli("workers", "quiet", second.id)
    cli("workers", "stop", first.id)
    supervisor.until(lambda: [(w.id, w.state) for w in client.workers()] == [(second.id, "quiet")])
    assert cli("workers", "stop", "--all", "--yes") == "Told 1 worker to stop.\n"
    assert supervisor.wait() == 0
    assert [worker.ending for worker in client.ended_workers()] == ["stopped"] * 2
