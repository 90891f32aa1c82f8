"""What the command line and the dashboard both do to jobs, and how they say so."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from pgqueue import Client, JobState, WrongState
from pgqueue.model.filters import parse_state

#: The jobs that the retry of a workflow brings back.
FAILED = (JobState.DEAD, JobState.CANCELLED)

#: What an action can come to, and the sentence that says so.
EFFECTS = {
    "hasten": "Made {} due now.",
    "retry": "Retried {}.",
    "cancel": "Cancelled {}.",
    "stop": "Asked {} to stop.",
    "delete": "Deleted {}.",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def effect_of(action: str, state: JobState) -> str:
    """What an action does to a job in this state."""
    if action == "cancel" and state == JobState.RUNNING:
        return "stop"
    return "hasten" if action == "retry" and not state.is_final else action


def report(effects: Mapping[str, int]) -> str:
    sentences = [EFFECTS[effect].format(counted(n, "job")) for effect, n in effects.items() if n]
    return " ".join(sentences) or "No job was changed."


def act_on_job(client: Client, action: str, id: int) -> str:
    """Say what was done, or raise ``WrongState`` if nothing could be."""
    return EFFECTS[apply(client, action, id)].format(f"job {id}")


def apply(client: Client, action: str, id: int) -> str:
    """Act on one job, and return the effect."""
    before = client.get(id, max_bytes=0).state
    if action == "retry" and before == JobState.PENDING and (call := client.waiting_for(id)):
        raise WrongState(f"job {id} waits for {call.describe()}: a retry does not cut that short")
    if action != "cancel":
        (client.retry if action == "retry" else client.delete)(id)
        return effect_of(action, before)
    after = client.cancel(id).state
    if before == JobState.CANCELLED or after in (JobState.COMPLETED, JobState.DEAD):
        raise WrongState(f"cannot cancel job {id}, which is {after}: it has already ended")
    return effect_of(action, after)


def act_on_matches(
    client: Client,
    action: str,
    filters: Mapping[str, Any],
    among: Collection[int] | None,
    progress: Callable[[int], object] = lambda done: None,
    skipped: Callable[[Mapping[int, str]], object] | None = None,
) -> Counter[str]:
    """Act on every match, and count the jobs by effect."""
    given: str | Iterable[str] = filters["state"]
    states = [parse_state(state) for state in ([given] if isinstance(given, str) else given)]
    act, done = getattr(client, f"{action}_many"), Counter[str]()
    # In the order of EFFECTS, a job that one pass has changed is not counted by the next.
    for effect in EFFECTS:
        if alike := [state for state in states if effect_of(action, state) == effect]:
            done[effect] = act(
                among=among,
                skipped=skipped,
                progress=lambda jobs: progress(done.total() + jobs),
                **{**filters, "state": alike},
            )
    return done


def cancel_workflow(client: Client, id: int) -> str:
    """Say how many of its jobs were cancelled, and how many could only be asked to stop."""
    running = set(client.ids(workflow=id, state=JobState.RUNNING))
    done = client.cancel_workflow(id)
    running.update(client.ids(workflow=id, state=JobState.RUNNING))  # some may have just begun
    asked = min(len(running), done)
    return report({"cancel": done - asked, "stop": asked})
