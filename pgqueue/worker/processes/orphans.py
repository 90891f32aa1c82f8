"""The duty of PID 1, which a supervisor is in a container that has no init."""

import os
import sys
from collections.abc import Container
from contextlib import suppress


def reap_orphans(own: Container[int]) -> None:
    """Collect each exited child but those in ``own``, or it would stay a zombie for good.

    PID 1 adopts every process whose parent has gone, such as those that handlers leave behind.
    """
    if sys.platform == "linux":
        with suppress(ChildProcessError):  # there are no children
            # WNOWAIT only looks, so the status of one of our own is left for its Popen.
            while exited := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if exited.si_pid in own:
                    return
                os.waitpid(exited.si_pid, 0)
