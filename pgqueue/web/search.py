"""Which jobs a list or a bulk action is about."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import attrs

from pgqueue import Client, DeadLetters, Filters, InvalidInput, JobState, Stats
from pgqueue.web import forms
from pgqueue.web.forms import Fields

FILTERS = ("state", "kind", "queue", "tag", "group", "sequence", "workflow", "parent", "error")
#: The states in which each action is offered.
ALLOWED = {
    "retry": {JobState.SCHEDULED, JobState.RETRYABLE, JobState.CANCELLED, JobState.DEAD},
    "cancel": {state for state in JobState if not state.is_final},
    "delete": set(JobState) - {JobState.RUNNING},
}
EDITABLE = set(JobState) - {JobState.RUNNING, JobState.COMPLETED}
#: Selected jobs are read and changed one by one. This is four pages of them.
MAX_SELECTED = 200
#: How many of the newest dead jobs of each queue and kind are grouped by error.
DEAD_SAMPLE = 1_000
#: Matches that no total covers are counted only this far, since each refresh counts them again.
MAX_COUNTED = 500


def fingerprint(group: DeadLetters) -> str:
    """Stands for an error in an address, where its text might give away a secret."""
    return hashlib.sha256(group.shape.encode()).hexdigest()[:16]


class Count(NamedTuple):
    jobs: int
    estimated: bool = False
    #: There are more, which were not counted.
    more: bool = False


@attrs.frozen
class Search:
    #: The filters as they appear in an address.
    params: dict[str, str]
    filters: Filters

    @classmethod
    def read(cls, client: Client, fields: Fields, *, besides: Collection[str]) -> "Search":
        # A misspelt filter, if it were ignored, would widen a bulk action.
        for name in fields.keys() - {*FILTERS, *besides}:
            raise forms.refuse("a filter", f"one of {', '.join(FILTERS)}", name)
        params = {name: value for name in FILTERS if (value := forms.text(fields, name))}
        if "state" in params:
            params["state"] = forms.choice(fields, "state", list(JobState)).value
        if error := params.get("error"):
            groups = client.dead_letters(sample=DEAD_SAMPLE)
            error = next((group.shape for group in groups if fingerprint(group) == error), error)
        filters = Filters(
            state=JobState(params["state"]) if "state" in params else None,
            kind=params.get("kind"),
            queue=params.get("queue"),
            tags=params.get("tag"),
            group=params.get("group"),
            sequence=params.get("sequence"),
            workflow=forms.number(fields, "workflow"),
            parent=forms.number(fields, "parent"),
            error=error,
        )
        return cls(params, filters)

    def counts(self, client: Client, stats: Stats) -> dict[JobState, Count]:
        """How many jobs would match in each state."""
        only = self.params.get("queue")
        queues = [queue for queue in stats.queues.values() if only in (None, queue.name)]

        def count(state: JobState) -> Count:
            total = sum(queue.counts[state] for queue in queues)
            if not total or self.params.keys() <= {"state", "queue"}:
                return Count(total, any(state in queue.estimated for queue in queues))
            filters: Filters = {**self.filters, "state": state}
            found = len(client.ids(limit=MAX_COUNTED + 1, **filters))
            return Count(min(found, MAX_COUNTED), more=found > MAX_COUNTED)

        return {state: count(state) for state in JobState}

    def but(self, **changes: object) -> dict[str, object]:
        return {**self.params, **changes}


def read_target(client: Client, fields: Fields) -> tuple[str, list[int] | Search]:
    """An action, and the ids or the search that it is for."""
    action = forms.choice(fields, "action", ALLOWED)
    search = Search.read(client, fields, besides=["action", "id", "among", "back"])
    ids = list(dict.fromkeys(forms.whole(id, "a job's id") for id in fields.getlist("id")))
    if len(ids) > MAX_SELECTED:
        raise InvalidInput(f"select at most {MAX_SELECTED} jobs, or act on all that match a filter")
    if ids and search.params:
        raise InvalidInput("give either ids or filters, not both")
    if ids:
        return action, ids
    if (state := search.params.get("state")) is None:
        raise InvalidInput("no job is selected: select some, or choose a state")
    if state not in ALLOWED[action]:
        raise InvalidInput(f"cannot {action} jobs that are {state}: choose another state")
    return action, search
