"""Migrates the database, and stores the rules and schedules that the application needs."""

import pgqueue
from tests.faults import terms
from tests.faults.ledger import Ledger
from tests.faults.shop import open_client


def install(settings, ledger):
    with open_client(settings._replace(lease=30)) as client:
        client.migrate()
        client.set_limit(pgqueue.Limit(**terms.LIMITS["capped"]._asdict()), queue="capped")
        for (kind, group), limit in terms.OWN_LIMITS.items():
            client.set_limit(pgqueue.Limit(**limit._asdict()), kind=kind, group=group)
        for name in terms.STORED_SCHEDULES:
            store_schedule(client, name)
    ledger.write("installed")


def store_schedule(client, name, **args):
    tick = pgqueue.Request("tick", {"key": name, **args})
    client.set_schedule(name, tick, every=terms.TICK, jitter=terms.STORED_SCHEDULES[name])


if __name__ == "__main__":
    settings = terms.Settings.inherited()
    install(settings, Ledger(settings.path).join())
