"""Worker processes under a supervisor, which is what makes timeouts hard."""

from pgqueue.worker.processes.child import Child
from pgqueue.worker.processes.link import Link
from pgqueue.worker.processes.plan import Launch, Plan, default_stall_timeout
from pgqueue.worker.processes.supervisor import Supervisor

__all__ = ["Child", "Launch", "Link", "Plan", "Supervisor", "default_stall_timeout"]
