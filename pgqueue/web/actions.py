"""The forms that change things. Each returns the notice that says what came of it."""

from collections import Counter
from contextlib import suppress

import attrs

from pgqueue import InvalidInput, JobNotFound, Limit, WrongState
from pgqueue.actions import act_on_job, act_on_matches, apply, cancel_workflow, report
from pgqueue.web import confirmed, forms
from pgqueue.web.search import Search, read_target
from pgqueue.web.visit import Notice, Visit


def change_jobs(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    action, target = read_target(client, form)
    if isinstance(target, Search):
        ids = confirmed.unpack(forms.text(form, "among"))
        done = act_on_matches(client, action, target.filters, ids)
    elif len(target) == 1:
        return Notice(act_on_job(client, action, target[0]))
    else:
        ids, done = target, Counter()
        # Children first: the end of a parent would cancel them, and they would count as skipped.
        for id in sorted(ids, reverse=action != "retry"):
            with suppress(JobNotFound, WrongState):
                done[apply(client, action, id)] += 1
    if skipped := len(ids) - done.total():
        text = f"{report(done)} Skipped {skipped:,}: gone, or in another state by now."
        return Notice(text, warning=True)
    return Notice(report(done))


def change_queue(visit: Visit) -> Notice:
    form = visit.request.form
    queue = forms.required(form, "queue")
    if forms.choice(form, "action", ["pause", "resume"]) == "pause":
        visit.client.pause(queue)
        return Notice(f"Paused queue {queue}. Its running jobs will finish.")
    visit.client.resume(queue)
    return Notice(f"Resumed queue {queue}.")


def change_limit(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    on, name = forms.choice(form, "on", ["queue", "kind"]), forms.required(form, "name")
    queue, kind = (name, None) if on == "queue" else (None, name)
    if forms.choice(form, "action", ["set", "clear"]) == "clear":
        client.set_limit(None, queue=queue, kind=kind)
        return Notice(f"Cleared the limit on {on} {name}.")
    limit = Limit(
        concurrency=forms.number(form, "concurrency"),
        rate=forms.number(form, "rate"),
        per=forms.seconds(form, "per", 1),
        per_group="per_group" in form,
    )
    # A blank field removes part of a limit only in a form that showed that part.
    if (old := visit.limit_on(on, name)) and forms.text(form, "editing") != f"{on} {name}":
        limit = _added_to(old, limit)
    client.set_limit(limit, queue=queue, kind=kind)
    text = f"Limited {on} {name} to {limit}."
    if client.ids(limit=1, queue=queue, kind=kind):
        return Notice(text)
    return Notice(f"No job has that {on}: check its spelling. {text}", warning=True)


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
    id = forms.whole(forms.required(form, "id"), "a workflow's id")
    if forms.choice(form, "action", ["retry", "cancel"]) == "cancel":
        return Notice(cancel_workflow(client, id))
    among = confirmed.unpack(forms.text(form, "among"))
    return Notice(report({"retry": client.retry_workflow(id, among=among)}))
