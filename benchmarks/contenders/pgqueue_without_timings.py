"""pgqueue as it would be if it kept no run and wait times: the baseline for what they cost."""

from unittest.mock import patch

from benchmarks.contenders.pgqueue import Pgqueue
from benchmarks.contenders.protocol import serve
from pgqueue.worker.timings import Timings

if __name__ == "__main__":
    with patch.object(Timings, "add", lambda self, runs: None):
        serve(Pgqueue)
