"""The handlers of the jobs that call ``on_failure``."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pgqueue.model.options import HOOK_SUFFIX
from pgqueue.model.records import JobRecord
from pgqueue.model.results import MoveToDlq, Result, Verdict
from pgqueue.runtime.calling import awaited
from pgqueue.runtime.job import Job, run_of
from pgqueue.runtime.routes import Route
from pgqueue.store import Store
from pgqueue.store.jobs.failure_hooks import FALLBACK, declare
from pgqueue.store.reading.failures import failed_job


def with_hooks(routes: Mapping[str | None, Route]) -> dict[str | None, Route]:
    """These routes, and one for each hook. That of a fallback is under the bare suffix.

    A hook runs inside the Mux's middleware, such as a framework's context, but not its handler's.
    """
    hooks: dict[str | None, Route] = {
        f"{name or ''}{HOOK_SUFFIX}": Route(
            handler=partial(_call_hook, route.on_failure),
            kind=route.kind and f"{route.kind}{HOOK_SUFFIX}",
            middleware=route.mux_middleware,
            capture_logs=route.capture_logs,
        )
        for name, route in routes.items()
        if route.on_failure
    }
    return {**routes, **hooks}


def declare_hooks(store: Store, routes: Mapping[str | None, Route]) -> None:
    """Tell every process that may end a job of these kinds whether to enqueue a hook."""
    hooked = {kind or FALLBACK: bool(route.on_failure) for kind, route in routes.items()}
    declare(store, {kind: hooked[kind] for kind in hooked if not kind.endswith(HOOK_SUFFIX)})


def route_for(routes: Mapping[str | None, Route], kind: str) -> Route | None:
    """A fallback handles no hook's job, but its hook does if it would handle the failed job."""
    if kind in routes or not kind.endswith(HOOK_SUFFIX):
        return routes.get(kind) or routes.get(None)
    return None if kind.removesuffix(HOOK_SUFFIX) in routes else routes.get(HOOK_SUFFIX)


def _call_hook(hook: Callable[[JobRecord], object], job: Job[Any]) -> Result:
    store = run_of(job).binding.context.store
    if not (failed := store and failed_job(store, job.id)):
        return MoveToDlq("The failed job that this hook was to report no longer exists")
    if isinstance(returned := awaited(hook(failed)), Verdict):
        raise returned
    return None
