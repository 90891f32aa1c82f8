import logging

import structlog

from pgqueue import Mux

handler = logging.StreamHandler()
handler.setFormatter(
    structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.stdlib.ExtraAdder(),  # copies the job's attributes from the record
            structlog.stdlib.add_log_level,
            structlog.processors.format_exc_info,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.JSONRenderer(),
        ]
    )
)
logging.basicConfig(handlers=[handler], level=logging.INFO)
structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
    ],
    logger_factory=structlog.stdlib.LoggerFactory(),
)

log = structlog.get_logger()
mux = Mux()


@mux.task(max_attempts=3, backoff=0)
def charge(order: int) -> None:
    log.info("starting")
    structlog.contextvars.bind_contextvars(order=order)
    log.info("charging")
    raise ConnectionError("the bank did not answer")
