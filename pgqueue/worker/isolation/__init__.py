"""Runs the jobs of isolated kinds in child processes.

The worker forks a template before its threads start, and the template forks each child. A thread of
the pool hands a child its job and waits. ``children`` is that thread's side, ``template`` is the
template with the worker's handle on it, and ``runner`` is the child's side.
"""

from pgqueue.worker.isolation.children import Isolation

__all__ = ["Isolation"]
