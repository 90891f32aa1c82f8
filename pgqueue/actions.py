"""What the command line and the dashboard both do to jobs, and how they say so."""

from pgqueue import Client, JobState, WrongState

PAST = {"retry": "Retried", "cancel": "Cancelled", "delete": "Deleted"}
#: The jobs that the retry of a workflow brings back.
FAILED = (JobState.DEAD, JobState.CANCELLED)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def report(action: str, count: int) -> str:
    return f"{PAST[action]} {counted(count, 'job')}."


def act_on_job(client: Client, action: str, id: int) -> str:
    """Say what was done, or raise ``WrongState`` if nothing could be."""
    if action == "delete":
        client.delete(id)
    elif action == "retry":
        client.retry(id)
    else:
        before, after = client.get(id, max_bytes=0).state, client.cancel(id).state
        if before == JobState.CANCELLED or after in (JobState.COMPLETED, JobState.DEAD):
            raise WrongState(f"cannot cancel job {id}, which is {after}: it has already ended")
        if after == JobState.RUNNING:
            return f"Asked job {id} to stop."
    return f"{PAST[action]} job {id}."
