"""What becomes of the jobs of a worker that was lost. It uses only what is stored."""

import logging
import random
from collections.abc import Mapping

from pgqueue.model.batches import batches
from pgqueue.model.checks import micros
from pgqueue.model.records import WorkerRecord
from pgqueue.model.results import default_backoff
from pgqueue.model.states import JobState
from pgqueue.model.work import CUT_SHORT, LOST, Outcome, RunningJob
from pgqueue.store import Store, fleet
from pgqueue.store.jobs import claim, finish, results

logger = logging.getLogger("pgqueue")

#: Jobs that one transaction frees.
BATCH = 2_000


def rescue(store: Store, *, jitter: float) -> int:
    """Free the running jobs whose worker is lost or gone, and return how many."""
    # Jobs first: a worker is stored before it claims, so the later read cannot miss a live one.
    running = claim.running(store)
    workers = {worker.id: worker for worker in fleet.workers(store, with_jobs=False)}
    lost = {id for id, worker in workers.items() if worker.lost}
    outcomes = [
        _verdict(job, workers.get(job.token.worker), jitter)
        for job in running
        if job.token.worker in lost or job.token.worker not in workers
    ]
    rescued = 0
    for batch in batches(outcomes, BATCH):
        finished = results.finish(store, batch)
        rescued += len(finished.stored)
        fleet.record_rescues(store, running, finished.stored)
        _log_deaths(running, batch, finished.stored)
        lost -= {outcome.token.worker for outcome in batch if outcome.id in finished.busy}
    if lost:
        fleet.forget_workers(store, list(lost))
    if rescued:
        logger.warning("Rescued %d job(s) from workers that are gone", rescued)
    return rescued


def _log_deaths(
    running: list[RunningJob], outcomes: list[Outcome], stored: Mapping[int, JobState]
) -> None:
    reasons = {each.id: each.message for each in outcomes if stored.get(each.id) is JobState.DEAD}
    for job in running if reasons else ():
        if job.id in reasons:
            finish.log_death(job, reasons[job.id])


def _verdict(job: RunningJob, worker: WorkerRecord | None, jitter: float) -> Outcome:
    if worker and job.id in worker.stuck:
        message = "Timeout: the handler did not stop when asked, and its process has ended"
        if job.at_most_once or job.attempt >= job.max_attempts:
            return Outcome(job.id, job.token, JobState.DEAD, message=message)
        delay = micros(default_backoff(job.attempt - (job.prior_attempts or 0)))
        return Outcome(job.id, job.token, JobState.RETRYABLE, delay, message=message)
    freed = Outcome(job.id, job.token, JobState.AVAILABLE, refund=True, crashes=None)
    was_stopping = worker and worker.state == "stopping"
    if job.at_most_once:
        message = CUT_SHORT if was_stopping else LOST
        crashes = job.crashes + (not was_stopping)
        return Outcome(job.id, job.token, JobState.DEAD, crashes=crashes, message=message)
    if was_stopping:
        return freed
    crashed = freed._replace(crashes=job.crashes + 1)
    if worker and worker.trying == job.id:
        message = f"Crashed: its process died {job.crashes + 1} times, the last with no other job"
        return crashed._replace(state=JobState.DEAD, message=message)
    # A random delay separates the job that killed the process from those that ran beside it.
    delay = micros(random.uniform(0, jitter))
    return crashed._replace(state=JobState.SCHEDULED, delay=delay) if delay else crashed
