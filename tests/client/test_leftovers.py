"""After random operations across all features, pruning leaves nothing of any job in any table."""

import contextlib
import datetime
import logging
import random

import pytest

import pgqueue
from pgqueue import Complete, Limit, MoveToDlq, Mux, Request, Snooze, Unique, Worker, Workflow
from pgqueue.drivers.session import Mode
from pgqueue.testing import advance_time

SEEDS, OPERATIONS = (3, 12), 120
HOUR, DAY = 3600, 86400
QUEUES, GROUPS, KEYS = ("a", "b", "fleeting"), ("g", "h"), ("k", "l", "m")
KINDS = ("plain", "hooked", "once", "limited")
WAITING = ("pending", "scheduled", "available", "retryable")
FINAL = ("completed", "cancelled", "dead")
#: These hold settings, workers and counts. Any other table must end up empty, a new one too.
ABOUT_NO_JOB = {
    *("migration", "encryption", "gate", "highest_id", "rule", "rule_change", "hooked_kind"),
    *("leader", "ended_worker", "turn", "limit_waiter", "activity", "kind_total", "kind_mark"),
}
ALIVE = "SELECT id FROM pgqueue.job ORDER BY id"
#: Jobs that hold a key until they are deleted, and dead undos.
KEPT_FOR_AN_OPERATOR = """
SELECT job_id FROM pgqueue.unique_key WHERE until = 'deleted' UNION ALL
SELECT undo.id FROM pgqueue.history AS undo JOIN pgqueue.history AS job ON job.id = undo.parent_id
WHERE undo.state = 'dead' AND job.unwinding = 'undoing'
"""
UNIQUE = [
    Unique(key="k"),
    Unique(key="k", replace=True),
    Unique(key="l", period=HOUR),
    Unique(key="l", until="started"),
    Unique(key="m", until="deleted"),
]
#: What a handler does. Its args list some of these, each with a key.
ACTS = {
    "log": lambda job, name, key: logging.getLogger("shop").warning("working"),
    "progress": lambda job, name, key: job.progress(1),
    "publish": lambda job, name, key: job.publish(key, name),
    "step": lambda job, name, key: job.step(name, lambda: key),
    "failing step": lambda job, name, key: attempt(lambda: job.step(name, lambda: 1 / 0)),
    "undo": lambda job, name, key: job.undo(name, child(key)),
    "wait": lambda job, name, key: job.wait(name, 60),
    "wait_for": lambda job, name, key: job.wait_for(key, name=name, timeout=2 * HOUR),
    "receive": lambda job, name, key: job.receive(name, key),
    "call": lambda job, name, key: job.call(name, child(key)),
    "map": lambda job, name, key: job.map(name, map(child, KEYS), return_errors=key != "k"),
    "extend": lambda job, name, key: job.workflow_id and job.extend([child(key)]),
    "cancel": lambda job, name, key: job.client.cancel(job.id),
    "purge": lambda job, name, key: job.client.purge(tags=[key]),
}
ENDINGS = {
    "return": lambda job: None,
    "output": lambda job: Complete("output"),
    "raise": lambda job: 1 / 0,
    "die": lambda job: MoveToDlq("no"),
    "snooze": lambda job: Snooze(60, {"acts": [], "ending": "return"}),
}


def attempt(call):
    with contextlib.suppress(ZeroDivisionError):
        call()


def child(key):
    acts, ending = {"k": ([], "output"), "l": ([["step", "k"]], "die"), "m": ([], "snooze")}[key]
    return Request("hooked", {"acts": acts, "ending": ending}, tags=[key])


def handle(job):
    for place, (act, key) in enumerate(job.args["acts"]):
        ACTS[act](job, f"call {place}", key)
    return ENDINGS[job.args["ending"]](job)


def build_mux():
    mux = Mux(defaults={"backoff": 60, "capture_logs": True})
    mux.handler("plain")(handle)
    mux.handler("hooked", on_failure=lambda job: job.id % 3 or 1 / 0)(handle)
    mux.handler("once", at_most_once=True, on_failure=lambda job: None)(handle)
    mux.handler("limited", limit=Limit(concurrency=2, rate=1000, per_group=True))(handle)
    return mux


class Operator:
    """Each method whose name begins with ``do_`` is one operation."""

    def __init__(self, client, seed):
        self.client, self.worker = client, Worker(client, build_mux())
        self.chance = random.Random(seed)
        self.pick = self.chance.choice

    def operate(self):
        names = [name for name in vars(Operator) if name.startswith("do_")]
        name = self.pick(names + ["do_enqueue", "do_work"] * 4)
        with contextlib.suppress(pgqueue.InvalidInput, pgqueue.NotFound, pgqueue.WrongState):
            getattr(self, name)()

    def some(self, **choices):
        return {name: self.pick(of) for name, of in choices.items() if self.chance.random() < 0.3}

    def job(self, **filters):
        return self.pick(self.client.ids(**filters) or [10**6])

    def flow(self):
        return self.pick([each.id for each in self.client.workflows()] or [10**6])

    def filters(self):
        return self.pick([{"tags": [self.pick(KEYS)]}, {"group": self.pick(GROUPS)}])

    def request(self, **options):
        acts = [[self.pick(list(ACTS)), self.pick(KEYS)] for _ in range(self.pick([0, 1, 2, 4]))]
        options |= self.some(queue=QUEUES, group=GROUPS, tags=[[key] for key in KEYS])
        args = {"acts": acts, "ending": self.pick(list(ENDINGS))}
        return Request(self.pick(KINDS), args, max_attempts=self.pick([1, 2]), **options)

    def graph(self):
        flow, names = Workflow("flow"), []
        for name in self.chance.sample("abcdef", 3):
            after = self.chance.sample(names, self.chance.randint(0, len(names)))
            flow.add(self.request(**self.some(sequence=KEYS)), name=name, after=after)
            names.append(name)
        return flow

    def do_enqueue(self):
        options = self.some(unique=UNIQUE, sequence=KEYS, delay=[60], expires=[600])
        self.client.enqueue(self.request(**options, **self.some(after=[[self.job()]])))

    def do_start(self):
        flow = self.graph()
        for callback in flow.on_success, flow.on_failure, flow.on_finish:
            if self.chance.random() < 0.5:
                callback(self.request())
        self.client.start(flow)

    def do_extend(self):
        self.client.extend(self.flow(), self.graph())

    def do_work(self):
        for _ in range(4):
            self.worker.work_one()

    def do_pass_time(self):
        advance_time(self.client, self.pick([90, 3 * HOUR, 2 * DAY]))

    def do_drain(self):
        self.worker.work_inline()

    def do_act_on_one(self):
        self.pick([self.client.cancel, self.client.delete, self.client.retry])(self.job())

    def do_retry_from_a_step(self):
        self.client.retry(self.job(state=["dead", "pending"]), from_step="call 0")

    def do_update(self):
        self.client.update(self.job(state=WAITING), queue=self.pick(QUEUES), tags=[self.pick(KEYS)])

    def do_act_on_many(self):
        act = self.pick([self.client.cancel_many, self.client.delete_many, self.client.retry_many])
        act(state=self.pick(["dead", "pending", "available"]), **self.filters())

    def do_purge(self):
        self.client.purge(**self.filters())

    def do_act_on_a_workflow(self):
        self.pick([self.client.cancel_workflow, self.client.retry_workflow])(self.flow())

    def do_signal(self):
        self.client.signal(self.pick(KEYS), "payload", tags=[self.pick(KEYS)])

    def do_send(self):
        self.client.send(self.pick(KEYS), "payload", **self.some(id=KEYS, tags=[["k"]]))

    def do_hold(self):
        self.client.pause(group=self.pick(GROUPS), until=HOUR)

    def do_set_retention(self):
        state, queue = self.pick(FINAL), self.pick(QUEUES)
        self.client.set_retention(queue=queue, **{state: self.pick([0, HOUR])})

    def do_schedule(self):
        now, name = datetime.datetime.now(datetime.UTC), self.pick(KEYS)
        bounds = self.some(start=[now], end=[now + datetime.timedelta(days=1)])
        item = self.request(**self.some(unique=UNIQUE))
        self.client.set_schedule(name, item, every=HOUR, **bounds)
        self.client.fire_schedule(name)

    def wind_up(self):
        """Delete only what no retention ends, and leave all the rest to pruning."""
        client = self.client
        for schedule in client.schedules():
            client.delete_schedule(schedule.name)
        for queue in None, *QUEUES:
            client.set_retention(queue=queue, completed=HOUR, cancelled=HOUR, dead=HOUR)
        for _ in range(10):
            advance_time(client, 40 * DAY)
            self.worker.work_inline()
            for act, query in (client.cancel, ALIVE), (client.delete, KEPT_FOR_AN_OPERATOR):
                for (id,) in self.sql(query):
                    with contextlib.suppress(pgqueue.NotFound, pgqueue.WrongState):
                        act(id)
            for key in KEYS:
                client.purge_messages(key)
            if not self.leftovers():
                return

    def leftovers(self):
        tables = set(self.client.driver.statements.objects("TABLE")) - ABOUT_NO_JOB
        found = {table: self.sql(f"SELECT * FROM pgqueue.{table} LIMIT 5") for table in tables}
        return {table: rows for table, rows in found.items() if rows}

    def sql(self, statement):
        with self.client.store.session(Mode.READ) as session:
            return session.execute(session.statements.place(statement))


@pytest.mark.parametrize("seed", SEEDS)
def test_pruning_leaves_nothing_of_any_job(database, seed):
    client = database.migrated_client(keys=[pgqueue.new_key()] * (seed % 2))
    client.set_retention(completed=0, queue="fleeting")
    operator = Operator(client, seed)
    for _ in range(OPERATIONS):
        operator.operate()
    assert {"history", "note"} <= operator.leftovers().keys()
    operator.wind_up()
    assert operator.leftovers() == {}
