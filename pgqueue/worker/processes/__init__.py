"""Workers in child processes.

``process`` starts, watches and ends one child, whatever it runs. ``supervisor`` keeps a number of
workers running in such children, and ``protocol`` is what passes between them. ``spawned`` is the
inside of a child under ``pgqueue work``, and ``forks`` under ``Worker.drain(processes=)``.
"""
