import threading
import time

from django.contrib.auth.models import Group
from django.db import connection, transaction

from pgqueue import Complete
from pgqueue.django import client, mux


@mux.handler("add_group")
def add_group(job):
    Group.objects.create(name=job.args["name"])


@mux.handler("add_group_once")
def add_group_once(job):
    with transaction.atomic(durable=True):
        add_group(job)
        client.enqueue("follow_up")
        job.complete_in(connection)


@mux.handler("follow_up")
def follow_up(job):
    return Complete(job.client.count())


@mux.task(max_attempts=1)
def create_group(name: str) -> int:
    return Group.objects.create(name=name).pk


@mux.handler("query")
def query(job):
    logged = len(connection.queries_log)
    with connection.cursor() as cursor:
        cursor.execute(job.args["sql"])
        return Complete({"value": cursor.fetchone()[0], "logged": logged})


@mux.handler("leave_open")
def leave_open(job):
    if job.args["how"] == "atomic":
        transaction.atomic().__enter__()
        transaction.atomic().__enter__()
    elif job.args["how"] == "autocommit":
        transaction.set_autocommit(False)
    else:
        connection.cursor().execute("BEGIN")
    Group.objects.create(name="left open")


ten_jobs = threading.Barrier(10, timeout=30)


@mux.handler("meet_holding_a_connection")
def meet_holding_a_connection(job):
    connection.ensure_connection()
    ten_jobs.wait()


@mux.handler("hold_a_connection")
def hold_a_connection(job):
    connection.ensure_connection()
    time.sleep(job.args["seconds"])
