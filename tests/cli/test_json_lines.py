import json

import pytest

from pgqueue import MoveToDlq, Mux, Worker


@pytest.fixture
def file(tmp_path):
    return tmp_path / "jobs.jsonl"


@pytest.mark.parametrize(
    ("end", "encoding"), [("\n", "utf-8"), ("\r\n\r\n", "utf-16"), ("\r", "utf-8-sig")]
)
def test_each_line_is_a_job(cli, client, file, end, encoding):
    file.write_bytes(f'{{"to": "Zoë\u2028"}}{end} [1] {end}{{{end}}}'.encode(encoding))
    printed = cli("enqueue", "a", "--file", file, "-q", "mail", "--json").splitlines()
    jobs = [client.get(json.loads(line)["id"]) for line in printed]
    assert [job.args for job in jobs] == [{"to": "Zoë\u2028"}, [1], {}]
    assert client.count(queue="mail") == 3


def test_a_bad_line_is_named_and_nothing_is_added(cli, client, file):
    for text, cause in [
        ('{}\n\n{"a": }\n', "line 3"),
        ('{}\n\n{"a": NaN}\n', 'line 3: args["a"] is nan'),
        ('{}\n{"a": 1, "a": 2}\n', "line 2, the key 'a'"),
        ("{}\n{},\n", "end of the line: line 2"),
        ("{}\n# more\n{}", "comment or markup from line 2"),
        ("\n", "it is empty"),
        ('[{"a": 1}, {"a": 2}]', "one job or many"),
    ]:
        file.write_text(text)
        assert cause in cli.error("enqueue", "a", "--file", file)
    assert client.count() == 0
    cli("enqueue", "a", "-", input=file.read_text())
    assert [job.args for job in client.jobs()] == [[{"a": 1}, {"a": 2}]]


def test_waiting_covers_every_job(cli, client):
    mux = Mux()
    mux.handler("a")(lambda job: MoveToDlq("no") if job.args else None)
    with Worker(client, mux):
        assert "All have completed" in cli("enqueue", "a", "-", "--wait", "30s", input="0\n0")
        failure = cli.error("enqueue", "a", "-", "--wait", "30s", input="0\n1\n1")
    assert "is dead: no (and 1 more" in failure
