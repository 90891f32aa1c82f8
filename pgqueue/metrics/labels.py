"""The bound on label values."""

#: How many queues, or pairs of queue and kind, get series of their own. The rest share ``OTHER``.
MAX_LABELS = 200
OTHER = "(other)"
