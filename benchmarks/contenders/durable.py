"""The jobs of the durable contenders, whose arguments are the job's name and a number of threads.

``steps``
    Saves each of `STEPS`, with its number as the value, before the next. Then records its number.
``parent``
    Given n, starts the children numbered 0 to n - 1, which record and return their numbers.
    It fetches every output, and then records n.
``receiver``
    Given n, takes messages from mailbox n, and records the number in each. Two more arguments say
    how many mailboxes there are, and how many messages each gets. ``enqueue_each`` sends those.
"""

STEPS = [f"step-{n}" for n in range(10)]
