"""What type checkers make of a user's code: an error on each line marked wrong, and on no other."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import pgqueue

TYPED = """
from dataclasses import dataclass
from typing import assert_type

import pgqueue

@pgqueue.kind("mail")
@dataclass
class Mail:
    to: str

client = pgqueue.Client("sqlite:///jobs.db")
mux = pgqueue.Mux(client=client)

@mux.handler(Mail)
def right(job: pgqueue.Job[Mail]) -> pgqueue.Result:
    assert_type(job.args, Mail)
    assert_type(job.step("count", lambda: 1), int)
    job.args.subject  # wrong
    return pgqueue.Complete()

@mux.handler(Mail)  # wrong
def other_args(job: pgqueue.Job[int]) -> None: ...

@mux.handler(Mail)  # wrong
def other_result(job: pgqueue.Job[Mail]) -> str:
    return "sent"

@mux.task
def add(x: int, y: int = 0) -> int:
    return x + y

@mux.task(queue="mail", timeout=5, retry_on=OSError, expires=60)
def draft(to: str, conn: int = 0) -> Mail | pgqueue.Retry:
    return Mail(to)

@mux.task
def tidy() -> None: ...

@mux.task
async def fetch(to: str) -> Mail | pgqueue.Retry:
    return Mail(to)

@mux.handler(Mail)
async def awaiting(job: pgqueue.Job[Mail]) -> None: ...

assert_type(fetch.result(7), Mail)
assert_type(next(fetch.results([7])), Mail)
assert_type(next(add.results([add.enqueue(1)])), int)
assert_type(add(1), int)
assert_type(add.enqueue(1, y=2), pgqueue.Enqueued)
assert_type(add.using(delay=1).request(1), pgqueue.Request)
assert_type(add.result(7), int)
assert_type(draft.using(queue="other").result(7), Mail)
assert_type(tidy.result(7), None)
draft.enqueue("ada", conn=1)
add.enqueue("1")  # wrong
add.enqueue()  # wrong
add.request(1, z=2)  # wrong
add.using(delay=1).enqueue("1")  # wrong
add.using(dealy=1)  # wrong
add.delay(1)  # wrong
add.result(7).upper()  # wrong
draft.result(7).subject  # wrong
mux.task(max_attempts="many")  # wrong

client.jobs(state="dead", kind=add)
client.jobs(state=["dead", pgqueue.JobState.CANCELLED], kind=[add, Mail, "other"])
client.jobs(state="daed")  # wrong
client.retry_many(state=["daed"])  # wrong
"""


def check(folder, *arguments):
    command = [sys.executable, "-m", *arguments, "typed.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def mypy(folder):
    options = ["--strict", "--follow-imports=silent", "--no-site-packages", "--output=json"]
    found = map(json.loads, check(folder, "mypy", *options).splitlines())
    return {each["line"]: each["message"] for each in found if each["severity"] == "error"}


def pyright(folder):
    found = json.loads(check(folder, "pyright", "--outputjson"))["generalDiagnostics"]
    errors = (each for each in found if each["severity"] == "error")
    return {each["range"]["start"]["line"] + 1: each["message"] for each in errors}


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_mistakes_are_type_errors(tmp_path, checker):
    (tmp_path / "typed.py").write_text(TYPED)
    # Its own folder, so that mypy finds this very package and none of the database libraries.
    (tmp_path / "pgqueue").symlink_to(Path(pgqueue.__file__).parent)
    errors = checker(tmp_path)
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert errors.keys() == wrong, errors
