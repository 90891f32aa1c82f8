"""Finds the workflows in which nothing more can run until an operator acts."""

from collections.abc import Collection
from operator import itemgetter

from pgqueue.drivers.session import Row, Session


def stalled_among(
    session: Session, workflows: Collection[int], leaving: Collection[int] = ()
) -> set[int]:
    """Those whose live members, but for the ones that are ``leaving``, all wait for a dead job."""
    idle = session.run_rows("idle_workflows", [{"workflow": id} for id in workflows])
    return {workflow for (workflow,) in idle if _is_stalled(session, workflow, leaving)}


def _is_stalled(session: Session, workflow: int, leaving: Collection[int]) -> bool:
    rows = session.run("hindrances", workflow=workflow, others=[])
    members = {row[0] for row in rows}.difference(leaving)
    stuck: set[int] = set()
    halted: set[str] = set()
    # By id, so that parents, and the earlier jobs of a sequence, come first.
    rows = sorted(rows + _ancestors(session, rows), key=itemgetter(0))
    for id, is_pending, sequence, parent, behind_dead in rows:
        if (
            is_pending
            and id not in leaving
            and (behind_dead or parent in stuck or sequence in halted)
        ):
            stuck.add(id)
            halted.update([sequence] if sequence else [])
    # With no member left, a retry may have completed: its end brings another round.
    return bool(members) and members <= stuck


def _ancestors(session: Session, rows: list[Row]) -> list[Row]:
    """The same rows for the jobs outside the workflow that its members wait for, at any remove."""
    found: list[Row] = []
    seen = {row[0] for row in rows}
    while (
        parents := {parent for *_, parent, behind_dead in rows if parent and not behind_dead} - seen
    ):
        seen |= parents
        rows = session.run("hindrances", workflow=0, others=list(parents))
        found += rows
    return found
