"""Workers in child processes.

``process`` starts, watches and ends one child, whatever it runs. ``supervisor`` keeps a number of
workers running in such children. ``child`` is the other end under ``pgqueue work``, and ``forks``
under ``Worker.drain(processes=)``. ``stuck`` tells both when to end after a handler is stuck.
"""
