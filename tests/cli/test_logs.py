import json
import subprocess
import sys

PROGRAM = """
import logging
from pgqueue.cli.logs import set_up_logging

def hide(record):
    record.msg = record.msg.replace("hunter2", "***")
    return record.levelno < logging.ERROR

calm, loud = logging.StreamHandler(), logging.StreamHandler()
calm.addFilter(hide)
loud.addFilter(lambda record: record.levelno == logging.ERROR)
logging.basicConfig(handlers=[loud, calm])
set_up_logging(None, "json")
for level in (logging.INFO, logging.ERROR, logging.CRITICAL):
    logging.log(level, "it is hunter2")
"""


def test_a_log_format_keeps_the_filters_of_the_handlers_that_it_replaces():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    lines = [(line["level"], line["message"]) for line in map(json.loads, run.stderr.splitlines())]
    assert lines == [("INFO", "it is ***"), ("ERROR", "it is ***")]
