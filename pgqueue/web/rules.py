"""The pages of groups, holds and limits, and their forms."""

from typing import Literal

import attrs
from werkzeug import Response

from pgqueue import Client, InvalidInput, Limit, WrongState
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.client.lookup import live_workers
from pgqueue.client.operators import has_jobs, hold_in_force, locked, resume
from pgqueue.client.stats import limits_in_force
from pgqueue.model.rules import Hold, Scope
from pgqueue.parsing import parse_duration
from pgqueue.store.rules import wide_rules
from pgqueue.web import forms
from pgqueue.web.display import duration, exact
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
    scope = Scope(on, forms.text(args, "name") or "", group := forms.text(args, "group"))
    # A limit that was cleared while it was edited leaves the form for a new one.
    limit = _limit_on(visit.client, scope) if scope.name else None
    form = forms.fill(_form_of(scope, limit), visit.typed)
    skip = forms.number(args, "skip") or 0
    of_groups = visit.client.group_limits(group=group, limit=PAGE + 1, offset=skip)
    return visit.page(
        "limits.html",
        form=form,
        editing=scope if limit else None,
        group=group,
        of_groups=of_groups[:PAGE],
        skip=skip,
        more=len(of_groups) > PAGE,
    )


def change_hold(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    which = Hold(forms.text(form, "queue"), forms.text(form, "kind"), _group(form))
    if action is actions.RESUME:
        return Flash(*resume(visit.client, which))
    seconds = forms.parsed(form, "duration", parse_duration)
    with locked(visit.client, action, which) as client:
        old = hold_in_force(client, which)
        client.pause(which.queue, kind=which.kind, group=which.group, until=seconds)
        new = hold_in_force(client, which)
        # To shorten a hold is to resume its jobs, which takes another permission.
        if old and (not new or (new.until and (not old.until or new.until < old.until))):
            until = exact(old.until) if old.until else "further flash"
            raise WrongState(f"{which} is paused until {until}: to shorten that, resume it first")
    text = action.report(which if seconds is None else f"{which} for {duration(seconds)}")
    if has_jobs(visit.client, which):
        return Flash(f"{text} Its running jobs will finish.")
    return Flash(f"{text} No job matches that: check its spelling.", warning=True)


def change_limit(visit: Visit, action: Action) -> Flash:
    form, page = visit.request.form, visit.path("limits")
    scope = Scope(forms.choice(form, "on", SCOPES), forms.required(form, "name"), _group(form))
    which = Hold(**{scope.on: scope.name}, group=scope.group)
    with locked(visit.client, action, scope) as client:
        old = _limit_on(client, scope)
        if forms.text(form, "editing"):
            forms.check_unchanged(_form_of(scope, old), form, f"the limit on {scope}")
        if forms.text(form, "seen") not in (None, str(old)):
            raise WrongState(f"the limit on {scope} has changed since you saw it")
        limit = _typed_limit(form, old) if action is actions.SET_LIMIT else None
        client.set_limit(limit, queue=which.queue, kind=which.kind, group=which.group)
    text = action.report(scope, limit)
    if limit is None:
        own = _limit_on(visit.client, scope)
        return Flash(f"{text} Its handler's own limit applies again: {own}." if own else text)
    if has_jobs(visit.client, which):
        return Flash(text, page=page)
    names = f"{scope.on} and group" if scope.group else scope.on
    return Flash(f"No job has that {names}: check its spelling. {text}", True, page)


def _group(form: forms.Fields) -> str | None:
    """A blank field means any group, so the jobs that have none need a field of their own."""
    return "" if forms.text(form, "ungrouped") else forms.text(form, "group")


def _limit_on(client: Client, scope: Scope) -> Limit | None:
    if scope.group is not None:
        rows = client.group_limits(group=scope.group)
        return next((row.limit for row in rows if (row.on, row.name) == scope[:2]), None)
    store = client.store.on(client.connection())
    workers = live_workers(store)
    return limits_in_force(wide_rules(store), workers).get(scope)


def _form_of(scope: Scope, limit: Limit | None) -> dict[str, str]:
    form = {"on": scope.on, "name": scope.name, "group": scope.group or ""}
    return form | {
        "concurrency": str((limit and limit.concurrency) or ""),
        "rate": str((limit and limit.rate) or ""),
        "per": str(limit.window).removesuffix(".0") if limit and limit.rate else "",
        "per_group": "on" if limit and limit.per_group else "",
    }


def _typed_limit(form: forms.Fields, old: Limit | None) -> Limit:
    """A blank field removes part of a limit only in a form that showed that part."""
    concurrency, rate = forms.number(form, "concurrency"), forms.number(form, "rate")
    per, per_group = forms.seconds(form, "per", old.window if old else 1), "per_group" in form
    if old is None or forms.text(form, "editing"):
        return Limit(concurrency=concurrency, rate=rate, per=per, per_group=per_group)
    if old.per_group != per_group:
        raise InvalidInput(
            f"its limit is now {old}: to change whether that is for each group, use its Edit button"
        )
    return attrs.evolve(
        old,
        concurrency=old.concurrency if concurrency is None else concurrency,
        rate=old.rate if rate is None else rate,
        per=per,
    )
