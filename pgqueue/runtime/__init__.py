"""One run of a job: what its handler sees, and what becomes of its result."""
