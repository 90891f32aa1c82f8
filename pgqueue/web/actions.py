"""The forms that change things. Each returns the notice that says what came of it."""

from collections import Counter

import attrs

from pgqueue import InvalidInput, JobNotFound, Limit, WrongState
from pgqueue.actions import act_on_job, act_on_matches, apply, cancel_workflow, report
from pgqueue.model.rules import Hold, Scope
from pgqueue.parsing import parse_duration
from pgqueue.web import confirmed, forms
from pgqueue.web.display import duration
from pgqueue.web.pages import SCOPES
from pgqueue.web.search import Search, read_target
from pgqueue.web.visit import Notice, Visit


def change_jobs(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    action, target = read_target(client, form)
    reasons: dict[int, str] = {}
    if isinstance(target, Search):
        ids = confirmed.unpack(forms.text(form, "among"))
        done = act_on_matches(client, action, target.filters, ids, skipped=reasons.update)
    elif len(target) == 1:
        return Notice(act_on_job(client, action, target[0]))
    else:
        ids, done = target, Counter()
        # Children first: the end of a parent would cancel them, and they would count as skipped.
        for id in sorted(ids, reverse=action != "retry"):
            try:
                done[apply(client, action, id)] += 1
            except (JobNotFound, WrongState) as error:
                reasons[id] = str(error)
    if skipped := len(ids) - done.total():
        why = ": gone, or in another state by now"
        if reasons:
            why = ", such as job {}: {}".format(*min(reasons.items()))
        return Notice(f"{report(done)} Skipped {skipped:,}{why}.", warning=True)
    return Notice(report(done))


def change_hold(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    queue, kind = forms.text(form, "queue"), forms.text(form, "kind")
    which = Hold(queue, kind, group := _group(form))
    if forms.choice(form, "action", ["pause", "resume"]) == "resume":
        client.resume(queue, kind=kind, group=group)
        return Notice(f"Resumed {which}.")
    seconds = forms.parsed(form, "duration", parse_duration)
    client.pause(queue, kind=kind, group=group, until=seconds)
    text = f"Paused {which}{'' if seconds is None else f' for {duration(seconds)}'}."
    if client.ids(limit=1, queue=queue, kind=kind, group=group or None):
        return Notice(f"{text} Its running jobs will finish.")
    return Notice(f"{text} No job matches that: check its spelling.", warning=True)


def _group(form: forms.Fields) -> str | None:
    """A blank field means any group, so the jobs that have none need a field of their own."""
    return "" if forms.text(form, "ungrouped") else forms.text(form, "group")


def change_worker(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    id = forms.id_of(form, "worker")
    if forms.choice(form, "action", ["quiet", "stop"]) == "stop":
        client.stop_worker(id)
        return Notice(f"Asked worker {id} to stop.")
    client.quiet_worker(id)
    return Notice(f"Asked worker {id} to take no more jobs.")


def change_limit(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    on, name = forms.choice(form, "on", SCOPES), forms.required(form, "name")
    queue, kind = (name, None) if on == "queue" else (None, name)
    group = _group(form)
    scope = str(Scope(on, name, group))
    if forms.choice(form, "action", ["set", "clear"]) == "clear":
        client.set_limit(None, queue=queue, kind=kind, group=group)
        return Notice(f"Cleared the limit on {scope}.")
    limit = Limit(
        concurrency=forms.number(form, "concurrency"),
        rate=forms.number(form, "rate"),
        per=forms.seconds(form, "per", 1),
        per_group="per_group" in form,
    )
    # A blank field removes part of a limit only in a form that showed that part.
    if (old := visit.limit_on(on, name, group)) and forms.text(form, "editing") != scope:
        limit = _added_to(old, limit)
    client.set_limit(limit, queue=queue, kind=kind, group=group)
    text = f"Limited {scope} to {limit}."
    if client.ids(limit=1, queue=queue, kind=kind, group=group or None):
        return Notice(text)
    names = f"{on} and group" if group else on
    return Notice(f"No job has that {names}: check its spelling. {text}", warning=True)


def _added_to(old: Limit, new: Limit) -> Limit:
    both = attrs.evolve(new, concurrency=new.concurrency or old.concurrency)
    if new.rate is None:
        both = attrs.evolve(both, rate=old.rate, per=old.per)
    if old.per_group != new.per_group:
        raise InvalidInput(
            f"its limit is now {old}: to change whether that is for each group, use its Edit button"
        )
    return both


def change_schedule(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    name = forms.required(form, "name")
    action = forms.choice(form, "action", ["fire", "pause", "resume"])
    if action == "fire":
        id, duplicate = client.fire_schedule(name)
        if duplicate:
            text = f"Nothing was added: {name} is unique, and job {id} holds its key."
            return Notice(text, warning=True)
        return Notice(f"Fired {name} as job {id}.")
    (client.pause_schedule if action == "pause" else client.resume_schedule)(name)
    return Notice(f"{action.capitalize()}d schedule {name}.")


def change_workflow(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    id = forms.id_of(form, "workflow")
    if forms.choice(form, "action", ["retry", "cancel"]) == "cancel":
        return Notice(cancel_workflow(client, id))
    among = confirmed.unpack(forms.text(form, "among"))
    retried = client.retry_workflow(id, among=among)
    skipped = f" Skipped {len(among) - retried:,}." if retried < len(among) else ""
    return Notice(report({"retry": retried}) + skipped, warning=bool(skipped))
