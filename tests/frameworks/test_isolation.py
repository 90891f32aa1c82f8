"""Isolated jobs under Django and Flask."""

import json
import subprocess
import sys

DJANGO_APP = """
import os, time
from api import signals, task
from django.contrib.auth.models import Group
from django.db import transaction
from pgqueue import Isolate
from pgqueue.django import client, mux, task_options

Group.objects.exists()  # so the main thread has a connection at the start

@mux.task(isolate=Isolate(max_jobs=2))
def add(name: str) -> int:
    with transaction.atomic():
        Group.objects.create(name=name)
        client.enqueue("follow_up")
    return os.getpid()

def sleep(seconds):
    with transaction.atomic():
        Group.objects.create(name=f"slept for {seconds}")
        time.sleep(seconds)
    return seconds

@task
@task_options(isolate=True, timeout=1)
def slow(seconds):
    return sleep(seconds)

@task
@task_options(isolate=True)  # on SQLite it may wait for as long as the slow one has the lock
def quick(seconds):
    return sleep(seconds)

@task
@task_options(isolate=True)
def crash():
    os._exit(1)

def finished(task_result, **kwargs):
    print(f"finished {task_result.task.name}{task_result.args} {task_result.status}\\n", end="")

signals.task_finished.connect(finished)
"""
ENQUEUE = """
from isolated.tasks import *
client.enqueue_many(add.request(str(n)) for n in range(6))
quick.enqueue(0), slow.enqueue(120), crash.enqueue()
"""
IN_A_SCRIPT = """
from isolated.tasks import *
from pgqueue.django import worker
job = add.enqueue("in a script")
worker().drain()
assert add.result(job.id, timeout=0) != os.getpid()
print(sorted(Group.objects.values_list("name", flat=True)))
"""


def test_django_with_its_orm_and_its_tasks(site):
    site.manage("migrate")
    (site.folder / "isolated").mkdir()
    (site.folder / "isolated" / "tasks.py").write_text(DJANGO_APP)
    with (site.folder / "settings.py").open("a") as settings:
        settings.write("INSTALLED_APPS.append('isolated')\n")
    if "PGHOST" in site.env:  # the settings hide these variables from the supervisor's children
        server = {key: site.env.get(f"PG{key}", "") for key in ("HOST", "PORT", "USER", "PASSWORD")}
        site.env["SITE_DATABASE"] = json.dumps({**server, "OPTIONS": {"pool": True}})
    site.manage("shell", "-c", ENQUEUE)
    output = site.manage("pgqueue", "work", "--drain", "--threads=2")
    assert "Drained: 13 completed, 2 dead; 0 remaining." in output
    for ending in ("quick[0] SUCCESSFUL", "slow[120] FAILED", "crash[] FAILED"):
        assert output.count(f"finished {ending}") == 1
    assert str([*"012345", "in a script", "slept for 0"]) in site.manage("shell", "-c", IN_A_SCRIPT)


FLASK_APP = """
import os, sys
import flask, sqlalchemy as sa
from flask_sqlalchemy import SQLAlchemy
from pgqueue.flask import PgQueue

app = flask.Flask("shop")
app.config.update(SQLALCHEMY_DATABASE_URI=sys.argv[1], PGQUEUE_SCHEMA=sys.argv[2])
db, queue = SQLAlchemy(app), PgQueue(app)

@queue.mux.task(isolate=True)
def order() -> tuple[str, int]:
    queue.client.enqueue("mail", conn=db.session)
    db.session.commit()
    return flask.current_app.name, os.getpid()

queue.client.migrate()
with app.app_context():
    job = order.using(conn=db.session).enqueue()
    db.session.commit()
queue.worker().drain()
name, pid = order.result(job.id, timeout=0)
assert name == "shop" and pid != os.getpid()
with app.app_context():
    assert queue.client.count(kind="mail", conn=db.session) == 1
"""


def test_flask_with_its_session(database):
    subprocess.run([sys.executable, "-c", FLASK_APP, database.url, database.schema], check=True)
