"""The page of workers, and the orders that can be given to one."""

from difflib import get_close_matches

from werkzeug import Response

from pgqueue import NotFound
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.web import forms
from pgqueue.web.visit import Flash, Visit

#: The most jobs that are listed for one worker, and about the most for all, to keep the page quick.
MAX_EACH, MAX_HELD = 20, 200


def workers(visit: Visit) -> Response:
    client = visit.client
    workers = client.workers()
    each = min(MAX_HELD // (len(workers) or 1) or 1, MAX_EACH)
    held = {worker.id: list(dict.fromkeys(worker.stuck + worker.running)) for worker in workers}
    listed = [id for ids in held.values() for id in ids[:each]]
    return visit.page(
        "workers.html",
        workers=workers,
        ended=client.ended_workers(),
        held_by=held,
        each=each,
        jobs={job.id: job for job in visit.jobs(listed, 0)},
    )


def queue_warning(visit: Visit, queue: str, kind: str) -> str:
    """Sentences to add to a flash if no worker would run such a job, or its queue is a typo.

    A worker that serves every queue would run it, but without the right one's holds and limits.
    """
    workers = [worker for worker in visit.client.workers() if worker.alive]
    handled = any(worker.handles(queue, kind) for worker in workers)
    warning = "" if handled else f" No worker handles {kind} in queue {queue}."
    jobs = {name: sum(each.counts.values()) for name, each in visit.stats.queues.items()}
    is_new = queue != "default" and jobs.pop(queue, 0) <= 1
    if is_new and (close := get_close_matches(queue, {"default", *jobs}, 1, cutoff=0.8)):
        warning += f" No other job is in queue {queue}: did you mean {close[0]}?"
    return warning


def confirm_worker(visit: Visit, action: Action) -> Response:
    id = forms.id_of(visit.request.args, "worker")
    if (worker := next((w for w in visit.client.workers() if w.id == id), None)) is None:
        raise NotFound(f"there is no worker {id}: it may have ended")
    question = f"{action.name.capitalize()} {worker.name}"
    return visit.question(action, question, {"id": id}, section="workers")


def change_worker(visit: Visit, action: Action) -> Flash:
    client, id = visit.client, forms.id_of(visit.request.form, "worker")
    (client.stop_worker if action is actions.STOP_WORKER else client.quiet_worker)(id)
    return Flash(action.report(f"worker {id}"))
