import logging

import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration

from pgqueue import Mux


def tag_with_job(event, hint):
    for name in ("pgqueue_job_id", "pgqueue_kind", "pgqueue_queue"):
        if value := getattr(hint.get("log_record"), name, None):
            event.setdefault("tags", {})[name] = str(value)
    return event


# The DSN is read from SENTRY_DSN.
sentry_sdk.init(
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
    before_send=tag_with_job,
)

mux = Mux()
mux.on_shutdown(sentry_sdk.flush)


@mux.task(max_attempts=3, backoff=0)
def charge(order: int) -> None:
    logging.getLogger("shop").warning("Charging order %d", order)
    raise ConnectionError("the bank did not answer")
