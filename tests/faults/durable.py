"""The application's durable function: an order that waits for its payment, and may be undone."""

import pgqueue
from tests.faults import terms
from tests.faults.clock import now
from tests.faults.handlers import PlannedFailure, name_of_run, sign


def add_orders(app):
    app.handler("child")(sign)
    app.handler("undo")(app.pay)

    @app.handler("undone")
    @app.handler("durable")
    def fulfil(job):
        def request(kind, name):
            args = {"batch": job.args["batch"], "key": f"{job.id} {name}"}
            return pgqueue.Request(kind, args, queue=job.queue, max_attempts=terms.MANY_ATTEMPTS)

        def step(name):
            def take_effect():
                app.shop.insert(conn, "effects", job.id, name, name_of_run(job))
                return name_of_run(job)

            job.undo(f"undo {name}", request("undo", name))
            with app.shop.transaction() as conn:
                value = job.step(name, take_effect, conn=conn)
            app.ledger.write("got", job.id, name, value)

        def publish():
            if app.settings.newer_calls:
                job.publish("stage", next(stages))
                asked = now()
                shown = job.client.published(job.id).get("stage", 0)
                app.ledger.write("shown", job.id, asked, shown)

        def decline():
            raise PlannedFailure(name_of_run(job))

        def try_the_card():
            try:
                job.step("card", decline)
            except PlannedFailure as failure:
                return str(failure)

        (first, second), stages = terms.STEPS, iter(terms.STAGES)
        publish()
        step(first)
        try:
            paid = job.wait_for(job.args["key"], timeout=job.args["timeout"])
        except pgqueue.WaitTimeout:
            paid = "timeout"
        app.ledger.write("got", job.id, "paid", paid)
        if app.settings.newer_calls:
            for name in (f"message {n}" for n in range(terms.MESSAGES)):
                app.ledger.write("got", job.id, name, job.receive(name, job.args["key"]))
            declined = try_the_card()
        step(second)
        if app.settings.newer_calls:  # only the calls that followed have made it an outcome
            app.ledger.write("got", job.id, "declined", declined)
        publish()
        *mapped, called = (request("child", name) for name in terms.CHILDREN)
        outputs = [*job.map("labels", mapped), job.call("ship", called)]
        app.ledger.write("got", job.id, "children", outputs)
        publish()
        job.wait("cool-off", terms.DELAY)
        return pgqueue.MoveToDlq("planned") if job.kind == "undone" else sign(job)
