"""The pages of groups, holds and limits, and their forms."""

from typing import Literal

import attrs
from werkzeug import Response

from pgqueue import InvalidInput, Limit
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.model.rules import Hold, Scope
from pgqueue.parsing import parse_duration
from pgqueue.web import forms
from pgqueue.web.display import duration
from pgqueue.web.visit import PAGE, Flash, Visit

SCOPES: list[Literal["queue", "kind"]] = ["queue", "kind"]


def groups(visit: Visit) -> Response:
    skip = forms.number(visit.request.args, "skip") or 0
    holds = visit.client.holds(limit=PAGE + 1, offset=skip)
    return visit.page(
        "groups.html",
        groups=visit.client.groups(limit=PAGE),
        holds=holds[:PAGE],
        skip=skip,
        more=len(holds) > PAGE,
    )


def limits(visit: Visit) -> Response:
    args = visit.request.args
    on = forms.choice(args, "on", SCOPES, "queue")
    name, group = forms.text(args, "name") or "", forms.text(args, "group")
    form: dict[str, object] = {"on": on, "name": name, "group": group}
    if "editing" in visit.typed:
        form.update(visit.typed.to_dict())
    elif limit := visit.limit_on(on, name, group):
        form.update(attrs.asdict(limit), editing=str(Scope(on, name, group)))
        form["per"] = str(limit.window).removesuffix(".0")
    skip = forms.number(args, "skip") or 0
    of_groups = visit.client.group_limits(group=group, limit=PAGE + 1, offset=skip)
    return visit.page(
        "limits.html",
        form=form,
        group=group,
        of_groups=of_groups[:PAGE],
        skip=skip,
        more=len(of_groups) > PAGE,
    )


def change_hold(visit: Visit, action: Action) -> Flash:
    client, form = visit.client, visit.request.form
    queue, kind = forms.text(form, "queue"), forms.text(form, "kind")
    which = Hold(queue, kind, group := _group(form))
    if action is actions.RESUME:
        client.resume(queue, kind=kind, group=group)
        return Flash(action.report(which))
    seconds = forms.parsed(form, "duration", parse_duration)
    client.pause(queue, kind=kind, group=group, until=seconds)
    text = action.report(which if seconds is None else f"{which} for {duration(seconds)}")
    if client.ids(limit=1, queue=queue, kind=kind, group=group or None):
        return Flash(f"{text} Its running jobs will finish.")
    return Flash(f"{text} No job matches that: check its spelling.", warning=True)


def change_limit(visit: Visit, action: Action) -> Flash:
    client, form = visit.client, visit.request.form
    on, name = forms.choice(form, "on", SCOPES), forms.required(form, "name")
    queue, kind = (name, None) if on == "queue" else (None, name)
    group = _group(form)
    scope = str(Scope(on, name, group))
    if action is actions.CLEAR_LIMIT:
        client.set_limit(None, queue=queue, kind=kind, group=group)
        return Flash(action.report(scope))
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
    text = action.report(scope, limit)
    if client.ids(limit=1, queue=queue, kind=kind, group=group or None):
        return Flash(text)
    names = f"{on} and group" if group else on
    return Flash(f"No job has that {names}: check its spelling. {text}", warning=True)


def _group(form: forms.Fields) -> str | None:
    """A blank field means any group, so the jobs that have none need a field of their own."""
    return "" if forms.text(form, "ungrouped") else forms.text(form, "group")


def _added_to(old: Limit, new: Limit) -> Limit:
    both = attrs.evolve(new, concurrency=new.concurrency or old.concurrency)
    if new.rate is None:
        both = attrs.evolve(both, rate=old.rate, per=old.per)
    if old.per_group != new.per_group:
        raise InvalidInput(
            f"its limit is now {old}: to change whether that is for each group, use its Edit button"
        )
    return both
